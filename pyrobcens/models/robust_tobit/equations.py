"""The estimating equations ``sum u1 x = 0`` and ``sum u2 + shift = 0``, and their solution.

They are not the gradient of any loss, and they have false roots, so the root that counts is the
one that reweighting reaches from a given start. Newton's method takes over near that root.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from math import exp, pi, sqrt

import numpy as np
from scipy.linalg import lapack
from scipy.special import ndtr

from pyrobcens.core import newton
from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.least_squares import whitener
from pyrobcens.core.rows import ArrayRows, Rows
from pyrobcens.data.censoring.response import Status
from pyrobcens.models.robust_tobit.scores import Scores, ScoreTerms

#: The column of the rows that holds their `Status`. A censored row has its limit in y.
STATUS = "status"

_MAX_STEPS = 1000
# A scale has collapsed when rounding error is this share of it, and can pass for convergence.
_COLLAPSED = 0.05
# The longest Newton step that is trusted, in scales for a coefficient and in log sigma. Longer
# ones jump to other roots than reweighting reaches.
_RADIUS = 0.25
# A reweighting step at most halves or doubles the scale.
_VARIANCE_FACTORS = (0.25, 4.0)
# A level that has lost all its weight drifts for ever, but changes no score. So a step counts for
# at most so many times its length in standard errors.
_DRIFT = 30.0
# Relative to the diagonal: above rounding error, and too small to slow Newton's method.
_RIDGE = 1e-12


def is_uncensored(block: ArrayRows) -> Bools:
    return np.asarray(block[STATUS] == Status.EXACT.value)


def count_uncensored(rows: Rows) -> float:
    return float(rows.sum(lambda block: block.total(is_uncensored(block))))


@dataclass(frozen=True)
class Estimate:
    """Coefficients, a scale, and the share of all rows that are censored at random."""

    coef: Floats
    scale: float
    false_share: float = 0.0

    def z(self, block: ArrayRows) -> Floats:
        return block.residuals(self.coef) / self.scale

    def truly_censored(self, z: Floats, block: ArrayRows) -> Floats:
        """tau: the chance that a censored row is not so at random; 1 for an uncensored row."""
        true = (1 - self.false_share) * ndtr(-block[STATUS] * z)
        return np.where(is_uncensored(block), 1.0, true / (true + self.false_share))

    def tau_slope(self, tau: Floats, z: Floats, block: ArrayRows) -> Floats:
        """The derivative of tau in z."""
        odds = self.false_share / (1 - self.false_share)
        return np.square(1 - tau) * np.exp(-z * z / 2) * block[STATUS] / (-odds * sqrt(2 * pi))


def row_terms(scores: Scores, block: ArrayRows, estimate: Estimate) -> ScoreTerms:
    """The terms of a block's rows, each times the chance that it is not falsely censored."""
    terms = scores.terms(estimate.z(block), block[STATUS])
    if not estimate.false_share:
        return terms
    z, u1, u2, d1, d2 = terms
    tau = estimate.truly_censored(z, block)
    slope = estimate.tau_slope(tau, z, block)
    return ScoreTerms(z, tau * u1, tau * u2, tau * d1 + slope * u1, tau * d2 + slope * u2)


def summed(block: ArrayRows, terms: ScoreTerms) -> tuple[Floats, Floats]:
    """``sum (u1 x, u2)``, and minus its derivative in (beta / sigma, log sigma).

    That is ``J = sum (d1 x, d2) (x, z)'``, which is not symmetric.
    """
    z, u1, u2, d1, d2 = terms
    p = block.shape[1]
    sums, J = np.empty(p + 1), np.empty((p + 1, p + 1))
    sums[:p], J[:p, p], J[p, :p] = block.cross(np.array([u1, d1 * z, d2]))
    J[:p, :p] = block.gram(d1)
    sums[p], J[p, p] = block.total(u2), block.weighted(d2) @ z
    return sums, J


@dataclass(frozen=True)
class Equations:
    """The equations with these scores on these rows."""

    rows: Rows
    scores: Scores
    shift: float = 0.0

    def solve(self, start: Estimate, tolerance: float) -> Estimate | None:
        """The root that `start` leads to, with a scale of 0 if that collapses, or else None."""
        if not start.scale:
            return start
        found = newton.solve(
            _Point(self, start),
            max_steps=_MAX_STEPS,
            tolerance=tolerance,
            stop=lambda point: point.noise > _COLLAPSED,
        )
        if found.point.noise > _COLLAPSED:
            return self._exact_fit(found.point.estimate)
        return None if found.step is None else _at(found.step.end, start)

    def linearised(self, estimate: Estimate) -> tuple[Floats, Floats]:
        """The left-hand sides, and J."""
        sums, J = self.rows.sum(lambda b: summed(b, row_terms(self.scores, b, estimate)))
        sums[-1] += self.shift
        return sums, J

    def working_matrix(self, estimate: Estimate) -> Floats:
        """What reweighting puts in place of J: ``X'WX`` and ``2 kappa sum W``."""

        def term(block: ArrayRows) -> Floats:
            z = estimate.z(block)
            W = self.scores.reweighting_terms(z, block[STATUS])[1]
            W = W * estimate.truly_censored(z, block) if estimate.false_share else W
            matrix = np.zeros((len(estimate.coef) + 1,) * 2)
            matrix[:-1, :-1], matrix[-1, -1] = block.gram(W), 2 * self.scores.kappa * block.total(W)
            return matrix

        return self.rows.sum(term)

    def _exact_fit(self, collapsed: Estimate) -> Estimate:
        """The fit through the uncensored rows that a collapsed scale still accepts."""

        def is_kept(block: ArrayRows) -> Bools:
            return is_uncensored(block) & (np.abs(collapsed.z(block)) < self.scores.rejection)

        T = whitener(self.rows, is_kept)
        cross = self.rows.sum(lambda b: b.cross(is_kept(b) * b.residuals(collapsed.coef)))
        return Estimate(collapsed.coef + T @ (cross @ T), 0.0)


class _Point:
    """The equations, linearised. With no loss to judge a step by, a trust radius limits it."""

    def __init__(self, equations: Equations, estimate: Estimate) -> None:
        self.equations, self.estimate = equations, estimate
        self.sums, self.J = equations.linearised(estimate)
        self.noise = equations.rows.rounding(estimate.coef) / estimate.scale

    @cached_property
    def working(self) -> Floats:
        return self.equations.working_matrix(self.estimate)

    def step(self, damping: float) -> newton.Step[_Point] | None:
        step = _stable_step(newton.damped(self.J, lambda: self.working, damping), self.sums)
        if step is None or (damping < 1 and np.abs(step).max() > _RADIUS):
            return None
        if damping == 1:  # reweighting multiplies the variance
            step[-1] = np.log(np.clip(1 + 2 * step[-1], *_VARIANCE_FACTORS)) / 2
        here = self.estimate
        end = np.append(here.coef + here.scale * step[:-1], here.scale * exp(step[-1]))
        size = min(float(np.abs(step).max()), _DRIFT * sqrt(abs(step) @ abs(self.sums)))
        return newton.Step(end, size, partial(_Point, self.equations, _at(end, here)), self.noise)


def _at(parameters: Floats, estimate: Estimate) -> Estimate:
    return Estimate(parameters[:-1], float(parameters[-1]), estimate.false_share)


def _stable_step(slope: Floats, sums: Floats) -> Floats | None:
    """``slope^-1 sums``, if the coefficients' block and its Schur complement are positive.

    A ridge holds still any direction that no weighted row determines.
    """
    p = len(sums) - 1
    block = slope[:p, :p].copy()
    block.flat[:: p + 1] += _RIDGE * (abs(slope[p, p]) + block.diagonal())
    _, solved, indefinite = lapack.dposv(block, np.array([sums[:p], slope[:p, p]]).T)
    left, complement = np.array([sums[p], slope[p, p]]) - slope[p, :p] @ solved
    if indefinite or not complement > 0:
        return None
    return np.append(solved[:, 0] - solved[:, 1] * (left / complement), left / complement)

"""The estimating equations ``sum u1 x = 0`` and ``sum u2 + shift = 0``, and their solution.

They are not the gradient of any loss, and they have false roots, so the root that counts is the
one that reweighting reaches from a given start. Newton's method takes over near that root.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from math import exp, log, sqrt

import numpy as np
from scipy.linalg import lapack

from pyrobcens.core.arrays import Floats, blocks
from pyrobcens.core.linalg import block_gram
from pyrobcens.core.rows import ArrayRows
from pyrobcens.models.robust_tobit.scores import Scores, ScoreTerms, discounted
from pyrobcens.models.robust_tobit.split import Split

_MOST_STEPS = 1000
# The longest Newton step that is trusted, in scales for a coefficient and in log sigma.
_RADIUS = 0.25
# Between Newton's method (0) and reweighting (1).
_DAMPINGS = (0.0, 0.01, 0.1, 0.4)


@dataclass(frozen=True)
class Root:
    """Coefficients and a scale."""

    coef: Floats
    scale: float

    def standardised(self, problem: ArrayRows, rows: slice = slice(None)) -> Floats:
        return (problem.y[rows] - problem.X[rows] @ self.coef) / self.scale


@dataclass(frozen=True)
class Equations:
    """Groups of rows, each with its own scores. `false_share` of all rows is falsely censored."""

    groups: tuple[tuple[Split, Scores], ...]
    shift: float = 0.0
    false_share: float = 0.0

    def terms(self, root: Root) -> Iterator[tuple[Floats, Floats, ScoreTerms, float]]:
        """For each block of rows: X, z, the terms times any case weights, and kappa."""
        for split, scores in self.groups:
            parts: tuple[tuple[ArrayRows, Callable[[Floats], ScoreTerms]], ...] = (
                (split.observed, scores.observed),
                (split.censored, partial(self._censored, scores)),
            )
            for problem, terms_at in parts:
                for rows in blocks(len(problem.y)):
                    z = root.standardised(problem, rows)
                    terms = terms_at(z)
                    if problem.weights is not None:
                        terms = ScoreTerms(*(term * problem.weights[rows] for term in terms))
                    yield problem.X[rows], z, terms, scores.kappa

    def _censored(self, scores: Scores, z: Floats) -> ScoreTerms:
        terms = scores.censored(z)
        return discounted(terms, z, self.false_share) if self.false_share else terms

    def solve(self, start: Root, tolerance: float) -> Root | None:
        """The root that `start` leads to, or None if the scale collapses or nothing settles.

        `tolerance` bounds the last step. That is usually Newton's, and leaves about its square.
        """
        root, radius, last = start, _RADIUS, np.inf
        for _ in range(_MOST_STEPS):
            noise = self.groups[0][0].observed.rounding(root.coef) / root.scale
            here = Linearisation(self, root)
            step, is_newton = here.step(radius)
            # A level that has lost all its weight drifts for ever, but moves no score.
            size = min(float(np.abs(step).max()), 30 * sqrt(abs(step) @ abs(here.sums)))
            if noise > 1 or not np.isfinite(size):
                return None
            root = Root(root.coef + root.scale * step[:-1], root.scale * exp(step[-1]))
            if size < (tolerance if is_newton else tolerance / 100) + noise:
                return root
            if size > last:
                radius /= 2
            last = size if is_newton else np.inf
        return None


class Linearisation:
    """The summed scores at a point, and minus their derivative in (beta / sigma, log sigma)."""

    def __init__(self, equations: Equations, root: Root) -> None:
        p = len(root.coef)
        self.sums, self.slope = np.zeros(p + 1), np.zeros((p + 1, p + 1))
        self.sums[p] = equations.shift
        self._weights = []
        for X, z, terms, kappa in equations.terms(root):
            sums, slope = block_sums(X, z, terms)
            self.sums += sums
            self.slope += slope
            self._weights.append((X, terms.working, kappa))

    @cached_property
    def working_slope(self) -> Floats:
        """What reweighting puts in place of the derivative: ``X'WX`` and ``2 sum kappa W``."""
        slope = np.zeros_like(self.slope)
        for X, working, kappa in self._weights:
            slope[:-1, :-1] += block_gram(X.T, working)
            slope[-1, -1] += 2 * kappa * working.sum()
        return slope

    def step(self, radius: float) -> tuple[Floats, bool]:
        """The least damped step that is short and heads for an attracting root; is it Newton's?"""
        for damping in _DAMPINGS:
            slope = self.slope
            if damping:
                slope = slope + damping * (self.working_slope - slope)
            step = _stable_step(slope, self.sums)
            if step is not None and np.abs(step).max() <= radius:
                return step, not damping
        step = _stable_step(self.working_slope, self.sums)
        if step is None:
            return np.full(len(self.sums), np.nan), False
        step[-1] = log(min(max(1 + 2 * step[-1], 0.25), 4.0)) / 2
        return step, False


def block_sums(X: Floats, z: Floats, terms: ScoreTerms) -> tuple[Floats, Floats]:
    """``sum (u1 x, u2)`` and ``sum (u1' x, u2') (x, z)'`` over a block of rows."""
    p = X.shape[1]
    # Scores are flat out there, but the product of an overflow and zero is not zero.
    z = np.minimum(np.maximum(z, -50.0), 50.0)
    sums, slope = np.empty(p + 1), np.empty((p + 1, p + 1))
    sums[:p], slope[:p, p], slope[p, :p] = np.array([terms.u1, terms.d1 * z, terms.d2]) @ X
    slope[:p, :p] = block_gram(X.T, terms.d1)
    sums[p], slope[p, p] = terms.u2.sum(), terms.d2 @ z
    return sums, slope


def _stable_step(slope: Floats, sums: Floats) -> Floats | None:
    """``slope^-1 sums``, if the coefficients' block and its Schur complement are positive.

    A ridge holds still any direction that no weighted row determines.
    """
    p = len(sums) - 1
    block = slope[:p, :p].copy()
    block.flat[:: p + 1] += 1e-12 * (abs(slope[p, p]) + block.diagonal())
    _, solved, indefinite = lapack.dposv(block, np.array([sums[:p], slope[:p, p]]).T)
    left, complement = np.array([sums[p], slope[p, p]]) - slope[p, :p] @ solved
    if indefinite or not complement > 0:
        return None
    return np.append(solved[:, 0] - solved[:, 1] * (left / complement), left / complement)

"""Robust scores of a Gaussian regression row, observed or censored.

An observed row with standardised residual z scores ``h1(z) = z w(z)`` for the coefficients and
``h2(z) = (z^2 - kappa) w(z)`` for the scale. A left-censored row scores their expectations given
``e < z``. Either way the mean score is zero at the Tobit model, whatever the limits.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import ceil, pi, sqrt
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import Gaussian
from pyrobcens.core.losses.base import BoundedLoss

# Cells between zero and the rejection point. A multiple of 3 puts the losses' knots on cell edges.
_CELLS = 768
# A row this far beyond its limit is certain to be censored. It scores exactly zero, since even
# rounding error would matter at a distant enough x. The tables end a little further on.
_CERTAIN, _FAR = 8.5, 9.0
_CUBIC_THROUGH_THIRDS = np.linalg.inv(np.vander(np.arange(4) / 3, increasing=True))


class ScoreTerms(NamedTuple):
    """Each row's two scores, their derivatives in z, and its working weight."""

    u1: Floats
    u2: Floats
    d1: Floats
    d2: Floats
    working: Floats


@dataclass(frozen=True)
class Scores:
    """The scores of a loss whose weight w vanishes beyond `rejection`.

    Examples
    --------
    >>> from pyrobcens.core.losses.families import Optimal
    >>> scores = Scores(Optimal(1.06), rejection=3.18)
    >>> round(scores.kappa, 6), scores.censored(np.array([-1.0, -4.0])).u1.round(6).tolist()
    (0.935453, [-1.44608, 0.0])
    """

    loss: BoundedLoss
    rejection: float

    @cached_property
    def kappa(self) -> float:
        """``E[e^2 w] / E[w]``, which gives the scale score a mean of zero."""
        mean, weight = self.loss.gaussian_mean, self.loss.weight
        return mean(lambda e: e * e * weight(e)) / mean(weight)

    def observed(self, z: Floats) -> ScoreTerms:
        z = np.minimum(np.maximum(z, -2 * self.rejection), 2 * self.rejection)
        w, slope = self.loss.weight(z), self.loss.psi_prime(z)
        u2, d2 = self._scale_score(z, w, slope)
        return ScoreTerms(z * w, u2, slope, d2, w)

    def _scale_score(self, z: Floats, w: Floats, slope: Floats) -> tuple[Floats, Floats]:
        centred = z * z - self.kappa
        w_prime = (slope - w) * z / (z * z + 1e-16)
        return centred * w, 2 * z * w + centred * w_prime

    def censored(self, z: Floats) -> ScoreTerms:
        """The terms of a row known only to have ``e < z``, to about 1e-9."""
        position = self._position(z)
        cell = position.astype(np.intp)
        t = position - cell
        c0, c1, c2, c3 = self._cubics.take(cell, axis=2)
        cubic = c3 * t
        quadratic = c2 + cubic
        linear = c1 + quadratic * t
        u1, u2 = c0 + linear * t
        d1, d2 = (linear + (quadratic + cubic) * t) / self._step
        return ScoreTerms(u1, u2, d1, d2, self._nodes[3].take(cell))

    def roughly_censored(self, z: Floats) -> Floats:
        """u1, u2, d2 and the working weight at the nearest node: enough to rank starts."""
        return self._nodes.take((self._position(z) + 0.5).astype(np.intp), axis=1)

    def censored_weight(self, z: Floats) -> Floats:
        """``E[w(e) | e < z]``, the robustness weight of a censored row."""
        return self._interpolated(self._weights, z)

    def censored_cost(self, z: Floats) -> Floats:
        """The loss, in units of its maximum, whose derivative is u1: the counterpart of chi."""
        return self._interpolated(self._costs, z)

    def _interpolated(self, values: Floats, z: Floats) -> Floats:
        position = 3 * self._position(z)
        below = position.astype(np.intp)
        return values[below] + (position - below) * np.diff(values)[below]

    @cached_property
    def _weights(self) -> Floats:
        return self._expected(self.loss.weight)

    @cached_property
    def _costs(self) -> Floats:
        u1 = self._values[0] * (self._grid < self.rejection)
        areas = np.append(u1[:-1] + u1[1:], 0.0) * self._step / 6
        return -np.cumsum(areas[::-1])[::-1] / self.loss.rho_max

    @property
    def _step(self) -> float:
        return self.rejection / _CELLS

    @cached_property
    def _grid(self) -> Floats:
        """Three points to a cell, from one cell below the rejection region to the far right."""
        thirds = np.arange(-3 * (_CELLS + 1), 3 * ceil(_FAR / self._step) + 1, dtype=np.float64)
        return thirds * (self._step / 3)

    def _position(self, z: Floats) -> Floats:
        # fmax also sends the NaN of an overflowed start into the table.
        position = np.fmax(z * (1 / self._step) + (_CELLS + 1), 0.0)
        return np.minimum(position, len(self._grid) // 3 - 1, out=position)

    def _expected(self, h: Callable[[Floats], Floats]) -> Floats:
        """``E[h(e) | e < z]`` on the grid, by Gauss-Legendre quadrature between its points."""
        half, beyond = self._step / 6, float(h(np.array([-self.rejection - 1]))[0])
        e = self._grid[:-1] + half * (1 + np.array([[-1.0], [1.0]]) / sqrt(3))
        masses = ((h(e) - beyond) * np.exp(-e * e / 2)).sum(axis=0) * (half / sqrt(2 * pi))
        return beyond + np.append(0.0, np.cumsum(masses)) / ndtr(self._grid)

    @cached_property
    def _values(self) -> Floats:
        values = [self._expected(self.loss.psi), self._expected(lambda e: self.observed(e).u2)]
        return np.array(values) * (self._grid < _CERTAIN)

    @cached_property
    def _cubics(self) -> Floats:
        """The coefficients of u1 and u2 in each cell, as (power, score, cell)."""
        values = self._values
        thirds = np.array([values[:, j : values.shape[1] - 3 + j : 3] for j in range(4)])
        return np.tensordot(_CUBIC_THROUGH_THIRDS, thirds, 1)

    @cached_property
    def _nodes(self) -> Floats:
        z, (u1, u2) = self._grid[::3], self._values[:, ::3]
        ratio = mills_ratio(z)
        working = self._weights[::3] * ratio * (ratio + z) * (z < _CERTAIN)
        return np.array([u1, u2, ratio * (self.observed(z).u2 - u2), working])


@dataclass(frozen=True)
class SScores(Scores):
    """The scores of the S-estimator, whose scale score is ``chi(z) - E chi(e)``."""

    @cached_property
    def kappa(self) -> float:
        """What makes ``2 kappa E[w]`` the mean slope of the scale score in log sigma."""
        mean, loss = self.loss.gaussian_mean, self.loss
        return mean(lambda e: e * loss.chi_prime(e)) / (2 * mean(loss.weight))

    def _scale_score(self, z: Floats, w: Floats, slope: Floats) -> tuple[Floats, Floats]:
        return self.loss.chi(z) - self.loss.mean_chi, z * w / self.loss.rho_max


@dataclass(frozen=True)
class LikelihoodScores:
    """Tobit's own scores, which `Scores` approach as the rejection point grows, at z clipped."""

    limit: float

    def observed(self, z: Floats) -> ScoreTerms:
        z, one = np.clip(z, -self.limit, self.limit), np.ones(len(z))
        return ScoreTerms(z, z * z - 1, one, 2 * z, one.copy())

    def censored(self, z: Floats) -> ScoreTerms:
        z = np.clip(z, -self.limit, 40)
        ratio = mills_ratio(z)
        slope = ratio * (ratio + z)
        return ScoreTerms(-ratio, -z * ratio, slope, z * slope - ratio, slope)


def mills_ratio(z: Floats) -> Floats:
    """``phi(z) / Phi(z)``."""
    return Gaussian().log_cdf(z).slope


def truly_censored(z: Floats, false_share: float) -> Floats:
    """The chance that a row recorded as censored has ``e < z``, if a share is so at random."""
    true = (1 - false_share) * ndtr(z)
    return true / (true + false_share) if false_share else np.ones_like(z)


def discounted(terms: ScoreTerms, z: Floats, false_share: float) -> ScoreTerms:
    """A censored row's terms, times the chance that it is truly censored."""
    tau = truly_censored(z, false_share)
    slope = tau * (1 - tau) * mills_ratio(np.clip(z, -40, 40))
    u1, u2, d1, d2, working = terms
    return ScoreTerms(
        tau * u1, tau * u2, tau * d1 + slope * u1, tau * d2 + slope * u2, tau * working
    )

"""Robust scores of a Gaussian regression row, uncensored or censored.

An uncensored row with standardised residual z scores ``h1(z) = z w(z)`` for the coefficients and
``h2(z) = (z^2 - kappa) w(z)`` for the scale. A left-censored row scores their expectations given
``e < z``, and a right-censored row given ``e > z``. So the mean score is zero at the Tobit model,
whatever the limits. One table holds all three, so that rows of any status are scored together.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import ceil, pi, sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.distributions import Gaussian
from pyrobcens.core.losses.base import BoundedLoss
from pyrobcens.data.censoring.response import Status

#: Each row's `Status`.
Statuses = NDArray[np.int8]

# Cells between zero and the rejection point, each with a cubic that is good to about 1e-9. A
# multiple of 3 puts the losses' knots on cell edges.
_CELLS = 768
# A row this many scales beyond its limit is certain to be censored. It scores exactly zero, since
# even rounding error would matter at a distant enough x.
_CERTAIN = 8.5
_CUBIC_THROUGH_THIRDS = np.linalg.inv(np.vander(np.arange(4) / 3, increasing=True))


class ScoreTerms(NamedTuple):
    """Each row's z, clipped where its scores turn flat; the scores; and their derivatives in z."""

    z: Floats
    u1: Floats
    u2: Floats
    d1: Floats
    d2: Floats


@dataclass(frozen=True)
class Scores:
    """The scores of a loss whose weight w vanishes beyond `rejection`.

    Examples
    --------
    >>> from pyrobcens.core.losses.families import Optimal
    >>> scores = Scores(Optimal(1.06), rejection=3.18)
    >>> terms = scores.terms(np.array([-1.0, -1.0, -4.0]), np.array([0, -1, -1]))
    >>> round(scores.kappa, 6), terms.u1.round(6).tolist()
    (0.935453, [-1.0, -1.44608, 0.0])
    """

    loss: BoundedLoss
    rejection: float

    @cached_property
    def kappa(self) -> float:
        """``E[e^2 w] / E[w]``, which gives the scale score a mean of zero."""
        mean, weight = self.loss.gaussian_mean, self.loss.weight
        return mean(lambda e: e * e * weight(e)) / mean(weight)

    def h2(self, z: Floats) -> Floats:
        """The scale score of an uncensored row."""
        return (z * z - self.kappa) * self.loss.weight(z)

    def terms(self, z: Floats, status: Statuses) -> ScoreTerms:
        z, cell, t = self._locate(z, status)
        c0, c1, c2, c3 = self._cubics.take(cell, axis=2)
        # Horner's rule for each cubic and its derivative, in place.
        c3 *= t
        c2 += c3
        c3 += c2
        c2 *= t
        c1 += c2
        c3 *= t
        c3 += c1
        c3 *= 1 / self._step
        c1 *= t
        c0 += c1
        return ScoreTerms(z, c0[0], c0[1], c3[0], c3[1])

    def reweighting_terms(self, z: Floats, status: Statuses) -> Floats:
        """u1 and the working weight W, to three digits."""
        return self._midpoints[:2].take(self._locate(z, status)[1], axis=1)

    def scale_terms(self, z: Floats, status: Statuses) -> Floats:
        """u2 and z times its derivative, to three digits."""
        return self._midpoints[2:].take(self._locate(z, status)[1], axis=1)

    def weight(self, z: Floats, status: Statuses) -> Floats:
        """The robustness weight: w(z), or its expectation given the censoring."""
        return self._interpolated(self._weights, z, status)

    def working_weight(self, z: Floats, status: Statuses) -> Floats:
        """W: w(z) or, if the row is left-censored, ``E[w | e < z] lambda (lambda + z)``.

        lambda is the inverse Mills ratio.
        """
        return np.maximum(self._interpolated(self._working_weights, z, status), 0.0)

    def rho(self, z: Floats, status: Statuses) -> Floats:
        """The loss whose derivative is u1, and whose least value is zero."""
        return self._interpolated(self._losses, z, status)

    @property
    def _step(self) -> float:
        return self.rejection / _CELLS

    @cached_property
    def _half(self) -> int:
        """The cells on either side of zero. In the outermost, every score is flat."""
        return max(ceil(_CERTAIN / self._step), _CELLS) + 2

    @cached_property
    def _grid(self) -> Floats:
        """Three points to a cell. A table has a row of them for each status, from left to right."""
        return np.arange(-3 * self._half, 3 * self._half + 1.0) * (self._step / 3)

    def _locate(self, z: Floats, status: Statuses) -> tuple[Floats, Ints, Floats]:
        """z within the table, its cell, and how far across that cell it lies."""
        end = (self._half - 0.5) * self._step
        z = np.fmax(z, -end)  # fmax also sends the NaN of an overflowed start into the table
        position = np.minimum(z, end, out=z) * (1 / self._step)
        edge = np.floor(position)
        position -= edge
        edge += (status - (Status.LEFT.value - 0.5)) * (2 * self._half)
        return z, edge.astype(np.intp), position

    def _interpolated(self, cubics: Floats, z: Floats, status: Statuses) -> Floats:
        _, cell, t = self._locate(z, status)
        return _cubic_at(cubics.take(cell, axis=1), t)

    def _expected(self, h: Callable[[Floats], Floats]) -> Floats:
        """``E[h(e) | e < z]`` on the grid, by Gauss-Legendre quadrature between its points."""
        half, beyond = self._step / 6, float(h(self._grid[:1])[0])
        e = self._grid[:-1] + half * (1 + np.array([[-1.0], [1.0]]) / sqrt(3))
        masses = ((h(e) - beyond) * np.exp(-e * e / 2)).sum(axis=0) * (half / sqrt(2 * pi))
        return beyond + np.append(0.0, np.cumsum(masses)) / ndtr(self._grid)

    def _score_table(self, h: Callable[[Floats], Floats], parity: int) -> Floats:
        return _by_status(self._expected(h) * (self._grid < _CERTAIN), h(self._grid), parity)

    @cached_property
    def _cubics(self) -> Floats:
        """The coefficients of u1 and u2 in each cell, as (power, score, cell)."""
        return np.stack([self._score_table(self.loss.psi, -1), self._score_table(self.h2, 1)], 1)

    @cached_property
    def _midpoints(self) -> Floats:
        working = _cubic_at(self._working_weights, 0.5)
        middles = self._grid[:-1:3] + self._step / 2
        status = np.repeat(np.arange(Status.LEFT, Status.RIGHT + 1, dtype=np.int8), len(middles))
        terms = self.terms(np.tile(middles, 3), status)
        return np.array([terms.u1, np.maximum(working, 0.0), terms.u2, terms.z * terms.d2])

    @cached_property
    def _weights(self) -> Floats:
        return _by_status(self._expected(self.loss.weight), self.loss.weight(self._grid), 1)

    @cached_property
    def _working_weights(self) -> Floats:
        z, weight = self._grid, self.loss.weight
        ratio = inverse_mills_ratio(z)
        censored = self._expected(weight) * ratio * (ratio + z) * (z < _CERTAIN)
        return _by_status(censored, weight(z), 1)

    @cached_property
    def _losses(self) -> Floats:
        u1 = self._expected(self.loss.psi) * (self._grid < self.rejection)
        trapezia = np.append(u1[:-1] + u1[1:], 0.0) * self._step / 6
        return _by_status(-np.cumsum(trapezia[::-1])[::-1], self.loss.rho(self._grid), 1)


@dataclass(frozen=True)
class SScores(Scores):
    """The scores of the S-estimator, whose scale score is ``chi(z) - E chi(e)``."""

    @cached_property
    def kappa(self) -> float:
        """What makes ``2 kappa E[w]`` the mean slope of the scale score in log sigma."""
        mean, loss = self.loss.gaussian_mean, self.loss
        return mean(lambda e: e * loss.chi_prime(e)) / (2 * mean(loss.weight))

    def h2(self, z: Floats) -> Floats:
        return self.loss.chi(z) - self.loss.mean_chi


def inverse_mills_ratio(z: Floats) -> Floats:
    """``phi(z) / Phi(z)``."""
    return Gaussian().log_cdf(z).slope


def _by_status(left: Floats, uncensored: Floats, parity: int) -> Floats:
    """Each cell's cubic, from values on the grid. A right-censored row mirrors a left-censored."""
    values = np.array([left, uncensored, parity * left[::-1]])
    thirds = np.array([values[:, j : values.shape[1] - 3 + j : 3].ravel() for j in range(4)])
    return _CUBIC_THROUGH_THIRDS @ thirds


def _cubic_at(c: Floats, t: Any) -> Floats:
    return ((c[3] * t + c[2]) * t + c[1]) * t + c[0]

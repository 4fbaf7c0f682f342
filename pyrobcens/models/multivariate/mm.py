"""S- and MM-estimates of location and scatter (Davies 1987; Tatsuoka and Tyler 2000).

With the scatter written ``s^2 G``, where ``det G = 1``, the S-estimate has the least s for which
the mean of ``chi(d_G / s)`` is the breakdown point. The MM-estimate keeps that s, and minimises the
mean of a wider chi. Both losses are bisquares.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from math import exp, inf, sqrt

import numpy as np
from numpy.polynomial.polynomial import polypow
from scipy.optimize import brentq
from scipy.special import chdtr

from pyrobcens.core.arrays import EPS, Bools, Floats
from pyrobcens.core.losses.families import Bisquare
from pyrobcens.core.newton import Step, solve
from pyrobcens.core.scales import m_scale
from pyrobcens.errors import ConvergenceError
from pyrobcens.search.mcd.ellipsoid import Ellipsoid
from pyrobcens.search.mcd.factors import KEPT_LEVEL, chi_square_quantile

#: Below this a fit resists next to nothing.
LEAST_BREAKDOWN = 0.001
# Reweighting takes a few dozen steps, or thousands when half of the rows are nearly on a plane.
_MAX_STEPS = 5000
# With so many rows for each column, the MCD seldom rejects this share and number of normal rows.
_ROWS_PER_COLUMN, _CLUSTER_SHARE, _CLUSTER_ROWS = 8, 0.15, 15
# An efficient fit takes back up to half of the rows that the MCD rejects in a long tail.
_NEARLY_ALL = 0.75
# Every tuning constant lies between these multiples of the root of p.
_BRACKET = (0.3, 1e6)


@dataclass(frozen=True)
class Tuning:
    """The S step's breakdown point, and the M step's efficiency for the shape of normal rows."""

    breakdown: float
    efficiency: float

    def losses(self, p: int) -> tuple[Bisquare, Bisquare]:
        """Those of both steps. In many columns the first is the more efficient, and serves both."""
        first, second = _constants(p, self.breakdown, self.efficiency)
        return Bisquare(first), Bisquare(second)

    def among(self, share: float) -> Tuning:
        """The tuning that keeps as many rows when only this `share` of them is left."""
        breakdown = self.breakdown - (1 - self.breakdown) * (1 / share - 1)
        return Tuning(max(breakdown, LEAST_BREAKDOWN), self.efficiency)


def mm_estimate(
    Z: Floats, start: Ellipsoid, outlying: Bools, tuning: Tuning
) -> tuple[Ellipsoid, Ellipsoid]:
    """The S- and MM-estimates that reweighting leads to. A degenerate one ends the iteration.

    The least s often belongs to a fit that takes in a cluster of outliers. So there is no search,
    and the S steps are skipped if that keeps out the rows that are `outlying` at the start.
    """
    first, second = tuning.losses(Z.shape[1])
    initial = _solved(_Reweighting.at(Z, start, first, tuning.breakdown))
    if _is_degenerate(initial):
        return initial, initial
    if takes_in(initial, Z, outlying):
        direct = _solved(_Reweighting.at(Z, start, second, None))
        if not (_is_degenerate(direct) or takes_in(direct, Z, outlying)):
            return start, direct
    return initial, _solved(_Reweighting.at(Z, initial, second, None))


def takes_in(fit: Ellipsoid, Z: Floats, outlying: Bools) -> bool:
    """Whether many rows are `outlying`, and yet nearly all are within this fit's cut-off."""
    n, p = Z.shape
    if outlying.sum() < max(_CLUSTER_SHARE * n, _CLUSTER_ROWS) or n < _ROWS_PER_COLUMN * p:
        return False
    within = fit.distances(Z[outlying]) < chi_square_quantile(p, KEPT_LEVEL)
    return bool(within.mean() > _NEARLY_ALL)


def _is_degenerate(fit: Ellipsoid) -> bool:
    return fit.normal is not None or bool(fit.stretched.any())


def _solved(start: _Reweighting) -> Ellipsoid:
    solution = solve(start, max_steps=_MAX_STEPS, dampings=(0.0,), stop=lambda at: at.is_degenerate)
    if solution.step is None and not solution.point.is_degenerate:
        raise ConvergenceError(
            "The MM-estimate did not converge, as happens when about half of the rows are outliers "
            "or nearly on a hyperplane. Use method='mcd'."
        )
    last = solution.step.take() if solution.step else solution.point
    assert last is not None
    return last.ellipsoid


@dataclass(frozen=True)
class _Reweighting:
    """A fit and its distances. With a `breakdown` its scale is solved for, and otherwise held."""

    Z: Floats
    ellipsoid: Ellipsoid
    distances: Floats
    loss: Bisquare
    breakdown: float | None

    @staticmethod
    def at(Z: Floats, fit: Ellipsoid, loss: Bisquare, breakdown: float | None) -> _Reweighting:
        distances = np.sqrt(fit.distances(Z)) if fit.normal is None else np.empty(0)
        if breakdown and len(distances):
            scale = float(m_scale(distances, loss, breakdown, start=1.0))
            fit, distances = fit.times(scale**2), distances / (scale or 1.0)
        return _Reweighting(Z, fit, distances, loss, breakdown)

    @property
    def is_degenerate(self) -> bool:
        return _is_degenerate(self.ellipsoid)

    def step(self, _: float, /) -> Step[_Reweighting]:
        """To the weighted mean and covariance, at the present determinant."""
        old, weights = self.ellipsoid, self.loss.weight(self.distances)
        new, size, p = Ellipsoid.of(self.Z, weights / weights.mean()), inf, len(old.centre)
        if new.normal is None:
            new = new.times(exp((old.log_determinant - new.log_determinant) / p))
            signs = np.sign(new.root.diagonal() * old.root.diagonal())[:, None]
            moves = np.vstack([new.centre - old.centre, signs * new.root - old.root])
            size = float(np.abs(np.linalg.solve(old.root.T, moves.T)).max())
        return Step(
            new.centre,
            size,
            lambda: self.at(self.Z, new, self.loss, self.breakdown),
            noise=EPS / np.abs(old.root.diagonal()).min(),
        )


@cache
def _constants(p: int, breakdown: float, efficiency: float) -> tuple[float, float]:
    def mean(c: float, power: int, moment: int) -> float:
        """``E[(1 - d^2 / c^2)^power d^(2 moment); d < c]`` for normal rows."""
        orders = moment + np.arange(power + 1)
        moments = np.cumprod([1, *(p + 2.0 * np.arange(orders[-1]))])[orders]
        return float(polypow([1, -1 / c**2], power) @ (moments * chdtr(p + 2 * orders, c**2)))

    def shape_efficiency(c: float) -> float:
        return mean(c, 2, 2) ** 2 / (p * (p + 2) * mean(c, 4, 2))

    low, high = (end * sqrt(p) for end in _BRACKET)
    first = brentq(lambda c: 1 - mean(c, 3, 0) - breakdown, low, high, xtol=EPS)
    if shape_efficiency(first) >= efficiency:
        return first, first
    return first, brentq(lambda c: shape_efficiency(c) - efficiency, first, high, xtol=EPS)

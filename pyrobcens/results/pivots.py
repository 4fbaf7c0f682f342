"""Small-sample limits for a scale, and for what depends on it and on a linear predictor.

With ``m = 1 / (2 Var log s)``, an estimate s of sigma has ``m s^2 / sigma^2`` nearly chi-square on
``m (1 - h)`` degrees of freedom, where the coefficients have used up the share h. Given sigma, the
linear predictor is nearly Gaussian, about a mean and with a spread that are both linear in sigma.
For a Gaussian response without censoring m = n, h = p / n, and both pivots are exact.

A prediction's limits are its extremes over the circle of the two pivots' normal scores whose radius
is the critical value, as the limits of a profile likelihood are extremes over its contour.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy import special

from pyrobcens.core.arrays import Floats, blocks
from pyrobcens.inference.tests import critical_value

# With a parabola through the best three, so many points on the circle find a limit to about a
# thousandth of the interval's width.
_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)[:, None]
_ROWS_AT_ONCE = 2048  # whose points then stay in the cache
# Chi-square quantiles underflow below the first m, and lose their digits above the second.
_LEAST_COUNT, _MOST_COUNT = 0.2, 1e14


class Surface(Protocol):
    """A quantity for each row, as a function of its linear predictor and its scale."""

    def take(self, rows: slice) -> Self: ...

    def values(self, eta: Floats, sigma: Floats) -> Floats: ...


class Regression(NamedTuple):
    """That of each estimated eta on ``log s``, with the interval for what it leaves.

    Unless it is `model_based`, with one scale for all rows, the slope is too noisy to carry the
    bias of s over to eta, and the width does not follow sigma.
    """

    slope: Floats
    half_width: Floats
    model_based: bool


@dataclass(frozen=True)
class ScalePivot:
    """The standard `error` of ``log s`` and the share h that is `used`: one, or one a row."""

    error: Floats
    used: Floats

    def with_noisy_error(self, df: float | Floats, alpha: float) -> ScalePivot:
        """The pivot when its error is a sandwich or a bootstrap on `df` degrees of freedom."""
        widening = critical_value(alpha, df) / critical_value(alpha, np.inf)
        return ScalePivot(self.error * widening, self.used)

    @cached_property
    def count(self) -> Floats:
        """m, the number of Gaussian errors that would tell as much about their scale."""
        with np.errstate(divide="ignore"):
            return np.clip(1 / (2 * self.error**2), _LEAST_COUNT, _MOST_COUNT)

    @property
    def df(self) -> Floats:
        return self.count * (1 - self.used)

    def ratio(self, score: Floats | float) -> Floats:
        """``sigma / s`` at a normal score of the pivot."""
        return np.sqrt(self.count / special.chdtri(self.df, special.ndtr(score)))

    def limits(self, alpha: float) -> tuple[Floats, Floats]:
        """Those of ``sigma / s``."""
        z = critical_value(alpha, np.inf)
        return self.ratio(-z), self.ratio(z)

    def widening(self, alpha: float) -> Floats:
        """What an interval for a new error is multiplied by, since sigma is not known."""
        t_over_z = critical_value(alpha, self.df) / critical_value(alpha, np.inf)
        return t_over_z / np.sqrt(1 - self.used)

    def ratio_correction(self, ratio: float) -> float:
        """What turns the likelihood ratio for ``sigma = ratio * s`` into a restricted one.

        The restricted likelihood is that of the chi-square pivot (Patterson and Thompson 1971).
        """
        m, df, kept = self.count.item(), self.df.item(), 1 - self.used.item()
        return float(m - df - 2 * (m - df) * np.log(ratio) + df * np.log(kept))

    def take(self, rows: slice) -> ScalePivot:
        return ScalePivot(_part(self.error, rows), _part(self.used, rows))


def contour_limits(
    target: Surface,
    eta: Floats,
    sigma: Floats,
    pivot: ScalePivot,
    on_scale: Regression,
    alpha: float,
) -> tuple[Floats, Floats]:
    """The least and the greatest value of each row's prediction on the circle."""
    scores, ends = critical_value(alpha, np.inf) * np.cos(_ANGLES), np.empty((2, len(eta)))
    for rows in blocks(len(eta), _ROWS_AT_ONCE):
        ratio, part = pivot.take(rows).ratio(scores), target.take(rows)
        if on_scale.model_based:
            along, across = ratio - 1, np.sin(_ANGLES) * ratio
        else:
            along, across = ratio - pivot.take(rows).ratio(0.0), np.sin(_ANGLES)
        etas = eta[rows] + on_scale.slope[rows] * along + on_scale.half_width[rows] * across
        log_sigmas = np.broadcast_to(np.log(_part(sigma, rows) * ratio), etas.shape)
        values = part.values(etas, np.exp(log_sigmas))
        for end, sign in zip(ends, (-1, 1), strict=True):
            best = _at_peak(sign * values, np.stack([etas, log_sigmas]))
            refined = sign * part.values(best[0], np.exp(best[1]))
            end[rows] = sign * np.fmax(refined, np.fmax.reduce(sign * values))
    return ends[0], ends[1]


def _at_peak(heights: Floats, values: Floats) -> Floats:
    """`values` where each column of `heights` peaks, by parabolas through three angles."""
    best, columns = np.nan_to_num(heights, nan=-np.inf).argmax(axis=0), np.arange(heights.shape[1])
    around = [(best + step) % len(heights) for step in (-1, 0, 1)]
    before, at, after = (heights[k, columns] for k in around)
    shift = np.nan_to_num((after - before) / (2 * (2 * at - before - after)))
    before, at, after = (values[..., k, columns] for k in around)
    return at + shift * (after - before) / 2 + shift**2 * (before - 2 * at + after) / 2


def _part(values: Floats, rows: slice) -> Floats:
    return values if len(values) == 1 else values[rows]

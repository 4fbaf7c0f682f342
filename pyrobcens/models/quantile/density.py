"""Estimates of the density of each row's error at a regression quantile."""

from math import ceil, exp, pi, sqrt

import numpy as np
from scipy.special import ndtri

from pyrobcens.core.arrays import Floats
from pyrobcens.core.basis import ROUNDING
from pyrobcens.core.rows import ArrayRows
from pyrobcens.models.quantile.lav_solver import fit_lav
from pyrobcens.models.quantile.small_sample import QuantileSample

#: The column that holds how far a row's fitted quantile lies from its nearer limit, if it has any.
ROOM = "room"
# So many widths out, the kernel does not feel the responses that pile up at a limit.
_KERNEL_EDGE = 4.0
# Two fits meet at a row if they are within this many times their rounding error.
_MEETING = 8
# Hall and Sheather's bandwidth is the best for intervals of a given coverage, here 95%.
_CRITICAL_VALUE = float(ndtri(0.975))
# The interquartile range of the standard normal, rounded as in Silverman's (1986) rule.
_NORMAL_IQR = 1.34
# Beyond this many widths the Gaussian kernel would underflow.
_KERNEL_REACH = 37.0
# A slope below this share of the residuals that it was fitted to is that of tied values.
_FLAT = 1e-9
# The pooled spacing counts as so many observations beside a row's own. With half as many, joint
# tests of many small groups reject too often.
_POOLED_ROWS = 8.0
# A flat kernel counts as so many, which leaves some density to a small group far from its fit.
_FLAT_KERNEL_ROWS = 0.5


def bandwidth(quantile: float, n: float) -> float:
    """Hall and Sheather's (1988) bandwidth, halved until it fits on both sides of the quantile."""
    z = float(ndtri(quantile))
    shape = 1.5 * exp(-z * z) / (2 * pi) / (2 * z * z + 1)
    h = (_CRITICAL_VALUE**2 * shape / n) ** (1 / 3)
    while h >= min(quantile, 1 - quantile):
        h /= 2
    return h


def corrected_bandwidth(sample: QuantileSample) -> float:
    """The `bandwidth`, widened to span any ties on the fit, by at most half of the room left."""
    q = sample.quantile
    h = bandwidth(q, sample.size)
    return min(h + sample.tied, (h + min(q, 1 - q)) / 2)


def from_spacings(rows: ArrayRows, quantile: float, h: float, guard: float) -> Floats:
    """``2h`` over the distance between the fits at ``quantile +- h``; 0 where they cross."""
    low, high = fit_lav(rows, quantile - h).coef, fit_lav(rows, quantile + h).coef
    spacing = rows.matrix.times(high - low) - guard
    terms = rows.each(lambda block: block.matrix.sizes().times(np.abs(high) + np.abs(low)))
    apart = spacing > _MEETING * (rows.rounding(high) + ROUNDING * terms)
    return np.divide(2 * h, spacing, out=np.zeros(len(spacing)), where=apart)


def pooled_spacing(sample: QuantileSample, h: float) -> float:
    """Siddiqui's (1960) spacing of the residuals, without the p zeros that the fit has made."""
    rows, q, residuals = sample.rows, sample.quantile, sample.residuals
    shares, off_fit = np.array([q - h, q + h]), ~sample.on_fit
    if rows.weights is None:
        made = np.flatnonzero(sample.on_fit)[: rows.shape[1]]
        low, high = np.quantile(np.delete(residuals, made), shares, overwrite_input=True)
    else:
        weights = np.append(rows.weights[off_fit], sample.tied * rows.count)
        low, high = _quantiles(np.append(residuals[off_fit], 0.0), weights, shares)
    return float(high - low)


def from_shrunken_spacings(sample: QuantileSample, h: float, pooled: float) -> Floats:
    """``2h / spacing``, made steady, times a kernel for what linear spacings cannot follow.

    A row's spacing rests on m = 2h / leverage observations. One that is narrower than the `pooled`
    spacing is drawn towards it, the more so the smaller m is. The kernel has a mean of one, and
    shows where more or fewer residuals lie near the fit than the spacings promise.

    Censored responses pile up at their limit. So rows with little `ROOM` before one take no part
    in the two fits or in the kernel.
    """
    rows, room = sample.rows, sample.rows.columns.get(ROOM, np.inf)
    clear = rows.take(np.flatnonzero(room > pooled)) if np.ndim(room) else rows
    low, high = (fit_lav(clear, sample.quantile + step).coef for step in (-h, h))
    spacing = np.abs(
        rows.matrix.times(high - low)
    )  # fits that cross far apart show a wide spread too
    per_row = sample.leverages * (rows.count / (2 * h * sample.size))  # 1 / m
    spacing = np.maximum(spacing, pooled + (spacing - pooled) / (1 + _POOLED_ROWS * per_row))
    spacing[spacing == 0] = pooled  # a row of zeros
    z = np.minimum(2 * np.abs(sample.residuals) / spacing, _KERNEL_REACH)
    kernel, off_fit = np.exp(-z * z / 2), ~sample.on_fit & (2 * room > _KERNEL_EDGE * spacing)
    kernel = np.where(off_fit, kernel * rows.total(off_fit) / rows.total(kernel * off_fit), 1.0)
    return 2 * h / spacing * (1 + (kernel - 1) / (1 + _FLAT_KERNEL_ROWS * per_row))


def from_kernel(residuals: Floats, weights: Floats, quantile: float, h: float) -> Floats:
    """A Gaussian kernel at each residual."""
    n, (low, high) = weights.sum(), _quantiles(residuals, weights, np.array([0.25, 0.75]))
    deviation = sqrt(np.square(residuals - residuals @ weights / n) @ weights / (n - 1))
    width = (ndtri(quantile + h) - ndtri(quantile - h)) * min(deviation, (high - low) / _NORMAL_IQR)
    if not width:
        return np.zeros(len(residuals))
    z = np.minimum(np.abs(residuals) / width, _KERNEL_REACH)
    return np.exp(-z * z / 2) / (sqrt(2 * pi) * width)


def common_density(residuals: Floats, weights: Floats, p: int, h: float) -> float:
    """One over the slope of the residuals' quantile function, from those nearest zero."""
    n, order = weights.sum(), np.argsort(np.abs(residuals), kind="stable")
    ranks = weights @ (residuals == 0) + np.arange(max(p + 1, ceil(n * h)) + 1)
    ranks = ranks[ranks < n]
    if len(ranks) < 2:
        return 0.0
    nearest = np.sort(_ranked(residuals[order], weights[order], ranks))
    line = np.array([np.ones(len(ranks)), np.linspace(-1, 1, len(ranks))]).T
    size = np.abs(nearest).max()
    slope = size * fit_lav(ArrayRows(line, nearest / size)).coef[1] * 2 * (n - p) / (len(ranks) - 1)
    return 1 / slope if slope > _FLAT * size else 0.0


def _quantiles(values: Floats, weights: Floats, shares: Floats) -> Floats:
    """NumPy's quantiles of the values, each repeated as often as its weight says."""
    order, ranks = np.argsort(values), shares * (weights.sum() - 1)
    below, above = _ranked(values[order], weights[order], np.floor(ranks) + np.c_[[0, 1]])
    between: Floats = below + (ranks % 1) * (above - below)
    return between


def _ranked(values: Floats, weights: Floats, ranks: Floats) -> Floats:
    """The values at `ranks`, from zero, when each is repeated as often as its weight says."""
    return values[np.searchsorted(np.cumsum(weights)[:-1], ranks + 0.5)]

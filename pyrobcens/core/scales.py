"""Robust locations and scales. A case weight counts as that many copies of its row."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pyrobcens.core.arrays import EPS, Floats, Ints, blocks
from pyrobcens.core.losses.base import BoundedLoss, Values

# The median of |Z|: dividing a median absolute residual by it estimates sigma.
NORMAL_QUARTILE = 0.6744897501960817
# The same as MASS::rlm and Stata's rreg round it.
ROUNDED_QUARTILE = 0.6745
#: Sums of weights that differ by a smaller share than this are equal but for rounding.
TIE = 1e-13

# Up to so many weighted values are sorted. Of more, a sample of pivots first finds the slice that
# holds the median, with a margin of 3.5 standard errors of a sample median's rank.
_SORTED, _PIVOTS, _PIVOT_MARGIN = 2048, 512, 40
# A cut that leaves a larger share has met ties, which no pivot separates.
_USEFUL_CUT = 0.9
# Growing steps bracket any double within 40 steps, and bisection then needs 50 at most.
_MAX_SCALE_STEPS = 200
# A sum of terms of order 1 is known to about so many units in the last place.
_SUM_ULPS = 8
# The fourth power of a scale is finite up to this logarithm.
_LARGEST_LOG_SCALE = 170.0


def scale_from_log(log_scale: Floats) -> Floats:
    """A scale formula can send a far, censored row's scale past the range of a float."""
    return np.exp(np.minimum(log_scale, _LARGEST_LOG_SCALE))


def median(x: Values, weights: Floats | None = None) -> Any:
    """The median along the last axis. Weights need a one-dimensional x.

    >>> float(median(np.array([1.0, 2.0, 7.0]), np.array([1.0, 1.0, 2.0])))
    4.5
    """
    if weights is not None:
        return upper_median(x, 0.0, weights)
    half = x.shape[-1] // 2
    # One pivot and a maximum take a fraction of the time of the two pivots in np.median.
    split = np.partition(x, half, axis=-1)
    if x.shape[-1] % 2:
        return split[..., half][()]
    return (split[..., :half].max(axis=-1) + split[..., half]) / 2


def upper_median(x: Floats, skipped: float, weights: Floats | None = None) -> float:
    """The median of what is left of x without its ``skipped`` smallest values."""
    if weights is None:
        return _select_middle(x.copy(), int(skipped))
    middle = (weights.sum() + skipped) / 2
    ranks = np.array([middle * (1 - TIE), middle * (1 + TIE)])
    while len(x) > _SORTED:
        pivots = np.sort(x[:: len(x) // _PIVOTS])
        guess = int(len(pivots) * ranks[0] / weights.sum())
        low, high = pivots.take([guess - _PIVOT_MARGIN, guess + _PIVOT_MARGIN], mode="clip")
        under, over = x < low, x > high
        below, through = under @ weights, ~over @ weights
        if ranks[0] <= below:
            keep, dropped = (under if ranks[1] <= below else ~over), 0.0
        elif ranks[0] <= through:
            keep, dropped = (~(under | over) if ranks[1] <= through else ~under), below
        else:
            keep, dropped = over, through
        rows = np.flatnonzero(keep)
        if not 0 < len(rows) < _USEFUL_CUT * len(x):
            break
        x, weights, ranks = x[rows], weights[rows], ranks - dropped
    order = np.argsort(x)
    at = np.searchsorted(np.cumsum(weights[order]), ranks)
    return float(x[order[np.minimum(at, len(x) - 1)]].sum() / 2)


def median_size(x: Floats, weights: Floats | None = None) -> float:
    """The median of ``|x|``."""
    return _select_middle(np.abs(x), 0) if weights is None else upper_median(np.abs(x), 0, weights)


def mad(x: Floats, weights: Floats | None = None) -> float:
    """The median absolute deviation from the median, with no factor for consistency."""
    return median_size(x - median(x, weights), weights)


def _select_middle(scratch: Floats, skipped: int) -> float:
    half, odd = divmod(len(scratch) + skipped, 2)
    scratch.partition(half)
    upper = scratch.item(half)
    return upper if odd else (scratch.item(scratch[:half].argmax()) + upper) / 2


def solve_scale(
    equation: Callable[[Floats, Ints], tuple[Floats, Floats]],
    start: Values | float,
    tolerance: float = 1e-13,
    floor: float = float(np.finfo(float).tiny),
    eps: float = EPS,
) -> Floats:
    """Solve a batch of scale equations by Newton's method in log s, kept inside a bracket.

    Parameters
    ----------
    equation : callable
        Given scales, and the positions in the batch to which they belong, it returns each
        equation's excess and minus the derivative of that in log s. An excess is of order 1, and
        positive where the scale is too small. One that is NaN gives a scale of NaN.
    start : float or array
        A guess at each scale, which may be wrong by any factor.
    tolerance : float
        The relative error allowed.
    floor : float
        A positive scale, below which a root is returned as 0.
    eps : float
        The precision in which the equation is computed.
    """
    noise, log_floor = _SUM_ULPS * eps, np.log(floor)
    tolerance = max(tolerance, noise)
    log_scale = np.log(np.maximum(np.array(start, float, ndmin=1), floor))
    solved, todo = np.empty(len(log_scale)), np.arange(len(log_scale))
    low, high = np.full(len(todo), -np.inf), np.full(len(todo), np.inf)
    for longest in range(1, _MAX_SCALE_STEPS):
        excess, slope = equation(np.exp(log_scale), todo)
        small, gap = excess > 0, np.abs(excess)
        low, high = np.where(small, log_scale, low), np.where(small, high, log_scale)
        step = excess / np.fmax(slope, gap / longest + noise * noise)
        # 1. Newton's method leaves an error of about the step's square, here with a margin.
        settled = np.abs(step) < tolerance**0.5 / 4
        # 2. The bracket is narrow, or at the floor, or the excess is only rounding error.
        stuck = (high - low < tolerance) | (high <= log_floor) | ~(gap >= noise)
        moved = np.maximum(log_scale + step * (settled | ~stuck), log_floor)
        done = settled | stuck
        outside = ~done & ((moved <= low) | (moved >= high))
        moved[outside] = (low[outside] + high[outside]) / 2
        solved[todo] = log_scale = moved
        if done.all():
            break
        if done.any():
            todo, log_scale, low, high = (a[~done] for a in (todo, moved, low, high))
    return np.exp(solved) * (solved > log_floor)


def m_scale(
    resid: Values,
    loss: BoundedLoss,
    b: float,
    weights: Floats | None = None,
    start: Values | float | None = None,
    tolerance: float = 1e-13,
) -> Any:
    """The M-scale along the last axis: the s at which the mean of ``chi(resid / s)`` is b.

    The scale is 0 where the share of non-zero residuals is at most b. Regression passes
    ``b (n - p) / n`` for b.

    Parameters
    ----------
    resid : array of shape (..., n)
    loss : BoundedLoss
    b : float
    weights : array of shape (n,), optional
        Case weights.
    start : float or array of shape (...), optional
        A positive guess at the scale.
    tolerance : float
        The relative error allowed, which is raised to what the type of ``resid`` can give.

    Examples
    --------
    >>> from pyrobcens.core.losses.families import Bisquare
    >>> round(float(m_scale(np.array([-1.0, 0.5, 1.0, 1e12]), Bisquare(1.54764), 0.5)), 4)
    1.547
    """
    n = resid.shape[-1]
    size = np.abs(resid).reshape(-1, n)
    share = (np.full(n, 1 / n) if weights is None else weights / weights.sum()).astype(size.dtype)
    nonzero = np.count_nonzero(size, axis=1) / n if weights is None else (size > 0) @ share
    rows = np.flatnonzero(nonzero > b * (1 + TIE))
    scale = np.zeros(len(size), size.dtype)
    if len(rows):
        size = size if len(rows) == len(size) else size[rows]
        guess = 0.0 if start is None else np.broadcast_to(start, resid.shape[:-1]).ravel()[rows]
        if not np.all(guess > 0):
            guess = _scale_guess(size, b)

        def equation(scales: Floats, which: Ints) -> tuple[Floats, Floats]:
            mean, slope = _mean_chi(
                size if len(which) == len(size) else size[which], share, loss, scales
            )
            return mean - b, slope

        limits = np.finfo(size.dtype)
        scale[rows] = solve_scale(equation, guess, tolerance, float(limits.tiny), float(limits.eps))
    return scale.reshape(resid.shape[:-1])[()]


def _scale_guess(size: Values, b: float) -> Values:
    """A quantile that no more than a share b of wild residuals can carry away."""
    rank = min(int((1 - b) * size.shape[1]), size.shape[1] - 1)
    guess = np.partition(size, rank, axis=1)[:, rank]
    return np.where(guess > 0, guess, size.max(axis=1)) / NORMAL_QUARTILE


def _mean_chi(
    size: Values, share: Values, loss: BoundedLoss, scales: Floats
) -> tuple[Floats, Floats]:
    """The mean of chi, and minus its derivative in log s."""
    mean, slope = np.zeros(len(size)), np.zeros(len(size))
    # A ratio that overflows is an outlier like any other: the loss is flat out there.
    with np.errstate(over="ignore"):
        factor = (1 / scales).astype(size.dtype)[:, None]
        for rows in blocks(size.shape[1]):
            chi, growth = loss.chi_terms(size[:, rows] * factor)
            mean += chi @ share[rows]
            slope += growth @ share[rows]
    return mean, slope

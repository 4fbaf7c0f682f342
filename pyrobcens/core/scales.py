"""Robust locations and scales. A case weight counts as that many copies of its row."""

from typing import Any

import numpy as np

from pyrobcens.core.arrays import Floats, blocks
from pyrobcens.core.losses.base import BoundedLoss, Values
from pyrobcens.errors import ConvergenceError

# The median of |Z|: dividing a median absolute residual by it estimates sigma.
NORMAL_QUARTILE = 0.6744897501960817
# The same as MASS::rlm and Stata's rreg round it.
ROUNDED_QUARTILE = 0.6745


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
    # The slack finds a tie between the two halves that rounding in the sums has hidden.
    ranks = np.array([middle * (1 - 1e-13), middle * (1 + 1e-13)])
    while len(x) > 2048:
        # Sorting is dear, so first cut x down to the slice, between pivots, that holds the ranks.
        pivots = np.sort(x[:: len(x) // 512])
        guess = int(len(pivots) * ranks[0] / weights.sum())
        low, high = pivots[max(guess - 40, 0)], pivots[min(guess + 40, len(pivots) - 1)]
        under, over = x < low, x > high
        below, through = under @ weights, ~over @ weights
        if ranks[0] <= below:
            keep, dropped = (under if ranks[1] <= below else ~over), 0.0
        elif ranks[0] <= through:
            keep, dropped = (~(under | over) if ranks[1] <= through else ~under), below
        else:
            keep, dropped = over, through
        rows = np.flatnonzero(keep)
        if not 0 < len(rows) < 0.9 * len(x):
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


def m_scale(
    resid: Values,
    loss: BoundedLoss,
    b: float,
    weights: Floats | None = None,
    start: Values | float | None = None,
    tolerance: float = 1e-13,
) -> Any:
    """The M-scale along the last axis: the s at which the mean of ``chi(resid / s)`` is b.

    Newton's method on log s, kept inside a bracket. The scale is 0 where the share of non-zero
    residuals is at most b. Regression passes ``b (n - p) / n`` for b.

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
    rows = np.flatnonzero(nonzero > b * (1 + 1e-14))
    scale = np.zeros(len(size), size.dtype)
    if len(rows):
        size = size if len(rows) == len(size) else size[rows]
        guess = 0.0 if start is None else np.broadcast_to(start, resid.shape[:-1]).ravel()[rows]
        if not np.all(guess > 0):
            guess = _scale_guess(size, b)
        tolerance = max(tolerance, 8 * float(np.finfo(size.dtype).eps))
        scale[rows] = _solve_scale(size, share, loss, b, np.log(guess, dtype=float), tolerance)
    return scale.reshape(resid.shape[:-1])[()]


def _scale_guess(size: Values, b: float) -> Values:
    """A quantile that no more than a share b of wild residuals can carry away."""
    rank = min(int((1 - b) * size.shape[1]), size.shape[1] - 1)
    guess = np.partition(size, rank, axis=1)[:, rank]
    return np.where(guess > 0, guess, size.max(axis=1)) / NORMAL_QUARTILE


def _solve_scale(
    size: Values, share: Values, loss: BoundedLoss, b: float, log_scale: Floats, tolerance: float
) -> Floats:
    low, high = np.full(len(size), -np.inf), np.full(len(size), np.inf)
    solved, todo = np.empty(len(size)), np.arange(len(size))
    noise = 8 * np.finfo(size.dtype).eps
    for iteration in range(200):
        mean, slope = _mean_chi(size, share, loss, np.exp(-log_scale))
        excess = mean - b
        low, high = np.where(excess > 0, log_scale, low), np.where(excess > 0, high, log_scale)
        # The longest step grows, so that a guess wrong by any factor is soon bracketed.
        longest = 1.0 + iteration
        step = excess / np.maximum(slope, np.abs(excess) / longest + 1e-300)
        # Convergence is quadratic: the error after a step is of the order of its square.
        done = (step * step < tolerance / 16) | (high - low < tolerance)
        flat = ~done & (np.abs(excess) < noise)
        proposal = np.where(flat, log_scale, log_scale + step)
        done |= flat
        outside = ~done & ((proposal <= low) | (proposal >= high))
        proposal[outside] = (low[outside] + high[outside]) / 2
        solved[todo] = log_scale = proposal
        if done.all():
            return np.exp(solved)
        if done.any():
            todo, size, log_scale, low, high = (a[~done] for a in (todo, size, proposal, low, high))
    raise ConvergenceError("The M-scale did not converge: the residuals are not all finite.")


def _mean_chi(
    size: Values, share: Values, loss: BoundedLoss, inverse_scale: Floats
) -> tuple[Floats, Floats]:
    """The mean of chi, and minus its derivative in log s."""
    mean, slope = np.zeros(len(size)), np.zeros(len(size))
    # A ratio that overflows is an outlier like any other: the loss is flat out there.
    with np.errstate(over="ignore"):
        factor = np.minimum(inverse_scale, np.finfo(size.dtype).max).astype(size.dtype)[:, None]
        for rows in blocks(size.shape[1]):
            chi, growth = loss.chi_terms(size[:, rows] * factor)
            mean += chi @ share[rows]
            slope += growth @ share[rows]
    return mean, slope

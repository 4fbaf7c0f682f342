"""The Frisch-Newton interior-point method, which finds the rows that the optimum passes through.

Portnoy and Koenker (1997), Statistical Science 12, 279-300, with Mehrotra's predictor and
corrector. The answer only starts the simplex method, so it need be neither exact nor certain.
"""

import numpy as np
from scipy.linalg import lapack

from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.linalg import gram, pivot_rows, solve_positive
from pyrobcens.core.weighted import inverse_root
from pyrobcens.models.quantile.programme import Programme, typical_size

_APPROACH_STEPS = 3
_MAX_STEPS = 60
_STEP_BACK = 0.97
# Rows stand apart from the fitted ones once the duality gap is this share of a typical residual.
_GAP = 0.5
# Residuals below this are rounding error, since the response is conditioned.
_NOTHING = 1e-14
_SIGN = np.array([[-1.0], [1.0]])


def likely_basis(lp: Programme, residuals: Floats) -> Ints:
    """p independent rows on or next to the optimal plane, from the residuals of any first guess."""
    for _ in range(_APPROACH_STEPS):
        residuals = _approach(lp, residuals)
    basis = _basis_among_nearest(lp, residuals)
    return _closest_rows(lp, residuals) if basis is None else basis


def _basis_among_nearest(lp: Programme, residuals: Floats) -> Ints | None:
    """The basis from the nearest quarter of the rows, if that leaves the others on their sides."""
    n, p = lp.X.shape
    count, sizes = max(n // 4, 30 * p), np.abs(residuals)
    if 2 * count >= n:
        return None
    rows = np.argpartition(sizes, count)[:count]
    near = lp.restricted(rows, residuals[rows], lp.slopes(residuals), 1e3 * sizes[rows].max())
    if near.y[-1] < 1e5 * _NOTHING or inverse_root(gram(near.X[:-1])) is None:
        return None
    basis = _closest_rows(near, near.y)
    *_, step, singular = lapack.dgesv(near.X[basis], near.y[basis])
    crossed = (lp.X @ step) * np.sign(residuals) > sizes
    crossed[rows] = False
    return None if singular or basis.max() == count or crossed.sum() > 2 else rows[basis]


def _closest_rows(lp: Programme, residuals: Floats) -> Ints:
    with np.errstate(all="ignore"):
        closeness = np.sqrt(_follow_central_path(lp, residuals))
    if not np.isfinite(closeness).all():
        closeness = 1 / (np.abs(residuals) + _NOTHING)
    # Partial pivoting takes the closest independent rows. The floor keeps the rounding error in a
    # dependent row from outweighing a distant one.
    closeness = np.maximum(closeness, 1e-7 * closeness.max())
    return pivot_rows(lp.X * closeness[:, None])


def _approach(lp: Programme, residuals: Floats) -> Floats:
    """The residuals after a reweighted least-squares step of the best length.

    A few of these cost less than the interior steps that they save, most of all in the tails.
    """
    size = np.abs(residuals)
    weights = lp.width / np.maximum(size, 0.5 * typical_size(size, _NOTHING))
    pull = weights * residuals + lp.above - lp.below
    step = solve_positive(gram(lp.X, weights), pull @ lp.X)
    if step is None:
        return residuals
    fall = lp.X @ step
    lengths = residuals / (fall + 1e-200)
    order = np.argsort(lengths)
    rise = np.cumsum((lp.width * np.abs(fall))[order])
    row = order[np.searchsorted(rise[:-1], lp.objective(fall))]
    return residuals - lengths[row] * fall if fall[row] else residuals


def _follow_central_path(lp: Programme, residuals: Floats) -> Floats:
    """The last step's row weights, which grow without bound on the optimal plane and vanish off it.

    `parts` holds the positive and negative parts of the residuals, and `slack` the distances of
    the dual values from their upper and lower bounds; each product of the two is driven to zero.
    The start is well centred rather than feasible, so an outlier's size costs no extra steps.
    """
    X, width = lp.X, lp.width
    share = width / width.sum()
    typical = typical_size(np.abs(residuals), _NOTHING)
    parts = np.maximum(-_SIGN * residuals, 0) + 0.15 * typical
    slack = parts[::-1] * (width / parts.sum(axis=0))
    enough, infeasible = _GAP * width.sum() / len(width), 1.0
    floor = 1e-6 * enough * typical

    for _ in range(_MAX_STEPS):
        ratio = parts / slack
        weights = 1 / (ratio[0] + ratio[1])
        residuals = parts[0] - parts[1]
        gap = float(np.vdot(parts, slack))
        if gap < enough * typical and infeasible < 1e-3:
            typical = min(typical, typical_size(np.abs(residuals), _NOTHING))
            if gap < enough * typical:
                break
        if not gap > floor:
            break
        factor, singular = lapack.dpotrf(gram(X, weights), overwrite_a=True)
        if singular:
            break
        dual = slack[1] - lp.below

        # The predictor aims at products of zero; relative changes decide how far it could go.
        change = _SIGN * _dual_step(X, factor, weights, dual, residuals)
        relative = change / slack
        far_slack, far_parts = _step_length(relative.min()), _step_length(-1 - relative.max())
        second_order = change * parts * (1 + relative)
        predicted = (
            gap * (1 - far_parts)
            + (far_slack - far_parts) * np.vdot(change, parts)
            + far_slack * far_parts * -second_order.sum()
        )
        target = (second_order + share * (gap * (predicted / gap) ** 3)) / slack

        change = _SIGN * _dual_step(X, factor, weights, dual, residuals - target[0] + target[1])
        parts_change = target - parts - ratio * change
        length = _step_length((change / slack).min())
        slack += length * change
        parts += _step_length((parts_change / parts).min()) * parts_change
        infeasible *= 1 - length
    return weights / width


def _dual_step(X: Floats, factor: Floats, weights: Floats, dual: Floats, aim: Floats) -> Floats:
    """``weights * (aim - X s)``, with s such that the step restores ``X'd = 0``."""
    step = lapack.dpotrs(factor, (dual + weights * aim) @ X)[0]
    return weights * (aim - X @ step)


def _step_length(least_relative_change: float) -> float:
    """The longest step, up to 1, that keeps every variable positive."""
    return _STEP_BACK / max(-least_relative_change, _STEP_BACK)

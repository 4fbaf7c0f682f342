"""The Frisch-Newton interior-point method, which finds the rows that the optimum passes through.

Portnoy and Koenker (1997), Statistical Science 12, 279-300, with Mehrotra's predictor and
corrector. The answer only starts the simplex method, so it need be neither exact nor certain, and
the constants here affect only the time.
"""

from collections.abc import Callable

import numpy as np

from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.linalg import inverse_root
from pyrobcens.core.matrix import Matrix
from pyrobcens.models.quantile.programme import ZERO, Programme, median_nonzero

# A few steps of reweighted least squares cost far less than the interior steps that they save.
_REWEIGHTING_STEPS = 2
# After them, few rows change sign outside the nearest quarter, if that has enough for each column.
_NEAREST_SHARE, _NEAREST_PER_COLUMN = 0.25, 30
# A pivot or two mends so many wrong signs, which is quicker than starting again on all rows.
_FEW_WRONG_SIGNS = 2
# The glob lies this many times further off than the nearest rows, which must be more than ties.
_RADIUS, _TIED = 1e3, 1e-12
# The start lies this share of a median residual inside the bounds, and each step stops short.
_START_MARGIN, _STEP_BACK = 0.15, 0.97
# The basis shows once the duality gap is this share of a median residual, and little of the
# start's infeasibility is left. In an exact fit that median keeps falling, so the gap has a floor.
_GAP, _FEASIBLE, _LEAST_GAP = 0.5, 1e-3, 1e-6
_MAX_STEPS = 60
# A floor on closeness keeps the rounding error in a dependent row from outweighing a distant one.
_LEAST_CLOSENESS = 1e-7
_SIGN = np.array([[-1.0], [1.0]])


def likely_basis(lp: Programme, residuals: Floats) -> Ints:
    """p independent rows on or next to the optimal fit, from the residuals of any first guess."""
    for _ in range(_REWEIGHTING_STEPS):
        residuals = _reweighting_step(lp, residuals)
    basis = _basis_among_nearest(lp, residuals)
    return _interior_basis(lp, residuals) if basis is None else basis


def _reweighting_step(lp: Programme, residuals: Floats) -> Floats:
    """The residuals after a step of reweighted least squares, with an exact line search."""
    size = np.abs(residuals)
    weights = lp.weights / np.maximum(size, median_nonzero(size) / 2)
    if (solve := lp.X.solver(weights)) is None:
        return residuals
    change = lp.X.times(solve(lp.X.cross(weights * residuals + lp.above - lp.below)))
    with np.errstate(all="ignore"):  # a row that does not move adds no slope, wherever it is put
        lengths = residuals / change
    order = np.argsort(lengths)
    slopes = np.cumsum((lp.weights * np.abs(change))[order])
    row = order[np.searchsorted(slopes[:-1], lp.objective(change))]
    return residuals - lengths[row] * change if np.isfinite(lengths[row]) else residuals


def _basis_among_nearest(lp: Programme, residuals: Floats) -> Ints | None:
    """The basis with all but the nearest rows globbed, if that leaves those on their sides."""
    n, p = lp.X.shape
    count, sizes = max(int(_NEAREST_SHARE * n), _NEAREST_PER_COLUMN * p), np.abs(residuals)
    if count >= n / 2:
        return None
    nearest = np.argpartition(sizes, count)[:count]
    furthest = sizes[nearest].max()
    reduced = lp.globbed(nearest, residuals[nearest], lp.slopes(residuals), _RADIUS * furthest)
    if furthest < _TIED or inverse_root(reduced.X.take(slice(count)).gram()) is None:
        return None
    basis = _interior_basis(reduced, reduced.y)
    if basis.max() >= count or (inverse := reduced.X.inverse(basis)) is None:
        return None
    wrong_sign = lp.X.times(inverse @ reduced.y[basis]) * np.sign(residuals) > sizes
    wrong_sign[nearest] = False
    return None if wrong_sign.sum() > _FEW_WRONG_SIGNS else nearest[basis]


def _interior_basis(lp: Programme, residuals: Floats) -> Ints:
    """The independent rows closest to the end of the central path, by partial pivoting."""
    with np.errstate(all="ignore"):
        closeness = np.sqrt(_follow_central_path(lp, residuals))
    if not np.isfinite(closeness).all():
        closeness = 1 / (np.abs(residuals) + ZERO)
    return lp.X.pivot_rows(np.maximum(closeness, _LEAST_CLOSENESS * closeness.max()))


def _follow_central_path(lp: Programme, residuals: Floats) -> Floats:
    """The last step's row weights, which grow without bound on the optimal fit and vanish off it.

    `parts` holds the positive and negative parts of the residuals, and `slack` the distances of
    the dual values from their upper and lower bounds; each product of the two is driven to zero.
    The start is well centred rather than feasible, so an outlier's size costs no extra steps.
    """
    X, total = lp.X, lp.weights.sum()
    share = lp.weights / total
    typical = median_nonzero(np.abs(residuals))
    parts = np.maximum(-_SIGN * residuals, 0) + _START_MARGIN * typical
    slack = parts[::-1] * (lp.weights / parts.sum(axis=0))
    enough, infeasible = _GAP * total / len(residuals), 1.0
    floor = _LEAST_GAP * enough * typical

    for _ in range(_MAX_STEPS):
        ratio = parts / slack
        weights = 1 / (ratio[0] + ratio[1])
        residuals = parts[0] - parts[1]
        gap = float(np.vdot(parts, slack))
        if gap < enough * typical and infeasible < _FEASIBLE:
            typical = min(typical, median_nonzero(np.abs(residuals)))
            if gap < enough * typical:
                break
        if not gap > floor:
            break
        if (solve := X.solver(weights)) is None:
            break
        dual = slack[1] - lp.below

        # The predictor aims at products of zero; relative changes decide how far it could go.
        change = _SIGN * _dual_step(X, solve, weights, dual, residuals)
        relative = change / slack
        far_slack, far_parts = _step_length(relative.min()), _step_length(-1 - relative.max())
        second_order = change * parts * (1 + relative)
        predicted = (
            gap * (1 - far_parts)
            + (far_slack - far_parts) * np.vdot(change, parts)
            + far_slack * far_parts * -second_order.sum()
        )

        # The corrector aims at Mehrotra's barrier parameter, and allows for second-order terms.
        target = (second_order + share * (gap * (predicted / gap) ** 3)) / slack
        change = _SIGN * _dual_step(X, solve, weights, dual, residuals - target[0] + target[1])
        parts_change = target - parts - ratio * change
        length = _step_length((change / slack).min())
        slack += length * change
        parts += _step_length((parts_change / parts).min()) * parts_change
        infeasible *= 1 - length
    return weights / lp.weights


def _dual_step(
    X: Matrix, solve: Callable[[Floats], Floats], weights: Floats, dual: Floats, aim: Floats
) -> Floats:
    """``weights * (aim - X s)``, with s such that the step restores ``X'd = 0``."""
    return weights * (aim - X.times(solve(X.cross(dual + weights * aim))))


def _step_length(least_relative_change: float) -> float:
    """The longest step, up to 1, that keeps every variable positive."""
    return _STEP_BACK / max(-least_relative_change, _STEP_BACK)

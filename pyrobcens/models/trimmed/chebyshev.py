"""Minimax regression: the fit whose largest absolute residual is smallest."""

import numpy as np

from pyrobcens.core.arrays import Bools, Floats

# Exchanges take a few times p steps. This many for each constraint of a reference means cycling.
_STEPS_PER_CONSTRAINT = 20
# A smaller pivot is rounding error. Perturbations of this size break ties in the ratio test.
_LEAST_PIVOT = 1e-9
# A row may exceed the largest residual by this share of `reach`, which is rounding error.
_SLACK = 1e-13


def chebyshev_moves(X: Floats, residuals: Floats, kept: Bools, reach: Floats) -> Floats:
    """For each of k fits, the move that minimises the largest residual among its `kept` rows.

    This is Stiefel's exchange algorithm, that is, the dual simplex method for the smallest t with
    ``|r_i - x_i' move| <= t``. A reference of p + 1 constraints is met exactly; the worst row
    enters it, and the ratio test says which leaves. The first reference is one row and the p
    bounds ``|move_j| <= reach``, which also hold any direction that the kept rows leave free.
    """
    (k, _), p = residuals.shape, X.shape[1]
    fits, mask = np.arange(k), kept.astype(float)
    row = np.argmax(np.abs(residuals) * mask, axis=1)
    sign = np.where(residuals[fits, row] < 0, -1.0, 1.0)
    x = sign[:, None] * X[row]
    sides = np.where(x < 0, -1.0, 1.0)
    # Edge j is the change in (move, t) that loosens constraint j by one and holds the others.
    edges = np.zeros((k, p + 1, p + 1))
    edges[:, np.arange(p), np.arange(p)] = -sides
    edges[:, :p, p], edges[:, p, p] = np.abs(x), 1.0
    # Unequal small terms break the ties in the ratio test that dummies cause, and with them cycles.
    duals = edges[:, :, p] + _LEAST_PIVOT * np.sqrt(np.arange(2, p + 3))
    point = np.column_stack([sides * reach[:, None], np.abs(residuals[fits, row])])
    point[:, p] -= np.vecdot(x, point[:, :p])
    normal = np.ones((k, p + 1))
    for _ in range(_STEPS_PER_CONSTRAINT * (p + 2)):
        left = residuals - point[:, :p] @ X.T
        sizes = np.abs(left)
        sizes *= mask
        row = sizes.argmax(axis=1)
        excess = sizes[fits, row] - point[:, p]
        active = excess > _SLACK * reach
        if not active.any():
            break
        np.multiply(X[row], np.sign(left[fits, row])[:, None], out=normal[:, :p])
        rates = (edges @ normal[..., None])[..., 0]
        leaving = np.where(rates > _LEAST_PIVOT, duals / rates, np.inf).argmin(axis=1)
        pivot = np.where(active, rates[fits, leaving], np.inf)
        edge, dual = edges[fits, leaving] / pivot[:, None], duals[fits, leaving] / pivot
        point += excess[:, None] * edge
        rates[fits, leaving] -= 1.0
        edges -= rates[..., None] * edge[:, None]
        duals -= rates * dual[:, None]
    return point[:, :p]

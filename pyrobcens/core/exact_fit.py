"""Exact fits: those that so many rows satisfy that the scale is zero."""

import numpy as np

from pyrobcens.core.arrays import EPS, Bools, Floats, blocks
from pyrobcens.core.rows import ArrayRows


def fitted_exactly(problem: ArrayRows, coef: Floats) -> Bools:
    """The rows whose residuals are only rounding error.

    Each row is judged by the size of its own terms. A rare level that fits a code such as 1e12
    has a huge coefficient, which says nothing about the rounding of the other rows.
    """
    X, y = problem.X, problem.y
    common = np.count_nonzero(X[:: len(y) // 256 | 1], axis=0) > len(y[:: len(y) // 256 | 1]) / 4
    shared, on_plane = problem.rounding(coef * common), np.empty(len(y), bool)
    for rows in blocks(len(y)):
        own = 32 * EPS * (np.abs(X[rows]) @ np.abs(coef))
        on_plane[rows] = np.abs(y[rows] - X[rows] @ coef) <= shared + own
    return on_plane


def exact_residuals(problem: ArrayRows, coef: Floats) -> Floats:
    """The residuals, with zero for those that are only rounding error."""
    return np.where(fitted_exactly(problem, coef), 0.0, problem.residuals(coef))


def exact_standardized(problem: ArrayRows, coef: Floats) -> Floats:
    """The residuals over a scale of zero: zero, or infinite."""
    residuals = exact_residuals(problem, coef)
    return np.where(residuals == 0, 0.0, np.copysign(np.inf, residuals))

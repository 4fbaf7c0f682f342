"""What a search must do about rows that lie thousands of spreads away."""

from dataclasses import replace

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.rows import ArrayRows
from pyrobcens.search.batch import row_lengths

_FAR = 1e3


def far_axes(X: Floats) -> Floats | None:
    """T such that the furthest rows of ``X @ T`` lie along axes, or None if no row is far.

    A row such as (1e12, 1e12, 1) swamps every entry of a Gram matrix that it has weight in, and
    what the other rows know of the direction (1, -1, 0) is lost to rounding. As (1e12, 0, 1) it
    swamps only its own row and column, which does a solver no harm.
    """
    n, p = X.shape
    entries = X.ravel(order="K")
    if entries @ entries < _FAR**2 + 100 * n * p:
        return None
    lengths = row_lengths(X)
    far = np.flatnonzero(lengths > _FAR)
    far = far[np.argsort(-lengths[far])[: 100 * p]]
    unit, T, free = X[far] / lengths[far, None], np.eye(p), np.ones(p, bool)
    for _ in range(p):
        sizes = np.abs(unit) * free
        rows = np.flatnonzero(sizes.max(axis=1) > 0.1 / p**0.5)
        if not len(rows):
            break
        j = sizes[rows[0]].argmax()
        multiples = unit[rows[0]] / unit[rows[0], j]
        multiples[j], free[j] = 0.0, False
        # Leaving the row's ordinary entries alone keeps dummies sparse.
        multiples[np.abs(multiples) * lengths[far[rows[0]]] < _FAR / 10] = 0.0
        unit -= np.outer(unit[:, j], multiples)
        T -= np.outer(T[:, j], multiples)
    return None if np.array_equal(T, np.eye(p)) else T


def along_axes(problem: ArrayRows, T: Floats) -> ArrayRows:
    """The problem whose coefficients c stand for ``T @ c``."""
    constant = (
        None if problem.constant is None else np.linalg.solve(T, problem.constant).astype(float)
    )
    return replace(problem, X=(T.T @ problem.X.T).T, constant=constant)

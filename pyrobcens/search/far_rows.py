"""What a search must do about rows that lie thousands of spreads away."""

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.rows import Rows
from pyrobcens.search.batch import row_lengths

# In spreads. A row this long costs a Gram matrix six digits, and an entry of this size costs none.
_FAR, _ORDINARY = 1e3, 1e2
# So many far rows for each column are enough to show the directions in which they lie.
_ROWS_PER_COLUMN = 100
# Elimination takes no pivot below this share of the typical entry of a row of unit length.
_LEAST_PIVOT = 0.1


def far_axes(rows: Rows) -> Floats | None:
    """T such that the furthest rows of ``X @ T`` lie along axes, or None if no row is far.

    A row such as (1e12, 1e12, 1) swamps every entry of a Gram matrix that it has weight in, and
    what the other rows know of the direction (1, -1, 0) is lost to rounding. As (1e12, 0, 1) it
    swamps only its own row and column, which does a solver no harm. T comes from Gaussian
    elimination on the far rows, longest first.
    """
    n, p = rows.shape
    if rows.sum_of_squares < _FAR**2 + _ORDINARY * n * p:
        return None
    far = rows.assign(weights=lambda b: (size := row_lengths(b.X)) * (size > _FAR))
    X = far.sample(_ROWS_PER_COLUMN * p, np.random.default_rng(0), per_level=0).X
    X = X[np.argsort(-row_lengths(X))]
    lengths = row_lengths(X)
    unit, T, free = X / lengths[:, None], np.eye(p), np.ones(p, bool)
    for _ in range(p):
        sizes = np.abs(unit) * free
        usable = np.flatnonzero(sizes.max(axis=1) > _LEAST_PIVOT / p**0.5)
        if not len(usable):
            break
        i = usable[0]
        j = sizes[i].argmax()
        multiples = unit[i] / unit[i, j]
        multiples[j], free[j] = 0.0, False
        # Leaving the row's ordinary entries alone keeps dummies sparse.
        multiples[np.abs(multiples) * lengths[i] < _ORDINARY] = 0.0
        unit -= np.outer(unit[:, j], multiples)
        T -= np.outer(T[:, j], multiples)
    return None if np.array_equal(T, np.eye(p)) else T

"""Array types, and the row blocks in which every pass over the data works."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]

EPS = float(np.finfo(float).eps)

# A block and its temporaries stay in the processor's cache, which also bounds memory.
BLOCK_ROWS = 8192


def blocks(n: int, size: int = BLOCK_ROWS) -> Iterator[slice]:
    """Slices that cover ``range(n)`` in order."""
    return (slice(start, start + size) for start in range(0, n, size))


def take_rows(X: Floats, rows: Ints | slice, out: Floats | None = None) -> Floats:
    """``X[rows]`` in the column-major layout of design matrices. A slice gives a view."""
    if isinstance(rows, slice):
        return X[rows]
    # With its bounds checked, NumPy would fill a temporary first.
    return (X.T.take(rows, 1) if out is None else X.T.take(rows, 1, out.T, "clip")).T


def positions_of(codes: Ints, chosen: Ints) -> list[Ints]:
    """For each of the `chosen` codes, where it occurs."""
    # Numbers this small are sorted by counting. The other codes come last.
    count = len(chosen)
    places = np.full(max(codes.max(), chosen.max()) + 1, count, np.min_scalar_type(count))
    places[chosen] = np.arange(count)
    ends = np.cumsum(np.bincount(own := places[codes], minlength=count)[:count])
    return np.split(np.argsort(own, kind="stable")[: ends[-1]], ends[:-1])

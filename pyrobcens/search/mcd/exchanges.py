"""The polish of an MCD subset: concentration steps, and exchanges of two rows (Hawkins 1994).

Rows are ``z = (1, x)``, and a subset is known by its Gram matrix G, the sum of its ``z z'``.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from pyrobcens.core.arrays import Floats, Ints, take_rows
from pyrobcens.core.linalg import gram, leverages
from pyrobcens.search.batch import ridged
from pyrobcens.search.mcd.steps import RIDGE

# A smaller fall in the log determinant is rounding error.
_LEAST_GAIN = 1e-11
# So many rows on each side of the cut are tried in exchanges.
_EXCHANGED = 24
# A band about the cut has at most one row in so many, and at least so many rows.
_WIDEST, _NARROWEST = 5, 400
# It has so many rows for each that entered the subset from the band before.
_ROWS_PER_MOVE = 8


class _Subset(NamedTuple):
    gram: Floats
    log_determinant: float
    moved: int


def polish(X: Floats, h: int, moments: Floats) -> tuple[Floats, float]:
    """The moments of a subset that no step improves, and their log determinant.

    Only rows near the cut change sides, so the steps work on a band of those, with the nearer rows
    pinned. The band narrows as fewer rows move.
    """
    n, best = len(X), _Subset(h * moments, np.inf, 0)
    size = widest = max(n // _WIDEST, _NARROWEST)
    while True:
        distances = leverages(X, _factored(best.gram)[0])
        low = max(h - size // 2, 0)
        order = np.argpartition(distances, low)
        outer = order[low:]
        band = outer[np.argpartition(distances[outer], min(size, n - low) - 1)[:size]]
        pinned = np.zeros(n)
        pinned[order[:low]] = 1.0
        found = _descend(take_rows(X, band), h - low, gram(X, pinned), distances[band])
        is_gain = found.log_determinant < best.log_determinant - _LEAST_GAIN
        best = found if is_gain else best
        if size == _NARROWEST and (len(band) == n or not is_gain):
            return best.gram / h, best.log_determinant - X.shape[1] * np.log(h)
        size = int(np.clip(_ROWS_PER_MOVE * found.moved * is_gain, _NARROWEST, widest))


def _descend(X: Floats, places: int, pinned: Floats, distances: Floats) -> _Subset:
    """Fill the places from these rows, starting with the nearest, until nothing gains."""
    order, best = np.argpartition(distances, places - 1), _Subset(pinned, np.inf, 0)
    cut = distances[order[places - 1]]
    while True:
        inside = take_rows(X, order[:places])
        G = ridged(pinned + inside.T @ inside, RIDGE)
        whitener, log_determinant = _factored(G)
        if not log_determinant < best.log_determinant - _LEAST_GAIN:
            return best
        best = _Subset(G, log_determinant, int((distances[order[:places]] > cut).sum()))
        white = whitener.T @ X.T
        H = np.einsum("jn,jn->n", white, white)
        if places == len(X):
            return best
        if H[order[:places]].max() > H[order[places:]].min():
            order = np.argpartition(H, places - 1)
        elif len(X) > _NARROWEST or not _exchange(order, places, white, H):
            return best


def _exchange(order: Ints, places: int, white: Floats, H: Floats) -> bool:
    """Swap the member i and the outsider j that lower the determinant most, if any do.

    With ``H_ij = z_i' inv(G) z_j``, a swap multiplies it by ``(1 - H_ii) (1 + H_jj) + H_ij^2``.
    """
    i = np.argsort(-H[order[:places]])[:_EXCHANGED]
    j = places + np.argsort(H[order[places:]])[:_EXCHANGED]
    members, others = order[i], order[j]
    ratios = np.outer(1 - H[members], 1 + H[others]) + (white.T[members] @ white[:, others]) ** 2
    a, b = np.unravel_index(ratios.argmin(), ratios.shape)
    order[i[a]], order[j[b]] = others[b], members[a]
    return bool(ratios[a, b] < 1)


def _factored(G: Floats) -> tuple[Floats, float]:
    """T with ``T T' = inv(G)``, and the log determinant of G."""
    root = lapack.dpotrf(G)[0]
    return lapack.dtrtri(root)[0], 2 * float(np.log(root.diagonal()).sum())

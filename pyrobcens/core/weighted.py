"""Linear algebra with row weights, which may be absent or leave some directions without data."""

import numpy as np
from scipy.linalg import lapack

from pyrobcens.core.arrays import Bools, Floats, blocks
from pyrobcens.core.linalg import gram, triangular_factor


def weighted(values: Floats, weights: Floats | None, rows: slice = slice(None)) -> Floats:
    """`values`, which belong to `rows`, times those rows' weights if there are any."""
    return values if weights is None else values * weights[rows]


def total(values: Floats | Bools, weights: Floats | None) -> float:
    """The weighted sum."""
    return float(values.sum() if weights is None else values @ weights)


def inverse_root(A: Floats) -> Floats | None:
    """T with ``T T' = inv(A)``, or None unless A is clearly positive definite."""
    R, failed = lapack.dpotrf(A)
    if failed or (R.diagonal() ** 2 < 1e-9 * A.diagonal()).any():
        return None
    return lapack.dtrtri(R)[0]


def whitener(X: Floats, weights: Floats | None) -> Floats:
    """T with ``T' X'WX T = I``. It has fewer columns than X if the weighted rows lose rank."""
    T = inverse_root(gram(X, weights))
    if T is not None:
        return T
    R = triangular_factor(X, None if weights is None else np.sqrt(weights))
    length = np.linalg.norm(R, axis=0)
    length[length == 0] = 1.0
    _, sizes, axes = np.linalg.svd(R / length)
    kept = sizes > 1e-13 * len(sizes) ** 0.5
    return axes[kept].T / sizes[kept] / length[:, None]


def free_directions(X: Floats, weights: Floats) -> Floats:
    """Orthonormal columns that span the directions in which no row with weight has any extent."""
    lost = X.shape[1] - whitener(X, weights).shape[1]
    return np.linalg.eigh(gram(X, weights))[1][:, :lost] if lost else np.zeros((X.shape[1], 0))


def leverages(X: Floats, T: Floats) -> Floats:
    """``x' T T' x`` for each row x."""
    result = np.empty(len(X))
    for rows in blocks(len(X)):
        white = T.T @ X[rows].T
        result[rows] = np.einsum("ij,ij->j", white, white)
    return result

"""Linear algebra on arrays, with row weights that may be absent, and without wrappers' overhead."""

import numpy as np
from scipy.linalg import lapack

from pyrobcens.core.arrays import BLOCK_ROWS, Bools, Floats, Ints, blocks

# From this many columns a symmetric product saves more than the square roots of the weights cost.
_MANY_COLUMNS = 16
# A Cholesky pivot below this share of its diagonal entry has fewer than seven digits left.
_LEAST_PIVOT = 1e-9


def weighted(values: Floats, weights: Floats | None, rows: slice = slice(None)) -> Floats:
    """`values`, which belong to `rows`, times those rows' weights if there are any."""
    return values if weights is None else values * weights[rows]


def total(values: Floats | Bools, weights: Floats | None) -> float:
    """The weighted sum."""
    return float(values.sum() if weights is None else values @ weights)


def gram(X: Floats, weights: Floats | None = None) -> Floats:
    """``X' diag(weights) X``. Weights may be negative."""
    if len(X) <= BLOCK_ROWS:
        return X.T @ X if weights is None else block_gram(X.T, weights)
    parts = (gram(X[rows], None if weights is None else weights[rows]) for rows in blocks(len(X)))
    return sum(parts, np.zeros(1))


def block_gram(part: Floats, weights: Floats) -> Floats:
    """``part diag(weights) part'`` for one block of ``X.T``. Weights may be negative.

    With many columns it pays to split the weights between the factors: a symmetric product takes
    half the work. The rows of negative weight, usually few, are then taken off twice.
    """
    if len(part) < _MANY_COLUMNS:
        return (part * weights) @ part.T
    scaled = part * np.sqrt(np.abs(weights))
    negative = scaled.take(np.flatnonzero(weights < 0), axis=1)
    product = scaled @ scaled.T
    if negative.size:
        product -= 2 * (negative @ negative.T)
    return product


def inverse(A: Floats) -> Floats | None:
    """The inverse, or None if A is singular."""
    *_, result, singular = lapack.dgesv(A, np.eye(len(A)))
    return None if singular else result


def inverse_root(A: Floats) -> Floats | None:
    """T with ``T T' = inv(A)``, or None unless A is clearly positive definite."""
    R, failed = lapack.dpotrf(A)
    if failed or (R.diagonal() ** 2 < _LEAST_PIVOT * A.diagonal()).any():
        return None
    return lapack.dtrtri(R)[0]


def triangular_factor(X: Floats, row_scales: Floats | None = None) -> Floats:
    """The R of ``diag(row_scales) X = QR``, found block by block so that Q is never formed."""
    R = np.zeros((X.shape[1], X.shape[1]))
    for rows in blocks(len(X)):
        part = X[rows] if row_scales is None else X[rows] * row_scales[rows, None]
        R = np.asarray(np.linalg.qr(np.vstack([R, part]), mode="r"))
    return R


def leverages(X: Floats, T: Floats) -> Floats:
    """``x' T T' x`` for each row x."""
    result = np.empty(len(X))
    for rows in blocks(len(X)):
        white = T.T @ X[rows].T
        result[rows] = np.einsum("ij,ij->j", white, white)
    return result


def pivot_rows(A: Floats) -> Ints:
    """The rows that Gaussian elimination with partial pivoting chooses, one for each column."""
    swaps = lapack.dgetrf(A)[1]
    order = np.arange(len(A))
    for row, other in enumerate(swaps.tolist()):
        order[row], order[other] = order[other], order[row]
    return order[: len(swaps)]

"""Gram matrices and symmetric solves, without the overhead of the general-purpose wrappers."""

import numpy as np
from scipy.linalg import lapack

from pyrobcens.core.arrays import Floats, Ints, blocks


def gram(X: Floats, weights: Floats | None = None) -> Floats:
    """``X' diag(weights) X``. Weights may be negative."""
    total = np.zeros((X.shape[1], X.shape[1]))
    for rows in blocks(len(X)):
        part = X[rows].T
        total += part @ part.T if weights is None else block_gram(part, weights[rows])
    return total


def solve_positive(A: Floats, b: Floats) -> Floats | None:
    """Solve ``A x = b`` by Cholesky's method, or return None if A is not positive definite."""
    _, x, info = lapack.dposv(A, b)
    return None if info else x


def triangular_factor(X: Floats, row_scales: Floats | None = None) -> Floats:
    """The R of ``diag(row_scales) X = QR``, found block by block so that Q is never formed."""
    R = np.zeros((X.shape[1], X.shape[1]))
    for rows in blocks(len(X)):
        part = X[rows] if row_scales is None else X[rows] * row_scales[rows, None]
        R = np.asarray(np.linalg.qr(np.vstack([R, part]), mode="r"))
    return R


def block_gram(part: Floats, weights: Floats) -> Floats:
    """``part diag(weights) part'`` for one block of ``X.T``. Weights may be negative.

    With many columns it pays to split the weights between the factors: a symmetric product takes
    half the work. The rows of negative weight, usually few, are then taken off twice.
    """
    if len(part) < 16:
        return (part * weights) @ part.T
    scaled = part * np.sqrt(np.abs(weights))
    negative = scaled.take(np.flatnonzero(weights < 0), axis=1)
    product = scaled @ scaled.T
    if negative.size:
        product -= 2 * (negative @ negative.T)
    return product


def pivot_rows(A: Floats) -> Ints:
    """The rows that Gaussian elimination with partial pivoting chooses, one for each column."""
    swaps = lapack.dgetrf(A)[1]
    order = np.arange(len(A))
    for row, other in enumerate(swaps.tolist()):
        order[row], order[other] = order[other], order[row]
    return order[: len(swaps)]

"""Many fits to the same rows at once. A batch of k coefficient vectors has shape (k, p)."""

from dataclasses import replace
from functools import cache, cached_property
from math import ceil

import numpy as np

from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.matrix import DummyMatrix
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.scales import TIE

# The table of the rows' outer products is built only if it has at most this many entries.
_LARGEST_TABLE = 2**22
# A table of more than so many entries does not repay its cost in fewer than so many fits.
_SMALL_TABLE, _FEW_FITS = 50_000, 4
# Relative to the diagonal, and absolute. They keep a direction that no weighted row determines
# where it is.
_RIDGE, _LEAST_PIVOT = 1e-11, 1e-13


class Batch:
    """Residuals, quantiles and weighted least squares for a batch of fits, with case weights."""

    def __init__(self, rows: ArrayRows) -> None:
        self.rows = rows

    def residuals(self, coefs: Floats) -> Floats:
        """One row of residuals for each fit."""
        fitted = self.rows.matrix.times(coefs)
        return np.subtract(self.rows.y, fitted, out=fitted)

    def quantile(self, values: Floats, share: float) -> Floats:
        """For each row of `values`, the least that `share` of the observations do not exceed."""
        weights, wanted = self.rows.weights, share * self.rows.count * (1 - TIE)
        if weights is None:
            return order_statistic(values, ceil(wanted))
        fits, order = np.arange(len(values)), values.argsort(axis=1)
        rank = (weights.take(order).cumsum(axis=1)[:, :-1] < wanted).sum(axis=1)
        return values[fits, order[fits, rank]]

    def steps(self, weights: Floats, scores: Floats) -> Floats:
        """``(X' W X)^-1 X' scores`` for each fit.

        With ``scores = weights * residuals`` this is the move to the weighted least-squares fit.
        """
        matrix, gradients = self.rows.matrix, self.rows.cross(scores)
        if not isinstance(matrix, DummyMatrix):
            return solve_batch(self.grams(weights), gradients)
        # The dummies leave by a Schur complement.
        diagonal, border = matrix.level_blocks(self.rows.weighted(weights))
        diagonal, own = diagonal * (1 + _RIDGE) + _LEAST_PIVOT, gradients[:, matrix.dummies]
        means = border / diagonal[..., None]
        complement = ridged(self._without_dummies.grams(weights)) - border.mT @ means
        slopes = solve_batch(complement, gradients[:, matrix.other] - (own[:, None] @ means)[:, 0])
        return matrix.joined(own / diagonal - (means @ slopes[..., None])[..., 0], slopes)

    def grams(self, weights: Floats) -> Floats:
        """``X' W X`` for each row of non-negative `weights`."""
        weights, p = self.rows.weighted(weights), self.rows.shape[1]
        if not self._table_pays(len(weights)):
            return np.array([_gram_of_weighted_rows(self.rows.X, row) for row in weights])
        return (weights @ self._outer_products).take(_packed_positions(p), axis=1)

    def quadratic_forms(self, matrices: Floats) -> Floats:
        """``x' A x`` for each of a stack of symmetric matrices A, and each row."""
        columns = self.rows.X.T
        if not self._table_pays(len(matrices)):
            return np.array([np.einsum("jn,jn->n", A @ columns, columns) for A in matrices])
        lower, counts = _lower_triangle(len(columns))
        packed = matrices.reshape(len(matrices), -1).take(lower, axis=1)
        return (packed * counts) @ self._outer_products.T

    def _table_pays(self, fits: int) -> bool:
        n, p = self.rows.shape
        return n * p * (p + 1) / 2 <= (_SMALL_TABLE if fits < _FEW_FITS else _LARGEST_TABLE)

    @cached_property
    def _without_dummies(self) -> "Batch":
        matrix = self.rows.matrix
        assert isinstance(matrix, DummyMatrix)
        return Batch(ArrayRows(matrix.dense, self.rows.y, self.rows.weights))

    @cached_property
    def _outer_products(self) -> Floats:
        """The lower triangle of ``x x'`` for each row."""
        columns = self.rows.X.T
        p, n = columns.shape
        table = np.empty((p * (p + 1) // 2, n))
        for j in range(p):
            np.multiply(columns[: j + 1], columns[j], out=table[j * (j + 1) // 2 :][: j + 1])
        return table.T


def without_equal_weights(sample: ArrayRows) -> ArrayRows:
    """The sample without case weights if they are all equal, which spares quantiles a sort."""
    weights = sample.weights
    return sample if weights is None or np.ptp(weights) else replace(sample, weights=None)


def ridged(grams: Floats, ridge: float = _RIDGE) -> Floats:
    """Make positive semi-definite matrices definite, in place, by a trace on the diagonal."""
    diagonals = np.einsum("...ii->...i", grams)
    diagonals *= 1 + ridge
    diagonals += _LEAST_PIVOT
    return grams


def solve_batch(grams: Floats, gradients: Floats) -> Floats:
    """Solve a stack of positive semi-definite systems, which are overwritten."""
    grams = ridged(grams)
    try:
        return np.asarray(np.linalg.solve(grams, gradients[..., None])[..., 0], float)
    except np.linalg.LinAlgError:
        # Only overflow gets past the ridge. Such fits stay where they are.
        solvable = np.isfinite(np.linalg.slogdet(grams)[1])
        steps = np.zeros_like(gradients)
        steps[solvable] = np.linalg.solve(grams[solvable], gradients[solvable, :, None])[..., 0]
        return steps


def order_statistic(values: Floats, rank: int) -> Floats:
    """The `rank`-th smallest along the last axis, counting from one."""
    return np.partition(values, rank - 1)[..., rank - 1]


def better_of(first: tuple[Floats, Floats], second: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    """Fit by fit, whichever of two batches of (coefficients, objectives) has the smaller."""
    wins = second[1] < first[1]
    return np.where(wins[:, None], second[0], first[0]), np.where(wins, second[1], first[1])


def row_lengths(X: Floats) -> Floats:
    """The Euclidean length of each row, or 1 for a row of zeros."""
    lengths = np.sqrt(np.einsum("ij,ij->i", X, X))
    lengths[lengths == 0] = 1.0
    return lengths


def _gram_of_weighted_rows(X: Floats, weights: Floats) -> Floats:
    rows = np.flatnonzero(weights)
    columns = X.T.take(rows, axis=1)
    columns *= np.sqrt(weights[rows])
    return columns @ columns.T


@cache
def _packed_positions(p: int) -> Ints:
    """Where each entry of a symmetric matrix lies in its packed lower triangle."""
    index = np.arange(p)
    row, column = np.maximum.outer(index, index), np.minimum.outer(index, index)
    return row * (row + 1) // 2 + column


@cache
def _lower_triangle(p: int) -> tuple[Ints, Floats]:
    """The flat positions of a symmetric matrix's lower triangle, and each entry's count."""
    row, column = np.tril_indices(p)
    return row * p + column, np.where(row == column, 1.0, 2.0)

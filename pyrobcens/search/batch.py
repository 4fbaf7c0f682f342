"""Many fits to one problem at once. A batch of k coefficient vectors has shape (k, p)."""

from functools import cache, cached_property

import numpy as np

from pyrobcens.core.arrays import Floats, Ints, take_rows
from pyrobcens.core.rows import ArrayRows

# The table of the rows' outer products is built only if it has at most this many entries.
_LARGEST_TABLE = 2**22
# Relative to the diagonal. It keeps a direction that no weighted row determines where it is.
_RIDGE = 1e-11


class Batch:
    """Residuals and weighted least squares for a batch of fits."""

    def __init__(self, problem: ArrayRows) -> None:
        self.problem = problem

    def residuals(self, coefs: Floats) -> Floats:
        """One row of residuals for each fit."""
        fitted = coefs @ self.problem.X.T
        return np.subtract(self.problem.y, fitted, out=fitted)

    def steps(self, weights: Floats, scores: Floats) -> Floats:
        """``(X' W X)^-1 X' scores`` for each fit. Case weights are applied here, to both.

        With ``scores = weights * residuals`` this is the move to the weighted least-squares fit.
        """
        if self.problem.weights is not None:
            scores = scores * self.problem.weights
        return solve_batch(self.grams(weights), scores @ self.problem.X)

    def grams(self, weights: Floats) -> Floats:
        """``X' W X`` for each row of non-negative `weights`, times the case weights."""
        if self.problem.weights is not None:
            weights = weights * self.problem.weights
        X = self.problem.X
        n, p = X.shape
        if n * p * (p + 1) > 2 * _LARGEST_TABLE or (len(weights) < 4 and n * p > 10_000):
            return np.array([_gram_of_weighted_rows(X, row) for row in weights])
        return (weights @ self._outer_products).take(_packed_positions(p), axis=1)

    @cached_property
    def _outer_products(self) -> Floats:
        """The lower triangle of ``x x'`` for each row."""
        columns = self.problem.X.T
        p, n = columns.shape
        table = np.empty((p * (p + 1) // 2, n))
        for j in range(p):
            np.multiply(columns[: j + 1], columns[j], out=table[j * (j + 1) // 2 :][: j + 1])
        return table.T


def ridged(grams: Floats, ridge: float = _RIDGE) -> Floats:
    """Make positive semi-definite matrices definite, in place, by a trace on the diagonal."""
    diagonals = np.einsum("...ii->...i", grams)
    diagonals *= 1 + ridge
    diagonals += 1e-13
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


def subproblem(problem: ArrayRows, rows: Ints) -> ArrayRows:
    """The problem on some of its rows."""
    weights = None if problem.weights is None else problem.weights[rows]
    X = take_rows(problem.X, rows)
    return ArrayRows(X, problem.y[rows], weights, problem.constant, problem.basis)


def sample_of(problem: ArrayRows, rows: Ints) -> ArrayRows:
    """These rows, which may repeat, each counted once whatever its case weight."""
    return ArrayRows(
        take_rows(problem.X, rows), problem.y[rows], None, problem.constant, problem.basis
    )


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

"""What solvers do with a design matrix, and how that takes linear time in a factor's levels.

No row has two of a factor's dummies. So together they are a vector of codes, their block of
``X'WX`` is diagonal, and they leave its equations by a Schur complement.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from pyrobcens.core.arrays import Bools, Floats, Ints, take_rows
from pyrobcens.core.linalg import gram, inverse, leverages, pivot_rows, triangular_factor
from pyrobcens.core.symmetric import Arrowhead, Solver, Symmetric, interleaved, solver

# Fewer dummies than this are as quick to treat as any other columns.
_MANY_DUMMIES = 32
# So many rows show whether a matrix is mostly zeros.
_GLANCE = 16


class Matrix:
    """Products with X. Coefficients and values may come in batches, along the first axis.

    A subclass that holds X in another way makes the array only for a caller that reads it.
    """

    def __init__(self, X: Floats) -> None:
        self.X = X

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape[0], self.X.shape[1]

    def take(self, index: Ints | slice) -> Matrix:
        """Some of the rows, possibly repeated. A slice gives a view."""
        return Matrix(take_rows(self.X, index))

    def subset(self, index: Ints) -> Matrix:
        """As `take`, for rows that are read so seldom that they are not worth a copy."""
        return self.take(index)

    def passing_blocks(self) -> Iterator[Matrix] | None:
        """Blocks that each last only until the next; None if `take` gives views, which last."""
        return None

    def with_totals(self, index: Ints, values: Floats) -> Matrix:
        """The rows at `index`, and under them a few whose sum is ``X' v``."""
        X = np.empty((len(index) + 1, self.shape[1]), order="F")
        X[:-1], X[-1] = self.take(index).X, self.cross(values)
        return Matrix(X)

    def scale_rows(self, scales: Floats) -> None:
        """Multiply the rows, in place."""
        self.X *= scales[:, None]

    def largest_entries(self) -> Floats:
        """The largest absolute value in each row."""
        return np.maximum(self.X.max(axis=1), -self.X.min(axis=1))

    def row_lengths(self) -> Floats:
        return np.sqrt(np.einsum("ij,ij->i", self.X, self.X))

    def sum_of_squares(self) -> float:
        return float(np.vecdot(self.X.T, self.X.T).sum())

    def times(self, coef: Floats) -> Floats:
        """``X b``."""
        return coef @ self.X.T

    def cross(self, values: Floats) -> Floats:
        """``X' v``."""
        return values @ self.X

    def gram(self, weights: Floats | None = None) -> Floats:
        return np.asarray(self.compact_gram(weights))

    def compact_gram(self, weights: Floats | None = None) -> Symmetric:
        """The same, as an arrowhead if it is one."""
        return gram(self.X, weights)

    def leverages(self, T: Floats) -> Floats:
        return leverages(self.X, T)

    def solver(self, weights: Floats) -> Solver | None:
        """The function ``(X'WX)^-1 b`` of b, or None unless that matrix is positive definite."""
        return solver(self.compact_gram(weights))

    def root(self, scales: Floats) -> Floats:
        """A square matrix with the Gram matrix of the scaled rows, and without its rounding."""
        return triangular_factor(self.X, scales)

    def null_space(self, scales: Floats, least: float) -> Floats:
        """Orthonormal axes of the scaled rows whose singular values are at most this share."""
        _, sizes, axes = np.linalg.svd(self.root(scales))
        return np.asarray(axes[sizes <= least * sizes[0]].T, float)

    def pivot_rows(self, scales: Floats) -> Ints:
        """p independent rows, of which those with the largest `scales` are preferred."""
        return pivot_rows(self.X * scales[:, None])

    def inverse(self, rows: Ints) -> Floats | None:
        """The inverse of p of the rows, or None if they are dependent."""
        return inverse(self.X[rows])

    def sizes(self) -> Matrix:
        """The absolute values."""
        return Matrix(np.abs(self.X))


@dataclass(eq=False)
class DummyMatrix(Matrix):
    """X, in whose `dummies` columns each row has one `loading`, at its code, and otherwise zeros.

    A loading is zero in a row of the baseline. `dense` has the `other` columns.
    """

    dummies: Ints
    other: Ints
    dense: Floats
    codes: Ints
    loadings: Floats

    @cached_property
    def X(self) -> Floats:  # type: ignore[override]
        X = np.zeros(self.shape, order="F")
        X[:, self.other] = self.dense
        X[np.arange(len(X)), self.dummies[self.codes]] = self.loadings
        return X

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.codes), len(self.dummies) + len(self.other)

    def take(self, index: Ints | slice) -> DummyMatrix:
        dense, codes = take_rows(self.dense, index), self.codes[index]
        return DummyMatrix(self.dummies, self.other, dense, codes, self.loadings[index])

    def with_totals(self, index: Ints, values: Floats) -> DummyMatrix:
        """One for each level, so that no row has two dummies."""
        own, levels = self.take(index), np.arange(len(self.dummies))
        loadings, *dense = (
            np.append(kept, np.bincount(self.codes, column * values, len(levels)))
            for kept, column in zip(
                (own.loadings, *own.dense.T), (self.loadings, *self.dense.T), strict=True
            )
        )
        codes = np.append(own.codes, levels)
        return replace(self, dense=np.array(dense).T, codes=codes, loadings=loadings)

    def scale_rows(self, scales: Floats) -> None:
        self.dense *= scales[:, None]
        self.loadings *= scales

    def largest_entries(self) -> Floats:
        return np.maximum(Matrix(self.dense).largest_entries(), np.abs(self.loadings))

    def row_lengths(self) -> Floats:
        return np.hypot(Matrix(self.dense).row_lengths(), self.loadings)

    def sum_of_squares(self) -> float:
        return Matrix(self.dense).sum_of_squares() + float(self.loadings @ self.loadings)

    def times(self, coef: Floats) -> Floats:
        fitted = coef.take(self.dummies[self.codes], axis=-1)
        fitted *= self.loadings
        fitted += coef[..., self.other] @ self.dense.T
        return fitted

    def cross(self, values: Floats) -> Floats:
        return self.joined((self._by_level @ values.T).T, values @ self.dense)

    def compact_gram(self, weights: Floats | None = None) -> Arrowhead:
        shaft, border = self.level_blocks(np.ones(len(self.codes)) if weights is None else weights)
        return Arrowhead(self.dummies, self.other, shaft, border, gram(self.dense, weights))

    def leverages(self, T: Floats) -> Floats:
        border, of_levels, own = T[self.dummies] @ T[self.other].T, T[self.dummies], self.loadings
        shared = np.vecdot(border[self.codes], self.dense)
        of_level = np.vecdot(of_levels, of_levels)[self.codes]
        dense = leverages(self.dense, T[self.other])
        return np.maximum(dense + own * (2 * shared + own * of_level), 0)

    def root(self, scales: Floats) -> Floats:
        shaft, means, R = self._factor_within(scales)
        root, lengths = np.zeros((self.shape[1],) * 2), np.sqrt(shaft)
        root[self.dummies, self.dummies] = lengths
        root[:, self.other] = self.joined(means.T * lengths, R.T).T
        return root

    def null_space(self, scales: Floats, least: float) -> Floats:
        """The levels without rows, and whatever is constant within each of the others."""
        shaft, means, R = self._factor_within(scales)
        _, sizes, axes = np.linalg.svd(R)
        largest = max(shaft.max(), gram(self.dense, scales**2).diagonal().max()) ** 0.5
        axes = axes[sizes <= least * largest]
        empty = np.arange(self.shape[1])[:, None] == self.dummies[shaft == 0]
        return np.hstack([empty, np.linalg.qr(self.joined(-axes @ means.T, axes).T)[0]])

    def _factor_within(self, scales: Floats) -> tuple[Floats, Floats, Floats]:
        """The dummies' squares, the other columns' fit on them, and the R of its residuals."""
        shaft, border = self.level_blocks(scales**2)
        means = border / np.where(shaft > 0, shaft, 1.0)[:, None]
        within = self.dense - means[self.codes] * self.loadings[:, None]
        return shaft, means, triangular_factor(within, scales)

    def pivot_rows(self, scales: Floats) -> Ints:
        keys = self.keys(np.arange(len(scales)), scales)
        within, _ = self.within(np.arange(len(scales)), keys)
        return np.append(keys, pivot_rows(within * scales[:, None]))

    def inverse(self, rows: Ints) -> Floats | None:
        """One row of each level gives that level's coefficient, and the others the rest."""
        if ((at := self.keys(rows)) < 0).any():
            return None
        keys, rest = rows[at], np.delete(np.arange(len(rows)), at)
        within, shares = self.within(rows[rest], keys)
        if (small := inverse(within)) is None:
            return None
        slopes = np.zeros((len(rest), len(rows)))
        slopes[:, rest] = small
        np.subtract.at(slopes.T, at[self.codes[rows[rest]]], (small * shares).T)
        result = np.empty((len(rows), len(rows)))
        result[self.other] = slopes
        result[self.dummies] = (self.dense[keys] / -self.loadings[keys, None]) @ slopes
        result[self.dummies, at] += 1 / self.loadings[keys]
        return result

    def sizes(self) -> Matrix:
        return replace(self, dense=np.abs(self.dense), loadings=np.abs(self.loadings))

    def keys(self, rows: Ints, scales: Floats | float = 1.0) -> Ints:
        """For each level, where among these rows its scaled loading is largest; -1 if nowhere."""
        sizes, keys = np.abs(self.loadings[rows]) * scales, np.full(len(self.dummies), -1)
        order = np.argsort(sizes)[len(rows) - np.count_nonzero(sizes) :]
        keys[self.codes[rows[order]]] = order
        return keys

    def within(self, rows: Ints, keys: Ints) -> tuple[Floats, Floats]:
        """The other columns, less the share of its level's key row that cancels a row's dummy."""
        own, loadings = keys[self.codes[rows]], self.loadings[rows]
        shares = np.divide(
            loadings, self.loadings[own], out=np.zeros(len(rows)), where=loadings != 0
        )
        return self.dense[rows] - shares[:, None] * self.dense[own], shares

    def level_blocks(self, weights: Floats) -> tuple[Floats, Floats]:
        """The dummies' diagonal of ``X'WX``, and its border, for each of a batch of weights."""
        sums = (self._level_products @ weights.T).T
        sums = sums.reshape(*weights.shape[:-1], len(self.dummies), -1)
        return sums[..., 0], sums[..., 1:]

    def joined(self, of_dummies: Floats, of_others: Floats) -> Floats:
        return interleaved(self.dummies, of_dummies, self.other, of_others)

    @cached_property
    def _level_products(self) -> sparse.csc_array:
        """Each dummy times itself and times each other column, as rows."""
        products = np.column_stack([self.loadings, self.dense]) * self.loadings[:, None]
        n, k = products.shape
        entries = products.ravel(), (k * self.codes[:, None] + np.arange(k)).ravel()
        return sparse.csc_array((*entries, k * np.arange(n + 1)), shape=(k * len(self.dummies), n))

    @cached_property
    def _by_level(self) -> sparse.csc_array:
        """The dummies' columns, as rows."""
        n = len(self.codes)
        entries = self.loadings, self.codes, np.arange(n + 1)
        return sparse.csc_array(entries, shape=(len(self.dummies), n))


def matrix_of(X: Floats, eligible: Callable[[], Bools] | None = None) -> Matrix:
    """X, with its dummies as codes if it has many. Any `eligible` columns that share no row do."""
    n, p = X.shape
    if p <= _MANY_DUMMIES or np.count_nonzero(X[:_GLANCE]) > min(n, _GLANCE) * (p - _MANY_DUMMIES):
        return Matrix(X)
    rows = [(column != 0).nonzero()[0] for column in X.T]
    column_of, may_be = np.full(n, -1), eligible() if eligible else np.ones(p, bool)
    for j in np.argsort([len(own) for own in rows], kind="stable")[:-1]:
        if may_be[j] and len(rows[j]) and (column_of[rows[j]] < 0).all():
            column_of[rows[j]] = j
    dummies = np.unique(column_of[column_of >= 0])
    if len(dummies) < _MANY_DUMMIES:
        return Matrix(X)
    other, loadings = (
        np.delete(np.arange(p), dummies),
        X[np.arange(n), column_of] * (column_of >= 0),
    )
    dense = np.asfortranarray(X[:, other])
    return DummyMatrix(dummies, other, dense, np.searchsorted(dummies, column_of), loadings)

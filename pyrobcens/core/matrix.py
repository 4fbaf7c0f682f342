"""What solvers do with a design matrix, and how that takes linear time in a factor's levels.

No row has two of a factor's dummies. So together they are a vector of codes, their block of
``X'WX`` is diagonal, and they leave its equations by a Schur complement.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from pyrobcens.core.arrays import Floats, Ints, take_rows
from pyrobcens.core.linalg import gram, inverse, leverages, pivot_rows

# Fewer dummies than this are as quick to treat as any other columns.
_MANY_DUMMIES = 32
# So many rows show whether a matrix is mostly zeros.
_GLANCE = 16


@dataclass(eq=False)
class Matrix:
    """Products with X. Coefficients and values may come in batches, along the first axis."""

    X: Floats

    def times(self, coef: Floats) -> Floats:
        """``X b``."""
        return coef @ self.X.T

    def cross(self, values: Floats) -> Floats:
        """``X' v``."""
        return values @ self.X

    def gram(self, weights: Floats | None = None) -> Floats:
        return gram(self.X, weights)

    def leverages(self, T: Floats) -> Floats:
        return leverages(self.X, T)

    def solver(self, weights: Floats) -> Callable[[Floats], Floats] | None:
        """The function ``(X'WX)^-1 b`` of b, or None unless that matrix is positive definite."""
        return _solver(self.gram(weights))

    def pivot_rows(self, scales: Floats) -> Ints:
        """p independent rows, of which those with the largest `scales` are preferred."""
        return pivot_rows(self.X * scales[:, None])

    def inverse(self, rows: Ints) -> Floats | None:
        """The inverse of p of the rows, or None if they are dependent."""
        return inverse(self.X[rows])

    def sizes(self) -> Matrix:
        """The absolute values."""
        return Matrix(np.abs(self.X))

    def of_rows(self, X: Floats, index: Ints | slice) -> Matrix | None:
        """The matrix of X, which holds the rows at `index`; None if that has to be found anew."""
        return None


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

    def times(self, coef: Floats) -> Floats:
        fitted = coef.take(self.dummies[self.codes], axis=-1)
        fitted *= self.loadings
        fitted += coef[..., self.other] @ self.dense.T
        return fitted

    def cross(self, values: Floats) -> Floats:
        return self.joined((self._by_level @ values.T).T, values @ self.dense)

    def gram(self, weights: Floats | None = None) -> Floats:
        diagonal, border, corner = self._blocks(
            np.ones(len(self.X)) if weights is None else weights
        )
        G, (d, o) = np.zeros((self.X.shape[1],) * 2), (self.dummies, self.other)
        G[d, d], G[np.ix_(o, o)] = diagonal, corner
        G[np.ix_(d, o)], G[np.ix_(o, d)] = border, border.T
        return G

    def leverages(self, T: Floats) -> Floats:
        border, of_levels, own = T[self.dummies] @ T[self.other].T, T[self.dummies], self.loadings
        shared = np.vecdot(border[self.codes], self.dense)
        of_level = np.vecdot(of_levels, of_levels)[self.codes]
        dense = leverages(self.dense, T[self.other])
        return np.maximum(dense + own * (2 * shared + own * of_level), 0)

    def solver(self, weights: Floats) -> Callable[[Floats], Floats] | None:
        diagonal, border, corner = self._blocks(weights)
        if not (diagonal > 0).all():
            return None
        means = border / diagonal[:, None]
        if (rest := _solver(corner - border.T @ means)) is None:
            return None

        def solve(b: Floats) -> Floats:
            slopes = rest((b[..., self.other] - b[..., self.dummies] @ means).T).T
            return self.joined(b[..., self.dummies] / diagonal - slopes @ means.T, slopes)

        return solve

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
        """The absolute values. Its own X keeps its signs, and is there only for its shape."""
        dense, loadings = np.abs(self.dense), np.abs(self.loadings)
        return DummyMatrix(self.X, self.dummies, self.other, dense, self.codes, loadings)

    def of_rows(self, X: Floats, index: Ints | slice) -> Matrix:
        dense = self.dense[index] if isinstance(index, slice) else take_rows(self.dense, index)
        codes, loadings = self.codes[index], self.loadings[index]
        return DummyMatrix(X, self.dummies, self.other, dense, codes, loadings)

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

    def _blocks(self, weights: Floats) -> tuple[Floats, Floats, Floats]:
        return *self.level_blocks(weights), gram(self.dense, weights)

    def joined(self, of_dummies: Floats, of_others: Floats) -> Floats:
        result = np.empty((*of_others.shape[:-1], self.X.shape[1]))
        result[..., self.dummies], result[..., self.other] = of_dummies, of_others
        return result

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


def matrix_of(X: Floats) -> Matrix:
    """X, with its dummies as codes if it has many. Any columns that share no row will do."""
    n, p = X.shape
    if p <= _MANY_DUMMIES or np.count_nonzero(X[:_GLANCE]) > min(n, _GLANCE) * (p - _MANY_DUMMIES):
        return Matrix(X)
    is_filled = np.ascontiguousarray(X.T != 0)
    rows = [np.flatnonzero(column) for column in is_filled]
    column_of = np.full(n, -1)
    for j in np.argsort([len(own) for own in rows], kind="stable")[:-1]:
        if len(rows[j]) and (column_of[rows[j]] < 0).all():
            column_of[rows[j]] = j
    dummies = np.unique(column_of[column_of >= 0])
    if len(dummies) < _MANY_DUMMIES:
        return Matrix(X)
    other, loadings = (
        np.delete(np.arange(p), dummies),
        X[np.arange(n), column_of] * (column_of >= 0),
    )
    dense = np.asfortranarray(X[:, other])
    return DummyMatrix(X, dummies, other, dense, np.searchsorted(dummies, column_of), loadings)


def _solver(A: Floats) -> Callable[[Floats], Floats] | None:
    factor, singular = lapack.dpotrf(A, overwrite_a=True)
    return None if singular else lambda b: lapack.dpotrs(factor, b)[0]

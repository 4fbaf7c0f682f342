"""Symmetric matrices, held densely or as arrowheads, and what a Newton step does with either."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from scipy.linalg import lapack

from pyrobcens.core.arrays import Floats, Ints

Solver = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Arrowhead:
    """A matrix whose block in a factor's `dummies` is the diagonal `shaft`.

    The `other` columns have the `border` in those rows and the `corner` in their own. Its methods
    take linear time in the dummies. For anything else, NumPy makes it dense.
    """

    dummies: Ints
    other: Ints
    shaft: Floats
    border: Floats
    corner: Floats

    def __len__(self) -> int:
        return len(self.dummies) + len(self.other)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        A, d, o = np.zeros((len(self),) * 2), self.dummies, self.other
        A[d, d], A[np.ix_(o, o)] = self.shaft, self.corner
        A[np.ix_(d, o)], A[np.ix_(o, d)] = self.border, self.border.T
        return A

    def __getitem__(self, key: Any) -> Floats:
        return np.asarray(self)[key]

    def __add__(self, term: Symmetric) -> Symmetric:
        if not (isinstance(term, Arrowhead) and np.array_equal(term.dummies, self.dummies)):
            return np.add(self, term)
        return self._of(
            self.shaft + term.shaft, self.border + term.border, self.corner + term.corner
        )

    def __mul__(self, factor: float) -> Arrowhead:
        return self._of(self.shaft * factor, self.border * factor, self.corner * factor)

    def __neg__(self) -> Arrowhead:
        return self * -1.0

    def __matmul__(self, b: Floats) -> Floats:
        own, rest = b[self.dummies], b[self.other]
        return self.joined(
            self.shaft * own + self.border @ rest, own @ self.border + self.corner @ rest
        )

    def diagonal(self) -> Floats:
        return self.joined(self.shaft, self.corner.diagonal())

    def joined(self, of_dummies: Floats, of_others: Floats) -> Floats:
        return interleaved(self.dummies, of_dummies, self.other, of_others)

    def eliminated(self) -> tuple[Floats, Floats]:
        """The other columns' coefficients on the dummies, and the Schur complement."""
        means = self.border / self.shaft[:, None]
        return means, self.corner - self.border.T @ means

    def _of(self, shaft: Floats, border: Floats, corner: Floats) -> Arrowhead:
        return Arrowhead(self.dummies, self.other, shaft, border, corner)


Symmetric: TypeAlias = Floats | Arrowhead


def interleaved(first: Ints, of_first: Floats, second: Ints, of_second: Floats) -> Floats:
    """Two sets of values, each at its own positions along the last axis."""
    result = np.empty((*of_second.shape[:-1], len(first) + len(second)))
    result[..., first], result[..., second] = of_first, of_second
    return result


def solver(A: Symmetric) -> Solver | None:
    """The function ``A^-1 b`` of b, by Cholesky's method; None unless A is positive definite."""
    if not isinstance(A, Arrowhead):
        factor, singular = lapack.dpotrf(A, clean=False)
        return None if singular else lambda b: lapack.dpotrs(factor, b)[0]
    if not (A.shaft > 0).all():
        return None
    means, complement = A.eliminated()
    if (rest := solver(complement)) is None:
        return None

    def solve(b: Floats) -> Floats:
        own = b[A.dummies].T
        slopes = rest(b[A.other] - (own @ means).T).T
        return A.joined(own / A.shaft - slopes @ means.T, slopes).T

    return solve


def solve_positive(A: Symmetric, b: Floats) -> Floats | None:
    """Solve ``A x = b``, or return None if A is not positive definite."""
    if isinstance(A, Arrowhead):
        return None if (solve := solver(A)) is None else solve(b)
    _, x, info = lapack.dposv(A, b)
    return None if info else x


def eigenvalues_exceed(A: Symmetric, least: float | Floats) -> bool:
    """Whether all of them do, which a Cholesky factor tells soonest.

    With `least` in proportion to the diagonal, they are those of the matrix of cosines.
    """
    return solver(plus_diagonal(A, -least)) is not None


def is_finite(A: Symmetric) -> bool:
    if isinstance(A, Arrowhead):
        return all(map(is_finite, (A.shaft, A.border, A.corner)))
    return bool(np.isfinite(A).all())


def plus_diagonal(A: Symmetric, values: float | Floats) -> Symmetric:
    if isinstance(A, Arrowhead):
        each = np.broadcast_to(values, len(A))
        return replace(A, shaft=A.shaft + each[A.dummies], corner=A.corner + np.diag(each[A.other]))
    A = A.copy()
    A.reshape(-1)[:: len(A) + 1] += values
    return A


def scaled(A: Symmetric, scales: Floats) -> Symmetric:
    """``S A S``, for the diagonal matrix S of the `scales`."""
    if not isinstance(A, Arrowhead):
        return A * scales * scales[:, None]
    own, rest = scales[A.dummies], scales[A.other]
    border, corner = A.border * rest * own[:, None], A.corner * rest * rest[:, None]
    return replace(A, shaft=A.shaft * own**2, border=border, corner=corner)


def bordered(A: Symmetric, rows: Floats) -> Symmetric:
    """A with further `rows` below it, and the same further columns."""
    p, size = len(A), rows.shape[1]
    if isinstance(A, Arrowhead):
        other = np.append(A.other, np.arange(p, size))
        border = np.hstack([A.border, rows[:, A.dummies].T])
        return Arrowhead(
            A.dummies, other, A.shaft, border, np.asarray(bordered(A.corner, rows[:, other]))
        )
    result = np.empty((size, size))
    result[:p, :p], result[:, p:], result[p:] = A, rows.T, rows
    return result


def add_to_last(A: Symmetric, values: Floats) -> None:
    """Add `values` to the last row and column, which are no dummy's. The corner gets them once."""
    if isinstance(A, Arrowhead):
        A.border[:, -1] += values[A.dummies]
        add_to_last(A.corner, values[A.other])
    else:
        A[-1] += values
        A[:-1, -1] = A[-1, :-1]

"""A change of coordinates after which neither units nor location matter.

Solvers never see the user's numbers. They see ``Z = (X - centre) T`` and ``(y - centre) / unit``,
where the centres are medians and T scales the columns, and orthonormalises them if they are
ill-conditioned. A `Basis` carries the answer back.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from pyrobcens.core.arrays import BLOCK_ROWS, EPS, Bools, Floats, Ints, blocks, take_rows
from pyrobcens.core.matrix import DummyMatrix, Matrix, matrix_of

# Centres and spreads need only be roughly right, so a sample of about this many rows gives them.
_SAMPLE_ROWS = 128
#: A bound, with room to spare, on the relative rounding error of the terms of a residual.
ROUNDING = 32 * EPS
#: On its way to zero, a scale stalls within so many rounding errors of it, and seems to converge.
COLLAPSED_SCALE = 1000


@dataclass(frozen=True)
class Basis:
    """The map between the user's coordinates and the conditioned ones."""

    centre: Floats
    spread: Floats
    rotation: Floats | None
    constant: Floats | None  # X @ constant == 1; without it nothing can be centred
    y_centre: float = 0.0
    y_unit: float = 1.0

    def columns(self, X: Floats, out: Floats | None = None) -> Floats:
        """Rows of a design matrix in conditioned coordinates. `out` may be X itself."""
        Z = np.empty(X.shape, order="F") if out is None else out
        shrink = 1 / self.spread
        for rows in blocks(len(X)):
            part = np.subtract(X[rows], self.centre, out=Z[rows])
            part *= shrink
            if self.rotation is None:
                continue
            mixed = (self.rotation[:, self._mixed].T @ part.T).T
            if mixed.shape != part.shape:
                part *= self.rotation.diagonal()
            part[:, self._mixed] = mixed
        return Z

    def matrix(self, X: Floats, *, deferred: bool = False) -> Matrix:
        """`columns`, for products. Many dummies stay codes, and `deferred` rows are not stored."""
        raw = matrix_of(X, lambda: (self.centre == 0) & ~self._is_mixed)
        if not isinstance(raw, DummyMatrix):
            is_large = len(X) > BLOCK_ROWS
            return DeferredMatrix(X, self) if deferred and is_large else Matrix(self.columns(X))
        d, o, R = raw.dummies, raw.other, self.rotation
        dense = (raw.dense - self.centre[o]) * (1 / self.spread[o])
        loadings = raw.loadings * (1 / self.spread[d])[raw.codes]
        if R is not None:
            dense = (R[np.ix_(o, o)].T @ dense.T + R[np.ix_(d, o)][raw.codes].T * loadings).T
            loadings *= R[d, d][raw.codes]
        return replace(raw, dense=dense, loadings=loadings)

    @cached_property
    def _is_mixed(self) -> Bools:
        """The columns that the rotation does more than scale, as it does a factor's dummies."""
        R = self.rotation
        if R is None:
            return np.zeros(len(self.centre), bool)
        return np.asarray(np.count_nonzero(R, axis=0) > (R.diagonal() != 0))

    @cached_property
    def _mixed(self) -> Ints | slice:
        mixed = np.flatnonzero(self._is_mixed)
        return mixed if 2 * len(mixed) < len(self.centre) else slice(None)

    def response(self, y: Floats) -> Floats:
        """Values of the response in conditioned coordinates."""
        shifted = y - self.y_centre
        shifted /= self.y_unit
        return shifted

    def centred_on(self, y: Floats) -> Basis:
        """This basis with the location and unit of the response taken from `y`."""
        (centre,), (spread,) = centres_and_spreads(y[:, None])
        if self.constant is None:
            return replace(self, y_unit=float(abs(centre) + spread) or 1.0)
        return replace(self, y_centre=float(centre), y_unit=float(spread or abs(centre)) or 1.0)

    @cached_property
    def jacobian(self) -> Floats:
        """The derivative of the user's coefficients in the conditioned ones."""
        units = self.y_unit / self.spread
        T = np.diag(units) if self.rotation is None else units[:, None] * self.rotation
        if self.constant is not None:
            (own,) = self.constant.nonzero()
            T[own] -= self.constant[own, None] * (self.centre @ T)
        return T

    @cached_property
    def conditioned_constant(self) -> Floats | None:
        """The combination of conditioned columns that equals one."""
        if self.constant is None:
            return None
        scaled = self.constant * self.spread
        if self.rotation is None:
            return scaled
        columns, is_plain = self.rotation[:, self._is_mixed], ~self._is_mixed
        own = np.linalg.solve(columns[self._is_mixed], scaled[self._is_mixed])
        scaled -= columns @ own
        scaled[is_plain] /= self.rotation.diagonal()[is_plain]
        scaled[self._is_mixed] = own
        return scaled

    def coefficients(self, coef: Floats) -> Floats:
        """Conditioned coefficients in the user's coordinates."""
        raw = self.jacobian @ coef
        return raw if self.constant is None else raw + self.y_centre * self.constant

    def rounding(self, coef: Floats) -> float:
        """The rounding error of a typical residual, counting that of the user's own numbers."""
        terms = (np.abs(self.centre) + self.spread) @ np.abs(self.coefficients(coef))
        return rounding_error(coef, float(terms + abs(self.y_centre)) / self.y_unit)


@dataclass(eq=False)
class DeferredMatrix(Matrix):
    """The conditioned rows of `raw`, or those at some `positions`, made block by block.

    Each pass redoes a subtraction and a product, and in return needs no copy of the design.
    """

    raw: Floats
    basis: Basis
    positions: Ints | None = None
    scales: Floats | None = None  # of the rows of `raw`

    @cached_property
    def X(self) -> Floats:  # type: ignore[override]
        return self._conditioned(slice(None))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.raw if self.positions is None else self.positions), self.raw.shape[1]

    def take(self, index: Ints | slice) -> Matrix:
        return super().take(index) if "X" in vars(self) else Matrix(self._conditioned(index))

    def subset(self, index: Ints) -> Matrix:
        if len(index) <= BLOCK_ROWS or "X" in vars(self):
            return self.take(index)
        return replace(self, positions=index if self.positions is None else self.positions[index])

    def scale_rows(self, scales: Floats) -> None:
        if self.positions is None and self.scales is None and "X" not in vars(self):
            self.scales = scales
        else:
            super().scale_rows(scales)

    def times(self, coef: Floats) -> Floats:
        result = np.empty((*coef.shape[:-1], self.shape[0]))
        for rows, block in self._placed_blocks():
            result[..., rows] = block.times(coef)
        return result

    def cross(self, values: Floats) -> Floats:
        return reduce(np.add, (b.cross(values[..., rows]) for rows, b in self._placed_blocks()))

    def compact_gram(self, weights: Floats | None = None) -> Floats:
        parts = (
            b.gram(None if weights is None else weights[at]) for at, b in self._placed_blocks()
        )
        return reduce(np.add, parts)

    def leverages(self, T: Floats) -> Floats:
        return np.concatenate([block.leverages(T) for _, block in self._placed_blocks()])

    def passing_blocks(self) -> Iterator[Matrix] | None:
        return None if "X" in vars(self) else (block for _, block in self._placed_blocks())

    def _placed_blocks(self) -> Iterator[tuple[slice, Matrix]]:
        if "X" in vars(self):
            yield slice(None), Matrix(self.X)
            return
        (n, p), room = self.shape, np.empty(BLOCK_ROWS * self.shape[1])
        for rows in blocks(n):
            out = room[: (n - rows.start) * p].reshape(p, -1).T
            yield rows, Matrix(self._conditioned(rows, out))

    def _conditioned(self, index: Ints | slice, out: Floats | None = None) -> Floats:
        rows = index if self.positions is None else self.positions[index]
        if isinstance(rows, slice):
            Z = self.basis.columns(self.raw[rows], out)
        else:
            Z = self.basis.columns(own := take_rows(self.raw, rows, out), own)
        return Z if self.scales is None else np.multiply(Z, self.scales[rows, None], out=Z)


def rounding_error(coef: Floats, size_before_centring: float = 0.0) -> float:
    """The rounding error of a typical residual, in conditioned coordinates."""
    return float(ROUNDING * (1 + np.abs(coef).sum() + size_before_centring))


def spaced_rows(X: Floats, rows: int = _SAMPLE_ROWS) -> Floats:
    """Evenly spaced rows. The stride is odd, so that it does not follow rows that alternate."""
    return X[:: (len(X) // rows) | 1]


def centres_and_spreads(X: Floats) -> tuple[Floats, Floats]:
    """Each column's median, and the median of its non-zero distances from it (0 if constant)."""
    values = np.sort(spaced_rows(X).T, axis=1)
    p, m = values.shape
    centre = values[:, m // 2]
    distance = np.sort(np.abs(values - centre[:, None]), axis=1)
    ties = (distance == 0).sum(axis=1)
    spread = distance[np.arange(p), (m + ties - 1) // 2]
    for j in np.flatnonzero(ties == m):
        spread[j] = max(X[:, j].max() - centre[j], centre[j] - X[:, j].min())
    return centre, spread

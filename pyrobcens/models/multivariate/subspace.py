"""Standardised columns, and the hyperplanes to which ties or exact relations confine the bulk."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pyrobcens.core.arrays import EPS, Bools, Floats
from pyrobcens.core.scales import NORMAL_QUARTILE, median, median_size
from pyrobcens.search.mcd.ellipsoid import FLAT

# A row is on a hyperplane within this many spreads, or this share of its own distance out.
_ON_PLANE = 10 * FLAT
# As a share of the centre, the least spread: in its units, rounding error counts as flat.
_LEAST_SPREAD = 2 * EPS / FLAT


@dataclass(frozen=True)
class Hyperplane:
    """``z[column] = intercept + slopes @ z``, in standardised columns."""

    column: int
    slopes: Floats
    intercept: float

    def holds(self, Z: Floats) -> Bools:
        sizes = np.maximum(np.abs(Z) @ np.abs(self.slopes), 1.0)
        return np.abs(Z[:, self.column] - self.intercept - Z @ self.slopes) <= _ON_PLANE * sizes


@dataclass(frozen=True)
class Subspace:
    """The columns ``z = (x - centre) / spread``, of which each hyperplane determines one."""

    centre: Floats
    spread: Floats
    planes: tuple[Hyperplane, ...] = ()

    @staticmethod
    def of(X: Floats) -> Subspace:
        """The medians and MADs. A column that is mostly one value gets the MAD of its others."""
        centre, spread = np.empty((2, X.shape[1]))
        for j, column in enumerate(X.T):
            centre[j] = median(column)
            gaps = column - centre[j]
            spread[j] = median_size(gaps) or (median_size(gaps[gaps != 0]) if gaps.any() else 1.0)
        return Subspace(centre, np.maximum(spread / NORMAL_QUARTILE, _LEAST_SPREAD * abs(centre)))

    @property
    def free(self) -> list[int]:
        """The columns that no hyperplane determines."""
        return sorted(set(range(len(self.centre))) - {plane.column for plane in self.planes})

    def coordinates(self, X: Floats) -> tuple[Floats, Bools]:
        """Each row's free standardised columns, and whether it is on every hyperplane."""
        Z, inside = X - self.centre, np.ones(len(X), bool)
        Z /= self.spread
        for plane in self.planes:
            inside &= plane.holds(Z)
        return (Z.T[self.free].T if self.planes else Z), inside

    def within(self, normal: Floats, point: Floats) -> Subspace:
        """With a hyperplane through a point of the free columns, as `Ellipsoid.normal` gives."""
        slopes, last = np.zeros(len(self.centre)), np.flatnonzero(normal)[-1]
        slopes[self.free] = -normal
        slopes[self.free[last]] = 0.0
        plane = Hyperplane(self.free[last], slopes, float(point[last] - slopes[self.free] @ point))
        return replace(self, planes=(*self.planes, plane))

    def points(self, free: Floats, *, are_moves: bool = False) -> Floats:
        """Rows of free coordinates, or differences of such rows, in the user's columns."""
        Z = np.zeros((len(free), len(self.centre)))
        Z[:, self.free] = free
        for plane in reversed(self.planes):
            Z[:, plane.column] = Z @ plane.slopes + plane.intercept * (not are_moves)
        return Z * self.spread + self.centre * (not are_moves)

    def equations(self, names: tuple[str, ...]) -> tuple[str, ...]:
        """Each hyperplane in the user's units, such as ``total = a + 2 * b - 1``."""
        return tuple(self._equation(plane, names) for plane in self.planes)

    def _equation(self, plane: Hyperplane, names: tuple[str, ...]) -> str:
        unit = self.spread[plane.column]
        slopes = plane.slopes * unit / self.spread
        constant = self.centre[plane.column] + unit * plane.intercept - slopes @ self.centre
        terms = [
            f"{slopes[j]:+.6g} * {names[j]}".replace("+1 * ", "+", 1).replace("-1 * ", "-", 1)
            for j in np.flatnonzero(slopes)
        ]
        if abs(constant) > FLAT * (np.abs(slopes) @ np.abs(self.centre) + unit):
            terms.append(f"{constant:+.{6 if terms else 12}g}")
        side = " ".join(f"{term[0]} {term[1:]}" for term in terms).removeprefix("+ ")
        return f"{names[plane.column]} = {side or 0}"

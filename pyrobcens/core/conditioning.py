"""A change of coordinates after which neither units nor location matter.

Solvers never see the user's numbers. They see ``Z = (X - centre) T`` and ``(y - centre) / unit``,
where the centres are medians and T scales the columns, and orthonormalises them if they are
ill-conditioned. A `Basis` carries the answer back.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from pyrobcens.core.arrays import EPS, Floats, Ints, blocks
from pyrobcens.core.linalg import eigenvalues_exceed, triangular_factor
from pyrobcens.core.matrix import DummyMatrix, matrix_of
from pyrobcens.core.rank import Dependence, find_dependences

# Centres and spreads need only be roughly right, so a sample of about this many rows gives them.
_SAMPLE_ROWS = 128
# Smallest eigenvalues of the columns' cosine matrix. Above the first, normal equations lose
# about four digits; above the second, a Cholesky factor is accurate enough to orthonormalise.
_WELL_CONDITIONED = 1e-3
_CLEARLY_FULL_RANK = 1e-8
# Rows further out than this many spreads are shrunk to it before the rank is judged.
_FAR = 100.0
# A row this many spreads out can dominate a fit that is not robust, however many rows there are.
_DOMINANT = 1000.0
# A sample of so many rows, and more for each column, shows how well a design is conditioned.
_CHECK_ROWS, _CHECK_ROWS_PER_COLUMN = 1024, 20
# Variation within this many times a column's rounding error may be nothing but that error.
_NOISE_MARGIN = 100.0
#: A bound, with room to spare, on the relative rounding error of the terms of a residual.
ROUNDING = 32 * EPS


@dataclass(frozen=True)
class Basis:
    """The map between the user's coordinates and the conditioned ones."""

    centre: Floats
    spread: Floats
    rotation: Floats | None
    constant: Floats | None  # X @ constant == 1; without it nothing can be centred
    y_centre: float = 0.0
    y_unit: float = 1.0

    def columns(self, X: Floats, *, overwrite: bool = False) -> Floats:
        """Rows of a design matrix in conditioned coordinates."""
        Z = X if overwrite else np.empty(X.shape, order="F")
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

    @cached_property
    def _mixed(self) -> Ints | slice:
        """The columns that the rotation does more than scale, as it does a factor's dummies."""
        assert self.rotation is not None
        mixed = np.flatnonzero((self.rotation != np.diag(self.rotation.diagonal())).any(axis=0))
        return mixed if 2 * len(mixed) < len(self.rotation) else slice(None)

    def response(self, y: Floats) -> Floats:
        """Values of the response in conditioned coordinates."""
        shifted = y - self.y_centre
        shifted /= self.y_unit
        return shifted

    def centred_on(self, y: Floats) -> Basis:
        """This basis with the location and unit of the response taken from `y`."""
        (centre,), (spread,) = _centres_and_spreads(y[:, None])
        if self.constant is None:
            return replace(self, y_unit=float(abs(centre) + spread) or 1.0)
        return replace(self, y_centre=float(centre), y_unit=float(spread or abs(centre)) or 1.0)

    @cached_property
    def jacobian(self) -> Floats:
        """The derivative of the user's coefficients in the conditioned ones."""
        T = np.diag(self.y_unit / self.spread)
        if self.rotation is not None:
            T = T.diagonal()[:, None] * self.rotation
        return T if self.constant is None else T - np.outer(self.constant, self.centre @ T)

    @cached_property
    def conditioned_constant(self) -> Floats | None:
        """The combination of conditioned columns that equals one."""
        if self.constant is None:
            return None
        scaled = self.constant * self.spread
        if self.rotation is None:
            return scaled
        return np.asarray(np.linalg.solve(self.rotation, scaled), float)

    def coefficients(self, coef: Floats) -> Floats:
        """Conditioned coefficients in the user's coordinates."""
        raw = self.jacobian @ coef
        return raw if self.constant is None else raw + self.y_centre * self.constant

    def rounding(self, coef: Floats) -> float:
        """The rounding error of a typical residual, counting that of the user's own numbers."""
        terms = (np.abs(self.centre) + self.spread) @ np.abs(self.coefficients(coef))
        return rounding_error(coef, float(terms + abs(self.y_centre)) / self.y_unit)


@dataclass(frozen=True)
class Conditioning:
    """A basis for the independent columns of X, and what was found about the others."""

    basis: Basis
    kept: Ints
    dependences: tuple[Dependence, ...] = ()


def condition(X: Floats, *, robust: bool = False) -> Conditioning:
    """Choose a basis for the columns of X, leaving out each that earlier ones already span.

    The basis suits the bulk of the rows. It suits the furthest ones too, unless `robust` says that
    the estimator can ignore them.
    """
    centre, spread = _centres_and_spreads(X)
    constant = _constant_combination(X, centre, spread)
    uncentred = np.ones(len(centre), bool) if constant is None else constant != 0
    spread = np.where(uncentred | (spread == 0), np.abs(centre) + spread, spread)
    spread[spread == 0] = 1.0
    centre = np.where(uncentred, 0.0, centre)
    basis, kept = Basis(centre, spread, None, constant), np.arange(len(centre))

    noise = EPS * (1 + np.abs(centre) / spread)
    # A column whose variation is near its own rounding error can look independent when it is not.
    margin = len(kept) * (_NOISE_MARGIN * noise.max()) ** 2
    sample = _sample(X, _CHECK_ROWS + _CHECK_ROWS_PER_COLUMN * len(kept))
    # A sample can vouch for all rows unless it missed some so far out as to dominate the fit.
    if (
        len(sample) < len(X)
        and _is_independent(matrix_of(basis.columns(sample)).gram(), _WELL_CONDITIONED + margin)
        and (robust or _reach(X, basis) < _DOMINANT)
    ):
        return Conditioning(basis, kept)
    matrix = matrix_of(Z := basis.columns(X))
    if _is_independent(G := matrix.gram(), _WELL_CONDITIONED + margin):
        return Conditioning(basis, kept)

    dependences: tuple[Dependence, ...] = ()
    shrink = _FAR / np.maximum(np.maximum(Z.max(axis=1), -Z.min(axis=1)), _FAR)
    if _is_independent(G, _CLEARLY_FULL_RANK + margin):
        # Dummies that come first are only scaled, and so keep their zeros.
        dummies = matrix.dummies if isinstance(matrix, DummyMatrix) else kept[:0]
        order = np.append(dummies, mixed := np.delete(kept, dummies))
        G = matrix.gram(shrink**2) if shrink.min() < 1 else G
        rotation, square = np.empty_like(G), np.ix_(order, order)
        rotation[square] = _orthonormaliser(np.linalg.cholesky(G[square]).T.astype(float), len(X))
    else:
        R = triangular_factor(Z, shrink)
        dependences = find_dependences(R, noise * np.sqrt(len(Z)), first=uncentred)
        kept = np.setdiff1d(kept, [d.column for d in dependences if d.exact])
        if 0 < len(kept) < len(centre):
            # The basis of the remaining columns alone, so that a search ends where theirs would.
            rest = condition(X[:, kept], robust=robust)
            if len(rest.kept) == len(kept):
                return Conditioning(rest.basis, kept, dependences)
        rotation = _orthonormaliser(triangular_factor(R[:, kept]), len(X))
        mixed = np.arange(len(kept))
    if not robust and shrink.min() < 1:
        # Turning leaves the bulk orthonormal, and gives the far rows axes of their own. Their size
        # is then a mere scaling of columns, whether or not those rows end up with any weight.
        turned = np.zeros((Z.shape[1], len(mixed)))
        turned[kept] = rotation[:, mixed]
        rotation[:, mixed] = turned[kept] @ np.linalg.svd(triangular_factor(Z @ turned))[2].T
    basis = Basis(
        centre[kept], spread[kept], rotation, None if constant is None else constant[kept]
    )
    return Conditioning(basis, kept, dependences)


def rounding_error(coef: Floats, size_before_centring: float = 0.0) -> float:
    """The rounding error of a typical residual, in conditioned coordinates."""
    return float(ROUNDING * (1 + np.abs(coef).sum() + size_before_centring))


def _sample(X: Floats, rows: int = _SAMPLE_ROWS) -> Floats:
    """Evenly spaced rows. The stride is odd, so that it does not follow rows that alternate."""
    return X[:: (len(X) // rows) | 1]


def _reach(X: Floats, basis: Basis) -> float:
    """How many spreads the furthest entry lies from its column's centre."""
    return float(np.abs(basis.columns(np.array([X.min(axis=0), X.max(axis=0)]))).max())


def _centres_and_spreads(X: Floats) -> tuple[Floats, Floats]:
    """Each column's median, and the median of its non-zero distances from it (0 if constant)."""
    values = np.sort(_sample(X).T, axis=1)
    p, m = values.shape
    centre = values[:, m // 2]
    distance = np.sort(np.abs(values - centre[:, None]), axis=1)
    ties = (distance == 0).sum(axis=1)
    spread = distance[np.arange(p), (m + ties - 1) // 2]
    for j in np.flatnonzero(ties == m):
        spread[j] = max(X[:, j].max() - centre[j], centre[j] - X[:, j].min())
    return centre, spread


def _constant_combination(X: Floats, centre: Floats, spread: Floats) -> Floats | None:
    """Find a with ``X @ a == 1``: a constant column, or a run of dummies with one 1 in each row."""
    a = np.zeros(X.shape[1])
    constants = np.flatnonzero((spread == 0) & (centre != 0))
    if len(constants):
        a[constants[0]] = 1 / centre[constants[0]]
        return a
    sample = _sample(X)
    dummy = ((sample == 0) | (sample == 1)).all(axis=0)
    for start in np.flatnonzero(dummy):
        total = np.zeros(len(X))
        for j in range(start, len(a)):
            total += X[:, j]
            if not dummy[j] or total.max() > 1:
                break
            if (total == 1).all():
                a[start : j + 1] = spread[start : j + 1] > 0
                return a
    return None


def _orthonormaliser(R: Floats, n: int) -> Floats:
    """What gives n rows with the triangular factor R orthogonal columns of mean square one."""
    return solve_triangular(R, np.sqrt(n) * np.eye(len(R))) if len(R) else R


def _is_independent(G: Floats, least: float) -> bool:
    """Whether a Gram matrix, scaled to a unit diagonal, has no eigenvalue below `least`."""
    length = np.sqrt(G.diagonal())
    return bool(length.all()) and eigenvalues_exceed(G / length / length[:, None], least)

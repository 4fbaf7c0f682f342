"""Choose the `Basis` of a design matrix, and find its collinear columns."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from pyrobcens.core.arrays import EPS, Floats, Ints
from pyrobcens.core.basis import Basis, centres_and_spreads, spaced_rows
from pyrobcens.core.linalg import triangular_factor
from pyrobcens.core.rank import Dependence, find_dependences
from pyrobcens.core.symmetric import Arrowhead, Symmetric, eigenvalues_exceed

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
    centre, spread = centres_and_spreads(X)
    constant = _constant_combination(X, centre, spread)
    uncentred = np.ones(len(centre), bool) if constant is None else constant != 0
    spread = np.where(uncentred | (spread == 0), np.abs(centre) + spread, spread)
    spread[spread == 0] = 1.0
    centre = np.where(uncentred, 0.0, centre)
    basis, kept = Basis(centre, spread, None, constant), np.arange(len(centre))

    noise = EPS * (1 + np.abs(centre) / spread)
    # A column whose variation is near its own rounding error can look independent when it is not.
    margin = len(kept) * (_NOISE_MARGIN * noise.max()) ** 2
    sample = spaced_rows(X, _CHECK_ROWS + _CHECK_ROWS_PER_COLUMN * len(kept))
    # A sample can vouch for all rows unless it missed some so far out as to dominate the fit.
    if (
        len(sample) < len(X)
        and _is_independent(basis.matrix(sample).compact_gram(), _WELL_CONDITIONED + margin)
        and (robust or _reach(X, basis) < _DOMINANT)
    ):
        return Conditioning(basis, kept)
    matrix = basis.matrix(X)
    if _is_independent(G := matrix.compact_gram(), _WELL_CONDITIONED + margin):
        return Conditioning(basis, kept)

    dependences: tuple[Dependence, ...] = ()
    shrink = _FAR / np.maximum(matrix.largest_entries(), _FAR)
    if _is_independent(G, _CLEARLY_FULL_RANK + margin):
        G = matrix.compact_gram(shrink**2) if shrink.min() < 1 else G
        rotation, mixed = _whitener(G, len(X)), G.other if isinstance(G, Arrowhead) else kept
    else:
        R = matrix.root(shrink)
        dependences = find_dependences(R, noise * np.sqrt(len(X)), first=uncentred)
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
        turned = np.zeros((X.shape[1], len(mixed)))
        turned[kept] = rotation[:, mixed]
        axes = np.linalg.svd(triangular_factor(matrix.times(turned.T).T))[2]
        rotation[:, mixed] = turned[kept] @ axes.T
    basis = Basis(
        centre[kept], spread[kept], rotation, None if constant is None else constant[kept]
    )
    return Conditioning(basis, kept, dependences)


def _reach(X: Floats, basis: Basis) -> float:
    """How many spreads the furthest entry lies from its column's centre."""
    return float(np.abs(basis.columns(np.array([X.min(axis=0), X.max(axis=0)]))).max())


def _constant_combination(X: Floats, centre: Floats, spread: Floats) -> Floats | None:
    """Find a with ``X @ a == 1``: a constant column, or a run of dummies with one 1 in each row."""
    a = np.zeros(X.shape[1])
    constants = np.flatnonzero((spread == 0) & (centre != 0))
    if len(constants):
        a[constants[0]] = 1 / centre[constants[0]]
        return a
    sample = spaced_rows(X)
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


def _whitener(G: Symmetric, n: int) -> Floats:
    """The same from their Gram matrix. A factor's dummies are only scaled, and keep their zeros."""
    if not isinstance(G, Arrowhead):
        return _orthonormaliser(np.linalg.cholesky(G).T.astype(float), n)
    means, complement = G.eliminated()
    T, own = np.zeros((len(G), len(G))), _whitener(complement, n)
    T[G.dummies, G.dummies] = np.sqrt(n / G.shaft)
    T[:, G.other] = G.joined(-(means @ own).T, own.T).T
    return T


def _is_independent(G: Symmetric, least: float) -> bool:
    """Whether a Gram matrix, scaled to a unit diagonal, has no eigenvalue below `least`."""
    return eigenvalues_exceed(G, least * G.diagonal())

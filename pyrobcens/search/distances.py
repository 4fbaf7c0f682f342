"""Robust distances of the rows of a design matrix from the bulk of its rows.

The centre and scatter come from the concentration steps of the minimum covariance determinant
estimator (Rousseeuw and Van Driessen 1999), run from one deterministic start, the half sample
nearest the columns' medians, and reweighted once. Nothing depends on units or on row order.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.special import chdtri

from pyrobcens.core.arrays import Bools, Floats, Ints, blocks, take_rows
from pyrobcens.core.linalg import triangular_factor, weighted
from pyrobcens.core.scales import NORMAL_QUARTILE, median, median_size
from pyrobcens.core.threads import one_blas_thread

# Concentration usually ends within ten steps, and later ones move a few rows at most.
_CONCENTRATION_STEPS = 20
# Concentration only has to find the bulk: the reweighting step, on all rows, then measures it.
_SAMPLE_ROWS, _SAMPLE_ROWS_PER_COLUMN = 4000, 20
# Distances this close are ties, which rounding must not break.
_TIE = 1 + 1e-9
# A tilt above rounding error orders different rows at one distance, such as (1, -2) and (-1, 2).
_TIE_BREAK = 1e-9
# The shares of normal rows within the customary cutoff, and that keep a Mallows weight of one.
_CUTOFF_LEVEL, _MALLOWS_LEVEL = 0.975, 0.95
# The first rows show that most columns have over two values, which saves a pass over the rest.
_FIRST_ROWS = 16
# Diagonal entries of a triangular factor, as shares of their columns' lengths. Below the first,
# Cholesky's method loses six digits and QR takes over; below the second, the scatter is singular.
_ILL_CONDITIONED, _SINGULAR = 1e-3, 1e-9


@dataclass(frozen=True)
class Distances:
    """Squared robust distances, which are chi-square on `dimension` degrees for normal columns.

    A design of only constants and dummies has dimension 0, and all its distances are 0.
    """

    squared: Floats
    dimension: int

    def cutoff(self, level: float = _CUTOFF_LEVEL) -> float:
        """The squared distance that this share of normal rows stays within."""
        return _chi_square_quantile(max(self.dimension, 1), level)

    def mallows_weights(self) -> Floats:
        """``min(1, cutoff(0.95) / d**2)``: Simpson, Ruppert and Carroll (1992), JASA 87."""
        cutoff = self.cutoff(_MALLOWS_LEVEL)
        return cutoff / np.maximum(self.squared, cutoff)

    def tapered_weights(self) -> Floats:
        """1 up to the cutoff of the squared distance, falling in a line to 0 at twice that."""
        return np.clip(2 - self.squared / self.cutoff(), 0, 1)


@one_blas_thread
def robust_distances(X: Floats, weights: Floats | None = None) -> Distances:
    """Distances for a design in the user's coordinates, where dummies can be recognised.

    Columns with at most two values are left out. A column that is mostly one value, such as a
    dummy's interaction with a number, would make the scatter singular. It is judged alone, on its
    other values, and a row's distance is the largest of these and the joint one.
    """
    continuous, centres, spreads = [], [], []
    alone = None
    for j, column in enumerate(X.T):
        if _has_two_values(column):
            continue
        centre, spread = _centre_and_spread(column, weights)
        if spread > 0:
            continuous.append(j)
            centres.append(centre)
            spreads.append(spread)
        else:
            alone = np.zeros(len(X)) if alone is None else alone
            np.maximum(alone, _untied_distances(column, column != centre, weights), out=alone)
    q = len(continuous)
    if q:
        Z = X.T[continuous].T
        Z -= centres
        Z /= spreads
        squared = _joint_distances(Z, weights)
    else:
        squared = np.zeros(len(X))
    if alone is None:
        return Distances(squared, q)
    q = max(q, 1)
    same_cutoff = _chi_square_quantile(q, _CUTOFF_LEVEL) / _chi_square_quantile(1, _CUTOFF_LEVEL)
    return Distances(np.maximum(squared, same_cutoff * alone), q)


def _chi_square_quantile(degrees: int, level: float) -> float:
    return float(chdtri(degrees, 1 - level))


def _has_two_values(column: Floats) -> bool:
    if len(set(column[:_FIRST_ROWS].tolist())) > 2:
        return False
    return bool(((column == column.min()) | (column == column.max())).all())


def _centre_and_spread(column: Floats, weights: Floats | None) -> tuple[float, float]:
    centre = median(column, weights)
    return centre, median_size(column - centre, weights) / NORMAL_QUARTILE


def _untied_distances(column: Floats, untied: Bools, weights: Floats | None) -> Floats:
    centre, spread = _centre_and_spread(
        column[untied], None if weights is None else weights[untied]
    )
    return np.square(untied * (column - centre) / spread) if spread else np.zeros(len(column))


def _joint_distances(Z: Floats, weights: Floats | None) -> Floats:
    """Concentrate, then reweight. Where the bulk lies in a hyperplane, columns count separately."""
    q = Z.shape[1]

    def consistent(squared: Floats) -> Floats:
        squared *= _chi_square_quantile(q, 0.5) / (median(squared, weights) or 1.0)
        return squared

    squared = np.einsum("ij,ij->i", Z, Z)
    total, size = (
        len(Z) if weights is None else weights.sum(),
        max(_SAMPLE_ROWS, _SAMPLE_ROWS_PER_COLUMN * q),
    )
    if total > size:
        # No whole-number combination of these cosines is zero, so only identical rows still tie.
        key = squared + Z @ (_TIE_BREAK * np.cos(np.arange(1, q + 1)))
        rows = _systematic_sample(key, weights, size)
        ellipsoid = _concentrate(take_rows(Z, rows), squared[rows], np.ones(size))
    else:
        ellipsoid = _concentrate(Z, squared, np.ones(len(Z)) if weights is None else weights)
    if ellipsoid is None:
        return consistent(squared)
    raw = consistent(ellipsoid.distances(Z))
    inside = raw <= _chi_square_quantile(q, _CUTOFF_LEVEL)
    reweighted = _Ellipsoid.of(Z, weighted(inside.astype(float), weights))
    return consistent(squared if reweighted is None else reweighted.distances(Z))


def _systematic_sample(key: Floats, weights: Floats | None, size: int) -> Ints:
    """Rows evenly spaced in the order of `key`, so that their own order does not matter."""
    order, positions = np.argsort(key), (np.arange(size) + 0.5) / size
    below = np.arange(1.0, len(key) + 1) if weights is None else np.cumsum(weights[order])
    return order[np.searchsorted(below, positions * below[-1])]


@dataclass(frozen=True)
class _Ellipsoid:
    centre: Floats
    whitener: Floats

    @staticmethod
    def of(Z: Floats, weights: Floats) -> "_Ellipsoid | None":
        """The weighted mean and scatter, or None if the scatter is singular."""
        centre = weights @ Z / weights.sum()
        scatter = np.zeros((len(centre), len(centre)))
        for rows in blocks(len(Z)):
            part = (Z[rows] - centre).T * np.sqrt(weights[rows])
            scatter += part @ part.T
        length = np.sqrt(scatter.diagonal())
        R, failed = lapack.dpotrf(scatter)
        if failed or (R.diagonal() < _ILL_CONDITIONED * length).any():
            R = triangular_factor(Z - centre, np.sqrt(weights))
        # The columns have unit spread, so one with next to no length is constant in the subset.
        if (np.abs(R.diagonal()) < _SINGULAR * np.maximum(length, 1)).any():
            return None
        return _Ellipsoid(centre, lapack.dtrtri(R)[0].T)

    def distances(self, Z: Floats) -> Floats:
        """Squared Mahalanobis distances, up to a common factor."""
        squared = np.empty(len(Z))
        for rows in blocks(len(Z)):
            white = self.whitener @ (Z[rows] - self.centre).T
            squared[rows] = np.einsum("ij,ij->j", white, white)
        return squared


def _concentrate(Z: Floats, squared: Floats, weights: Floats) -> _Ellipsoid | None:
    """Refit to the nearest half of the rows until that half stays the same."""
    half = (weights.sum() + Z.shape[1] + 1) // 2
    ellipsoid, subset = None, None
    for _ in range(_CONCENTRATION_STEPS):
        order = np.argsort(squared)
        last = min(int(np.searchsorted(np.cumsum(weights[order]) * _TIE, half)), len(Z) - 1)
        nearest = squared <= squared[order[last]] * _TIE
        if subset is not None and np.array_equal(nearest, subset):
            break
        subset, ellipsoid = nearest, _Ellipsoid.of(Z, weights * nearest)
        if ellipsoid is None:
            break
        squared = ellipsoid.distances(Z)
    return ellipsoid

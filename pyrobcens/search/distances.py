"""Robust distances of the rows of a design matrix from the bulk of its rows.

They are those of a reweighted minimum covariance determinant estimate, searched for without
chance. Nothing depends on units or on row order.
"""

from dataclasses import dataclass

import numpy as np

from pyrobcens.core.arrays import Bools, Floats, take_rows
from pyrobcens.core.linalg import weighted
from pyrobcens.core.scales import NORMAL_QUARTILE, median, median_size
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.search.mcd.ellipsoid import Ellipsoid
from pyrobcens.search.mcd.factors import (
    KEPT_LEVEL,
    chi_square_quantile,
    small_sample_factor,
    subset_size,
)
from pyrobcens.search.mcd.subset import central_subset, outward_order

# The search only has to find the bulk: the reweighting step, on all rows, then measures it.
_SAMPLE_ROWS, _ROWS_PER_COLUMN = 2000, 20
# Where a sample's rows lie in their stretches of the total weight. Round weights never end there.
_OFFSET = 2**0.5 - 1
# The shares of normal rows within the customary cutoff, and that keep a Mallows weight of one.
_CUTOFF_LEVEL, _MALLOWS_LEVEL = 0.975, 0.95
# The first rows show that most columns have over two values, which saves a pass over the rest.
_FIRST_ROWS = 16
# A pile has over this share of the rows, and so many times as many as any other value.
_PILE_SHARE, _PILE_RATIO = 0.25, 4


@dataclass(frozen=True)
class Distances:
    """Squared robust distances, which are chi-square on `dimension` degrees for normal columns.

    A design of only constants and dummies has dimension 0, and all its distances are 0.
    """

    squared: Floats
    dimension: int

    def cutoff(self, level: float = _CUTOFF_LEVEL) -> float:
        """The squared distance that this share of normal rows stays within."""
        return chi_square_quantile(max(self.dimension, 1), level)

    def mallows_weights(self) -> Floats:
        """``min(1, cutoff(0.95) / d**2)``: Simpson, Ruppert and Carroll (1992), JASA 87."""
        cutoff = self.cutoff(_MALLOWS_LEVEL)
        return cutoff / np.maximum(self.squared, cutoff)

    def tapered_weights(self, cutoff: float | None = None) -> Floats:
        """1 up to the cutoff of the squared distance, falling in a line to 0 at twice that."""
        return np.clip(2 - self.squared / (cutoff or self.cutoff()), 0, 1)


@one_blas_thread
def robust_distances(X: Floats, weights: Floats | None = None) -> Distances:
    """Distances for a design in the user's coordinates, where dummies can be recognised.

    Columns with at most two values are left out. A column with a pile of one value, such as a
    dummy's interaction with a number, would make the scatter singular or nearly so. It is judged
    alone, on its other values, and a row's distance is the largest of these and the joint one.
    """
    continuous, centres, spreads = [], [], []
    alone = None
    for j, column in enumerate(X.T):
        if _has_two_values(column):
            continue
        centre, spread = _centre_and_spread(column, weights)
        pile = _inner_pile(column, weights) if spread > 0 else centre
        if pile is None:
            continuous.append(j)
            centres.append(centre)
            spreads.append(spread)
        else:
            alone = np.zeros(len(X)) if alone is None else alone
            np.maximum(alone, _untied_distances(column, column != pile, weights), out=alone)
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
    same_cutoff = chi_square_quantile(q, _CUTOFF_LEVEL) / chi_square_quantile(1, _CUTOFF_LEVEL)
    return Distances(np.maximum(squared, same_cutoff * alone), q)


def _has_two_values(column: Floats) -> bool:
    if len(set(column[:_FIRST_ROWS].tolist())) > 2:
        return False
    return bool(((column == column.min()) | (column == column.max())).all())


def _centre_and_spread(column: Floats, weights: Floats | None) -> tuple[float, float]:
    centre = median(column, weights)
    return centre, median_size(column - centre, weights) / NORMAL_QUARTILE


def _inner_pile(column: Floats, weights: Floats | None) -> float | None:
    """The value of any pile among the other values. One that lies apart may be a fill code."""
    rows = int(_PILE_SHARE * (len(column) if weights is None else weights.sum() / weights.max()))
    ordered = np.sort(column)
    if not (ordered[rows:] == ordered[: len(column) - rows]).any():  # no value has so many rows
        return None
    values, positions = np.unique(column, return_inverse=True)
    counts = np.bincount(positions, weights).astype(float)
    top = counts.argmax()
    if counts[top] <= _PILE_SHARE * counts.sum():
        return None
    values, pile, size = np.delete(values, top), values[top], counts[top]
    counts = np.delete(counts, top)
    centre, spread = _centre_and_spread(values, counts)
    is_inner = (pile - centre) ** 2 <= chi_square_quantile(1, _CUTOFF_LEVEL) * spread**2
    return float(pile) if is_inner and size >= _PILE_RATIO * counts.max() else None


def _untied_distances(column: Floats, untied: Bools, weights: Floats | None) -> Floats:
    centre, spread = _centre_and_spread(
        column[untied], None if weights is None else weights[untied]
    )
    return np.square(untied * (column - centre) / spread) if spread else np.zeros(len(column))


def _joint_distances(Z: Floats, weights: Floats | None) -> Floats:
    """Concentrate, then reweight. Where the bulk lies in a hyperplane, columns count separately.

    Predictors are seldom normal, so the factor for consistency gives the distances the median of
    chi-square. Half of the rows then keep their full weight whatever their law.
    """
    q = Z.shape[1]
    n = len(Z) if weights is None else float(weights.sum())

    def consistent(squared: Floats) -> Floats:
        squared *= chi_square_quantile(q, 0.5) / (median(squared, weights) or 1.0)
        return squared

    sample = _systematic_sample(Z, weights, min(round(n), max(_SAMPLE_ROWS, _ROWS_PER_COLUMN * q)))
    if len(sample) > q + 1:
        raw = Ellipsoid.of(sample, central_subset(sample, subset_size(len(sample), q, 0.5)))
        if raw.normal is None:
            cut = chi_square_quantile(q, KEPT_LEVEL) * small_sample_factor(
                n, q, 0.5, reweighted=False
            )
            inside = consistent(raw.distances(Z)) <= cut
            reweighted = Ellipsoid.of(Z, weighted(inside.astype(float), weights))
            if reweighted.normal is None:
                return consistent(reweighted.distances(Z))
    return consistent(np.einsum("ij,ij->i", Z, Z))


def _systematic_sample(Z: Floats, weights: Floats | None, size: int) -> Floats:
    """Rows evenly spaced from the centre outwards, so that their own order does not matter.

    Whole weights that add up to `size` give each row so many times.
    """
    if weights is None and size == len(Z):
        return Z
    order, positions = outward_order(Z), (np.arange(size) + _OFFSET) / size
    below = np.arange(1.0, len(Z) + 1) if weights is None else np.cumsum(weights[order])
    return take_rows(Z, order[np.searchsorted(below, positions * below[-1])])

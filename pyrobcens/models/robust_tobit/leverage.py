"""Leverage weights, and the core: the rows with ordinary predictors, whose weight is 1."""

import numpy as np

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.least_squares import free_directions, whitener
from pyrobcens.core.linalg import weighted
from pyrobcens.core.rows import ArrayRows, Rows
from pyrobcens.core.scales import NORMAL_QUARTILE, mad, median
from pyrobcens.data.design import Predictors
from pyrobcens.models.robust_tobit.equations import is_uncensored
from pyrobcens.models.robust_tobit.sample import has_extent
from pyrobcens.search.distances import robust_distances

#: The column of the rows that holds their leverage weights.
LEVERAGE = "leverage"

# In median absolute deviations of any column. Even skewed measurements stay nearer than this, and
# fill codes do not.
_FAR = 1e3
# A cluster is at least this share of the core, this many robust deviations out on one side, where
# a Gaussian has under 1%.
_CLUSTER_SHARE, _CLUSTER_DISTANCE = 0.08, 2.5
# A sample of so many rows rules one out below this share, which is five standard errors less.
_SAMPLE_ROWS, _SUSPECT_SHARE = 4000, 0.06


def in_core(block: ArrayRows) -> Bools:
    return np.asarray(block[LEVERAGE] == 1)


def leverage_weighted(rows: Rows) -> Rows:
    """The rows, with their leverage weights taken into their case weights."""
    return rows.assign(weights=lambda block: block.weighted(block[LEVERAGE]))


def near_weights(rows: ArrayRows, predictors: Predictors) -> Floats | None:
    """0 for each far row and 1 for the others, or None if no row is far.

    No fit uses a far row: it could pass through one by chance, which would then dictate a slope.
    """
    basis, is_near = predictors.basis, np.ones(len(rows.y), bool)
    for column, centre, reach in zip(
        predictors.X.T, basis.centre, _FAR * basis.spread, strict=True
    ):
        is_near &= (centre - reach <= column) & (column <= centre + reach)
    return None if is_near.all() else _with_needed_rows(rows, 1.0 * is_near)


def guard_weights(rows: ArrayRows, predictors: Predictors, near: Floats | None) -> Floats:
    """1 up to the cutoff of the squared robust distance, falling in a line to 0 at twice that."""
    X = predictors.X
    distances = robust_distances(X, rows.weights)
    weights = weighted(distances.tapered_weights(), near)
    if distances.dimension > 1:
        weights[_hidden_cluster(ArrayRows(X, rows.y, rows.weighted(1.0 * (weights == 1))))] = 0.0
    return weighted(_with_needed_rows(rows, weights), near)


def _with_needed_rows(rows: ArrayRows, weights: Floats) -> Floats:
    """Keep the rows that a coefficient depends on, such as a level of leverage points."""
    free = free_directions(
        rows.with_columns(**{LEVERAGE: weights}), lambda b: in_core(b) & is_uncensored(b)
    )
    return np.maximum(weights, rows.each(lambda b: has_extent(b, free))) if free.size else weights


def _hidden_cluster(core: ArrayRows) -> Bools:
    """A tight cluster inside the core, seen along the core's longest or most skewed direction.

    With many columns such a cluster shrinks the scatter enough for robust distances to adopt it,
    though it stands far out along one line (Pena and Prieto 2001, Technometrics 43, 286-310).
    """
    rng = np.random.default_rng(0)
    found = _cluster(core.sample(_SAMPLE_ROWS, rng), core.X, _SUSPECT_SHARE)
    # All rows decide, so that neither their order nor their tallying into weights matters.
    return _cluster(core.sample(len(core.y), rng), core.X, _CLUSTER_SHARE) if found.any() else found


def _cluster(sample: ArrayRows, all_X: Floats, share: float) -> Bools:
    """The rows of `all_X` that lie far out where this `share` of the sample does."""
    X, w = sample.X, sample.weighted(1 / sample.count)
    varied = ((X.min(axis=0) != X) & (X.max(axis=0) != X)).any(axis=0)
    found = np.zeros(len(all_X), bool)
    if not varied.any():
        return found
    centre = w @ X[:, varied]
    Z = X[:, varied] - centre
    spread = np.sqrt(w @ np.square(Z))
    Z /= spread
    T = whitener(ArrayRows(Z, sample.y, w))
    white = Z @ T
    skewed = T @ ((w * np.square(white).sum(axis=1)) @ white)
    longest = np.linalg.eigh(Z.T * w @ Z)[1][:, -1]
    for direction in (longest, skewed):
        along = Z @ direction
        middle, reach = median(along, w), _CLUSTER_DISTANCE * mad(along, w) / NORMAL_QUARTILE
        for sign in (1, -1):
            if reach > 0 and w @ (sign * (along - middle) > reach) >= share:
                everywhere = (all_X[:, varied] - centre) @ (direction / spread)
                found |= sign * (everywhere - middle) > reach
    return found

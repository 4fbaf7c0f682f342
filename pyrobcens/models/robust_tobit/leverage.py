"""Leverage weights, and the core: the rows with ordinary predictors, whose weight is 1."""

import numpy as np

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.distances import robust_distances
from pyrobcens.core.least_squares import free_directions, whitener
from pyrobcens.core.rows import ArrayRows, Rows
from pyrobcens.core.scales import NORMAL_QUARTILE, mad, median
from pyrobcens.models.robust_tobit.equations import is_uncensored
from pyrobcens.models.robust_tobit.sample import has_extent
from pyrobcens.search.batch import row_lengths

#: The columns of the rows that hold `is_far` and `leverage_weights`.
FAR, LEVERAGE = "far", "leverage"

# In spreads. Even skewed measurements stay nearer than this, and fill codes do not.
_FAR = 1e3
# Enough rows to tell a cluster's share to within a percent.
_SAMPLE_ROWS = 4000
# A cluster is at least this share of the core, this many robust deviations out on one side, where
# a Gaussian has under 1%.
_CLUSTER_SHARE, _CLUSTER_DISTANCE = 0.08, 2.5


def is_far(block: ArrayRows) -> Bools:
    """The rows that no start may use: a fit can pass through one by giving up a whole slope."""
    return row_lengths(block.X) > _FAR


def in_core(block: ArrayRows) -> Bools:
    return np.asarray(block[LEVERAGE] == 1)


def leverage_weighted(rows: Rows) -> Rows:
    """The rows, with their leverage weights taken into their case weights."""
    return rows.assign(weights=lambda block: block.weighted(block[LEVERAGE]))


def leverage_weights(rows: ArrayRows, X: Floats) -> Floats:
    """1 up to the cutoff of the squared robust distance, falling in a line to 0 at twice that.

    `X` is the design in the user's units. The core keeps any rows without which its uncensored ones
    would leave a coefficient undetermined, such as a level of leverage points.
    """
    distances = robust_distances(X, rows.weights)
    weights = np.clip(2 - distances.squared / distances.cutoff(), 0, 1) * ~rows[FAR]
    if distances.dimension > 1:
        weights[_hidden_cluster(ArrayRows(X, rows.y, rows.weighted(1.0 * (weights == 1))))] = 0.0
    rows = rows.with_columns(**{LEVERAGE: weights})
    free = free_directions(rows, lambda block: in_core(block) & is_uncensored(block))
    return np.maximum(weights, rows.each(lambda b: has_extent(b, free))) if free.size else weights


def _hidden_cluster(core: ArrayRows) -> Bools:
    """A tight cluster inside the core, seen along the core's longest or most skewed direction.

    With many columns such a cluster shrinks the scatter enough for robust distances to adopt it,
    though it stands far out along one line (Pena and Prieto 2001, Technometrics 43, 286-310).
    """
    sample = core.sample(_SAMPLE_ROWS, np.random.default_rng(0))
    X, w = sample.X, sample.weighted(1 / sample.count)
    varied = ((X.min(axis=0) != X) & (X.max(axis=0) != X)).any(axis=0)
    found = np.zeros(len(core.y), bool)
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
            if reach > 0 and w @ (sign * (along - middle) > reach) >= _CLUSTER_SHARE:
                everywhere = (core.X[:, varied] - centre) @ (direction / spread)
                found |= sign * (everywhere - middle) > reach
    return found

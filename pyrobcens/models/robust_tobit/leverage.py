"""The core of a design: the rows whose predictors are not leverage points."""

import numpy as np

from pyrobcens.core.arrays import Bools, Floats, take_rows
from pyrobcens.core.distances import robust_distances
from pyrobcens.core.scales import NORMAL_QUARTILE, mad, median
from pyrobcens.core.weighted import whitener

_SAMPLE_ROWS = 4000
# A cluster is at least this share of the core, this many robust deviations out on one side.
_CLUSTER_SHARE, _CLUSTER_DISTANCE = 0.08, 2.5


def core_rows(X: Floats, weights: Floats | None) -> Bools:
    """Rows of a design in the user's units that are within the 0.975 robust distance."""
    distances = robust_distances(X, weights)
    core = distances.squared <= distances.cutoff()
    return core & ~_hidden_cluster(X, weights, core) if distances.dimension > 1 else core


def _hidden_cluster(X: Floats, weights: Floats | None, core: Bools) -> Bools:
    """A tight cluster inside the core, seen along the core's longest or most skewed direction.

    With many columns such a cluster shrinks the scatter enough for robust distances to adopt it,
    though it stands far out along one line (Pena and Prieto 2001, Technometrics 43, 286-310).
    """
    rows = np.flatnonzero(core)
    rows = rows[:: len(rows) // _SAMPLE_ROWS | 1]
    sample = take_rows(X, rows)
    w = np.ones(len(rows)) if weights is None else weights[rows]
    w = w / w.sum()
    varied = ((sample != sample.min(axis=0)) & (sample != sample.max(axis=0))).any(axis=0)
    centre = w @ sample
    spread = np.sqrt(w @ np.square(sample - centre))
    shrink = np.divide(1, spread, out=np.zeros(len(spread)), where=varied)
    Z = (sample - centre) * shrink
    T = whitener(Z, w)
    white = Z @ T
    skewed = T @ ((w * np.square(white).sum(axis=1)) @ white)
    longest = np.linalg.eigh(Z.T * w @ Z)[1][:, -1]

    found = np.zeros(len(X), bool)
    for direction in (longest, skewed):
        along = Z @ direction
        middle, reach = median(along, w), _CLUSTER_DISTANCE * mad(along, w) / NORMAL_QUARTILE
        for sign in (1, -1):
            if reach > 0 and w @ (sign * (along - middle) > reach) >= _CLUSTER_SHARE:
                found |= sign * ((X - centre) @ (shrink * direction) - middle) > reach
    return found

"""Many rows as a few nodes, for sums of a smooth function of their index.

Lagrange's interpolation on a grid gives ``f(eta_i) = sum_k L_ik f(node_k)``, so that a sum over the
rows is one over the nodes. The effects of a factor with many levels then cost little more than one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from pyrobcens.core.arrays import Floats
from pyrobcens.results.prediction import Point

# Six nodes about each row, so many to the unit over which the function bends, give ten digits.
_AROUND, _PER_UNIT = np.arange(-2, 4), 32
# Nodes save nothing unless each stands for so many rows.
_LEAST_ROWS_PER_NODE = 3


class Nodes(NamedTuple):
    """The index on its `grid` and the `others` at each node, and the sparse matrix L."""

    grid: Floats
    others: Point
    shares: sparse.csr_array


def nodes_for(index: Floats, unit: float, others: Point) -> Nodes | None:
    """A grid for each distinct combination of the rows' `others`, if that makes few nodes."""
    n, step, start = len(index), unit / _PER_UNIT, index.min()
    places = (index - start) / step
    length, groups = np.floor(places.max()) + len(_AROUND), np.zeros(n, np.intp)
    for values in (values for values in others.values() if len(values) > 1):
        groups = pd.factorize(groups * n + pd.factorize(values, use_na_sentinel=False)[0])[0]
    count = groups.max() + 1
    if not count * length * _LEAST_ROWS_PER_NODE <= n:
        return None
    below, size = places.astype(np.intp), int(length)
    gaps = (places - below) - _AROUND[:, None]
    shares = np.empty((n, len(_AROUND)))
    for k, node in enumerate(_AROUND):
        rest = node != _AROUND
        shares[:, k] = gaps[rest].prod(axis=0) / (node - _AROUND[rest]).prod()
    columns = (groups * size + below)[:, None] + np.arange(len(_AROUND))
    starts = np.arange(n + 1) * len(_AROUND)
    members = np.empty(count, np.intp)
    members[groups] = np.arange(n)
    return Nodes(
        np.tile(start + (np.arange(size) + _AROUND[0]) * step, count),
        {k: np.repeat(v[members], size) if len(v) > 1 else v for k, v in others.items()},
        sparse.csr_array((shares.ravel(), columns.ravel(), starts), (n, count * size)),
    )

"""Rows that say nothing about the slopes, because the effects alone can fit them perfectly."""

from __future__ import annotations

from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pyrobcens.core.absorption import Dummies
from pyrobcens.core.arrays import Bools, Floats

#: Why a row is left out. A censored row has instead its side, -1 or 1, where its fit is infinite.
KEPT, SINGLETON = 0, 2

Codes = NDArray[np.int8]


def reasons_to_leave_out(dummies: Dummies, repeats: Floats | None, sides: Codes | None) -> Codes:
    """Leave out singletons (Correia 2015) or separated rows, until none is left.

    `sides`, of a censored response, is -1 for a row that is censored on the left, 1 on the right,
    and otherwise 0. An uncensored singleton then stays: it has a part in the likelihood's sigma,
    and through that in the slopes of the fit with dummies.
    """
    if sides is None:
        return _singletons(dummies, repeats) * np.int8(SINGLETON)
    reasons = sides * _separated(dummies, sides)
    while len(dummies.sizes) > 2:  # what one pair of factors leaves out may free another's rows
        left = np.flatnonzero(reasons == KEPT)
        if not (more := _separated(dummies.take(left), sides[left])).any():
            break
        reasons[left] = sides[left] * more
    return reasons


def _singletons(dummies: Dummies, repeats: Floats | None) -> Bools:
    """The rows that are alone in some level, or become so as others leave.

    Only the levels that have just lost a row are looked at again, so a long chain costs no more
    than its length.
    """
    n = len(dummies.codes[0])
    sizes = np.ones(n) if repeats is None else np.where(repeats > 1, 2.0, 1.0)
    counts = dummies.sums(None if repeats is None else sizes)
    if not (counts == 1).any():
        return np.zeros(n, bool)
    if len(dummies.sizes) == 1:
        return (counts == 1)[dummies.codes[0]]
    levels = np.array([c + at.start for c, at in zip(dummies.codes, dummies.places, strict=True)])
    # The sum of a level's row numbers is the number of its last row, once it has only one.
    numbers, alone = dummies.sums(np.arange(n, dtype=float)), np.zeros(n, bool)
    lonely = np.flatnonzero(counts == 1)
    while len(lonely):
        rows = np.unique(numbers[lonely]).astype(np.intp)
        alone[rows], touched = True, levels[:, rows].ravel()
        np.subtract.at(counts, touched, 1.0)
        np.subtract.at(numbers, touched, np.tile(rows, len(levels)))
        lonely = touched[counts[touched] == 1]
    return alone


def _separated(dummies: Dummies, sides: Codes) -> Bools:
    """The censored rows that the effects can carry off to infinity without moving any other.

    With one factor those are the levels that are wholly censored on one side. With two, let a row
    lead from each of its levels to the other, and a censored row only one way. A row is separated
    if no path leads back, as when it is the only link between two sets of levels.
    """
    separated = np.zeros(len(sides), bool)
    if len(dummies.sizes) == 1:
        wholly = np.abs(dummies.sums(sides.astype(float))) == dummies.sums()
        return wholly[dummies.codes[0]]
    for j, k in combinations(range(len(dummies.sizes)), 2):
        a, b = dummies.codes[j], dummies.codes[k] + dummies.sizes[j]
        down, up, n = sides <= 0, sides >= 0, dummies.sizes[j] + dummies.sizes[k]
        ends = np.concatenate([a[down], b[up]]), np.concatenate([b[down], a[up]])
        graph = sparse.coo_array((np.ones(len(ends[0]), bool), ends), (n, n))
        labels = connected_components(graph, connection="strong")[1]
        separated |= labels[a] != labels[b]
    return separated

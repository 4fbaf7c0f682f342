"""Samples of rows: by their own chances, or in proportion to weight and keeping rare levels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyrobcens.core.arrays import Floats, Ints

# So many rows of a level let a robust fit place it despite an outlier or two.
ROWS_PER_LEVEL = 8


def draw_rows(
    n: int,
    weights: Floats | None,
    factors: Sequence[Ints],
    size: int,
    per_level: int,
    rng: np.random.Generator,
) -> tuple[Ints, Floats]:
    """The positions of about `size` of n rows, in order, with Horvitz-Thompson (1952) weights.

    A level of which that would give fewer than `per_level` rows is a stratum of its own, which
    gives so many. Rows without weight are never drawn. If no more than `size` have any, all those
    are returned, with their own weights.
    """
    index, stands_for = _draw(n, weights, size, rng)
    if len(index) == (n if weights is None else np.count_nonzero(weights)):
        return index, stands_for
    # A level with twice its due in the sample is not rare, which mostly saves counting all rows.
    doubtful = [
        codes
        for codes in factors
        if np.bincount(codes[index], minlength=codes.max() + 1).min() < 2 * per_level
    ]
    strata = _rare_levels(weights, doubtful, per_level / size)
    if not strata:
        return index, stands_for
    common = ~np.isin(index, np.concatenate(strata))
    parts = [(index[common], stands_for[common])]
    for rows in strata:
        drawn, each = _draw(len(rows), None if weights is None else weights[rows], per_level, rng)
        parts.append((rows[drawn], each))
    index, stands_for = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(index)
    return index[order], stands_for[order]


def draw_by_chance(chances: Floats, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Each row with its own chance, or for certain if that exceeds one; and what it stands for."""
    index = np.flatnonzero(rng.random(len(chances), np.float32) < chances)
    return index, np.maximum(1 / chances[index], 1.0)


def _rare_levels(weights: Floats | None, factors: Sequence[Ints], share: float) -> list[Ints]:
    """The rows of each level that has under this `share` of the weight. No row is in two."""
    strata: list[Ints] = []
    for codes in factors:
        totals = np.bincount(codes, weights)
        is_rare = (totals > 0) & (totals < share * totals.sum())
        if is_rare.any():
            is_new = is_rare[codes]
            for earlier in strata:
                is_new[earlier] = False
            rows = np.flatnonzero(is_new)
            rows = rows[np.argsort(codes[rows], kind="stable")]
            strata += np.split(rows, np.flatnonzero(np.diff(codes[rows])) + 1)
    return strata


def _draw(
    n: int, weights: Floats | None, size: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Rows with chances in proportion to their weights, up to certainty."""
    if weights is None:
        if n <= size:
            return np.arange(n), np.ones(n)
        return np.sort(rng.choice(n, size, replace=False, shuffle=False)), np.full(size, n / size)
    if np.count_nonzero(weights) <= size:
        return np.flatnonzero(weights), weights[weights > 0].astype(float)
    stretch = weights.sum() / size
    if size > 1 and weights.max() > stretch:
        # A row that is due more than one draw stands for itself, and the others share the rest.
        heavy = np.flatnonzero(weights > stretch)[: size - 1]
        others = weights.astype(float)
        others[heavy] = 0.0
        index, stands_for = _draw(n, others, size - len(heavy), rng)
        at = np.searchsorted(index, heavy)
        return np.insert(index, at, heavy), np.insert(stands_for, at, weights[heavy])
    # One draw from each of `size` equal stretches of the total weight, with repeats merged.
    cumulative = np.cumsum(weights)
    marks = (np.arange(size) + rng.random(size)) * (cumulative[-1] / size)
    index, repeats = np.unique(np.searchsorted(cumulative[:-1], marks, "right"), return_counts=True)
    return index, repeats * stretch

"""The one way to draw a sample of rows: in proportion to weight, and keeping rare levels."""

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
    """The positions of about `size` of n rows, with their Horvitz-Thompson (1952) weights.

    A level of which that would give fewer than `per_level` rows gets about so many, or all it has.
    """
    index, stands_for = _proportional(n, weights, min(size, n), rng)
    total, chance = stands_for.sum(), None
    for codes in factors:
        level_weights = np.bincount(codes, weights)
        is_rare = (level_weights > 0) & (level_weights * size < per_level * total)
        if is_rare.any():
            needed = (is_rare * per_level / np.maximum(np.bincount(codes), per_level))[codes]
            chance = needed if chance is None else np.maximum(chance, needed)
    if chance is None:
        return index, stands_for
    rare, common = np.flatnonzero(chance), chance[index] == 0
    rare = rare[rng.random(len(rare)) < chance[rare]]
    index = np.append(index[common], rare)
    rare_weights = (1.0 if weights is None else weights[rare]) / chance[rare]
    order = np.argsort(index)
    return index[order], np.append(stands_for[common], rare_weights)[order]


def _proportional(
    n: int, weights: Floats | None, size: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """One draw from each of `size` equal stretches of the total weight, with repeats merged."""
    cumulative = None if weights is None else np.cumsum(weights)
    stretch = (n if cumulative is None else cumulative[-1]) / size
    marks = (np.arange(size) + rng.random(size)) * stretch
    drawn = marks.astype(np.intp) if cumulative is None else np.searchsorted(cumulative[:-1], marks)
    index, repeats = np.unique(drawn, return_counts=True)
    return index, repeats * stretch

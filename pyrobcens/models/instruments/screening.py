"""The rows that a robust fit with instruments can trust before it has seen any residual."""

import numpy as np

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.least_squares import free_directions
from pyrobcens.core.scales import NORMAL_QUARTILE, median
from pyrobcens.data.design import Design
from pyrobcens.models.instruments.designs import excluded_names, on_instruments
from pyrobcens.models.robust_tobit.sample import has_extent
from pyrobcens.search.distances import robust_distances

# The share of Gaussian instruments that is kept. The furthest rows say most: beyond the customary
# 0.975 lies an eighth of the information, and beyond this a hundredth.
_KEPT_SHARE = 0.999
# A long tail has over this share of the rows between so many spreads from the median. A Gaussian
# one has 0.6% there, and a separate cluster of bad rows adds none.
_LONG_TAIL, _TAIL_BEGINS, _TAIL_ENDS = 0.02, 2.5, 5.0
# A smaller g changes little, and may be rounding error.
_LEAST_SKEW = 0.1
# A value that this share of the rows have can capture a robust fit.
_TIED_SHARE = 0.25
# A discrete regressor is wild at so many typical distances from its median. That is about where
# the bisquare rejects a Gaussian one.
_WILD = 7.0


def ordinary_rows(design: Design) -> Bools:
    """The rows that are not far out in the excluded instruments.

    A term that brings no further variable, such as a square or an interaction, is not looked at:
    it is skewed even if its variables are not.
    """
    instruments, excluded = on_instruments(design), excluded_names(design)
    seen, columns = set(design.variables), list[int]()
    for block in instruments.encoder.blocks:
        if not block.variables <= seen:
            columns += [j for j in block.positions if j >= 0 and instruments.names[j] in excluded]
            seen |= block.variables
    Z, weights = instruments.X[:, columns], design.sampling.case_weights
    for column in Z.T:
        column[:] = _without_skew(column, weights)
    distances = robust_distances(Z, weights)
    return _with_needed_rows(instruments, distances.squared <= distances.cutoff(_KEPT_SHARE))


def _without_skew(z: Floats, weights: Floats | None) -> Floats:
    """Draw in a long tail, where a skewed instrument says most, by Tukey's g transform.

    The quartiles give g (Hoaglin 1985), and ``log(1 + g u) / g`` makes a lognormal tail Gaussian.
    """
    u = z - median(z, weights)
    if not u.min() < 0 < u.max():
        return z
    below, above = (_median_within(np.abs(u), side, weights) for side in (u < 0, u > 0))
    g = abs(np.log(above / below)) / NORMAL_QUARTILE
    if g < _LEAST_SKEW:
        return z
    u *= np.sign(above - below) * np.expm1(g * NORMAL_QUARTILE) / (g * max(below, above))
    if np.average((u > _TAIL_BEGINS) & (u < _TAIL_ENDS), weights=weights) <= _LONG_TAIL:
        return z
    return np.where(u > 0, np.log1p(g * np.abs(u)) / g, u)


def _median_within(values: Floats, rows: Bools, weights: Floats | None) -> float:
    return float(median(values[rows], None if weights is None else weights[rows]))


def is_discrete(x: Floats, weights: Floats | None) -> bool:
    codes = np.unique(x, return_inverse=True)[1]
    sizes = np.bincount(codes, weights)
    return bool(sizes.max() >= _TIED_SHARE * sizes.sum())


def typical_distance(first_stage: Design) -> float:
    """The median distance of x from its median, among the rows that have another value."""
    distance, weights = _distances(first_stage), first_stage.sampling.case_weights
    untied = distance > 0
    return _median_within(distance, untied, weights) if untied.any() else 0.0


def ordinary_values(first_stage: Design) -> Bools:
    """The rows in which a discrete x is not wild, as a code for a missing value is."""
    ordinary = _distances(first_stage) <= _WILD * typical_distance(first_stage)
    return _with_needed_rows(first_stage, ordinary)


def _distances(first_stage: Design) -> Floats:
    return np.abs(first_stage.y - median(first_stage.y, first_stage.sampling.case_weights))


def _with_needed_rows(design: Design, kept: Bools) -> Bools:
    """Keep the rows that a coefficient depends on too, such as all those of a rare level."""
    if kept.all():
        return kept
    rows = design.rows_of(design.y).with_columns(kept=kept.astype(float))
    free = free_directions(rows, lambda block: block["kept"])
    return kept | has_extent(rows, free) if free.size else kept

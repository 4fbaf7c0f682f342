"""Pairs of rows of one unit, whose differences are free of the unit's effect."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pyrobcens.core.absorption import Dummies
from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.least_squares import whitener
from pyrobcens.core.linalg import leverages
from pyrobcens.core.rows import ArrayRows

# So many pairs give the scale to about 0.4%. Each level of a later factor needs some of its own.
_ENOUGH_PAIRS, _PAIRS_PER_LEVEL = 60_000, 20


@dataclass(frozen=True, eq=False)
class RobustPanel:
    """A regression with the dummies of some factors. The levels of the largest are its units.

    Case `weights` multiply a row's loss, and the root of its `precision` its residual.
    """

    X: Floats
    y: Floats
    dummies: Dummies
    weights: Floats | None = None
    precision: Floats | None = None

    @cached_property
    def largest(self) -> int:
        return int(np.argmax(self.dummies.sizes))

    @property
    def units(self) -> Ints:
        return self.dummies.codes[self.largest]

    @property
    def later(self) -> list[int]:
        """The other factors."""
        return [k for k in range(len(self.dummies.sizes)) if k != self.largest]

    @cached_property
    def case_weights(self) -> Floats:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    @cached_property
    def unit_weights(self) -> Floats:
        return np.bincount(self.units, self.weights).astype(float)

    @cached_property
    def later_rank(self) -> int:
        """The number of free effects beyond those of the units."""
        return self.dummies.rank - len(self.unit_weights)


class Pairs(NamedTuple):
    """The positions of two rows, and the pair's weight."""

    first: Ints
    second: Ints
    weights: Floats
    is_sample: bool


def pairs_of(panel: RobustPanel, within: ArrayRows, rng: np.random.Generator) -> Pairs:
    """All the pairs or, if they are many, a sample that is weighted to stand for all.

    Rows of weights v and w, in a unit of weight W, make a pair of weight ``2 v w / W``. Least
    squares on such pairs is the within estimator, and their weights sum to its degrees of freedom.
    `within` is what least squares on the dummies leaves of the rows.
    """
    counts = np.bincount(panel.units)
    sizes, limit = np.maximum(counts, panel.unit_weights), _PAIRS_PER_LEVEL * panel.later_rank
    if sizes @ (sizes - 1) / 2 > (limit := max(limit, _ENOUGH_PAIRS)):
        return _sample(panel, within, round(limit / (1 - len(sizes) / sizes.sum())), rng)
    order, position = np.argsort(panel.units, kind="stable"), np.arange(len(panel.y))
    partners = counts.cumsum()[panel.units[order]] - position - 1
    first = np.repeat(position, partners)
    second = first + 1 + np.arange(len(first)) - (partners.cumsum() - partners)[first]
    first, second, v = order[first], order[second], panel.case_weights
    weights = 2 * v[first] * v[second] / panel.unit_weights[panel.units[first]]
    return Pairs(first, second, weights, False)


def _sample(panel: RobustPanel, rows: ArrayRows, size: int, rng: np.random.Generator) -> Pairs:
    """Draw rows, and for each a row of its unit. Those of high leverage come up more often.

    That keeps the few pairs that know of a rare treatment, or of a small level of a later factor.
    The rows are taken in the order of their residuals, so that their given order plays no part.
    """
    T, n = whitener(rows), len(panel.y)
    importance = 1 / rows.count + leverages(rows.X, T) / T.shape[1]
    for k in panel.later:
        totals = np.bincount(panel.dummies.codes[k], panel.weights)
        importance += (1 / len(totals) / totals)[panel.dummies.codes[k]]
    ranked = np.argsort(np.abs(rows.residuals(T @ (rows.cross(rows.y) @ T))))
    numbers = np.full(len(panel.unit_weights), n)
    np.minimum.at(numbers, panel.units[ranked], np.arange(n))
    order = by_unit(ranked, numbers[panel.units])

    v = panel.case_weights[order]
    mass, reached = np.cumsum(v * importance[order]), np.cumsum(v)
    first = order[np.searchsorted(mass, (np.arange(size) + rng.random()) * (mass[-1] / size))]
    ends = np.empty(len(numbers))
    ends[np.argsort(numbers)] = panel.unit_weights[np.argsort(numbers)].cumsum()
    own = panel.units[first]
    places = np.searchsorted(reached, ends[own] - rng.random(size) * panel.unit_weights[own])
    second = order[places.clip(max=n - 1)]
    kept = panel.units[second] == own  # rounding can carry a draw past the end of its unit
    return Pairs(first[kept], second[kept], mass[-1] / size / importance[first[kept]], True)


def by_unit(order: Ints, units: Ints) -> Ints:
    """The rows sorted by unit, and within units as in `order`. A stable argsort is far slower."""
    n = len(order)
    return order[np.sort(units[order] * n + np.arange(n)) % n]

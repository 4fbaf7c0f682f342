"""The information ``sum d x x'`` of a fit with working weights d, and each row's share of it."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.least_squares import whitener
from pyrobcens.core.rows import ArrayRows, RowFunction, Rows

#: The columns that hold d, and ``x' (sum d x x')^-1 x`` times any sampling weight.
WORKING, DISTANCE = "working weight", "distance"


class Information:
    """Each part costs a pass over the rows, which is made on first use.

    `sampled` says that the case weights are sampling weights, which scale an observation's score
    and leverage, and not frequencies, which repeat it.
    """

    def __init__(self, rows: Rows, working_weights: RowFunction, sampled: bool) -> None:
        self.rows, self.sampled = rows, sampled
        self.with_weights = rows.assign(**{WORKING: working_weights})
        self._moments = self.with_weights.later(lambda b: (b.gram(b[WORKING]), b.cross(b[WORKING])))

    @property
    def mean(self) -> Floats:
        """``sum d x``."""
        return self._moments()[1]

    @cached_property
    def whitener(self) -> Floats:
        return whitener(self.with_weights, lambda block: block[WORKING], self._moments()[0])

    @cached_property
    def with_distances(self) -> Rows:
        T, scaled = self.whitener, self.scaled

        def distances(block: ArrayRows) -> Floats:
            return scaled(block, block.matrix.leverages(T))

        return self.with_weights.assign(**{DISTANCE: distances})

    def rows_above(self, least: float, values: RowFunction) -> list[ArrayRows]:
        """In blocks, the few rows whose `values`, such as their `leverage`, exceed `least`."""

        def chosen(block: ArrayRows) -> list[ArrayRows]:
            at = np.flatnonzero(values(block) > least)
            return [block.take(at)] if at.size else []

        return self.with_distances.sum(chosen)

    def scaled(self, block: ArrayRows, values: Floats) -> Floats:
        """A block's `values`, times its sampling weights if it has any."""
        return block.weighted(values) if self.sampled else values


def leverage(block: ArrayRows) -> Floats:
    """Each observation's share of the information, in a block of `Information.with_distances`."""
    return block[WORKING] * block[DISTANCE]

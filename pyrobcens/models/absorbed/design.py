"""The design of a fit with absorbed effects, which once fitted become part of its offset."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from pyrobcens.core.absorption import Dummies, Projection
from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.rows import ArrayRows
from pyrobcens.data.design import Design
from pyrobcens.data.groupings import Grouping, dummies_of
from pyrobcens.data.table import Table
from pyrobcens.models.absorbed.uninformative import KEPT, SINGLETON, Codes

# Effects of size one that cancel in every fitted row leave less than this in a row that they fit.
_CANCELLED = 1e-6


@dataclass(frozen=True, eq=False)
class Effects:
    """The `values` of the fitted levels, in the user's units.

    `whole` has the rows before any was left out, and `reasons` says why each was.
    """

    whole: Design
    reasons: Codes
    groupings: tuple[Grouping, ...]
    dummies: Dummies
    values: Floats

    def by_factor(self) -> dict[str, pd.Series]:
        values = self.dummies.normalised(self.values)
        return {
            g.name: pd.Series(values[place], g.levels.copy(), name=g.name)
            for g, place in zip(self.groupings, self.dummies.places, strict=True)
        }

    def locate(self, table: Table) -> tuple[Dummies, Floats]:
        """Other rows' levels, and zero for each row whose effects have a finite estimate.

        The others have NaN or, in a wholly censored level, an infinity.
        """
        codes = [grouping.codes_in(table) for grouping in self.whole.absorbed]
        limits, found = np.zeros(len(table.index)), []
        for own, (positions, level_limits) in zip(codes, self._levels, strict=True):
            with np.errstate(invalid="ignore"):
                limits += level_limits[own]
            found.append(positions[own])
        rows = Dummies(tuple(found), self.dummies.sizes)
        if len(codes) > 1:  # as a worker and a firm that no chain of moves connects
            limits[(limits == 0) & (np.abs(rows.expand(self._undetermined)) > _CANCELLED)] = np.nan
        return rows, limits

    @cached_property
    def _levels(self) -> list[tuple[Ints, Floats]]:
        """For each factor's levels, and last for an unseen one: its position, and its limit."""
        kept, sides = self.reasons == KEPT, np.where(self.reasons == SINGLETON, 0, self.reasons)
        found = []
        for grouping in self.whole.absorbed:
            codes, size = grouping.codes, len(grouping.levels) + 1
            is_fitted, total = np.bincount(codes, kept, size) > 0, np.bincount(codes, sides, size)
            wholly = (total != 0) & (np.abs(total) == np.bincount(codes, minlength=size))
            limits = np.where(wholly, np.copysign(np.inf, total), np.nan)
            found.append(((is_fitted.cumsum() - 1) * is_fitted, np.where(is_fitted, 0.0, limits)))
        return found

    @cached_property
    def _undetermined(self) -> Floats:
        """A random change in the effects that moves no fitted row."""
        change = np.random.default_rng(0).normal(size=len(self.values))
        return change - Projection(self.dummies).effects(self.dummies.expand(change))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AbsorbedDesign(Design):
    """The rows that inform the slopes, and the columns that the effects do not span.

    Its basis has no centre, and suits the columns once the effects are projected off. Its `offset`
    is the `stated_offset` plus any fitted `effects`, so that the linear predictor is
    ``X b + offset`` as in every other fit.
    """

    stated_offset: Floats | None
    effects: Effects | None = None

    @cached_property
    def dummies(self) -> Dummies:
        return dummies_of(self.absorbed)

    def rows(self) -> ArrayRows:
        """The regression within levels."""
        rows, root = super().rows(), self.root_precision
        root = np.ones(len(rows.y)) if root is None else root
        within = Projection(self.dummies, self.sampling.weights).residuals
        X, y = within((rows.X.T / root).T), within(rows.y / root)
        return replace(rows, predictors=(X.T * root).T, y=y * root)

    def effects_in(self, table: Table) -> Floats | None:
        if self.effects is None:
            return None
        rows, limits = self.effects.locate(table)
        return rows.expand(self.effects.values) + limits

    def take(self, rows: Ints, *, drop_lost: bool = False) -> Self:
        stated = None if self.stated_offset is None else self.stated_offset[rows]
        return replace(super().take(rows, drop_lost=drop_lost), stated_offset=stated)

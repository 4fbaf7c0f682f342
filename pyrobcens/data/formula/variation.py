"""How the columns of a design change when one variable does."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Floats
from pyrobcens.data.columns import Column
from pyrobcens.data.formula.encoding import Encoder, TermColumns, Values
from pyrobcens.data.formula.evaluation import Variables
from pyrobcens.data.formula.parsing import Expression

#: Positions of columns with their new values, of which a single one stands for every row.
Changes = list[tuple[int, Any]]

_STEP = 6e-6  # balances the rounding and truncation errors of a central difference


@dataclass(frozen=True)
class Varied:
    encoder: Encoder
    variables: Variables
    index: pd.Index

    @cached_property
    def values(self) -> Values:
        return self.encoder.evaluate(self.variables, self.index)

    def uses(self, name: str) -> bool:
        return any(max(block.positions, default=-1) >= 0 for block in self._blocks(name))

    def levels(self, name: str) -> list[tuple[str, Column]] | None:
        """If the variable is discrete, each value's label and one row of it, the baseline first."""
        column = self.variables[name]
        if column.kind == "boolean":
            return [(name, Column(np.array([value]), "boolean")) for value in (0.0, 1.0)]
        own = (
            transform
            for e, transform in self.encoder.transforms.items()
            if transform.kind == "factor"
            and e.variables == (name,)
            and (e.marks_factor or not e.code)
        )
        transform = next(own, None)
        if transform is None and not (column.kind == "factor" and self.uses(name)):
            return None
        levels = column.as_factor().levels if transform is None else transform.levels
        base = getattr(transform and transform.contrasts, "base", None)

        def one_row(level: Any) -> Column:
            if column.kind == "factor":
                return Column(np.array([levels.index(level)]), "factor", levels)
            return Column(np.array([float(level)]), column.kind)

        ordered = sorted(levels, key=lambda level: level != base)
        return [(f"{name}[T.{level}]", one_row(level)) for level in ordered]

    def set_to(self, name: str, value: Column) -> Changes:
        """The columns that involve the variable, once it has this one value in every row."""
        values = dict(self.values)
        for e in self._expressions(name):
            values[e] = self._evaluate(e, name, value)
        return [change for block in self._blocks(name) for change in block.columns(values)]

    def derivatives(self, name: str, fitted: Floats) -> Changes:
        """The derivatives of the columns that involve the variable, by the product rule."""
        changes: Changes = []
        for e in self._expressions(name):
            if self.values[e].kind in ("factor", "boolean"):
                continue
            slope = np.ones(1) if e.code is None else self._slope(e, name, fitted)
            values = {**self.values, e: replace(self.values[e], values=slope)}
            for block in self._blocks(name):
                if any(part == e for part, _ in block.parts):
                    changes += block.columns(values)
        totals: dict[int, Any] = {}
        for j, column in changes:
            totals[j] = totals[j] + column if j in totals else column
        return list(totals.items())

    def _slope(self, e: Expression, name: str, fitted: Floats) -> Floats:
        x, spread = self.variables[name].values, fitted.std() or 1.0
        # A variable that keeps its sign may be under a logarithm, so its step shrinks near zero.
        keeps_sign = fitted.min() > 0 or fitted.max() < 0
        size = np.where(x == 0, spread, np.minimum(np.abs(x), spread)) if keeps_sign else spread
        # Far from zero, as a calendar year is, its powers are rounded coarsely and need a long one.
        step = np.clip(_STEP * np.abs(x), _STEP * size, 3e-3 * size) + 4 * np.spacing(np.abs(x))
        ends = [replace(self.variables[name], values=x + sign * step) for sign in (1, -1)]
        up, down = (self._evaluate(e, name, end).values for end in ends)
        return ((up - down).T / (ends[0].values - ends[1].values)).T

    def _evaluate(self, e: Expression, name: str, column: Column) -> Column:
        index = self.index
        if len(column.values) == 1 and len(e.variables) == 1:
            index = index[:1]
        else:
            column = replace(column, values=np.broadcast_to(column.values, len(index)))
        return self.encoder.transforms[e].apply({**self.variables, name: column}, index)

    def _blocks(self, name: str) -> list[TermColumns]:
        return [block for block in self.encoder.blocks if name in block.variables]

    def _expressions(self, name: str) -> list[Expression]:
        parts = (e for block in self._blocks(name) for e, _ in block.parts)
        return [e for e in dict.fromkeys(parts) if name in e.variables]

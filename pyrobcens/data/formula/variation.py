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
from pyrobcens.data.formula.evaluation import Variables, one_row_a_level
from pyrobcens.data.formula.parsing import Expression

#: Positions of columns with their new values, of which a single one stands for every row.
Changes = list[tuple[int, Any]]

_STEP = 6e-6  # balances the rounding and truncation errors of a central difference
_LONGEST_STEP = 3e-3  # of the spread; beyond it, curvature would show in the difference
# Where the quotients on the two sides agree this well, the expression is smooth.
_AGREEMENT = 0.05
# A quotient has no limit if it grows by a tenth when its step is quartered. That of a square root
# at zero doubles, and that of a jump quadruples.
_LONGER, _DIVERGING = 4, 1.1
_ROUNDING = 1e-13  # the relative change in an expression that rounding alone can cause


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
        if transform is None:
            levels, originals = column.as_factor().levels, column.take(one_row_a_level(column))
        elif transform.originals is None:  # a plain factor, whose rows here may lack some levels
            levels = transform.levels
            known = column.levels if column.declared else levels
            originals = replace(column, values=np.array([*map(known.index, levels)]), levels=known)
        else:
            levels, originals = transform.levels, transform.originals
        base = getattr(transform and transform.contrasts, "base", None)
        order = sorted(range(len(levels)), key=lambda k: levels[k] != base)
        return [(f"{name}[T.{levels[k]}]", originals.take(np.array([k]))) for k in order]

    def set_to(self, name: str, value: Column) -> Changes:
        """The columns that involve the variable, once it has this one value in every row."""
        values = dict(self.values)
        for e in self._expressions(name):
            values[e] = self._evaluate(e, name, value)
        return [change for block in self._blocks(name) for change in block.columns(values)]

    def derivatives(self, name: str, fitted: Floats) -> Changes:
        """The derivatives of the columns that involve the variable, by the product rule.

        There are none if it enters only through steps, or if some row has no finite derivative.
        """
        changes: Changes = []
        for e in self._expressions(name):
            column = self.values[e]
            if column.kind in ("factor", "boolean"):
                continue
            slope = np.ones(1) if e.code is None else self._slope(e, name, fitted)
            if not np.isfinite(slope).all():
                return []
            if e.variables == (name,) and not slope.any() and np.ptp(column.values, axis=0).any():
                continue
            values = {**self.values, e: replace(column, values=slope)}
            for block in self._blocks(name):
                if any(part == e for part, _ in block.parts):
                    changes += block.columns(values)
        totals: dict[int, Any] = {}
        for j, part in changes:
            totals[j] = totals[j] + part if j in totals else part
        return list(totals.items())

    def _slope(self, e: Expression, name: str, fitted: Floats) -> Floats:
        """A central difference; beside a jump or the edge of the domain, a one-sided one."""
        variable, here = self.variables[name], self.values[e].values
        x, step = variable.values, _step(variable.values, fitted)

        def quotient(shift: Floats) -> Floats:
            moved = {**self.variables, name: replace(variable, values=x + shift)}
            there = self.encoder.transforms[e].compute(moved, self.index).values
            return ((there - here).T / ((x + shift) - x)).T

        up, down = quotient(step), quotient(-step)
        with np.errstate(invalid="ignore"):
            if (np.abs(up - down) <= _AGREEMENT * np.abs(up + down)).all():
                return (up + down) / 2
        rounding = (_ROUNDING * np.abs(here).T / step).T
        for near, far in ((up, quotient(_LONGER * step)), (down, quotient(-_LONGER * step))):
            near[np.abs(near) > _DIVERGING * np.abs(far) + rounding] = np.nan
        return np.where(np.isnan(down), up, np.where(np.isnan(up), down, (up + down) / 2))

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


def _step(x: Floats, fitted: Floats) -> Floats:
    spread = fitted.std() or 1.0
    # A variable that keeps its sign may be under a logarithm, so its step shrinks near zero.
    keeps_sign = fitted.min() > 0 or fitted.max() < 0
    size = np.where(x == 0, spread, np.minimum(np.abs(x), spread)) if keeps_sign else spread
    # Far from zero, as a calendar year is, its powers are rounded coarsely and need a long one.
    step = np.clip(_STEP * np.abs(x), _STEP * size, _LONGEST_STEP * size)
    return step + 4 * np.spacing(np.abs(x))

"""The rows that margins average over, and how their columns change with a variable."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from pyrobcens.core.arrays import Floats, Ints, blocks, take_rows
from pyrobcens.data.columns import Column
from pyrobcens.data.design import Design
from pyrobcens.data.formula.encoding import Encoder, TermColumns
from pyrobcens.data.formula.evaluation import Variables
from pyrobcens.data.formula.variation import Changes, Varied
from pyrobcens.results.prediction import Point

# So many of a variable's values, with its extremes, are enough to choose the step of a difference.
_TYPICAL_VALUES = 500


class Replaced(NamedTuple):
    """Some columns of a design matrix. A single row stands for every row."""

    positions: list[int]
    columns: Floats

    @classmethod
    def of(cls, changes: Changes) -> Replaced:
        n = max((np.size(column) for _, column in changes), default=1)
        columns = np.empty((n, len(changes)), order="F")
        for k, (_, column) in enumerate(changes):
            columns[:, k] = column
        return cls([position for position, _ in changes], columns)


@dataclass(frozen=True)
class Variable:
    """A variable with effects: its `levels`, the baseline first, or else some `typical` values.

    If `relative`, derivatives are in its logarithm. If it enters no product, then its `changes`
    are the same in every row, and are held here.
    """

    name: str
    levels: Sequence[tuple[str, Column]]
    typical: Floats
    relative: bool = False
    changes: Sequence[Mapping[str, Replaced]] = ()

    @classmethod
    def of(cls, name: str, design: Design, rows: Block, *, relative: bool = False) -> Variable:
        levels, values = levels_of(design, name), design.variables[name].values
        if not isinstance(values, np.ndarray):  # the fitted rows are in partitions
            values = rows.variables[name].values
        typical = values[:0]
        if not levels:
            extremes = np.nanmin(values), np.nanmax(values)
            typical = np.append(values[:: len(values) // _TYPICAL_VALUES + 1], extremes)
        variable = cls(name, levels, typical, relative and not levels)
        terms = [b for e in rows.encoders.values() for b in e.blocks if name in b.variables]
        alone = all(len(b.parts) == 1 and b.variables == {name} for b in terms)
        if variable.relative or not (alone and (levels or not any(_has_code(b) for b in terms))):
            return variable
        first = rows.take(slice(1))
        return replace(variable, changes=[first.changes(variable, k) for k in variable.steps])

    @property
    def steps(self) -> range:
        return range(len(self.levels) or 1)

    @property
    def labels(self) -> list[str]:
        """The names of its effects."""
        return [label for label, _ in self.levels[1:]] if self.levels else [self.name]


def _has_code(term: TermColumns) -> bool:
    return any(expression.code for expression in term.expressions)


def levels_of(design: Design, name: str) -> list[tuple[str, Column]]:
    """If a variable is discrete, each value's label and one row of it, the baseline first."""
    varied = (Varied(p.encoder, design.variables, design.index) for p in design.predictors)
    return next(filter(None, (v.levels(name) for v in varied)), [])


@dataclass(frozen=True)
class Block:
    """Rows with the design matrix of each equation. An array of length one stands for every row.

    `offset` includes any effects of the rows, whose gradients are `effect_gradients`.
    """

    encoders: Mapping[str, Encoder]
    X: Mapping[str, Floats]
    variables: Variables
    labels: pd.Index
    weights: Floats
    offset: Floats
    inputs: Point
    effect_gradients: Floats

    def take(self, rows: Ints | slice) -> Block:
        def part(values: Floats) -> Floats:
            if values.shape[0] != len(self.weights):
                return values
            if isinstance(rows, slice) or values.ndim == 1 or sparse.issparse(values):
                return values[rows]
            return take_rows(values, rows)

        return Block(
            self.encoders,
            {name: part(X) for name, X in self.X.items()},
            {name: replace(c, values=c.values[rows]) for name, c in self.variables.items()},
            self.labels[rows],
            self.weights[rows],
            part(self.offset),
            {name: part(values) for name, values in self.inputs.items()},
            part(self.effect_gradients),
        )

    def split(self) -> Iterator[Block]:
        return (self.take(rows) for rows in blocks(len(self.weights)))

    def set(self, values: Mapping[str, Column], *, in_offsets: bool = True) -> Block:
        """These rows, with some variables at one value throughout."""
        if not values:
            return self
        n = len(self.weights)
        changed = {k: replace(v, values=np.broadcast_to(v.values, n)) for k, v in values.items()}
        rows = replace(self, variables={**self.variables, **changed})
        X = {k: v.encoder.matrix(v.values, n) for k, v in rows._varied.items()}
        offset, encoder = self.offset, self.encoders["location"]
        if in_offsets and encoder.offsets:
            old, new = (encoder.offset(r._varied["location"].values) for r in (self, rows))
            offset = offset - np.asarray(old) + np.asarray(new)
        return replace(rows, X=X, offset=offset)

    def changes(self, variable: Variable, level: int) -> Mapping[str, Replaced]:
        """In each equation, the columns at a `level` of the variable, or their derivatives."""
        if variable.changes:
            return variable.changes[level]
        name, found = variable.name, {}
        for equation, varied in self._varied.items():
            if variable.levels:
                changes = varied.set_to(name, variable.levels[level][1])
            else:
                changes = varied.derivatives(name, variable.typical)
            if variable.relative:
                changes = [(j, column * self.variables[name].values) for j, column in changes]
            found[equation] = Replaced.of(changes)
        return found

    @cached_property
    def _varied(self) -> dict[str, Varied]:
        return {k: Varied(e, self.variables, self.labels) for k, e in self.encoders.items()}


class MeanRow:
    """The weighted mean of some blocks' columns, as one row that has all their weight."""

    def __init__(self, parts: Sequence[Block]) -> None:
        self._parts, first = parts, parts[0]
        self.weights: Floats = np.array([sum(part.weights.sum() for part in parts)])
        self.X = {name: self._mean(lambda b, name=name: b.X[name]) for name in first.X}
        self.inputs = {k: self._mean(lambda b, k=k: b.inputs[k]) for k in first.inputs}
        self.offset = self._mean(lambda b: b.offset)
        self.effect_gradients = self._mean(lambda b: b.effect_gradients)

    def changes(self, variable: Variable, level: int) -> Mapping[str, Replaced]:
        each = {id(part): part.changes(variable, level) for part in self._parts}
        return {
            name: Replaced(change.positions, self._mean(lambda b, k=name: each[id(b)][k].columns))
            for name, change in each[id(self._parts[0])].items()
        }

    def _mean(self, values: Callable[..., Floats]) -> Floats:
        total: Any = 0.0
        for part in self._parts:
            own, shares = values(part), part.weights / self.weights
            total = total + (shares @ own if own.shape[0] == len(shares) else shares.sum() * own[0])
        return np.asarray(total)[None]

"""The design of two equations: whether a row has an outcome, and that outcome."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from pyrobcens.core.arrays import Bools, Floats, Ints, take_rows
from pyrobcens.core.conditioning import condition
from pyrobcens.core.records import fields_of
from pyrobcens.core.rows import ArrayRows
from pyrobcens.data.design import Design
from pyrobcens.errors import NoEstimateError


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TwoPartDesign(Design):
    """Every row, with the outcome equation's columns. Its one further equation is a probit's.

    The outcome's columns are chosen and conditioned on the `selected` rows. In the other rows X,
    the offset and y are NaN wherever they are unknown.
    """

    _outcome: Design

    @classmethod
    def joined(cls, name: str, first: Design, outcome: Design, **of_all_rows: Any) -> Self:
        """From both parts, and what the outcome equation has for all the rows."""
        own = fields_of(outcome, Design)
        own |= {"index": first.index, "sampling": first.sampling, "dropped": first.dropped}
        own |= {"groups": {}, "further": {name: first}, "_outcome": outcome}
        return cls(**own | of_all_rows)

    @property
    def first_name(self) -> str:
        """What the probit's equation is called."""
        return next(iter(self.further))

    @cached_property
    def first(self) -> Design:
        """The probit's own design."""
        first = self.further[self.first_name]
        assert isinstance(first, Design)
        return replace(first, sampling=self.sampling)

    @cached_property
    def selected(self) -> Bools:
        return np.asarray(self.first.y == 1)

    @cached_property
    def outcome(self) -> Design:
        """The design of the selected rows alone."""
        return replace(self._outcome, sampling=self.sampling.take(np.flatnonzero(self.selected)))

    @cached_property
    def excluded(self) -> list[str]:
        """The probit's terms that have a variable and a column that the outcome lacks."""
        first, own = self.first, self._outcome
        Z = take_rows(first.X, np.flatnonzero(self.selected))
        added = condition(np.asfortranarray(np.hstack([own.X, Z]))).kept - len(own.names)
        read = {name for block in own.encoder.blocks for name in block.variables}
        blocks = (b for b in first.encoder.blocks if b.variables - read)
        return list(dict.fromkeys(b.term for b in blocks if {*b.positions} & {*added[added >= 0]}))

    @cached_property
    def complete(self) -> Design:
        """The rows that have the variables of both equations."""
        (rows,) = (~np.isnan(self.X[:, 0])).nonzero()
        return self if len(rows) == len(self.y) else self.part(rows)

    def part(self, rows: Ints) -> Design:
        """Some of the rows, to be predicted with the same columns rather than fitted."""
        first = self.first
        groups = {e: column.take(rows) for e, column in first.groups.items()}
        further = {self.first_name: replace(first, X=take_rows(first.X, rows), groups=groups)}
        own = self._of_rows(rows)
        own |= {"X": take_rows(self.X, rows), "further": further}
        return replace(
            self.plain(), index=self.index[rows], sampling=self.sampling.take(rows), **own
        )

    def plain(self) -> Design:
        """The same fields, as a design that treats all its rows alike."""
        return Design(**fields_of(self, Design))

    def spread(self, values: Floats) -> Floats:
        """Values of the selected rows, with zeros for the others."""
        result = np.zeros((len(self.y), *values.shape[1:]), order="F")
        result[self.selected] = values
        return result

    def rows_of(self, y: Floats) -> ArrayRows:
        """A row that is not selected says nothing of the coefficients, so it is all zero."""
        own, sampling = self.outcome.rows_of(y[self.selected]), self.sampling
        X, y = self.spread(own.X), self.spread(own.y)
        return ArrayRows(X, y, sampling.case_weights, basis=self.basis, columns=sampling.columns)

    def take(self, rows: Ints, *, drop_lost: bool = False) -> Self:
        selected = self.selected[rows]
        if selected.all() or not selected.any():
            raise NoEstimateError(f"{self.first.response!r} is the same in all of these rows.")
        positions = (self.selected.cumsum() - 1)[rows][selected]
        outcome = self._outcome.take(positions, drop_lost=drop_lost)
        return self.joined(
            self.first_name,
            self.first.take(rows, drop_lost=drop_lost),
            outcome,
            X=take_rows(self.X[:, np.isin(self.names, outcome.names)], rows),
            **self._of_rows(rows),
        )

    def _of_rows(self, rows: Ints) -> dict[str, Any]:
        option = self.offset_option
        return {
            "y": self.y[rows],
            "variables": {name: column.take(rows) for name, column in self.variables.items()},
            "offset": None if self.offset is None else self.offset[rows],
            "offset_option": option[rows] if isinstance(option, np.ndarray) else option,
            "censoring": self.censoring and self.censoring.take(rows),
        }

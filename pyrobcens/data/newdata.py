"""Rows to predict for, encoded as the fitted rows were."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Bools, Floats, Ints
from pyrobcens.core.messages import nearest, quoted
from pyrobcens.data.columns import Column, any_of, read_column, read_numbers, require_finite
from pyrobcens.data.design import Design
from pyrobcens.data.formula.encoding import Values
from pyrobcens.data.formula.evaluation import Variables, explained
from pyrobcens.data.formula.factors import with_levels
from pyrobcens.data.source import numbers_per_row
from pyrobcens.data.table import (
    Frame,
    PerRow,
    Table,
    collected,
    from_arrays,
    from_frame,
    is_dask,
    is_frame,
)
from pyrobcens.data.text import tidy
from pyrobcens.errors import DataError


@dataclass(frozen=True)
class EncodedRows:
    """The complete ones among some rows. `extra` holds further per-row values, such as limits."""

    X: Floats
    further: Mapping[str, Floats]  # the matrix of each equation after the first
    offset: Floats | None
    variables: Variables
    extra: dict[str, Floats]
    index: pd.Index  # of all the rows
    complete: Ints | None = None  # positions in the index, or None for all
    group: Ints | None = None  # each row's level of a random intercept, if they say; -1 if unseen

    @property
    def scale_X(self) -> Floats | None:
        return self.further.get("scale")

    @property
    def labels(self) -> pd.Index:
        return self.index if self.complete is None else self.index[self.complete]

    def in_place(self, values: Floats) -> Floats:
        """Values of the complete rows, with NaN in the place of each other row."""
        if self.complete is None:
            return values
        result = np.full(len(self.index), np.nan)
        result[self.complete] = values
        return result


@dataclass(frozen=True)
class Evaluated:
    """The variables of some rows, and the `values` of each equation's expressions there."""

    variables: Variables
    values: Mapping[str, Values]
    gaps: Bools | None = None  # the incomplete rows

    @classmethod
    def of(cls, design: Design, table: Table) -> Evaluated:
        variables = {n: _read_like(c, table.column(n), n) for n, c in design.variables.items()}
        found = cls.at(design, variables, table.index)
        gaps = any_of(
            transform.missing(found.values[name][e], variables)
            for name, equation in design.equations.items()
            for e, transform in equation.encoder.transforms.items()
        )
        return replace(found, gaps=gaps)

    @classmethod
    def at(cls, design: Design, variables: Variables, index: pd.Index) -> Evaluated:
        values = {
            name: {e: t.compute(variables, index) for e, t in equation.encoder.transforms.items()}
            for name, equation in design.equations.items()
        }
        return cls(variables, values)

    def take(self, rows: Ints) -> Evaluated:
        variables = {name: column.take(rows) for name, column in self.variables.items()}
        values = {
            name: {e: c.take(rows) if e.code else variables[e.label] for e, c in own.items()}
            for name, own in self.values.items()
        }
        return Evaluated(variables, values)

    def checked(self, design: Design, labels: pd.Index) -> dict[str, Values]:
        """The values of complete rows, which must be finite or levels that the fit saw."""
        return {
            name: {
                e: t.checked(self.values[name][e], labels) for e, t in p.encoder.transforms.items()
            }
            for name, p in design.equations.items()
        }

    def encoded(
        self, design: Design, labels: pd.Index
    ) -> tuple[Floats, dict[str, Floats], Floats | None]:
        """The design matrix, those of the further equations, and the formula's offset."""
        values = self.checked(design, labels)
        X = {k: p.encoder.matrix(values[k], len(labels)) for k, p in design.equations.items()}
        return X.pop("location"), X, design.encoder.offset(values["location"])


def rows_for(design: Design, new: Frame, offset: PerRow = None, **extra: PerRow) -> EncodedRows:
    """The fitted rows if `new` is None, and otherwise the rows of `new`."""
    if new is None:
        if offset is not None:
            raise DataError("offset= is for new rows; the fitted rows keep the offset they had.")
        table = from_frame(pd.DataFrame(index=design.index)) if extra else None
        given = {k: numbers_per_row(table, k, value) for k, value in extra.items() if table}
        further = {name: equation.X for name, equation in design.further.items()}
        rows = EncodedRows(design.X, further, design.offset, design.variables, given, design.index)
        return replace(rows, group=design.group.codes if design.group else None)

    named = [v for v in (offset, design.offset_option, *extra.values()) if isinstance(v, str)]
    units = (name for g in (*design.absorbed, design.group) if g for name in g.columns)
    wanted = {*design.variables, *map(tidy, named), *units}
    table = table_for(design, collected(new, lambda names: wanted.intersection(names)))
    if offset is None and design.offset_option is not None:
        if not isinstance(design.offset_option, str):
            raise DataError("The fit has an offset, so new rows need theirs: pass offset=.")
        offset = design.offset_option
    if offset is not None:
        extra = extra | {"offset": offset}
    evaluated = Evaluated.of(design, table)
    given = {option: numbers_per_row(table, option, value) for option, value in extra.items()}
    if (effects := design.effects_in(table)) is not None:
        given[" effects"] = effects
    gaps = any_of([evaluated.gaps, *(Column(numbers).missing() for numbers in given.values())])
    complete, labels = None, table.index
    if gaps is not None:
        complete = np.flatnonzero(~gaps)
        labels, evaluated = labels[complete], evaluated.take(complete)
        given = {option: numbers[complete] for option, numbers in given.items()}
    if offset is not None:
        require_finite(given["offset"], "offset", labels)
    X, further, total = evaluated.encoded(design, labels)
    if offset is not None:
        total = given["offset"] if total is None else total + given["offset"]
    if effects is not None:
        total = given.pop(" effects") + (0.0 if total is None else total)
    group = None
    if design.group and set(design.group.columns) <= set(table.names):
        group = design.group.codes_in(table)[slice(None) if complete is None else complete]
    return EncodedRows(X, further, total, evaluated.variables, given, table.index, complete, group)


def read_settings(design: Design, table: Table) -> dict[str, Column]:
    """One value each for some of the model's variables."""
    for name in set(table.names) - set(design.variables):
        raise DataError(f"The model has no variable {name!r}. {nearest(name, design.variables)}")
    values = {n: _read_like(design.variables[n], table.column(n), n) for n in table.names}
    if len(table.index) != 1 or any(column.missing() is not None for column in values.values()):
        absent = quoted(name for name in design.variables if name not in values)
        raise DataError(
            f"Give one value for each variable that you set, or rows with {absent} too."
        )
    return values


def table_for(design: Design, new: Any) -> Table:
    if is_frame(new) or is_dask(new):
        return from_frame(new)
    names = tuple(design.variables)
    if isinstance(new, pd.Series) and set(names) <= set(new.index[: 10 * len(names)]):
        return from_frame(new.to_frame().T.infer_objects())  # one row of a frame
    if design.formula is not None:
        raise DataError("The model was fitted from a formula, so new rows must be a data frame.")
    table = from_arrays([new] if np.ndim(new) == 1 and len(names) > 1 else new)
    if len(table.names) != len(names):
        raise DataError(f"The new X has {len(table.names)} columns; the fitted X had {len(names)}.")
    return Table(names, table.index, table.fetch, table.labelled)


def _read_like(fitted: Column, cells: pd.Series, name: str) -> Column:
    """A column of new rows, with the levels and the time zone that it had in the fit."""
    if not (cells.iloc[:1].count() or cells.count()):
        return replace(
            fitted, values=np.full(len(cells), -1 if fitted.kind == "factor" else np.nan)
        )
    if fitted.kind in ("number", "integer") and cells.dtype.kind not in "Mm":
        values = read_numbers(cells, name)
        whole = fitted.kind == "integer" and not (np.floor(values) < values).any()
        return Column(values, "integer" if whole else "number")
    column = read_column(cells, name, factor=True)
    if fitted.kind == "factor":
        with explained(name, cells.index):
            column = with_levels(column, fitted.levels) if fitted.declared else column.as_factor()
        return replace(fitted, values=column.values, levels=column.levels)
    if fitted.kind == "boolean" and column.kind in ("number", "integer"):
        return column
    if column.kind != fitted.kind:
        raise DataError(f"Column {name!r} was a {fitted.kind} in the fit, but is a {column.kind}.")
    if (column.zone is None) != (fitted.zone is None):
        had = "no time zone" if fitted.zone is None else f"the time zone {fitted.zone}"
        raise DataError(
            f"Column {name!r} had {had} in the fit, so new rows must too. Set or remove theirs "
            "with .dt.tz_localize()."
        )
    return replace(column, zone=fitted.zone)

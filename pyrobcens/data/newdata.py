"""Rows to predict for, encoded as the fitted rows were."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.messages import nearest, quoted
from pyrobcens.data.columns import Column, read_column, read_numbers, require_finite
from pyrobcens.data.design import Design
from pyrobcens.data.formula.evaluation import Variables
from pyrobcens.data.source import any_of, numbers_per_row
from pyrobcens.data.table import Frame, PerRow, Table, from_arrays, from_frame, is_frame
from pyrobcens.errors import DataError


@dataclass(frozen=True)
class EncodedRows:
    """The complete ones among some rows. `extra` holds further per-row values, such as limits."""

    X: Floats
    scale_X: Floats | None
    offset: Floats | None
    variables: Variables
    extra: dict[str, Floats]
    index: pd.Index  # of all the rows
    complete: Ints | None = None  # positions in the index, or None for all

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


def rows_for(design: Design, new: Frame, offset: PerRow = None, **extra: PerRow) -> EncodedRows:
    """The fitted rows if `new` is None, and otherwise the rows of `new`."""
    if new is None:
        if offset is not None:
            raise DataError("offset= is for new rows; the fitted rows keep the offset they had.")
        table = from_frame(pd.DataFrame(index=design.index)) if extra else None
        given = {k: numbers_per_row(table, k, value) for k, value in extra.items() if table}
        scale_X = None if design.scale_model is None else design.scale_model.X
        return EncodedRows(design.X, scale_X, design.offset, design.variables, given, design.index)

    table = _table(design, new)
    if offset is None and design.offset_option is not None:
        if not isinstance(design.offset_option, str):
            raise DataError("The fit has an offset, so new rows need theirs: pass offset=.")
        offset = design.offset_option
    if offset is not None:
        extra = extra | {"offset": offset}
    variables = {n: _read_like(c, table.column(n), n) for n, c in design.variables.items()}
    given = {option: numbers_per_row(table, option, value) for option, value in extra.items()}

    gaps = any_of(
        column.missing() for column in [*variables.values(), *map(Column, given.values())]
    )
    complete, labels = None, table.index
    if gaps is not None:
        complete = np.flatnonzero(~gaps)
        labels = labels[complete]
        variables = {name: column.take(complete) for name, column in variables.items()}
        given = {option: values[complete] for option, values in given.items()}
    if offset is not None:
        require_finite(given["offset"], "offset", labels)
    X, scale_X, total = _encode(design, variables, labels)
    if offset is not None:
        total = given["offset"] if total is None else total + given["offset"]
    return EncodedRows(X, scale_X, total, variables, given, table.index, complete)


def rows_with(design: Design, rows: EncodedRows, values: Mapping[str, Column]) -> EncodedRows:
    """The fitted rows, with some variables set to one value throughout. Offsets stay."""
    n = len(rows.X)
    changed = {k: replace(v, values=np.broadcast_to(v.values, n)) for k, v in values.items()}
    variables = {**rows.variables, **changed}
    X, scale_X, _ = _encode(design, variables, rows.labels)
    return replace(rows, X=X, scale_X=scale_X, variables=variables)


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


def _encode(
    design: Design, variables: Variables, labels: pd.Index
) -> tuple[Floats, Floats | None, Floats | None]:
    """The design matrix, that of the log scale, and the formula's offset."""
    values = design.encoder.evaluate(variables, labels)
    scale = design.scale_model and design.scale_model.encoder
    scale_X = scale.matrix(scale.evaluate(variables, labels), len(labels)) if scale else None
    return design.encoder.matrix(values, len(labels)), scale_X, design.encoder.offset(values)


def _table(design: Design, new: Any) -> Table:
    if is_frame(new):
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
    if fitted.kind in ("number", "integer") and cells.dtype.kind not in "Mm":
        return Column(read_numbers(cells, name), fitted.kind)
    column = read_column(cells, name, factor=True)
    numeric = fitted.kind == "boolean" and column.kind in ("number", "integer")
    if fitted.kind != "factor" and column.kind != fitted.kind and not numeric and cells.count():
        raise DataError(f"Column {name!r} was a {fitted.kind} in the fit, but is a {column.kind}.")
    return column

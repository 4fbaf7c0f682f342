"""Rows to predict for, encoded as the fitted rows were."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyrobcens.design.columns import Column, read_column, read_numbers, require_finite
from pyrobcens.design.core import Design
from pyrobcens.design.evaluation import Variables
from pyrobcens.design.source import any_of, numbers_per_row
from pyrobcens.design.table import Frame, PerRow, Table, from_arrays, from_frame, is_frame
from pyrobcens.errors import DataError
from pyrobcens.maths.arrays import Floats, Ints


@dataclass(frozen=True)
class Rows:
    """The complete ones among some rows. `extra` holds further per-row values, such as limits."""

    X: Floats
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


def rows_for(design: Design, new: Frame, offset: PerRow = None, **extra: PerRow) -> Rows:
    """The fitted rows if `new` is None, and otherwise the rows of `new`."""
    if new is None:
        if offset is not None:
            raise DataError("offset= is for new rows; the fitted rows keep the offset they had.")
        table = from_frame(pd.DataFrame(index=design.index)) if extra else None
        given = {k: numbers_per_row(table, k, value) for k, value in extra.items() if table}
        return Rows(design.X, design.offset, design.variables, given, design.index)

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
    values = design.encoder.evaluate(variables, labels)
    total = design.encoder.offset(values)
    if offset is not None:
        require_finite(given["offset"], "offset", labels)
        total = given["offset"] if total is None else total + given["offset"]
    X = design.encoder.matrix(values, len(labels))
    return Rows(X, total, variables, given, table.index, complete)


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

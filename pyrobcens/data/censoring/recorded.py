"""A censored response as it is recorded: its numbers, and the marks in its cells or beside it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.data.censoring.labtext import read_lab_cells
from pyrobcens.data.censoring.marks import Marks, read_flags
from pyrobcens.data.censoring.response import Status
from pyrobcens.data.censoring.transforms import check_direction, with_undefined_below
from pyrobcens.data.columns import Column, any_of, read_numbers
from pyrobcens.data.source import Response, Source
from pyrobcens.data.table import PerRow, label
from pyrobcens.errors import DataError


@dataclass(frozen=True)
class Recorded:
    """Every row of the data. The `blank` rows have neither a value nor a mark."""

    response: Response
    y: Floats
    blank: Bools | None
    marks: list[Marks] = field(default_factory=list)
    stated: Bools | None = None  # rows whose cell gives its own limit

    @property
    def name(self) -> str:
        return self.response.expression.label


def read_recorded(source: Source, flags: dict[Status, PerRow]) -> Recorded:
    """Read the response, which may be a laboratory's text, with the flags given for each side."""
    table = source.table
    response, marks = _read_columns(source)
    y, stated = evaluated(response, table.index), any_of(m.rows for m in marks)
    for side, given in flags.items():
        option = f"{side.name.lower()}_censored"
        found = read_flags(table.per_row(option, given), side, label(option, given))
        _check_side(found, side, flags)
        marks += found
    blank = response.missing()
    for mark in marks:
        # Flags are taken to describe the first column, as in log(c / creatinine).
        column = mark.column if mark.column in response.inputs else next(iter(response.inputs))
        if blank is not None:  # a marked row needs a limit, not a value
            others = any_of(c.missing() for name, c in response.inputs.items() if name != column)
            blank = blank & ~(mark.rows if others is None else mark.rows & ~others)
        if response.expression.code is not None:
            check_direction(response, column, mark, y, table.index)
    blank = blank if blank is not None and blank.any() else None
    return Recorded(response, y, blank, marks, stated)


def evaluated(response: Response, index: pd.Index) -> Floats:
    """The response in every row. It is NaN where a cell is blank."""
    if response.expression.code is None:
        return response.inputs[response.expression.label].values
    y, blank = response.values(None, index), response.missing()
    if len(response.inputs) == 1 and np.isnan(y).any():
        y = with_undefined_below(next(iter(response.inputs.values())).values, y)
    return y if blank is None else np.where(blank, np.nan, y)


def _read_columns(source: Source) -> tuple[Response, list[Marks]]:
    expression, cells = source.responses[0]
    if cells is None:
        with suppress(DataError):  # text that is neither numbers nor labels may be a laboratory's
            return source.response(), []
    inputs, marks = {}, []
    for name in expression.variables:
        column = source.table.column(name) if cells is None else cells
        is_text = column.dtype.kind in "OU"
        values, found = (
            read_lab_cells(column, name) if is_text else (read_numbers(column, name), [])
        )
        inputs[name] = Column(values)
        marks += found
    return Response(expression, inputs), marks


def _check_side(found: list[Marks], side: Status, flags: dict[Status, PerRow]) -> None:
    """Qualifiers that all point the other way suggest that the wrong option names them."""
    marked = {marks.side for marks in found if marks.rows.any()}
    if marked and not marked & flags.keys():
        other = marked.pop().name.lower()
        raise DataError(
            f"{found[0].column!r} is given as {side.name.lower()}_censored, but its qualifiers "
            f"mark rows as censored on the {other}. Pass it as {other}_censored."
        )

"""The numeric columns of the user's table, with its complete rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Floats, take_rows
from pyrobcens.core.messages import in_rows, quoted
from pyrobcens.data.build import RowOptions, choose_rows
from pyrobcens.data.columns import Column, read_numbers, require_finite
from pyrobcens.data.formula.parsing import Formula
from pyrobcens.data.source import Source
from pyrobcens.data.table import collected, from_arrays, is_frame
from pyrobcens.data.text import tidy
from pyrobcens.errors import DataError

# A search's work grows as the fourth power of the columns, and takes many seconds at this many.
MOST_COLUMNS = 200
# Frequency weights are written out as rows, up to so many entries.
_MOST_ENTRIES = 100_000_000


@dataclass(frozen=True)
class Variables:
    """A copy of the complete rows. `counts` are frequency weights."""

    X: Floats
    names: tuple[str, ...]
    index: pd.Index
    counts: Floats | None
    dropped: int

    @property
    def nobs(self) -> int:
        return len(self.X) if self.counts is None else int(self.counts.sum())

    def written_out(self) -> Floats:
        """Each row as often as its weight says."""
        if self.counts is None:
            return self.X
        return take_rows(self.X, np.repeat(np.arange(len(self.X)), self.counts.astype(np.intp)))


def read_variables(data: Any, options: RowOptions) -> Variables:
    """Every column of a table or an array, but for one that holds the weights."""
    if isinstance(data, str):
        raise DataError(
            "robust_covariance takes no formula. Pass the columns, as in df[['a', 'b']]."
        )
    table = from_arrays(data)
    reserved = (tidy(options.weights),) if isinstance(options.weights, str) else ()
    names = tuple(name for name in table.names if name not in reserved)
    if not 0 < len(names) <= MOST_COLUMNS:
        raise DataError(f"The data must have 1 to {MOST_COLUMNS} columns, not {len(names):,}.")
    source = Source(table, Formula.of_columns(names, False), None, (), reserved)
    sample = choose_rows(source, options, {})
    X = _matrix([sample.variables[name] for name in names], names, sample.index)
    counts = sample.sampling.weights
    if counts is not None and (counts % 1).any():
        raise DataError(
            "The MCD counts rows, so frequency weights must be whole numbers, unlike in "
            f"{in_rows(sample.index, counts % 1 != 0)}."
        )
    if counts is not None and counts.sum() * len(names) > _MOST_ENTRIES:
        raise DataError(
            f"The frequency weights add up to {counts.sum():,.0f}, and with {len(names)} columns "
            f"the limit is {_MOST_ENTRIES // len(names):,}."
        )
    return Variables(X, names, sample.index.copy(deep=True), counts, len(table.index) - len(X))


def read_new_rows(data: Any, names: tuple[str, ...]) -> tuple[Floats, pd.Index]:
    """A table's columns by name, or an array's by position. Missing values stay."""
    data = collected(data, lambda _: names)
    table = from_arrays(data)
    if not is_frame(data):
        if len(table.names) != len(names):
            raise DataError(
                f"The new rows need {len(names)} columns, {quoted(names)}, not {len(table.names)}."
            )
        names = table.names
    columns = [read_numbers(table.column(name), name) for name in names]
    for name, values in zip(names, columns, strict=True):
        require_finite(np.where(np.isnan(values), 0.0, values), name, table.index)
    return np.array(columns).T, table.index


def _matrix(columns: Sequence[Column], names: tuple[str, ...], index: pd.Index) -> Floats:
    by_name = dict(zip(names, columns, strict=True))
    if other := [n for n, c in by_name.items() if c.kind not in ("number", "integer", "boolean")]:
        raise DataError(
            f"A covariance needs numbers, not the text, categories or times in {quoted(other)}. "
            "Convert such columns, or leave them out with .select_dtypes('number')."
        )
    for name, column in by_name.items():
        require_finite(column.values, name, index)
    return np.array([column.values for column in columns]).T

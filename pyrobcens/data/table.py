"""Any data frame, or plain arrays, behind one way of asking for a column."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
import pandas as pd

from pyrobcens.core.arrays import blocks
from pyrobcens.core.messages import nearest
from pyrobcens.data.frames import to_pandas, without_arrow
from pyrobcens.data.size import check_memory
from pyrobcens.data.text import tidy
from pyrobcens.errors import DataError

#: A pandas, Polars or Arrow table, or a mapping from names to columns.
Frame: TypeAlias = Any
#: A value for each row: the name of a column, an array or, where it makes sense, one number.
PerRow: TypeAlias = Any


@dataclass(frozen=True)
class Table:
    """Named columns of equal length. Names are read without the spaces around them."""

    names: tuple[str, ...]
    index: pd.Index
    fetch: Callable[[int], pd.Series]
    labelled: bool = True  # whether the index is the user's own
    is_whole: bool = True  # if it is one partition, patterns in its values are no sign of a fault

    def column(self, name: str) -> pd.Series:
        name = tidy(name)
        count = self.names.count(name)
        if count == 0:
            raise no_such_column(name, self.names)
        if count > 1:
            raise DataError(f"The data has {count} columns named {name!r}. Rename all but one.")
        series = without_arrow(self.fetch(self.names.index(name)))
        # Errors name rows by their labels, which may have come from y.
        return series if series.index.is_(self.index) else series.set_axis(self.index)

    def per_row(self, option: str, value: PerRow) -> pd.Series:
        """The values of an option that is given as a column's name or as an array."""
        if isinstance(value, str):
            return self.column(value)
        series = without_arrow(as_series(value, option))
        if len(series) != len(self.index):
            raise DataError(
                f"{option} has {len(series):,} values, but the data has {len(self.index):,} rows."
            )
        labelled = self.labelled and isinstance(value, pd.Series | pd.DataFrame)
        if labelled and not value.index.equals(self.index):
            raise DataError(
                f"The index of {option} differs from the data's, so their rows may not match. "
                "Align them with .reindex(), or pass .to_numpy() to match them by position."
            )
        return series.set_axis(self.index)


def label(option: str, value: PerRow) -> str:
    """What a message calls a per-row option: its column's name if it has one."""
    return value if isinstance(value, str) else option


def no_such_column(name: str, names: tuple[str, ...]) -> DataError:
    advice, first = nearest(name, names), names[0] if names else ""
    joined = re.split(r"[;,| ]+", first.replace('"', ""))
    if name in joined and (len(names) == 1 or len(joined) > 2 * len(names)):
        advice = f"Its first is {first!r}: check the separator, pandas.read_csv(sep=)."
    elif (
        len(names) == 1
        or 2 * sum(known.startswith("Unnamed: ") for known in names) >= len(names) > 0
    ):
        advice += " If other lines precede the header, use pandas.read_csv(skiprows=)."
    return DataError(f"The data has no column {name!r}. {advice}")


def is_frame(data: Any) -> bool:
    return isinstance(data, Mapping) or nw.dependencies.is_into_dataframe(data)


def is_dask(data: Any) -> bool:
    return nw.dependencies.is_dask_dataframe(data)


def collected(data: Frame, wanted: Callable[[tuple[str, ...]], Iterable[str]]) -> Frame:
    """Of a lazy Polars frame or a DuckDB relation, the columns `wanted` among all its names.

    They are collected at once, since a query's rows need not come in the same order twice.
    """
    lazy = nw.dependencies.is_polars_lazyframe(data) or nw.dependencies.is_duckdb_relation(data)
    if not lazy:
        return data
    frame = nw.from_native(data)
    keys = frame.collect_schema().names()
    names = tuple(map(tidy, keys))
    chosen = set(wanted(names))
    for name in chosen - set(names):
        raise no_such_column(name, names)
    return (
        frame.select([key for key in keys if tidy(key) in chosen] or keys[:1]).collect().to_native()
    )


def from_frame(data: Frame) -> Table:
    if isinstance(data, Table):
        return data
    if is_dask(data):
        raise DataError(
            "Only tobit, intreg, ols, m and mm, and the predict() of a fit to a Dask frame, take "
            "one. Pass data.compute() if it fits in memory, or predict with "
            "data.map_partitions(fit.predict, meta=('fit', float))."
        )
    data = _frame_of(data) if isinstance(data, Mapping) else collected(data, lambda names: names)
    if isinstance(data, pd.DataFrame):
        keys = data.columns.tolist()
        return Table(tuple(map(tidy, keys)), data.index, lambda j: data[keys[j]])
    if not is_frame(data):
        raise DataError(
            f"data must be a pandas, Polars or Arrow table, not {type(data).__name__}. "
            "Pass arrays as X= and y=."
        )
    try:
        frame = nw.from_native(data, eager_only=True)
    except nw.exceptions.DuplicateError as error:
        raise DataError(f"Columns of the data share a name. Rename them. {error}") from error
    # Arrow keeps the index of a pandas frame as columns, which are no predictors.
    keys = [key for key in frame.columns if not key.startswith("__index_level_")]
    index = pd.RangeIndex(len(frame))
    return Table(tuple(map(tidy, keys)), index, lambda j: to_pandas(frame[keys[j]]), False)


def _frame_of(columns: Mapping[Any, Any]) -> pd.DataFrame:
    """A single value stands for every row. Only pandas columns bring row labels."""
    single = {k for k, v in columns.items() if not pd.api.types.is_list_like(v)}
    values = {
        k: v if k in single or isinstance(v, pd.Series) else as_series(v, repr(k)).array
        for k, v in columns.items()
    }
    try:
        return pd.DataFrame(values, index=[0] if len(single) == len(values) else None)
    except ValueError as error:
        raise DataError(f"The columns do not make a table: {error}.") from error


def from_arrays(X: Any, y: Any = None) -> Table:
    """The columns of X, named x1, x2, ... unless it is a frame. Row labels may come from y."""
    if isinstance(X, pd.Series):
        X = X.to_frame("x1" if X.name is None else X.name)
    elif nw.dependencies.is_polars_series(X) and X.name:
        X = X.to_frame()
    X = collected(X, lambda names: names)
    table = from_frame(X) if is_frame(X) or is_dask(X) else _from_matrix(_as_array(X, "X"))
    if not table.labelled and isinstance(y, pd.Series) and len(y) == len(table.index):
        return replace(table, index=y.index, labelled=True)
    return table


def _from_matrix(matrix: np.ndarray[Any, Any]) -> Table:
    if matrix.ndim not in (1, 2):
        raise DataError(f"X must be a dense array of rows by columns; its shape is {matrix.shape}.")
    check_memory(len(matrix), matrix[:1].size)
    matrix = _column_major(matrix[:, None] if matrix.ndim == 1 else matrix)
    index = pd.RangeIndex(len(matrix))
    names = tuple(f"x{j + 1}" for j in range(matrix.shape[1]))
    return Table(names, index, lambda j: pd.Series(matrix[:, j], index, copy=False), False)


def as_series(value: Any, option: str) -> pd.Series:
    """One column of values in any container."""
    if isinstance(value, pd.Series):
        return value
    if isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(value)
    if nw.dependencies.is_into_series(value):
        return to_pandas(nw.from_native(value, series_only=True))
    if is_frame(value) and len((table := from_frame(value)).names) == 1:
        return table.fetch(0)
    array = _as_array(value, option)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise DataError(f"{option} needs one value for each row; its shape is {array.shape}.")
    return pd.Series(array.reshape(-1), copy=False)


def _as_array(value: Any, option: str) -> np.ndarray[Any, Any]:
    if isinstance(value, np.ma.MaskedArray):
        return np.ma.filled(value.astype(float), np.nan)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise DataError(f"The rows of {option} differ in length.") from error
    # NumPy would turn the numbers and blanks of a mixed list into text.
    return np.asarray(value, dtype=object) if array.dtype.kind == "U" else array


def _column_major(matrix: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """Transposing block by block stays in the cache, and is several times faster than at once."""
    if matrix.flags.f_contiguous:
        return matrix
    result = np.empty(matrix.shape, matrix.dtype, order="F")
    for rows in blocks(len(matrix), 1024):
        result[rows] = matrix[rows]
    return result

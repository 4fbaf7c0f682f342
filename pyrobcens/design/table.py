"""Any data frame, or plain arrays, behind one way of asking for a column."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import narwhals as nw
import numpy as np
import pandas as pd

from pyrobcens.design.messages import nearest
from pyrobcens.design.text import tidy
from pyrobcens.errors import DataError
from pyrobcens.maths.arrays import blocks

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

    def column(self, name: str) -> pd.Series:
        name = tidy(name)
        count = self.names.count(name)
        if count == 0:
            raise no_such_column(name, self.names)
        if count > 1:
            raise DataError(f"The data has {count} columns named {name!r}. Rename all but one.")
        return self.fetch(self.names.index(name))

    def per_row(self, option: str, value: PerRow) -> pd.Series:
        """The values of an option that is given as a column's name or as an array."""
        if isinstance(value, str):
            return self.column(value)
        series = as_series(value, option)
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
    advice = nearest(name, names)
    if any(name in joined.replace(";", " ").replace(",", " ").split() for joined in names[:1]):
        advice = f"Its first is {names[0]!r}: check the separator, pandas.read_csv(sep=)."
    elif 2 * sum(known.startswith("Unnamed: ") for known in names) > len(names):
        advice = (
            "Most have no name: if a title precedes the header, use pandas.read_csv(skiprows=)."
        )
    return DataError(f"The data has no column {name!r}. {advice}")


def is_frame(data: Any) -> bool:
    return isinstance(data, Mapping) or nw.dependencies.is_into_dataframe(data)


def from_frame(data: Frame) -> Table:
    if isinstance(data, Mapping):
        try:
            data = pd.DataFrame({k: [v] if np.isscalar(v) else v for k, v in data.items()})
        except ValueError as error:
            raise DataError(f"The columns do not make a table: {error}.") from error
    if isinstance(data, pd.DataFrame):
        keys = data.columns.tolist()
        return Table(tuple(map(tidy, keys)), data.index, lambda j: data[keys[j]])
    if not is_frame(data):
        raise DataError(
            f"data must be a pandas, Polars or Arrow table, not {type(data).__name__}. "
            "Pass arrays as X= and y=, and collect a lazy frame first."
        )
    frame = nw.from_native(data, eager_only=True)
    names = tuple(map(tidy, frame.columns))
    return Table(names, pd.RangeIndex(len(frame)), lambda j: _to_pandas(frame[:, j]), False)


def from_arrays(X: Any, y: Any = None) -> Table:
    """The columns of X, named x1, x2, ... unless it is a frame. Row labels may come from y."""
    if isinstance(X, pd.Series):
        X = X.to_frame("x1" if X.name is None else X.name)
    if is_frame(X):
        return from_frame(X)
    matrix = _as_array(X, "X")
    if matrix.ndim not in (1, 2):
        raise DataError(f"X must be a dense array of rows by columns; its shape is {matrix.shape}.")
    matrix = _column_major(matrix[:, None] if matrix.ndim == 1 else matrix)
    labelled = isinstance(y, pd.Series) and len(y) == len(matrix)
    index = y.index if labelled else pd.RangeIndex(len(matrix))
    names = tuple(f"x{j + 1}" for j in range(matrix.shape[1]))
    return Table(names, index, lambda j: pd.Series(matrix[:, j], index, copy=False), labelled)


def as_series(value: Any, option: str) -> pd.Series:
    """One column of values in any container."""
    if isinstance(value, pd.Series):
        return value
    if isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(value)
    if nw.dependencies.is_into_series(value):
        return _to_pandas(nw.from_native(value, series_only=True))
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


def _to_pandas(series: nw.Series[Any]) -> pd.Series:
    """Convert through NumPy, so that Polars users need no pyarrow."""
    if series.dtype == nw.Enum or series.dtype == nw.Categorical:
        cells = pd.Categorical(series.cast(nw.String).to_numpy())
        # A Polars Categorical has no order of its own, so its levels are sorted as text is.
        if series.dtype == nw.Enum or series.implementation.is_pyarrow():
            cells = cells.set_categories(series.cat.get_categories().to_list())
        return pd.Series(cells)
    return pd.Series(series.to_numpy(), copy=False)

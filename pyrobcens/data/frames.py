"""A Polars or Arrow column as the pandas column that means the same.

Polars columns go through NumPy, so that their users need no pyarrow.
"""

from __future__ import annotations

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd


def to_pandas(series: nw.Series[Any]) -> pd.Series:
    """The column with its missing values, and with its levels in their order if they have one."""
    dtype = series.dtype
    if dtype == nw.Categorical and series.implementation.is_pyarrow():
        values = series.to_native().to_pandas().array
    elif isinstance(dtype, nw.Enum):
        values = _categorical(series, list(dtype.categories))
    elif dtype in (nw.Categorical, nw.String):
        # A Polars Categorical has no order of its own, so its levels are sorted as text is.
        values = _text(series) if dtype == nw.String else _categorical(series, _levels(series))
    elif dtype.is_nested():
        values = np.fromiter(series.to_list(), object)
    elif dtype in (nw.Int128, nw.UInt128):
        values = np.array(series.to_list(), object)
    elif (dtype.is_integer() or dtype == nw.Boolean) and series.null_count():
        masked = pd.arrays.IntegerArray if dtype.is_integer() else pd.arrays.BooleanArray
        filled = series.fill_null(0 if dtype.is_integer() else False)
        values = masked(filled.to_numpy(), series.is_null().to_numpy())
    elif isinstance(dtype, nw.Datetime) and dtype.time_zone:
        values = pd.to_datetime(series.to_numpy(), utc=True).tz_convert(dtype.time_zone)
    else:
        values = series.to_numpy()
    return pd.Series(values, name=series.name or None, copy=False)


def without_arrow(series: pd.Series) -> pd.Series:
    """An Arrow-backed pandas column in a dtype on which all of pandas' methods work."""
    if not isinstance(series.dtype, pd.ArrowDtype):
        return series
    column = nw.from_native(series.array.__arrow_array__(), series_only=True)
    return pd.Series(to_pandas(column).array, series.index, name=series.name, copy=False)


def _text(series: nw.Series[Any]) -> Any:
    if series.implementation.is_pyarrow():
        return pd.arrays.ArrowStringArray(series.to_native().cast("large_string"))
    # Only the distinct cells become Python strings, which is the slow step.
    levels = series.drop_nulls().unique()
    if 10 * len(levels) > len(series):
        return pd.array(series.to_numpy(), "string[python]")
    cells = levels.to_list()
    return pd.array(cells, "string").take(_codes(series, cells), allow_fill=True)


def _levels(series: nw.Series[Any]) -> list[str]:
    return sorted(series.drop_nulls().unique().to_list())


def _categorical(series: nw.Series[Any], levels: list[str]) -> Any:
    return pd.Categorical.from_codes(_codes(series, levels), pd.Index(levels))


def _codes(series: nw.Series[Any], levels: list[str]) -> Any:
    """Each Polars cell's position among the levels, or -1 if it is missing."""
    positions = nw.from_native(
        series.cast(nw.Enum(levels)).to_native().to_physical(), series_only=True
    )
    return positions.cast(nw.Int64).fill_null(-1).to_numpy()

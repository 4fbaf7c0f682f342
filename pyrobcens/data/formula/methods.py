"""NumPy's functions and pandas' methods in a formula, such as ``np.tanh(x)`` and ``t.dt.year``."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from pyrobcens.data.columns import Column, any_of, read_column
from pyrobcens.data.formula.functions import ifelse
from pyrobcens.data.formula.operators import Value, row_by_row

ACCESSORS = ("dt", "str", "cat")

# Whatever is not listed is taken to depend on other rows, which can only cause a refusal.
_SEES_MISSING = {"isna", "isnull", "notna", "notnull", "fillna", "nan_to_num", "where", "mask"}
_ELEMENTWISE = _SEES_MISSING | {
    *("abs", "round", "around", "clip", "between", "astype", "values", "array", "to_numpy"),
    *("add", "sub", "mul", "div", "truediv", "floordiv", "mod", "pow", "eq", "ne", "lt", "le"),
    *("gt", "ge", "select", "sinc", "asarray", "float64", "column_stack"),
}
# These are elementwise in their first argument, and look things up in the others.
_LOOKUPS = {"isin", "map", "apply", "replace", "interp", "digitize", "polyval"}


def use_member(
    owner: Value, path: list[str], arguments: list[Value] | None, options: dict[str, Value]
) -> tuple[Value, bool]:
    """``owner.path(arguments)``, and whether each of its rows depends on that row alone."""
    name = path[-1]
    if owner is np and arguments is not None and not options:
        function = getattr(np, name)
        if name == "isnan":
            return use_member(arguments[0], ["isna"], [], {})
        if name == "where":
            return ifelse(*arguments), True
        if name == "select":
            conditions, choices, *rest = arguments
            default = rest[0] if rest else 0
            for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
                default = ifelse(condition, choice, default)
            return default, True
        if isinstance(function, np.ufunc) and function.signature is None:
            return row_by_row(function)(*arguments), True

    def call(rows: Any) -> Any:
        member = _to_pandas(owner, rows)
        for step in path:
            member = getattr(member, step)
        if arguments is None:
            return member
        return member(*_to_pandas(arguments, rows), **_to_pandas(options, rows))

    columns = list(_columns_in([owner, arguments, options]))
    result, missing = call(slice(None)), any_of(column.missing() for column in columns)
    elementwise = (
        name in _ELEMENTWISE
        or (name in _LOOKUPS and len(columns) == 1)
        or (len(path) > 1 and name != "get_dummies")
        or (isinstance(owner, Column) and owner.kind == "matrix" and name in owner.levels)
    )
    if not columns:
        return result, True
    is_array = isinstance(result, pd.DataFrame | pd.Series | np.ndarray | ExtensionArray)
    if is_array and result.shape[:1] == (len(columns[0].values),):
        column = as_column(result, name)
        passes_on = elementwise and name not in _SEES_MISSING
        return column.missing_where(missing) if passes_on else column, elementwise
    if missing is not None and np.any(pd.isna(result)):  # a summary, such as np.median(x)
        result = call(~missing)
    return result, is_array or pd.api.types.is_scalar(result)


def as_column(value: Any, label: str) -> Column:
    if np.ndim(value) == 1:
        return read_column(pd.Series(value), label, factor=True)
    fields = getattr(value, "columns", range(1, value.shape[1] + 1))
    return Column(np.asfortranarray(pd.DataFrame(value).astype(float)), "matrix", tuple(fields))


def _to_pandas(value: Value, rows: Any) -> Any:
    if isinstance(value, list):
        return [_to_pandas(item, rows) for item in value]
    if isinstance(value, dict):
        return {key: _to_pandas(item, rows) for key, item in value.items()}
    if isinstance(value, Column) and value.kind == "matrix":
        return pd.DataFrame(value.values[rows], columns=list(value.levels))
    return value.take(rows).series() if isinstance(value, Column) else value


def _columns_in(value: Value) -> Iterator[Column]:
    if isinstance(value, Column):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _columns_in(item)

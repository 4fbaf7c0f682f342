"""R's operators, on columns and constants.

A truth value is the number 0 or 1, and NaN is R's NA, so that ``a + b`` counts and a comparison
with a missing value is missing.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Floats
from pyrobcens.core.messages import quoted
from pyrobcens.data.columns import Column, Kind, read_column
from pyrobcens.data.size import MAX_COLUMNS
from pyrobcens.data.text import tidy

#: A `Column`, or a constant: a number, text, a list, or what a NumPy or pandas call takes.
Value = Any


def numbers(value: Value) -> Floats:
    """The numbers in a column or constant."""
    if isinstance(value, str):
        raise TypeError(f"{value!r} is text, not a number")
    if not isinstance(value, Column):
        return np.asarray(value, float)
    if value.kind == "factor":
        raise TypeError(f"a factor, with the levels {quoted(value.levels)}, is not a number")
    if value.kind in ("time", "duration"):
        raise TypeError("a time has no unit. Take a part of it, as in t.dt.year or (t - s).dt.days")
    if value.kind == "matrix":
        raise TypeError("a term of several columns cannot be computed with")
    return value.values


def row_by_row(function: Callable[..., Any], kind: Kind = "number") -> Callable[..., Value]:
    """A function of arrays of numbers as one of columns and constants."""

    def apply(*values: Value) -> Value:
        if len(values) > getattr(function, "nin", len(values)):  # NumPy would write into it
            raise TypeError("a function has too many arguments")
        arrays = [numbers(value) for value in values]
        constants = [a for a, v in zip(arrays, values, strict=True) if not isinstance(v, Column)]
        if len(constants) == len(values):
            return np.asarray(function(*arrays), float).tolist()
        if any(constant.size != 1 for constant in constants):
            raise TypeError("a column cannot be paired with several constants; for any, use %in%")
        result = function(*arrays)
        if result.dtype == bool:
            return Column(np.where(_any_missing(*arrays), np.nan, result), "boolean")
        return Column(result, kind)

    return apply


def is_factor(value: Value) -> bool:
    return isinstance(value, Column) and value.kind == "factor"


def as_text(level: Any) -> str:
    """A level as R writes it, which is how R matches it: 3, 3.0 and '3' are one level."""
    if isinstance(level, bool | np.bool_):
        return str(level).upper()
    return f"{level:.15g}" if isinstance(level, float) else tidy(level)


def as_list(value: Value) -> list[Any]:
    if isinstance(value, Column):
        raise TypeError("a column is given where constants are needed")
    return list(value) if pd.api.types.is_list_like(value) else [value]


def by_level(column: Column, values: Any) -> Floats:
    """A number for each row from one for each level."""
    return np.append(np.asarray(values, float), np.nan)[column.values]


def _any_missing(*arrays: Floats) -> Any:
    return reduce(np.logical_or, map(np.isnan, arrays))


def _binary(function: Callable[[Any, Any], Any]) -> Callable[[Value, Value], Value]:
    """Arithmetic or a comparison. Times are left to pandas, which knows their zones."""

    def apply(a: Value, b: Value) -> Value:
        columns = [value for value in (a, b) if isinstance(value, Column)]
        if not any(column.kind in ("time", "duration") for column in columns):
            return row_by_row(function)(a, b)
        result = function(*(v.series() if isinstance(v, Column) else v for v in (a, b)))
        return read_column(result, "").missing_where(_any_missing(*(c.values for c in columns)))

    return apply


def _comparison(function: Callable[[Any, Any], Any]) -> Callable[[Value, Value], Value]:
    def apply(a: Value, b: Value) -> Value:
        factors = [value for value in (a, b) if is_factor(value)]
        if not factors:
            return _binary(function)(a, b)
        known = [as_text(level) for level in factors[0].levels]
        of_order = function not in (operator.eq, operator.ne)
        if of_order and not all(f.ordered and f.levels == factors[0].levels for f in factors):
            raise TypeError("only the levels of one ordered factor have an order; see ordered()")
        position = {level: k for k, level in enumerate(known)}

        def rank(value: Value) -> Value:
            if isinstance(value, Column):
                factor = value if is_factor(value) else value.as_factor()
                return Column(by_level(factor, [rank(level) for level in factor.levels]))
            if pd.api.types.is_list_like(value):
                raise TypeError("a column cannot be compared with several constants; use %in%")
            if of_order and as_text(value) not in position:
                raise ValueError(f"{value!r} is not one of the levels {quoted(known)}")
            return np.nan if pd.isna(value) else position.setdefault(as_text(value), len(position))

        return row_by_row(function)(rank(a), rank(b))

    return apply


def _and(a: Floats, b: Floats) -> Floats:
    """False if either is false, even if the other is missing."""
    return np.where((a == 0) | (b == 0), 0.0, np.where(_any_missing(a, b), np.nan, 1.0))


def _not(a: Floats) -> Floats:
    return 1 - np.abs(np.sign(a))


def _is_in(column: Column, choices: Value) -> Column:
    """A missing value is in no set but one that holds NA."""
    choices = as_list(choices)
    texts = {as_text(choice) for choice in choices}
    if is_factor(column) or any(isinstance(choice, str) for choice in choices):
        factor = column.as_factor() if column.kind != "time" else Column(numbers(column))
        found = [*(as_text(level) in texts for level in factor.levels), "nan" in texts]
        return Column(np.array(found, float)[factor.values], "boolean")
    x = numbers(column)
    return Column((np.isin(x, choices) | np.isnan(x) & ("nan" in texts)).astype(float), "boolean")


def _sequence(start: Value, end: Value) -> list[float]:
    if isinstance(start, Column) or isinstance(end, Column):
        raise TypeError("inside a function, ':' is a range such as 1:3; use interaction()")
    if abs(end - start) > MAX_COLUMNS**2:
        raise ValueError("the range is too long; compare with its ends")
    step = 1 if end >= start else -1
    return [start + step * k for k in range(int(abs(end - start)) + 1)]


def _single_values_only(*_: Value) -> Value:
    raise TypeError("&& and || are for single values; write & or | for columns")


OPERATORS: dict[str, Callable[..., Value]] = {
    "+": _binary(operator.add),
    "-": _binary(operator.sub),
    "*": _binary(operator.mul),
    "/": _binary(operator.truediv),
    "^": row_by_row(operator.pow),
    "%%": _binary(operator.mod),
    "%/%": _binary(operator.floordiv),
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    ">": _comparison(operator.gt),
    ">=": _comparison(operator.ge),
    "==": _comparison(operator.eq),
    "!=": _comparison(operator.ne),
    "&": row_by_row(_and, "boolean"),
    "|": row_by_row(lambda a, b: _not(_and(_not(a), _not(b))), "boolean"),
    "!": row_by_row(_not, "boolean"),
    "&&": _single_values_only,
    "||": _single_values_only,
    "%in%": _is_in,
    ":": _sequence,
}

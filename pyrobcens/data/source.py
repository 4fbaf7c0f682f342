"""What the caller passed, by formula or as arrays, read into columns that still have every row."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Bools, Floats, Ints
from pyrobcens.core.messages import one_of, quoted
from pyrobcens.data.columns import Column, read_column, read_numbers
from pyrobcens.data.formula.evaluation import Transform, learn
from pyrobcens.data.formula.parsing import Expression, Formula, parse
from pyrobcens.data.size import check_memory
from pyrobcens.data.table import Frame, PerRow, Table, collected, from_arrays, from_frame, label
from pyrobcens.data.text import tidy
from pyrobcens.errors import DataError


@dataclass(frozen=True)
class Response:
    """One response, or one end of an interval, and the columns that it is computed from."""

    expression: Expression
    inputs: dict[str, Column]

    @classmethod
    def of_numbers(cls, name: str, values: Floats) -> Response:
        return cls(Expression.column(name), {name: Column(values)})

    @cached_property
    def _computed(self) -> tuple[Transform, Column]:
        n = len(next(iter(self.inputs.values())).values)
        transform, column = learn(self.expression, self.inputs, pd.RangeIndex(n))
        if column.kind in ("factor", "matrix"):
            raise DataError(f"The response {self.expression.label!r} must be one number a row.")
        return transform, column

    def missing(self) -> Bools | None:
        transform, column = self._computed
        return transform.missing(column, self.inputs)

    def values(self, rows: Ints | None, index: pd.Index) -> Floats:
        """A copy of the response in these rows, with any value that is not finite."""
        values = self._computed[1].values
        return values.copy() if rows is None else values[rows]

    def at(self, values: Floats) -> Floats:
        """A response that reads one column, at other values of that column."""
        (name,) = self.expression.variables
        return self._computed[0].compute({name: Column(values)}, pd.RangeIndex(len(values))).values


@dataclass(frozen=True)
class Source:
    table: Table
    formula: Formula
    text: str | None
    responses: tuple[tuple[Expression, pd.Series | None], ...]  # with its cells, if it is a column
    reserved: tuple[str, ...]  # the columns of the response and the options, which a dot leaves out

    def response(self, k: int = 0) -> Response:
        expression, cells = self.responses[k]
        if cells is not None:
            return Response.of_numbers(expression.label, read_numbers(cells, expression.label))
        return Response(expression, {n: self._input(expression, n) for n in expression.variables})

    def _input(self, response: Expression, name: str) -> Column:
        """Text can only be numbers, unless the response treats it as labels."""
        cells, nodes = self.table.column(name), response.code.walk() if response.code else ()
        has_text = any(node.head == "constant" and isinstance(node.value, str) for node in nodes)
        if has_text or response.reads_labels(name) or cells.dtype.kind not in "OU":
            return read_column(cells, name, factor=True)
        return Column(read_numbers(cells, name))

    def variables(self, expressions: Iterable[Expression]) -> dict[str, Column]:
        """The columns that these expressions read."""
        as_factor: dict[str, bool] = {}
        for e in expressions:
            for name in e.variables:
                as_factor[name] = as_factor.get(name, True) and e.reads_labels(name)
        check_memory(len(self.table.index), len(as_factor))
        return {n: read_column(self.table.column(n), n, factor=f) for n, f in as_factor.items()}


def open_source(
    formula: str | None,
    data: Frame,
    X: Any,
    y: Any,
    *,
    intercept: bool,
    options: Iterable[PerRow],
    responses: int = 1,
    further: Iterable[str | None] = (),
) -> Source:
    """Take either a formula with data, or X with y.

    `options` may name columns of the data, and `further` are the model's other formulas.
    """
    one_of("intercept", intercept, (True, False))
    reserved = tuple(tidy(option) for option in options if isinstance(option, str))
    if isinstance(formula, str) and data is not None and X is None and y is None:
        if not intercept:
            raise DataError("With a formula, leave the intercept out by writing 'y ~ 0 + x'.")

        def needed(names: tuple[str, ...]) -> list[str]:
            others = (parse(text, names, reserved) for text in further if isinstance(text, str))
            formulas = parse(formula, names, reserved, responses), *others
            return [*reserved, *(name for each in formulas for name in each.columns)]

        table = from_frame(collected(data, needed))
        parsed = _parsed(formula, table, reserved, responses)
        if len(parsed.responses) != responses:
            form = "'y ~ x'" if responses == 1 else "'low + high ~ x'"
            raise DataError(f"The formula {formula!r} must have the form {form}.")
        cells = [None if e.code else table.column(e.label) for e in parsed.responses]
        reserved += tuple(name for e in parsed.responses for name in e.variables)
        with_cells = tuple(zip(parsed.responses, cells, strict=True))
        return Source(table, parsed, formula, with_cells, reserved)
    if formula is not None or data is not None or X is None or y is None:
        raise DataError("Give either a formula and data, as in ('y ~ x', df), or X= and y=.")
    ends = {"y": y} if responses == 1 else dict(zip(("low", "high"), _two_ends(y), strict=True))
    table = from_arrays(X, next(iter(ends.values())))
    columns = {name: table.per_row(name, values) for name, values in ends.items()}
    reserved += tuple(tidy(values) for values in ends.values() if isinstance(values, str))
    predictors = tuple(name for name in table.names if name not in reserved)
    named = ((Expression.column(tidy(c.name or name)), c) for name, c in columns.items())
    return Source(table, Formula.of_columns(predictors, intercept), None, tuple(named), reserved)


def _parsed(formula: str, table: Table, reserved: tuple[str, ...], responses: int) -> Formula:
    with suppress(DataError):
        return parse(formula, table.names, reserved, responses)
    # This fails in the same way, unless the index has what the columns lack.
    levels = {tidy(name) for name in table.index.names if name} - set(table.names)
    needed = parse(formula, (*table.names, *levels), reserved, responses).columns
    raise DataError(
        f"The data has {quoted(sorted(levels.intersection(needed)))} in its index, and a formula "
        "reads only columns. Pass data.reset_index()."
    )


def numbers_per_row(table: Table, option: str, value: PerRow) -> Floats:
    """An option that is a number, an array or a column's name, as a number for each row."""
    if np.ndim(value) == 0 and not isinstance(value, str):
        return np.full(len(table.index), read_numbers(pd.Series([value]), option)[0])
    return read_numbers(table.per_row(option, value), label(option, value))


def _two_ends(y: Any) -> tuple[Any, Any]:
    if isinstance(y, tuple) and len(y) == 2:
        return y
    if np.ndim(y) != 2 or np.shape(y)[1] != 2:
        raise DataError("y must be two columns, or a tuple (low, high): the ends of each interval.")
    if isinstance(y, pd.DataFrame):
        return y.iloc[:, 0], y.iloc[:, 1]
    return np.asarray(y)[:, 0], np.asarray(y)[:, 1]

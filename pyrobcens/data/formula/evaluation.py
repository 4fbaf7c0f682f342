"""Evaluate one expression of a formula, in the fit and again on new rows."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts
from formulaic.utils.stateful_transforms import stateful_eval

from pyrobcens.core.arrays import Floats
from pyrobcens.core.messages import in_rows, quoted
from pyrobcens.data.columns import Column, read_column, require_finite
from pyrobcens.data.formula.functions import FUNCTIONS, MarkedFactor
from pyrobcens.data.formula.parsing import Expression
from pyrobcens.errors import DataError

Variables = Mapping[str, Column]


@dataclass(frozen=True)
class Transform:
    """An expression with what it learnt from the fitted rows: centres, knots, levels."""

    expression: Expression
    kind: str
    levels: tuple[Any, ...] = ()
    contrasts: Contrasts | None = None  # None is treatment coding against the first level
    state: dict[str, Any] = field(default_factory=dict)
    row_by_row: bool = True

    def apply(self, variables: Variables, index: pd.Index) -> Column:
        """The expression on other rows."""
        label = self.expression.label
        if not self.row_by_row:
            raise DataError(
                f"The value of {label!r} in one row depends on the other rows, so it has no "
                "meaning for new ones. Use center() or scale(), or compute it as a column first."
            )
        column, _ = _evaluate(self.expression, variables, index, deepcopy(self.state))
        if self.kind == "factor":
            return with_levels(column, self.levels, label, index)
        return column

    def coding(self, reduced: bool) -> tuple[list[str], Floats | None]:
        """The names of the columns that this gives, and the contrast matrix if it needs one."""
        label = self.expression.label
        if self.kind not in ("factor", "matrix"):
            return [label], None
        if self.contrasts is None:
            prefix = "T." if reduced else ""
            return [f"{label}[{prefix}{level}]" for level in self.levels[reduced:]], None
        levels = list(self.levels)
        try:
            matrix = self.contrasts.get_coding_matrix(levels, reduced_rank=reduced)
        except ValueError as error:
            raise DataError(f"The contrasts of {label!r} do not fit its levels: {error}") from error
        form = self.contrasts.get_factor_format(levels, reduced_rank=reduced)
        names = [form.format(name=label, field=name) for name in matrix.columns]
        return names, matrix.to_numpy(float)


def learn(
    expression: Expression, variables: Variables, index: pd.Index
) -> tuple[Transform, Column]:
    """Evaluate an expression on the rows to be fitted."""
    state: dict[str, Any] = {}
    column, marked = _evaluate(expression, variables, index, state)
    if marked is not None and marked.levels is not None:
        column = with_levels(column, tuple(marked.levels), expression.label, index)
    if marked is not None or column.kind == "factor":
        column = column.as_factor()
    transform = Transform(expression, column.kind, column.levels, _contrasts(marked), state)
    if expression.code and any(
        sign in expression.code for sign in (".", "min(", "max(", "sum(", "len(")
    ):
        transform = replace(transform, row_by_row=_is_row_by_row(transform, variables, column))
    return transform, column


def with_levels(column: Column, levels: tuple[Any, ...], label: str, index: pd.Index) -> Column:
    """A column as a factor with these levels. Any other level is refused."""
    column = column.as_factor() if column.levels != levels else column
    position = {level: k for k, level in enumerate(levels)}
    unseen = [level for level in column.levels if level not in position]
    codes = np.array([position.get(level, -1) for level in column.levels], np.intp)[column.values]
    if unseen:
        raise DataError(
            f"{label!r} has the unknown level {quoted(unseen)} in {in_rows(index, codes < 0)}. "
            f"The model's levels are {quoted(levels)}."
        )
    return Column(codes, "factor", levels)


def _evaluate(
    expression: Expression, variables: Variables, index: pd.Index, state: dict[str, Any]
) -> tuple[Column, MarkedFactor | None]:
    marked = None
    if expression.code is None:
        column = variables[expression.label]
    else:
        value = _run(expression, variables, state)
        if isinstance(value, MarkedFactor):
            marked, value = value, value.data
        if expression.marks_factor:
            column = variables[expression.variables[0]]
        else:
            column = _as_column(getattr(value, "__wrapped__", value), expression.label, index)
    is_factor = column.kind == "factor"
    if not is_factor or column.missing() is not None:
        values = np.where(column.values < 0, np.nan, 0) if is_factor else column.values
        require_finite(values, expression.label, index)
    return column, marked


def _run(expression: Expression, variables: Variables, state: dict[str, Any]) -> Any:
    scope = {f"_{k}": variables[name].series() for k, name in enumerate(expression.variables)}
    try:
        with np.errstate(all="ignore"):
            return stateful_eval(expression.code, FUNCTIONS | scope, None, state, None)
    except Exception as error:  # the user's own code can raise anything
        raise DataError(f"{expression.label!r} cannot be computed: {error}") from error


def _as_column(value: Any, label: str, index: pd.Index) -> Column:
    if isinstance(value, dict):
        value = pd.DataFrame({k: v for k, v in value.items() if not str(k).startswith("__")})
    if np.shape(value)[:1] != (len(index),) or np.ndim(value) > 2:
        raise DataError(f"{label!r} must give one value for each row.")
    if np.ndim(value) == 1:
        return read_column(pd.Series(value), label, factor=True)
    fields = getattr(value, "columns", range(1, value.shape[1] + 1))
    return Column(np.asfortranarray(value, dtype=float), "matrix", tuple(fields))


def _contrasts(marked: MarkedFactor | None) -> Contrasts | None:
    given = None if marked is None else marked.contrasts
    if isinstance(given, type):
        given = given()
    if isinstance(given, str | int | float):
        return TreatmentContrasts(base=given)
    return given if given is None or isinstance(given, Contrasts) else CustomContrasts(given)


def _is_row_by_row(transform: Transform, variables: Variables, column: Column) -> bool:
    """Whether the extreme rows, each taken alone, give what they gave among the others."""
    first = column.values.reshape(len(column.values), -1)[:, 0]
    for row in (np.array([first.argmin()]), np.array([first.argmax()])):
        alone = {name: variables[name].take(row) for name in transform.expression.variables}
        try:
            again = transform.apply(alone, pd.RangeIndex(1))
        except DataError:
            return False
        if not np.allclose(again.values, column.values[row], rtol=1e-9, atol=0):
            return False
    return True

"""Evaluate one expression of a formula, in the fit and again on new rows.

As in R, the fit evaluates it on all the rows of the data, before the incomplete ones are dropped.
Whatever it takes from a whole column (a mean, knots, levels) is remembered for new rows. An
expression that depends on other rows in any other way, as a rank does, is refused on new rows.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Bools, Floats, Ints
from pyrobcens.core.messages import in_rows, quoted
from pyrobcens.data.columns import Column, any_of, require_finite
from pyrobcens.data.formula.factors import Memory, UnknownLevelError, with_levels
from pyrobcens.data.formula.functions import ACROSS_ROWS, CONSTANTS, FUNCTIONS, REMEMBERING
from pyrobcens.data.formula.methods import ACCESSORS, as_column, use_member
from pyrobcens.data.formula.operators import OPERATORS, Value, is_factor, numbers
from pyrobcens.data.formula.parsing import Expression
from pyrobcens.data.formula.syntax import Node
from pyrobcens.errors import DataError

Variables = Mapping[str, Column]


class UnseenLevelError(DataError):
    """The rows with these `labels` have a level that the fit did not see."""

    labels: pd.Index


@dataclass
class Learnt:
    """What the parts of an expression took from the data of the fit."""

    summaries: dict[Node, Value] = field(default_factory=dict)
    levels: dict[Node, tuple[Any, ...]] = field(default_factory=dict)
    memories: dict[Node, Memory] = field(default_factory=dict)
    across_rows: bool = False
    writes_missing: bool = False  # whether it names NA


@dataclass(frozen=True)
class Transform:
    """An expression with what it learnt. `levels` are those of the fitted rows.

    For a factor made of one variable, `originals` has a value of that variable for each level.
    """

    expression: Expression
    kind: str
    levels: tuple[Any, ...] = ()
    contrasts: Any = None  # None is treatment coding against the first level
    learnt: Learnt = field(default_factory=Learnt)
    originals: Column | None = None

    def compute(self, variables: Variables, index: pd.Index) -> Column:
        """The expression on other rows, with any value that is missing or not finite."""
        if self.learnt.across_rows:
            raise DataError(
                f"The value of {self.expression.label!r} in one row depends on the other rows, so "
                "it has no meaning for new ones. Compute it as a column first."
            )
        return _evaluate(self.expression, variables, index, self.learnt)

    def checked(self, column: Column, index: pd.Index) -> Column:
        """The values of complete rows, which must be finite or levels that the fit saw."""
        require_defined(column, self.expression.label, index)
        if self.kind != "factor":
            return column
        with explained(self.expression.label, index):
            return with_levels(column, self.levels)

    def apply(self, variables: Variables, index: pd.Index) -> Column:
        """The expression on other complete rows."""
        return self.checked(self.compute(variables, index), index)

    def missing(self, column: Column, variables: Variables) -> Bools | None:
        """The rows to drop. A NaN made from complete values, as by log(-1), stays to be refused."""
        missing, learnt = column.missing(), self.learnt
        if missing is None or not self.expression.code:
            return missing
        if learnt.writes_missing or learnt.across_rows:
            return missing
        given = any_of(variables[name].missing() for name in self.expression.variables)
        return None if given is None else missing & given

    def fitted_to(self, column: Column, variables: Variables) -> Transform:
        """With the levels of the fitted rows, in which the expression has the values `column`."""
        originals = None
        if self.expression.marks_factor:
            originals = variables[self.expression.variables[0]].take(one_row_a_level(column))
        return replace(self, levels=column.levels, originals=originals)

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
    """Evaluate an expression on the data of a fit."""
    learnt = Learnt()
    column = _evaluate(expression, variables, index, learnt)
    return Transform(expression, column.kind, column.levels, column.contrasts, learnt), column


def require_defined(column: Column, label: str, index: pd.Index) -> None:
    if column.kind != "factor":
        if not column.is_moderate:
            require_finite(column.values, label, index)
    elif (missing := column.missing()) is not None:
        raise DataError(
            f"{label!r} is undefined in {in_rows(index, missing)}, whose values fall in none of "
            "its levels. Widen the breaks, or set those rows to NaN to leave them out."
        )


def one_row_a_level(factor: Column) -> Ints:
    """The position of a row of each level that occurs."""
    rows = np.full(len(factor.levels) + 1, -1)
    rows[factor.values] = np.arange(len(factor.values))
    return rows[:-1][rows[:-1] >= 0]


@contextmanager
def explained(label: str, index: pd.Index) -> Iterator[None]:
    """Turn whatever goes wrong in computing an expression into an error that names it."""
    try:
        with np.errstate(all="ignore"):
            yield
    except UnknownLevelError as error:
        unseen = UnseenLevelError(
            f"{label!r} has the unknown level {quoted(error.unseen)} in "
            f"{in_rows(index, error.rows)}. The model's levels are {quoted(error.levels)}."
        )
        unseen.labels = index[error.rows]
        raise unseen from None
    except Exception as error:  # the user's own calls can raise anything
        reason = re.sub(r"\S*<(lambda|locals)>\S*", "a function", str(error)).rstrip(".")
        raise DataError(f"{label!r} cannot be computed: {reason}.") from error


def _evaluate(e: Expression, variables: Variables, index: pd.Index, learnt: Learnt) -> Column:
    if e.code is None:
        return variables[e.label]
    with explained(e.label, index):
        value = _Interpreter(variables, len(index), learnt).value(e.code)
    if not isinstance(value, Column):
        raise DataError(f"{e.label!r} must give one value for each row.")
    return value


@dataclass(frozen=True)
class _Interpreter:
    variables: Variables
    n: int
    learnt: Learnt

    def value(self, node: Node) -> Value:
        if node.head == "constant":
            return node.value
        if node.head == "column":
            return self.variables[node.value]
        if node in self.learnt.summaries:
            return self.learnt.summaries[node]
        value = CONSTANTS[node.value] if node.head == "name" else self._compute(node)
        if is_factor(value) and value.declared:
            return with_levels(value, self.learnt.levels.setdefault(node, value.levels))
        if isinstance(value, Column) or node.head in ("list", "dictionary"):
            return value
        if any(part.head == "column" for part in node.walk()) and not self.learnt.across_rows:
            self.learnt.summaries[node] = value
        self.learnt.writes_missing |= value is np.nan
        return value

    def _compute(self, node: Node) -> Value:
        if node.head in ("member", "method", "subscript"):
            return self._member(node)
        values, options = self._arguments(node.args)
        if node.head == "call":
            self.learnt.across_rows |= node.value in ACROSS_ROWS
            if node.value in REMEMBERING:
                values.insert(0, self.learnt.memories.setdefault(node, {}))
            return FUNCTIONS[node.value](*values, **options)
        if options:
            raise TypeError("'=' names an argument; to compare, write '=='")
        if node.head == "sum":
            total = values[0]
            if node.value[0] == "-":  # a whole number stays one, since it may name a level
                total = -total if isinstance(total, int) else OPERATORS["*"](-1, total)
            for sign, value in zip(node.value[1:], values[1:], strict=True):
                total = OPERATORS[sign](total, value)
            return total
        if node.head in ("list", "dictionary"):
            return values if node.head == "list" else dict(values)
        return OPERATORS[node.head](*values)

    def _arguments(self, nodes: tuple[Node, ...]) -> tuple[list[Value], dict[str, Value]]:
        values = [self.value(node) for node in nodes if node.head != "keyword"]
        return values, {k.value: self.value(k.args[0]) for k in nodes if k.head == "keyword"}

    def _member(self, node: Node) -> Value:
        owner, path = node.args[0], [node.value or "__getitem__"]
        if owner.head == "member" and owner.value in ACCESSORS:
            owner, path = owner.args[0], [owner.value, *path]
        target, (values, options) = self.value(owner), self._arguments(node.args[1:])
        if node.head == "subscript" and len(path) == 1:
            if [getattr(value, "kind", "") for value in values] != ["boolean"]:
                raise TypeError("R and Python count rows differently; select with a condition")
            return numbers(target)[values[0].values == 1]
        arguments = None if node.head == "member" else values
        value, row_by_row = use_member(target, path, arguments, options)
        self.learnt.across_rows |= not row_by_row
        if self.learnt.across_rows and getattr(value, "shape", ())[:1] == (self.n,):
            return as_column(value, path[-1])  # from something like x.rolling(3)
        return value

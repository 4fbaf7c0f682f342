"""Read the response of a generalised linear model, and check it against its family."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.messages import in_rows, quoted
from pyrobcens.data import text
from pyrobcens.data.build import RowOptions, assemble, choose_rows
from pyrobcens.data.columns import Column, read_column, require_finite
from pyrobcens.data.design import Design
from pyrobcens.data.formula.evaluation import learn
from pyrobcens.data.source import Response, Source, numbers_per_row, open_source
from pyrobcens.data.table import Frame, PerRow, label
from pyrobcens.errors import DataError

# A count that was computed, as a share times a total is, may be this far from whole, relatively.
_WHOLE = 1e-9


def build_glm_design(
    formula: str | None,
    data: Frame,
    X: Any,
    y: Any,
    *,
    intercept: bool,
    options: RowOptions,
    family: str,
    trials: PerRow,
    x_weights: PerRow = None,
    robust: bool = False,
) -> Design:
    """The design. Rows of no trials say nothing, and are dropped."""
    if trials is not None and family != "binomial":
        raise DataError("trials= is for family='binomial'. For counts, use offset= a log exposure.")
    source = open_source(
        formula, data, X, y, intercept=intercept, options=(*options.values, trials, x_weights)
    )
    is_outcome = family == "binomial" and trials is None
    response = binary_response(source) if is_outcome else source.response()
    name, totals = response.expression.label, None
    gaps = {name: response.missing()}
    if trials is not None:
        totals = numbers_per_row(source.table, "trials", trials)
        empty = np.isnan(totals) | (
            (totals == 0) & (response.values(None, source.table.index) == 0)
        )
        gaps[label("trials", trials) + " "] = empty if empty.any() else None
    own = None if x_weights is None else _read_x_weights(source, x_weights)
    if own is not None:
        gaps[label("x_weights", x_weights) + " "] = Column(own).missing()
    sample = choose_rows(source, options, gaps)
    values = response.values(sample.rows, sample.index)
    require_finite(values, name, sample.index)
    if totals is not None:
        totals = _rounded(sample.of(totals))
        require_finite(totals, label("trials", trials), sample.index)
    values = values if family == "gamma" else _rounded(values)
    design = assemble(source, sample, name, values, values, robust=robust)
    if totals is None and own is None:
        return design
    return replace(design, trials=totals, x_weights=None if own is None else sample.of(own))


def _read_x_weights(source: Source, x_weights: PerRow) -> Floats:
    table = source.table
    if np.ndim(x_weights) == 0 and text.tidy(x_weights) not in table.names:
        raise DataError(
            f"x_weights={x_weights!r} is not available. Choose 'tapered', 'hat' or None, or give "
            "a weight for each row."
        )
    weights = numbers_per_row(table, "x_weights", x_weights).copy()
    if (outside := (weights < 0) | (weights > 1)).any():
        raise DataError(f"x_weights is not between 0 and 1 in {in_rows(table.index, outside)}.")
    return weights


def binary_response(source: Source) -> Response:
    """A response of 0 and 1, of truth values, or of two levels, of which the second is success.

    Levels are in their declared order, or else in alphabetical order, as in R.
    """
    expression, cells = source.responses[0]
    if cells is not None:
        column = read_column(cells, expression.label, factor=True)
    elif expression.marks_factor:
        column = learn(expression, source.variables([expression]), source.table.index)[1]
    else:
        return source.response()
    if column.kind != "factor":
        return Response.of_numbers(expression.label, column.values)
    return _of_levels(expression.label, column.as_factor())


def _of_levels(name: str, column: Column) -> Response:
    levels = list(column.levels)
    numbers, words = text.plain_numbers(levels)
    if not words and not (column.declared and len(levels) == 2 and {*numbers} != {0, 1}):
        return Response.of_numbers(name, np.append(numbers, np.nan)[column.values])
    if len(levels) == 1:
        raise DataError(f"{name!r} is {levels[0]!r} in every row, but a fit needs both outcomes.")
    if len(levels) != 2:
        raise DataError(
            f"A binomial response needs two levels, but {name!r} has {len(levels):,}: "
            f'{quoted(levels)}. Say which is a success, as in "{name} == {levels[-1]!r} ~ ...", '
            "and set any code for a missing value to NaN."
        )
    success = levels[1] if column.declared else max(levels, key=lambda level: level.casefold())
    values = np.where(column.values < 0, np.nan, column.values == levels.index(success))
    return Response.of_numbers(f"{name} == {success!r}", values)


def check_response(design: Design, family: str, remedy: str | None) -> None:
    """Refuse values that the family cannot take.

    `remedy` says what would fit a response that is not whole. None lets such a response pass.
    """
    y, trials = design.y, design.trials

    def refuse(rows: Bools, problem: str, advice: str, name: str = design.response) -> None:
        if rows.any():
            raise DataError(f"{name!r} is {problem} in {in_rows(design.index, rows)}. {advice}")

    codes = "If that is a code for a missing value, set it to NaN."
    if family == "gamma":
        zeros = "For a response with true zeros, use family='poisson' in glm, or hurdle."
        refuse(y < 0, "negative", f"A Gamma response must be positive. {codes}")
        refuse(y == 0, "zero", f"A Gamma response must be positive. {zeros}")
        return
    if family == "binomial" and trials is None:
        advice = "Code a binomial response as 0 and 1, or pass trials= if it counts successes."
        refuse((y < 0) | (y > 1), "not between 0 and 1", f"{advice} {codes}")
    refuse(y < 0, "negative", f"A count cannot be. {codes}")
    if trials is not None:
        counts = "With trials=, the response is the number of successes, not their share."
        refuse((trials < 0) | (trials != np.rint(trials)), "not a count", codes, "trials")
        refuse(y > trials, "more than its trials", "trials= counts the failures too.")
        refuse(y != np.rint(y), "not a whole number", counts)
    elif remedy is not None:
        instead = "the successes, with trials=" if family == "binomial" else "counts, not rates"
        exposure = ", with the log exposure as offset=" * (family != "binomial")
        refuse(y != np.rint(y), "not a whole number", f"Give {instead}{exposure}. {remedy}")


def _rounded(values: Floats) -> Floats:
    """The values, whole if they all are but for rounding error."""
    whole = np.rint(values)
    return whole if (np.abs(values - whole) <= _WHOLE * np.abs(whole)).all() else values

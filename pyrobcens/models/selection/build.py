"""Read a selection or a hurdle model into a `TwoPartDesign`.

Every row needs the probit's variables. Only the selected rows need the outcome's.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.messages import in_rows
from pyrobcens.data.build import RowOptions, Sample, assemble, choose_rows
from pyrobcens.data.censoring.recorded import Recorded, evaluated
from pyrobcens.data.censoring.response import Censoring, Limit, Status
from pyrobcens.data.censoring.rules import sides_on
from pyrobcens.data.censoring.sides import Side, read_side
from pyrobcens.data.censoring.ties import check_near_miss, reaches
from pyrobcens.data.columns import Column, any_of, require_finite
from pyrobcens.data.design import Design
from pyrobcens.data.formula.evaluation import Transform, learn
from pyrobcens.data.formula.factors import UnknownLevelError, with_levels
from pyrobcens.data.formula.forms import require_supported
from pyrobcens.data.formula.parsing import Formula, parse
from pyrobcens.data.source import Source, numbers_per_row, open_source
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.errors import DataError, NoEstimateError, TooFewRowsError
from pyrobcens.models.glm.equations import on_link_scale
from pyrobcens.models.glm.response import binary_response
from pyrobcens.models.selection.design import TwoPartDesign


def build_selection_design(
    formula: str, data: Frame, selection: str, options: RowOptions
) -> TwoPartDesign:
    """Rows are selected by the response of `selection` or, if it has none, by having an outcome."""
    opened = partial(open_source, formula, data, None, None, intercept=True, further=[selection])
    probit = _probit_source(opened(options=options.values), "selection", selection)
    indicators = (name for e, _ in probit.responses for name in e.variables)
    source = opened(options=(*options.values, *indicators))  # which a dot leaves out
    response = source.response()
    name, y = response.expression.label, evaluated(response, source.table.index)
    blank = response.missing()
    if probit.responses:
        given = binary_response(probit)
        label, indicator = given.expression.label, given.values(None, source.table.index)
        if (wrong := ~np.isin(indicator, (0, 1)) & ~np.isnan(indicator)).any():
            raise DataError(
                f"{label!r} says which rows are selected, but is neither 0 nor 1 in "
                f"{in_rows(source.table.index, wrong)}. Write a condition, as in "
                f"'{label} > 0 ~ ...', and set any code for a missing value to NaN."
            )
    elif blank is None:
        raise DataError(
            f"selection= has no response, and {name!r} is never missing, so every row is selected. "
            "Say which rows are, as in selection='works ~ kids' or 'hours > 0 ~ kids'."
        )
    else:
        label, indicator = f"{name} is given", np.where(blank, 0.0, 1.0)
    if blank is not None and (indicator == 1).any() and blank[indicator == 1].all():
        raise DataError(
            f"{name!r} is missing wherever {label!r} holds, so the selection is the wrong way "
            "round. Write a condition that holds in the rows that have an outcome."
        )
    first, sample = _first_part(source, probit, options, label, indicator, blank)
    values = sample.of(y)
    require_finite(values, name, sample.index)
    outcome = assemble(source, sample, name, values, values, robust=False)
    return _joined("selection", source, options, *first, outcome)


def build_hurdle_design(
    formula: str | None,
    data: Frame,
    X: Any,
    y: Any,
    *,
    intercept: bool,
    participation: str | None,
    left: PerRow,
    log: bool,
    options: RowOptions,
) -> TwoPartDesign:
    """Rows participate if their response is above `left`."""
    given = (*options.values, left)
    source = open_source(
        formula, data, X, y, intercept=intercept, options=given, further=[participation]
    )
    probit = replace(source, formula=Formula((), source.formula.terms), responses=())
    if participation is not None:
        probit = _probit_source(source, "participation", participation)
    if probit.responses:
        raise DataError(
            "participation takes terms only, as in '~ age + kids': a row participates if its "
            "response is above left=."
        )
    response, index = source.response(), source.table.index
    recorded = Recorded(response, evaluated(response, index), response.missing())
    name, sides = recorded.name, [read_side(source.table, Status.LEFT, left, [])]
    if Column(recorded.y).is_empty:
        raise DataError(f"The data has no rows in which {name!r} is known.")
    if response.expression.code is not None and (recorded.y == -np.inf).any():
        raise DataError(
            f"{name!r} is minus infinity in {in_rows(index, recorded.y == -np.inf)}, as the "
            "logarithm of zero is. Give hurdle the amount itself, with dist='lognormal'."
        )
    require_finite(np.where(np.isinf(recorded.y), recorded.y, 0), name, index)
    side = sides_on(recorded, [*sides, Side(Status.RIGHT, None)], None, index)[0]
    if not side.decides:
        raise DataError("left must be the finite value at which the response piles up, such as 0.")
    at_limit = reaches(recorded.y, side.values, Status.LEFT)
    if not at_limit.any() and isinstance(side.limit, float):
        check_near_miss(recorded.y[np.isfinite(recorded.y)], name, Status.LEFT, side.limit)
    unknown = any_of([recorded.blank, *side.gaps().values()])
    indicator = Column(1.0 - at_limit).missing_where(unknown).values
    label = f"{name} > " + (side.column or "left" if np.ndim(side.values) else f"{side.values:g}")
    (first, all_rows), sample = _first_part(source, probit, options, label, indicator, None)
    values, limit = sample.of(recorded.y), Limit(side.on(all_rows.rows).values, side.column)
    require_finite(values, name, sample.index)
    if log and (np.asarray(limit.values) < 0).any():
        raise DataError("A lognormal response is positive, so left cannot be negative.")
    outcome = assemble(
        source, sample, name, values, np.log(values) if log else values, robust=False
    )
    outcome = replace(outcome, censoring=_truncated(values, side.on(sample.rows), log))
    design = _joined("participation", source, options, first, all_rows, outcome)
    recorded_y = np.where(design.selected, design.y, np.asarray(limit.values))
    lower = np.where(design.selected, design.y, -np.inf)
    censoring = Censoring.between(lower, recorded_y, limit, Limit(np.inf))
    return replace(design, y=recorded_y, censoring=censoring)


def _truncated(y: Floats, left: Side, log: bool) -> Censoring:
    """The participants, of whom a limit of zero leaves out none on the log scale."""
    if log and not np.any(left.values):
        return Censoring.between(y, y, Limit(-np.inf), Limit(np.inf))
    return Censoring.between(y, y, Limit(left.values, left.column), Limit(np.inf), truncated=True)


def _probit_source(source: Source, option: str, text: str) -> Source:
    """The same table under the probit's formula."""
    if not isinstance(text, str):
        raise DataError(f"{option} must be a formula, such as '~ age + kids'.")
    table, formula = source.table, parse(text, source.table.names, source.reserved)
    require_supported(formula.forms, ())
    if formula.offsets or len(formula.responses) > 1:
        raise DataError(f"{option} cannot have an offset, or several responses.")
    explained = {name for e in source.formula.expressions for name in e.variables}
    response = {name for e, _ in source.responses for name in e.variables} - explained
    if named := [name for e in formula.expressions for name in e.variables if name in response]:
        raise DataError(f"{option} has {named[0]!r} among its terms, but that is the response.")
    responses = tuple((e, None if e.code else table.column(e.label)) for e in formula.responses)
    return replace(source, formula=formula, text=text, responses=responses)


def _first_part(
    source: Source,
    probit: Source,
    options: RowOptions,
    label: str,
    indicator: Floats,
    blank: Bools | None,
) -> tuple[tuple[Design, Sample], Sample]:
    """The probit's design with its sample, and the sample of the selected rows."""
    selected = indicator == 1
    if np.isnan(indicator).all():
        raise DataError(f"The data has no rows in which {label!r} is known.")
    if not selected.any():
        raise NoEstimateError(f"No estimate exists: {label!r} holds in no row.")
    gaps = {f"not {label}": ~selected, source.responses[0][0].label: blank}
    chosen = choose_rows(source, options, gaps, probit.formula).only(source.formula)
    lacking = selected | np.isnan(indicator)
    lacking[chosen.rows] = False
    sample = choose_rows(probit, replace(options, offset=None), {label: lacking})
    y = sample.of(indicator)
    if y.all():
        raise NoEstimateError(
            f"No estimate exists: {label!r} holds in every complete row. The model needs the other "
            "rows too, with their variables. If their response is blank but stands for zero, "
            "fill it in; if the data lacks them, use truncreg."
        )
    first = assemble(probit, sample, label, y, y, robust=False)
    return (on_link_scale(first), sample), chosen


def _joined(
    name: str, source: Source, options: RowOptions, first: Design, sample: Sample, outcome: Design
) -> TwoPartDesign:
    """Add the outcome's columns for all the rows, which are NaN where they cannot be made."""
    nobs, p = outcome.sampling.nobs, len(outcome.names)
    if nobs <= p + 1:
        raise TooFewRowsError(
            f"The outcome has {p:,} columns, and {first.response!r} holds in only {nobs:,} "
            "observations, which leaves too few to estimate the scale."
        )
    encoder, n, selected = outcome.encoder, len(first.y), first.y == 1
    variables = source.variables(source.formula.expressions)
    values, gaps = {}, []
    for e, transform in encoder.transforms.items():
        column = (
            variables[e.label] if e.code is None else learn(e, variables, source.table.index)[1]
        )
        values[e], gap = _usable(transform, replace(column, values=sample.of(column.values)))
        gaps.append(gap)
    X, offset = encoder.matrix(values, n), encoder.offset(values)
    given = None
    if options.offset is not None:
        given = sample.of(numbers_per_row(source.table, "offset", options.offset))
        offset = given if offset is None else offset + given
        gaps.append(~np.isfinite(given))
    if (unknown := any_of(gaps)) is not None:
        X[unknown] = np.nan
    y = np.full(n, np.nan)
    y[selected] = outcome.y
    own = {
        name: replace(column, values=np.array(sample.of(column.values)))
        for name, column in variables.items()
        if name not in first.variables
    }
    return TwoPartDesign.joined(
        name,
        first,
        outcome,
        X=X,
        y=y,
        offset=offset,
        offset_option=options.offset if isinstance(options.offset, str) else given,
        variables={name: (own | dict(first.variables))[name] for name in variables}
        | dict(first.variables),
    )


def _usable(transform: Transform, column: Column) -> tuple[Column, Bools]:
    """A column with any value in place of each that the selected rows give no meaning, and those.

    They are missing or infinite, as the logarithm of zero is, or of a level that no such row has.
    """
    if column.kind != "factor":
        unknown = ~np.isfinite(column.values).reshape(len(column.values), -1).all(axis=1)
        return (column.missing_where(unknown) if unknown.any() else column), unknown
    try:
        known = with_levels(column, transform.levels)
    except UnknownLevelError as error:
        known = with_levels(column.missing_where(error.rows), transform.levels)
    return replace(known, values=np.maximum(known.values, 0)), known.values < 0

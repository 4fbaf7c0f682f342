"""Designs with a censored, interval or truncated response, however the user states it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.messages import in_rows
from pyrobcens.core.sampling import WeightType
from pyrobcens.data.build import RowOptions, Sample, assemble, choose_rows, encode
from pyrobcens.data.censoring.labtext import read_lab_cells
from pyrobcens.data.censoring.response import Censoring, Limit
from pyrobcens.data.censoring.sides import Side, check_order, check_ties, inferred_limit, read_side
from pyrobcens.data.columns import opened, require_finite
from pyrobcens.data.design import Design
from pyrobcens.data.formula.parsing import Formula, parse
from pyrobcens.data.source import Response, Source, any_of, open_source
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.errors import DataError, NoEstimateError


@dataclass(frozen=True, kw_only=True)
class LimitOptions:
    """The options that say where a response is censored."""

    left: PerRow = None
    right: PerRow = None
    left_censored: PerRow = None
    right_censored: PerRow = None

    @property
    def values(self) -> tuple[PerRow, ...]:
        return self.left, self.right, self.left_censored, self.right_censored


def build_censored_design(
    formula: str | None,
    data: Frame,
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    options: RowOptions,
    limits: LimitOptions,
    log: bool = False,
    scale_formula: str | None = None,
    robust: bool = False,
) -> Design:
    """A response that is censored by limits, by flags, or by cells such as ``<0.5``.

    `log` says that the model is linear in the logarithm of the response.
    """
    source = open_source(
        formula, data, X, y, intercept=intercept, options=options.values + limits.values
    )
    response, below, above = _read_response(source)
    name, table = response.expression.label, source.table
    left = read_side(table, "left", limits.left, limits.left_censored, below)
    right = read_side(table, "right", limits.right, limits.right_censored, above)
    marked = any_of([left.marked, right.marked])
    missing = response.missing()
    if marked is not None and missing is not None and response.expression.code is None:
        missing = missing & ~marked  # a row marked as censored needs a limit, not a value
    gaps = {name: missing} | left.gaps | right.gaps
    scale = _parse_scale(scale_formula, source)
    sample = choose_rows(source, options, gaps, scale)

    left, right, index = left.on(sample.rows), right.on(sample.rows), sample.index
    check_order(left, right, index)
    recorded = response.values(sample.rows, index)
    values = recorded.copy()
    at_left, at_right = (side.censor(recorded, values, name, index) for side in (left, right))
    if (at_left & at_right).any():
        rows = in_rows(index, at_left & at_right)
        raise DataError(f"{name!r} is both left- and right-censored in {rows}.")
    require_finite(values, name, index)
    lower, upper = np.where(at_left, -np.inf, values), np.where(at_right, np.inf, values)
    censoring = Censoring(lower, upper, left.limit(lower, upper), right.limit(lower, upper))
    if not (at_left.any() or at_right.any()):
        check_ties(values, name, left, right)
    return _finish(source, sample, name, values, censoring, log, scale, robust)


def build_interval_design(
    formula: str | None,
    data: Frame,
    X: Any,
    y: Any,
    *,
    intercept: bool,
    options: RowOptions,
    log: bool,
    scale_formula: str | None,
) -> Design:
    """A response given as two ends, of which a blank or infinite one is open."""
    source = open_source(
        formula, data, X, y, intercept=intercept, options=options.values, responses=2
    )
    ends = [source.response(0), source.response(1)]
    name = " + ".join(end.expression.label for end in ends)
    lower, upper = (
        _end(end, s * np.inf, source.table.index) for end, s in zip(ends, (-1, 1), strict=True)
    )
    unknown = (lower == -np.inf) & (upper == np.inf)
    scale = _parse_scale(scale_formula, source)
    sample = choose_rows(source, options, {name: unknown if unknown.any() else None}, scale)
    lower, upper = sample.of(lower), sample.of(upper)
    if (wrong := (lower > upper) | (lower == np.inf) | (upper == -np.inf)).any():
        raise DataError(
            f"The interval {name!r} is reversed or empty in {in_rows(sample.index, wrong)}. "
            "The low end comes first, and must not exceed the high end."
        )
    if log:
        lower = np.where((lower == 0) & (upper < np.inf), -np.inf, lower)
    one_end = np.where(lower == -np.inf, upper, lower)
    values = np.where(np.isfinite(upper - lower), lower / 2 + upper / 2, one_end)
    censoring = Censoring(
        lower, upper, inferred_limit(-1, lower, upper), inferred_limit(1, lower, upper)
    )
    # A huge end that stands for an open one must not set the centre of the response.
    nearer = np.where(np.abs(lower) < np.abs(upper), lower, upper)
    return replace(_finish(source, sample, name, nearer, censoring, log, scale, False), y=values)


def build_truncated_design(
    formula: str | None,
    data: Frame,
    X: Any,
    y: Any,
    *,
    intercept: bool,
    options: RowOptions,
    limits: LimitOptions,
) -> Design:
    """A fully observed response, from a sample that lacks the rows beyond the limits."""
    if limits.left is None and limits.right is None:
        raise DataError("Say where the sample is truncated: pass left=, right= or both.")
    source = open_source(
        formula, data, X, y, intercept=intercept, options=options.values + limits.values
    )
    response = source.response()
    name = response.expression.label
    left, right = (
        read_side(source.table, "left", limits.left),
        read_side(source.table, "right", limits.right),
    )
    sample = choose_rows(source, options, {name: response.missing()} | left.gaps | right.gaps)
    left, right = left.on(sample.rows), right.on(sample.rows)
    check_order(left, right, sample.index)
    values = response.values(sample.rows, sample.index)
    require_finite(values, name, sample.index)
    _check_truncated(values, name, (left, right), sample.index)
    censoring = Censoring(
        values, values, Limit(left.values, left.column), Limit(right.values, right.column), True
    )
    return _finish(source, sample, name, values, censoring, False, None, False)


def _read_response(source: Source) -> tuple[Response, Bools | None, Bools | None]:
    """The response, and the rows that its own cells mark as below or above a limit."""
    expression, cells = source.responses[0]
    if cells is None or cells.dtype.kind not in "OU":
        return source.response(), None, None
    lab = read_lab_cells(cells, expression.label)
    below, above = (marks if marks.any() else None for marks in (lab.below, lab.above))
    return Response.of_numbers(expression.label, lab.values), below, above


def _end(end: Response, when_open: float, index: pd.Index) -> Floats:
    blank = end.missing()
    rows = np.arange(len(index)) if blank is None else np.flatnonzero(~blank)
    values = np.full(len(index), when_open)
    values[rows] = end.values(rows, index if blank is None else index[rows])
    return opened(values)


def _check_truncated(y: Floats, name: str, sides: tuple[Side, Side], index: pd.Index) -> None:
    for side in sides:
        beyond, at = side.sign * (y - side.values) > 0, y == side.values
        distinct = np.unique(y[:10_000], return_counts=True)[1] if at.sum() > 2 else at[:1]
        piled = at.sum() > 2 and at[:10_000].sum() > 2 * np.sort(distinct)[-2:][0] + 2
        if beyond.any() or piled:
            where, rows = ("beyond", beyond) if beyond.any() else ("exactly at", at)
            raise DataError(
                f"{name!r} lies {where} the {side.name} limit in "
                f"{in_rows(index, rows)}, but a truncated sample has "
                "no such rows. Remove them, or use tobit if they are censored."
            )


def _parse_scale(scale_formula: str | None, source: Source) -> Formula | None:
    if scale_formula is None:
        return None
    parsed = parse(scale_formula, source.table.names) if isinstance(scale_formula, str) else None
    if parsed is None or parsed.responses or parsed.offsets:
        raise DataError("scale_formula takes terms only, as in '~ group + log(x)'.")
    return parsed


def _finish(
    source: Source,
    sample: Sample,
    name: str,
    y: Floats,
    censoring: Censoring,
    log: bool,
    scale: Formula | None,
    robust: bool,
) -> Design:
    if log and y.min() <= 0:
        raise DataError(
            f"{name!r} or its limit is zero or negative in {in_rows(sample.index, y <= 0)}, and "
            "so has no logarithm. Censor such rows at a positive detection limit, or choose a "
            "distribution on the response's own scale."
        )
    for side in ("left", "right"):
        if censoring.counts[side] == len(y):
            dropped = len(source.table.index) - len(y)
            raise NoEstimateError(
                f"Every row is censored on the {side} (all {len(y):,}), so no estimate exists. "
                f"Check the {side} limit and the units of {name!r}."
                + f" {dropped:,} rows were dropped for a missing value or limit."
                * bool(dropped)
            )
    design = assemble(source, sample, name, y, np.log(y) if log else y, robust=robust)
    scale_model = None if scale is None else encode(scale, sample, robust=False)[0]
    if scale_model is not None and scale_model.basis.constant is None:
        raise DataError("scale_formula needs its intercept: without it the fit depends on units.")
    return replace(design, censoring=censoring, scale_model=scale_model)


WEIGHT_TYPES: tuple[WeightType, ...] = ("frequency", "sampling")

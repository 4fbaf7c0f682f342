"""Designs with a censored, interval or truncated response, however the user states it.

Each builder reads the two ends of every row's response, leaves out the rows that lack one or carry
no information, and hands a `Censoring` to `_finish`.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.messages import in_rows
from pyrobcens.core.sampling import WeightType
from pyrobcens.data.build import RowOptions, Sample, assemble, choose_rows, encode
from pyrobcens.data.censoring.entry import Entry, last_known
from pyrobcens.data.censoring.marks import Marks
from pyrobcens.data.censoring.recorded import Recorded, evaluated, read_recorded
from pyrobcens.data.censoring.response import Censoring, Limit, Status
from pyrobcens.data.censoring.rules import censor, check_blanks, sides_on
from pyrobcens.data.censoring.sides import Side, inferred_limit, read_side
from pyrobcens.data.censoring.ties import reaches
from pyrobcens.data.columns import any_of, opened, require_finite
from pyrobcens.data.design import Design
from pyrobcens.data.formula.parsing import Formula, parse
from pyrobcens.data.source import Source, open_source
from pyrobcens.data.table import Frame, PerRow, Table
from pyrobcens.errors import DataError, NoEstimateError

WEIGHT_TYPES: tuple[WeightType, ...] = ("frequency", "sampling")

# What changes the scale of an interval's end, as opposed to shifting it.
_RESCALING = re.compile(r"\b(?:log\w*|sqrt|exp\w*)(?=\()|[/^] ?[\d.e]+|\*\* ?[\d.]+")


@dataclass(frozen=True, kw_only=True)
class LimitOptions:
    """The options that say where a response is censored."""

    left: PerRow = None
    right: PerRow = None
    left_censored: PerRow = None
    right_censored: PerRow = None
    entry: PerRow = None

    @property
    def values(self) -> tuple[PerRow, ...]:
        return self.left, self.right, self.left_censored, self.right_censored, self.entry

    def sides(self, table: Table, marks: list[Marks]) -> list[Side]:
        limits = {Status.LEFT: self.left, Status.RIGHT: self.right}
        return [read_side(table, side, limit, marks) for side, limit in limits.items()]

    @property
    def flags(self) -> dict[Status, PerRow]:
        flags = {Status.LEFT: self.left_censored, Status.RIGHT: self.right_censored}
        return {side: given for side, given in flags.items() if given is not None}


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
        formula,
        data,
        X,
        y,
        intercept=intercept,
        options=options.values + limits.values,
        further=[scale_formula],
    )
    recorded, scale = read_recorded(source, limits.flags), _parse_scale(scale_formula, source)
    left, right = sides = limits.sides(source.table, recorded.marks)
    check_blanks(recorded, sides, source, log=log)
    gaps = {recorded.name: recorded.blank} | left.gaps() | right.gaps()
    gaps[f"{recorded.name} (censored at zero)"] = _unbounded(recorded, left, right, log)
    if entry := Entry.read(source.table, limits.entry, log=log):
        gaps |= entry.gaps(recorded.name, _as_censored(recorded.y, sides))
    sample = choose_rows(source, options, gaps, scale)
    values, censoring = censor(recorded, sides, sample)
    if entry:
        censoring = entry.added_to(censoring, sample, recorded.name, recorded.response)
    return _finish(source, sample, recorded.name, values, censoring, log, scale, robust)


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
    entry: PerRow = None,
) -> Design:
    """A response given as two ends, of which a blank or infinite one is open."""
    source = open_source(
        formula,
        data,
        X,
        y,
        intercept=intercept,
        options=(*options.values, entry),
        responses=2,
        further=[scale_formula],
    )
    lower, upper = _read_ends(source, log)
    name = " + ".join(expression.label for expression, _ in source.responses)
    unbounded = (lower == -np.inf) & (upper == np.inf)
    scale = _parse_scale(scale_formula, source)
    gaps = {name: unbounded if unbounded.any() else None}
    if entries := Entry.read(source.table, entry, log=log):
        gaps |= entries.gaps(name, last_known(lower, upper))
    sample = choose_rows(source, options, gaps, scale)
    lower, upper = sample.of(lower), sample.of(upper)
    if (wrong := ~(lower <= upper) | (lower == np.inf) | (upper == -np.inf)).any():
        raise DataError(
            f"The interval {name!r} is reversed or empty in {in_rows(sample.index, wrong)}. "
            "The low end comes first, and must not exceed the high end. Under a logarithm the "
            "high end must be positive: for a nondetect it is the detection limit."
        )
    one_end = np.where(lower == -np.inf, upper, lower)
    values = np.where(np.isfinite(upper - lower), lower / 2 + upper / 2, one_end)
    left, right = (inferred_limit(side, lower, upper) for side in (Status.LEFT, Status.RIGHT))
    censoring = Censoring.between(lower, upper, left, right)
    if entries:
        censoring = entries.added_to(censoring, sample, name, source.response(1))
    # A huge end that stands for an open one must not set the centre of the response.
    nearer = np.where(np.abs(lower) < np.abs(upper), lower, upper)
    return replace(_finish(source, sample, name, nearer, censoring, log, scale), y=values)


def build_truncated_design(
    formula: str | None,
    data: Frame,
    X: Any,
    y: Any,
    *,
    intercept: bool,
    options: RowOptions,
    limits: LimitOptions,
    log: bool = False,
    scale_formula: str | None = None,
) -> Design:
    """A fully observed response, from a sample that lacks the rows beyond the limits."""
    if limits.left is None and limits.right is None:
        raise DataError("Say where the sample is truncated: pass left=, right= or both.")
    source = open_source(
        formula,
        data,
        X,
        y,
        intercept=intercept,
        options=options.values + limits.values,
        further=[scale_formula],
    )
    response = source.response()
    recorded = Recorded(response, evaluated(response, source.table.index), response.missing())
    name, index = recorded.name, source.table.index
    left, right = sides_on(recorded, limits.sides(source.table, []), None, index, truncated=True)
    gaps = {name: recorded.blank} | left.gaps() | right.gaps()
    for side in (left, right):
        if not side.decides:
            continue
        # The model gives a value at the limit no probability, so such a row is not in the sample.
        at = reaches(recorded.y, side.values, side.status)
        if at.any():
            at &= reaches(recorded.y, side.values, Status(-side.status)) & np.isfinite(side.values)
        gaps[f"{name} (at the {side.name} limit)"] = at if at.any() else None
    scale = _parse_scale(scale_formula, source)
    sample = choose_rows(source, options, gaps, scale)
    values, left, right = sample.of(recorded.y).copy(), left.on(sample.rows), right.on(sample.rows)
    for side in (left, right):
        if (beyond := side.beyond(values, side.values)).any():
            raise DataError(
                f"{name!r} lies beyond the {side.name} limit in {in_rows(sample.index, beyond)}, "
                "but a truncated sample has no such rows. Check the limit; use tobit if they are "
                "censored; or remove them, to truncate the sample there."
            )
    require_finite(values, name, sample.index)
    ends = Limit(left.values, left.column), Limit(right.values, right.column)
    censoring = Censoring.between(values, values, *ends, truncated=True)
    return _finish(source, sample, name, values, censoring, log, scale)


def _as_censored(y: Floats, sides: list[Side]) -> Floats:
    """The response, with values beyond a limit that decides the censoring moved to it."""
    for side in sides:
        if side.decides:
            y = np.where(side.beyond(y, side.values), side.values, y)
    return y


def _unbounded(recorded: Recorded, left: Side, right: Side, log: bool) -> Bools | None:
    """The rows that are marked as beyond a value that every response is beyond, such as time 0."""
    y, transformed = recorded.y, recorded.response.expression.code is not None
    found = []
    if right.marked is not None and (log or transformed):
        found.append(right.marked & (y == (0 if log else -np.inf)))
    if left.marked is not None and transformed:
        found.append(left.marked & (y == np.inf))
    return any_of(rows for rows in found if rows.any())


def _read_ends(source: Source, log: bool) -> tuple[Floats, Floats]:
    """The ends of every row's interval, infinite where they are open."""
    low, high = source.response(0), source.response(1)
    first, second = low.expression, high.expression
    steps = [[] if e.code is None else _RESCALING.findall(e.label) for e in (first, second)]
    if steps[0] != steps[1] and not low.inputs.keys() & high.inputs.keys():
        raise DataError(
            f"The ends {first.label!r} and {second.label!r} are on different scales. Transform "
            "both alike or, if their columns do differ in scale, compute the ends as columns first."
        )
    ends = []
    for end, when_open in ((low, -np.inf), (high, np.inf)):
        values, blank = opened(evaluated(end, source.table.index)), end.missing()
        ends.append(values if blank is None else np.where(blank, when_open, values))
    lower, upper = ends
    return np.where((lower <= 0) & (upper > 0), -np.inf, lower) if log else lower, upper


def _parse_scale(scale_formula: str | None, source: Source) -> Formula | None:
    if scale_formula is None:
        return None
    names, reserved = source.table.names, source.reserved
    parsed = parse(scale_formula, names, reserved) if isinstance(scale_formula, str) else None
    if parsed is None or parsed.responses or parsed.offsets:
        raise DataError("scale_formula takes terms only, as in '~ group + log(x)'.")
    explained = {name for e in source.formula.expressions for name in e.variables}
    response = {name for e, _ in source.responses for name in e.variables} - explained
    if named := [name for e in parsed.expressions for name in e.variables if name in response]:
        raise DataError(
            f"scale_formula names {named[0]!r}, which is the response. The scale can depend only "
            "on predictors; if the spread grows with the level, try dist='lognormal'."
        )
    return parsed


def _finish(
    source: Source,
    sample: Sample,
    name: str,
    y: Floats,
    censoring: Censoring,
    log: bool = False,
    scale: Formula | None = None,
    robust: bool = False,
) -> Design:
    if log and y.min() <= 0:
        raise DataError(
            f"{name!r} or its limit is zero or negative in {in_rows(sample.index, y <= 0)}, and "
            "so has no logarithm. Censor such rows at a positive limit (left= in tobit), such as "
            "the detection limit or the shortest time that can be recorded; or choose a "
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
    further = {} if scale is None else {"scale": encode(scale, sample, robust=False)[0]}
    if further and further["scale"].basis.constant is None:
        raise DataError("scale_formula needs its intercept: without it the fit depends on units.")
    return replace(design, censoring=censoring, further=further)

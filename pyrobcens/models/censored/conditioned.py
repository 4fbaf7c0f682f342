"""A censored design as the rows that its solver works on, in conditioned coordinates."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import Family
from pyrobcens.core.rows import ArrayRows, Rows
from pyrobcens.data.censoring.response import Status, status_of
from pyrobcens.data.design import Design, censoring_of
from pyrobcens.models.censored.likelihood import (
    END,
    ENTRY,
    SCALE_COLUMNS,
    STATUS,
    TOP,
    WIDTH,
    Likelihood,
    RowModel,
)
from pyrobcens.models.censored.limits import RowLimits


def row_model(design: Design, family: Family) -> RowModel:
    return RowModel(
        family.distribution,
        None if family.scale is None else family.scale / design.basis.y_unit,
        design.scale_model is not None,
        censoring_of(design).truncated,
        censoring_of(design).entry is not None,
    )


def censored_rows(design: Design, family: Family) -> ArrayRows:
    """All the rows, in their order and with their clusters."""
    rows = _rows(design, family).with_columns(**design.sampling.columns)
    return replace(rows, constant=design.basis.conditioned_constant)


def likelihood_of(design: Design, family: Family, stands_for: Floats | None = None) -> Likelihood:
    """The likelihood, with the rows gathered by status.

    If the rows are a sample, each `stands_for` so many.
    """
    rows, model, groups = _rows(design, family), row_model(design, family), dict[Status, Rows]()
    if stands_for is not None:
        rows = rows.with_columns(weights=rows.weighted(stands_for))
    codes, columns = rows[STATUS], {k: v for k, v in rows.columns.items() if k != STATUS}
    rows = replace(rows, factors=tuple(factor.codes for factor in design.factors), columns=columns)
    for status in Status:
        (found,) = (codes == status.value).nonzero()
        if len(found):
            is_read_once = status is Status.EXACT and model.has_squares and not model.scale_formula
            is_copied = design.has_room_for_copy and not is_read_once
            gather = rows.matrix.take if is_copied else rows.matrix.subset
            groups[status] = rows.beside(gather(found), found)
    return Likelihood(model, groups)


def conditioned_limits(design: Design, family: Family) -> RowLimits:
    censoring = censoring_of(design)

    def of(limit: Floats | float) -> Floats:
        return _conditioned(design, family, np.broadcast_to(limit, len(design.y)))

    left, right = (
        None if v is None else of(v) for v in (censoring.left.values, censoring.right.values)
    )
    ends = censoring.brackets()
    return RowLimits(left, right, None if ends is None else [(of(a), of(b)) for a, b in ends])


def _conditioned(design: Design, family: Family, values: Floats) -> Floats:
    values = family.transform(values)
    return design.basis.response(values if design.offset is None else values - design.offset)


def _rows(design: Design, family: Family) -> ArrayRows:
    """With X deferred: callers gather it, or pass over it only a few times."""
    censoring, conditioned = censoring_of(design).after_entry, partial(_conditioned, design, family)
    (lower, upper), status = censoring.ends, censoring.status
    if censoring.truncated:
        limits = (censoring.left.values, censoring.right.values)
        lower, upper = (np.broadcast_to(np.asarray(limit), len(design.y)) for limit in limits)
        lower = np.where(lower <= 0, -np.inf, lower) if family.log else lower
        limited = np.isfinite(lower) | np.isfinite(upper)
        status = np.where(limited, status_of(lower, upper), Status.EXACT).astype(np.int8)
    columns: dict[str, Any] = {STATUS: status}
    has_intervals = (status == Status.INTERVAL.value).any()
    if has_intervals or censoring.truncated:
        columns[END] = conditioned(np.where(status == Status.LEFT.value, upper, lower))
    if has_intervals:
        with np.errstate(invalid="ignore"):  # rows with an open end have no width
            width = np.log1p((upper - lower) / lower) if family.log else upper - lower
        columns |= {TOP: conditioned(upper), WIDTH: width / design.basis.y_unit}
    if censoring.entry is not None:
        columns[ENTRY] = conditioned(censoring.entry)
    if design.scale_model is not None:
        columns[SCALE_COLUMNS] = design.scale_model.basis.columns(design.scale_model.X)
    y = conditioned(design.y)
    if has_intervals and not censoring.truncated:
        y = np.where(status == Status.INTERVAL.value, columns[END] + columns[WIDTH] / 2, y)
    X, weights = design.basis.matrix(design.X, deferred=True), design.sampling.case_weights
    return ArrayRows(X, y, weights, basis=design.basis, columns=columns)

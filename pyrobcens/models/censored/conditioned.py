"""A censored design in the conditioned coordinates that its solvers work in."""

from functools import partial

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import Family
from pyrobcens.data.censoring.response import Censoring, Status
from pyrobcens.data.design import Design, censoring_of
from pyrobcens.models.censored.contributions import Span
from pyrobcens.models.censored.likelihood import Bounds, CensoredProblem
from pyrobcens.models.censored.limits import RowLimits


def censored_problem(design: Design, family: Family) -> CensoredProblem:
    censoring, scale_model = censoring_of(design), design.scale_model
    truncation = None
    if censoring.truncated:
        limits = (censoring.left.values, censoring.right.values)
        left, right = (np.broadcast_to(np.asarray(limit), len(design.y)) for limit in limits)
        truncation = _bounds(
            design, family, Censoring(left, right, censoring.left, censoring.right)
        )
    return CensoredProblem(
        design.X,
        design.basis,
        _bounds(design, family, censoring),
        family.distribution,
        design.sampling.case_weights,
        None if family.scale is None else family.scale / design.basis.y_unit,
        None if scale_model is None else scale_model.basis.columns(scale_model.X),
        truncation,
    )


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


def _bounds(design: Design, family: Family, censoring: Censoring) -> Bounds:
    conditioned = partial(_conditioned, design, family)
    lower, upper, status = censoring.lower, censoring.upper, censoring.status
    if censoring is design.censoring and not censoring.counts["interval"]:
        return Bounds(conditioned(design.y), status)
    y = conditioned(np.where(status == Status.LEFT.value, upper, lower))
    with np.errstate(invalid="ignore"):  # rows with an open end have no width
        width = np.log1p((upper - lower) / lower) if family.log else upper - lower
    return Bounds(y, status, Span(conditioned(upper), width / design.basis.y_unit))

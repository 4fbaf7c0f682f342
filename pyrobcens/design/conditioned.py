"""A censored design in the conditioned coordinates that its solvers work in."""

import numpy as np

from pyrobcens.design.censoring import Censoring
from pyrobcens.design.core import Design
from pyrobcens.maths.arrays import Floats
from pyrobcens.maths.contributions import Span, Status
from pyrobcens.maths.distributions import Family
from pyrobcens.solvers.likelihood import Bounds, CensoredProblem


def censoring_of(design: Design) -> Censoring:
    assert design.censoring is not None, "this design has no censored response"
    return design.censoring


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
        family.law,
        design.sampling.case_weights,
        None if family.scale is None else family.scale / design.basis.y_unit,
        None if scale_model is None else scale_model.basis.columns(scale_model.X),
        truncation,
    )


def _bounds(design: Design, family: Family, censoring: Censoring) -> Bounds:
    def conditioned(values: Floats) -> Floats:
        values = family.transform(values)
        return design.basis.response(values if design.offset is None else values - design.offset)

    lower, upper, status = censoring.lower, censoring.upper, censoring.status
    if censoring is design.censoring and not censoring.counts["interval"]:
        return Bounds(conditioned(design.y), status)
    y = conditioned(np.where(status == Status.LEFT.value, upper, lower))
    with np.errstate(invalid="ignore"):  # rows with an open end have no width
        width = np.log1p((upper - lower) / lower) if family.log else upper - lower
    return Bounds(y, status, Span(conditioned(upper), width / design.basis.y_unit))

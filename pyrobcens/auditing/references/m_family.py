"""References for least squares and the M, GM, S and MM estimators."""

from dataclasses import replace
from typing import Any

import numpy as np

from pyrobcens.auditing.reference import (
    NoReference,
    Reference,
    common_answer,
    common_data,
    common_options,
    written_out,
)
from pyrobcens.maths.arrays import Floats
from pyrobcens.maths.loss_options import m_loss, mm_loss, s_loss
from pyrobcens.maths.losses import BoundedLoss, Loss
from pyrobcens.maths.weighted import weighted
from pyrobcens.results.base import Results
from pyrobcens.results.linear import LeastSquaresResults
from pyrobcens.results.robust_m import GMResults, HighBreakdownResults, MResults
from pyrobcens.solvers.lav import fit_lav


def least_squares(fit: LeastSquaresResults) -> Reference:
    data, ours = common_data(fit), common_answer(fit)
    if fit.design.sampling.weight_type == "sampling":
        data["w"] = data["w"] / data["w"].mean()
    if fit.scale:
        ours["scale"] = fit.scale
        if _r_sees_the_constant(fit):
            ours["rsquared"] = fit.rsquared
    return Reference(
        title="stats::lm",
        fit="fit_lm",
        data=data,
        options=common_options(fit),
        ours=ours,
        names=fit.design.names,
    )


def m(fit: MResults) -> Reference:
    loss, fixed = fit.loss, fit.options["scale_rule"] == "fixed"
    data, ours = common_data(fit), _answer(fit)
    if isinstance(fit, GMResults):
        data["mallows"] = fit.leverage_weights.to_numpy()
    data, ours = written_out(fit, data, ours)
    in_mass = loss.name in ("huber", "bisquare", "hampel")
    options = common_options(fit) | {
        "psi": loss.name,
        "tuning": _unless_default(loss, m_loss(loss.name)) if in_mass else loss.constants,
    }
    unchecked = {}
    if "mallows" in data:
        unchecked["leverage weights"] = "R is given ours, having no function for them."
    if fixed:
        ours["initial_coef"] = _lav_start(fit)
        if data.keys() & {"w", "mallows"}:
            options["fixed_scale"] = ours.pop("scale")
            unchecked["scale"] = "R is given ours, having no weighted form of the fixed scale."
    name = "fixed_m" if fixed else "rlm"
    return Reference(
        title="rq, then weighted least squares in R" if fixed else "MASS::rlm",
        fit=f"fit_{name}",
        restart=f"restart_{name}",
        objective="objective_fixed_m" if fixed else None,
        may_tie=fixed or isinstance(loss, BoundedLoss),
        data=data,
        options=options,
        ours=ours,
        names=fit.design.names,
        unchecked=unchecked,
    )


def high_breakdown(fit: HighBreakdownResults) -> Reference:
    loss, initial = fit.loss, fit.initial or fit
    assert isinstance(initial, HighBreakdownResults)
    options = common_options(fit) | {
        "s_only": fit.estimator == "s",
        "setting": fit.options.get("setting"),
        "psi": loss.name,
        "tuning_chi": _unless_default(initial.loss, s_loss(loss.name)[0]),
        "tuning_psi": _unless_default(loss, mm_loss(loss.name)),
        "b": fit.options["breakdown"],
    }
    ours = _answer(fit) | {"objective": initial.objective}
    # An exact fit takes no M step, so its own coefficients must make the scale zero.
    if initial is not fit and fit.scale:
        ours |= {"initial_coef": initial.params.to_numpy(), "initial_scale": initial.scale}
        ours["rho"] = fit.objective
        # For other losses lmrob's R2 rests on a crude integral, and it ignores weights.
        precise = fit.design.sampling.weight_type == "precision"
        if options["tuning_psi"] is None and not precise and _r_sees_the_constant(fit):
            ours["rsquared"], options["rsquared"] = fit.rsquared, True
    data, ours = written_out(fit, common_data(fit), ours)
    if "w" in data:
        raise NoReference("lmrob takes no sampling weights, nor frequencies but as repeated rows.")
    return Reference(
        title="robustbase::lmrob",
        fit="fit_lmrob",
        restart="restart_lmrob",
        objective="objective_lmrob",
        may_tie=fit.scale == 0,
        data=data,
        options=options,
        ours=ours,
        names=fit.design.names,
    )


def _answer(fit: MResults) -> dict[str, Any]:
    weights = {"weights": fit.robustness_weights.to_numpy()} if fit.scale else {}
    return common_answer(fit) | {"scale": fit.scale} | weights


def _lav_start(fit: MResults) -> Floats:
    """The LAV fit that fixed the scale. It need not be unique, so R must be able to take ours."""
    problem = fit.design.problem()
    if isinstance(fit, GMResults):
        problem = replace(problem, weights=weighted(fit.mallows_weights, problem.weights))
    return fit.design.basis.coefficients(fit_lav(problem).coef)


def _unless_default(loss: Loss, default: Loss) -> tuple[float, ...] | None:
    """R is left to supply its own default constants, so that ours are checked too."""
    return None if loss == default else loss.constants


def _r_sees_the_constant(fit: Results) -> bool:
    """R centres an R2 only about an intercept, and we about any constant in the model."""
    return fit.design.basis.constant is None or bool(np.all(fit.design.X[:, 0] == 1))

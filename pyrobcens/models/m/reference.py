"""The comparison of M and GM with R."""

from dataclasses import replace
from typing import Any

from pyrobcens.auditing.reference import (
    NoReference,
    Reference,
    common_answer,
    common_data,
    common_options,
    written_out,
)
from pyrobcens.core.arrays import Floats
from pyrobcens.core.linalg import weighted
from pyrobcens.core.losses.families import BoundedLoss, Loss
from pyrobcens.core.losses.options import m_loss
from pyrobcens.models.m.results import GMResults, MResults
from pyrobcens.models.quantile.lav_solver import fit_lav

_ANCHOR_EFFICIENCY = 0.95


def m(fit: MResults) -> Reference:
    loss, fixed = fit.loss, fit.options["scale_rule"] == "fixed"
    data, ours = common_data(fit), robust_answer(fit)
    if fit.scale:
        ours["rho"] = fit.objective
    if isinstance(fit, GMResults):
        data["mallows"] = fit.leverage_weights.to_numpy()
    data, ours = written_out(fit, data, ours)
    in_mass = loss.name in ("huber", "bisquare", "hampel")
    options = common_options(fit) | {
        "psi": loss.name,
        "median_scale": not fixed,
        "constants": loss.constants,
        "anchor_tuning": anchor_tuning(loss),
        "tuning": unless_default(loss, m_loss(loss.name)) if in_mass else loss.constants,
    }
    unchecked = {}
    if "mallows" in data:
        unchecked["leverage weights"] = "R is given ours, having no function for them."
    if fixed:
        ours["initial_coef"] = _lav_start(fit)
    name = "fixed_m" if fixed else "rlm"
    return Reference(
        title="rq, then weighted least squares in R" if fixed else "MASS::rlm",
        fit=f"fit_{name}",
        restart=f"restart_{name}",
        objective="objective_fixed_m" if fixed else None,
        may_tie=fixed,
        several_roots=isinstance(loss, BoundedLoss),
        data=data,
        options=options,
        ours=ours,
        names=fit.design.names,
        unchecked=unchecked,
    )


def robust_answer(fit: MResults) -> dict[str, Any]:
    weights = {"weights": fit.robustness_weights.to_numpy()} if fit.scale else {}
    return common_answer(fit) | {"scale": fit.scale} | weights


def _lav_start(fit: MResults) -> Floats:
    """The LAV fit that fixed the scale. It need not be unique, so R must be able to take ours."""
    rows = fit.design.rows()
    if isinstance(fit, GMResults):
        rows = replace(rows, weights=weighted(fit.leverage_weights.to_numpy(), rows.weights))
    return fit.design.basis.coefficients(fit_lav(rows).coef)


def anchor_tuning(loss: Loss) -> tuple[float, ...]:
    """The constants of the wide loss on which an inefficient fit's inference is anchored."""
    return loss.with_efficiency(_ANCHOR_EFFICIENCY).constants


def unless_default(loss: Loss, default: Loss) -> tuple[float, ...] | None:
    """R is left to supply its own default constants, so that ours are checked too."""
    return None if loss == default else loss.constants


def rreg(fit: MResults) -> Reference:
    raise NoReference("rreg is Stata's procedure, and R has no function that computes it.")


REFERENCES = {"m": m, "gm": m, "rreg": rreg}

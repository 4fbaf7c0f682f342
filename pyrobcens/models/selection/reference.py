"""References for `heckman` and `hurdle`."""

from typing import Any

import numpy as np

from pyrobcens.auditing.reference import (
    NoReference,
    Reference,
    common_answer,
    common_data,
    common_options,
)
from pyrobcens.core.arrays import Floats
from pyrobcens.data.design import censoring_of
from pyrobcens.models.selection.heckman_results import HeckmanResults
from pyrobcens.models.selection.hurdle_results import HurdleResults
from pyrobcens.models.selection.results import TwoPartResults
from pyrobcens.results.base import Results

# R climbs from each of these correlations.
_STARTS = np.array([0.0, -0.8, 0.8])
# The index of a separated row: its chance is one, and the density there does not underflow.
_CERTAIN = 25.0


def heckman(fit: Results) -> Reference:
    if not isinstance(fit, HeckmanResults):
        raise NoReference("This equation was fitted with the outcome's. Audit the whole fit.")
    described = _described(fit, {"starts": _STARTS})
    if fit.options["method"] == "two-step":
        return Reference(title="glm and lm in two steps", fit="fit_two_steps", **described)
    return Reference(
        title="the likelihood maximised in R",
        fit="fit_heckman",
        restart="restart_heckman",
        objective="objective_heckman",
        **described,
    )


def hurdle(fit: HurdleResults) -> Reference:
    truncated = censoring_of(fit.design.outcome).truncated
    options = {"law": "gaussian", "log": fit.family.log, "truncated": truncated}
    described = _described(fit, options | {"scale_formula": False})
    limit = np.asarray(censoring_of(fit.design).left.values)
    described["data"]["left"] = np.broadcast_to(limit, len(fit.design.y))
    return Reference(
        title="the likelihood maximised in R",
        fit="fit_hurdle",
        restart="restart_hurdle",
        objective="objective_hurdle",
        **described,
    )


def _described(fit: TwoPartResults, options: dict[str, Any]) -> dict[str, Any]:
    """If the probit is separated, R fits the columns that its other rows determine."""
    design, probit, unchecked = fit.design, fit._first_fit, {}
    selected, data = design.selected, common_data(fit)
    filled = np.where(selected, np.arange(len(selected)), selected.argmax())
    data |= {name: data[name][filled] for name in ("X", "y", "offset") if name in data}
    data |= {"lower": np.where(selected, design.y, -np.inf), "upper": data["y"]}
    data |= {"Z": probit.design.X, "certain": np.zeros(len(selected))}
    ours = common_answer(fit) | {"scale": fit.scale}
    if (separation := probit._separation) is not None:
        data["Z"] = data["Z"][:, separation.free[0].kept] * ~separation.rows[:, None]
        data["certain"] = _CERTAIN * (2 * selected - 1) * separation.rows
        reason = "Some of its rows are separated. R refitted it to the others."
        unchecked["the probit's standard errors and infinite coefficients"] = reason
    shown = (probit._remainder or probit).params.add_prefix(f"{design.first_name}: ")
    further = shown.to_dict() | ({"rho": fit.rho} if isinstance(fit, HeckmanResults) else {})
    ours["further"] = np.array(list(further.values()))
    if hasattr(fit, "llf"):
        ours["loglik"] = fit.llf
    if fit.covariance.exists:
        errors = fit.tidy_scale().std_error.to_numpy()
        ours |= {"cov": _outcome_covariance(fit), "scale_se": errors[:1] / fit.scale}
        if separation is None:
            ours["further_se"] = np.append(probit.bse, errors[1:2])
    return {
        "data": data,
        "options": common_options(fit) | options,
        "ours": ours,
        "names": design.names,
        "scale_names": ("sigma",),
        "further_names": tuple(further),
        "unchecked": unchecked,
    }


def _outcome_covariance(fit: TwoPartResults) -> Floats:
    """That of the outcome's coefficients and the log scale."""
    p = len(fit._coef)
    return fit.covariance.of(fit._jacobian[[*range(p), p + len(fit._probit._coef)]])


REFERENCES = {"heckman": heckman, "hurdle": hurdle}

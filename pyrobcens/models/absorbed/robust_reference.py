"""The comparison of M and MM fits with absorbed effects with R's solution of their equations."""

from pyrobcens.auditing.reference import NoReference, Reference, common_answer
from pyrobcens.core.losses.families import BoundedLoss
from pyrobcens.models.absorbed.audited import absorbed_data, absorbed_options
from pyrobcens.models.absorbed.robust import AbsorbedRobustResults

_GIVEN = "R is given ours, having no function for them."


def m_equations(fit: AbsorbedRobustResults) -> Reference:
    if not fit.scale:
        raise NoReference("An exact fit has no M step, and R has no function for its start.")
    design, start, data = fit.design, fit._start, absorbed_data(fit)
    if design.sampling.weight_type == "precision":
        data["precision"] = data.pop("w")
    elif design.sampling.case_weights is not None:
        data["w"] = design.sampling.case_weights
    at_start = design.X @ start.coef + design.dummies.expand(start.effects)
    data["start"] = design.y - data.get("offset", 0.0) - at_start
    data |= {"solution": fit.resid.to_numpy(), "kept": fit._kept.astype(float)}
    # Not the weights: two rows of a unit can exchange theirs, and Huber's effects can slide.
    ours = common_answer(fit) | {"rho": fit.objective}
    options = {"psi": fit.loss.name, "constants": fit.loss.constants, "scale": fit.scale}
    return Reference(
        title="reweighted least squares with dummies in R",
        fit="fit_absorbed_m",
        restart="restart_absorbed_m",
        several_roots=isinstance(fit.loss, BoundedLoss),
        data=data,
        options=absorbed_options(fit) | options | {"keep_unit": True},
        ours=ours,
        names=design.names,
        unchecked={"start, scale and bad leverage points": _GIVEN},
    )

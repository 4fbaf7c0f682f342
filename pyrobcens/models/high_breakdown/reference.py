"""The comparison of S and MM with R."""

from pyrobcens.auditing.reference import (
    NoReference,
    Reference,
    common_data,
    common_options,
    r_sees_the_constant,
    written_out,
)
from pyrobcens.core.losses.options import mm_loss, s_loss
from pyrobcens.models.high_breakdown.results import HighBreakdownResults
from pyrobcens.models.m.reference import anchor_tuning, robust_answer, unless_default


def high_breakdown(fit: HighBreakdownResults) -> Reference:
    loss, initial = fit.loss, fit.initial or fit
    assert isinstance(initial, HighBreakdownResults)
    options = common_options(fit) | {
        "s_only": fit.estimator == "s",
        "setting": fit.options.get("setting"),
        "psi": loss.name,
        "tuning_chi": unless_default(initial.loss, s_loss(loss.name)[0]),
        "tuning_psi": unless_default(loss, mm_loss(loss.name)),
        "anchor_tuning": anchor_tuning(loss),
        "restart_on_residuals": fit.scale > 0,
        "b": fit.options["breakdown"],
    }
    ours = robust_answer(fit) | {"objective": initial.objective}
    # An exact fit takes no M step, so its own coefficients must make the scale zero.
    if initial is not fit and fit.scale:
        ours |= {"initial_coef": initial.params.to_numpy(), "initial_scale": initial.scale}
        ours["rho"] = fit.objective
        # For other losses lmrob's R2 rests on a crude integral, and it ignores weights.
        precise = fit.design.sampling.weight_type == "precision"
        if options["tuning_psi"] is None and not precise and r_sees_the_constant(fit):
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


REFERENCES = {"s": high_breakdown, "mm": high_breakdown}

"""The comparison of LTS and LMS with R."""

from pyrobcens.auditing.reference import (
    NoReference,
    Reference,
    common_answer,
    common_data,
    common_options,
    withdraw_errors,
    written_out,
)
from pyrobcens.results.robust import RobustResults


def lts(fit: RobustResults) -> Reference:
    n, p, h = int(fit.nobs), len(fit.params), fit.options["h"]
    constant, reweight = fit.design.basis.constant is not None, fit.options["reweight"]
    in_range = h >= (n + p + 1) // 2 and n > 2 * p
    # ltsReg's corrections of the scale were fitted to regressions with at least one slope.
    has_scale = in_range and p > constant
    if reweight and not has_scale:
        raise NoReference(
            "ltsReg reweights only with a slope, n above 2p, and h of at least (n + p + 1) // 2. "
            "The raw fit, fit.initial, can be audited."
        )
    if not in_range:
        return _lqs(fit, "lts")
    ours, unchecked = common_answer(fit) | {"objective": fit.objective}, {}
    if fit.scale and has_scale:
        ours["scale"] = fit.scale
    elif fit.scale:
        unchecked["scale"] = "ltsReg corrects the scale of a mere location in another way."
    if fit.initial and fit.scale:
        ours |= {"initial_coef": fit.initial.params.to_numpy(), "initial_scale": fit.initial.scale}
    if fit.options["cov"] != "classical":
        unchecked |= withdraw_errors(ours, "ltsReg has only those of cov='classical'.")
    data, ours = written_out(fit, common_data(fit), ours)
    own = {"h": h, "reweight": reweight, "constant": constant, "has_scale": has_scale, "power": 2}
    return Reference(
        title="robustbase::ltsReg",
        fit="fit_ltsreg",
        restart="restart_ltsreg",
        objective="objective_ltsreg",
        may_tie=True,
        # With rare levels ltsReg can draw singular subsets almost without end.
        hangs_after=20 + n * p / 20_000,
        data=data,
        options=common_options(fit) | own,
        ours=ours,
        names=fit.design.names,
        unchecked=unchecked,
    )


def lms(fit: RobustResults) -> Reference:
    return _lqs(fit, "lqs")


def _lqs(fit: RobustResults, method: str) -> Reference:
    ours = common_answer(fit) | {"objective": fit.objective}
    data, ours = written_out(fit, common_data(fit), ours)
    return Reference(
        title="MASS::lqs",
        fit="fit_lqs",
        objective="objective_lqs",
        may_tie=True,
        data=data,
        options=common_options(fit) | {"method": method, "h": fit.options["h"], "power": 2},
        ours=ours,
        names=fit.design.names,
        unchecked={"scale": "lqs has no small-sample correction of its scale."},
    )


REFERENCES = {"lts": lts, "lms": lms}

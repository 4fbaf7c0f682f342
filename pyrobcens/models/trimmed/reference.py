"""The comparison of LTS and LMS with R."""

from dataclasses import replace

from pyrobcens.auditing.reference import (
    Reference,
    common_answer,
    common_data,
    common_options,
    written_out,
)
from pyrobcens.results.robust import RobustResults

# With rare levels ltsReg can draw singular subsets almost without end. It is given these seconds,
# and one more for every so many entries of the design matrix.
_LTSREG_SECONDS, _LTSREG_ENTRIES_A_SECOND = 20, 20_000


def lts(fit: RobustResults) -> Reference:
    n, p = int(fit.nobs), len(fit.params)
    by_lqs = _by_lqs(fit, "lts", "restart_ltsreg")
    if fit.options["h"] < (n + p + 1) // 2 or n <= 2 * p:  # ltsReg refuses these
        return by_lqs
    return replace(
        by_lqs,
        title="robustbase::ltsReg",
        fit="fit_ltsreg",
        hangs_after=_LTSREG_SECONDS + n * p / _LTSREG_ENTRIES_A_SECOND,
    )


def lms(fit: RobustResults) -> Reference:
    return _by_lqs(fit, "lqs", "restart_lms")


def _by_lqs(fit: RobustResults, method: str, restart: str) -> Reference:
    ours = common_answer(fit) | {"scale": fit.scale, "objective": fit.objective}
    if fit.initial and fit.scale:
        ours |= {"initial_coef": fit.initial.params.to_numpy(), "initial_scale": fit.initial.scale}
    data, ours = written_out(fit, common_data(fit), ours)
    options = common_options(fit) | {
        "method": method,
        "h": fit.options["h"],
        "reweight": fit.initial is not None,
        "constant": fit.design.basis.constant is not None,
        "power": 2,
    }
    return Reference(
        title="MASS::lqs",
        fit="fit_lqs",
        restart=restart,
        objective="objective_trimmed",
        may_tie=True,
        data=data,
        options=options,
        ours=ours,
        names=fit.design.names,
    )


REFERENCES = {"lts": lts, "lms": lms}

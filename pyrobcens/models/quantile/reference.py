"""References for the estimators whose objective is not smooth: LTS, LMS, LAV and CLAD."""

import numpy as np

from pyrobcens.auditing.reference import (
    Reference,
    common_answer,
    common_data,
    common_options,
    withdraw_errors,
    written_out,
)
from pyrobcens.results.robust import RobustResults

_SUMMARY_FORMS = {"nid": "nid", "kernel": "ker", "iid": "iid"}
# Up to this size crq answers in a fraction of a second, unless it cycles for ever.
_MOST_CRQ_ROWS, _CRQ_SECONDS = 500, 5.0


def lav(fit: RobustResults) -> Reference:
    sampling = fit.design.sampling
    ours = common_answer(fit) | {"objective": fit.objective}
    data, ours = written_out(fit, common_data(fit), ours)
    form, unchecked = None, {}
    if "w" in data:
        data["w"] = common_data(fit)["w"]
    if "w" in data or sampling.clusters is not None:
        unchecked = withdraw_errors(ours, "summary.rq has none for clusters or such weights.")
    elif "se" in ours:
        form = _SUMMARY_FORMS.get(fit.covariance.description.split()[0])
    # Between these scales, the threshold in R's nid errors is both in ours and above rounding.
    keep_unit = form == "nid" and 1e6 * 2.0**-26 < fit.scale < 2.0**14
    own = {"tau": fit.options["quantile"], "se": form, "keep_unit": keep_unit}
    return Reference(
        title="quantreg::rq",
        fit="fit_rq",
        restart="restart_rq",
        objective="objective_rq",
        may_tie=True,
        data=data,
        options=common_options(fit) | own,
        ours=ours,
        names=fit.design.names,
        unchecked=unchecked,
    )


def clad(fit: RobustResults) -> Reference:
    data, censoring = common_data(fit), fit.design.censoring
    assert censoring is not None
    rows = len(data["y"])
    for side, limit in (("left", censoring.left), ("right", censoring.right)):
        data[side] = np.broadcast_to(np.asarray(limit.values, float), rows)
    sides = [side for side in ("left", "right") if np.isfinite(data[side]).any()]
    suits_crq = len(sides) == 1 and np.isfinite(data[sides[0]]).all() and rows <= _MOST_CRQ_ROWS
    own = {"tau": fit.options["quantile"], "side": sides[0] if suits_crq else None}
    return Reference(
        title="quantreg::crq" if suits_crq else "quantreg::rq, iterated",
        fit="fit_crq" if suits_crq else "fit_iterated_rq",
        restart="restart_crq",
        objective="objective_crq",
        may_tie=True,
        hangs_after=_CRQ_SECONDS if suits_crq else None,
        data=data,
        options=common_options(fit) | own,
        ours={"coef": fit.params.to_numpy(), "objective": fit.objective},
        names=fit.design.names,
        unchecked={"standard errors": "They come from random draws."},
    )


REFERENCES = {"lav": lav, "clad": clad}

"""The comparison of LAV and CLAD with R."""

from dataclasses import replace
from typing import Any

import numpy as np

from pyrobcens.auditing.reference import (
    Reference,
    common_answer,
    common_data,
    common_options,
    written_out,
)
from pyrobcens.core.linalg import total
from pyrobcens.models.quantile.covariance import LEAST_GUARDED_SCALE
from pyrobcens.models.quantile.density import bandwidth, corrected_bandwidth
from pyrobcens.models.quantile.lav_solver import fit_lav
from pyrobcens.models.quantile.small_sample import QuantileSample
from pyrobcens.results.robust import RobustResults

_SUMMARY_FORMS = {"nid": "nid", "kernel": "ker", "iid": "iid"}
_CORRECTED_FORMS = _SUMMARY_FORMS | {"robust": "nid"}
# Above this scale the threshold in R's nid errors is lost in the rounding of the spacings.
_MOST_GUARDED_SCALE = 2.0**14
# Up to this size crq answers in a fraction of a second, unless it cycles for ever.
_MOST_CRQ_ROWS, _CRQ_SECONDS = 500, 5.0


def lav(fit: RobustResults) -> Reference:
    form = _SUMMARY_FORMS.get(fit.covariance.kind)
    ours = common_answer(fit) | {"scale": fit.scale, "objective": fit.objective}
    data, ours = written_out(fit, common_data(fit), ours | _behind_the_density(fit))
    if "w" in data:  # the objective is in the weights as given
        data["w"] = common_data(fit)["w"]
    keep_unit = form == "nid" and LEAST_GUARDED_SCALE < fit.scale < _MOST_GUARDED_SCALE
    own = {"tau": fit.options["quantile"], "se": form, "keep_unit": keep_unit}
    own["form"] = _CORRECTED_FORMS[fit.options["cov"]]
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
    )


def _behind_the_density(fit: RobustResults) -> dict[str, Any]:
    """The further quantile fits that the covariance rests on.

    They need not be unique, so R must be able to verify ours and go on from them.
    """
    design, q, kind = fit.design, fit.options["quantile"], fit.covariance.kind
    sampling = design.sampling
    if kind == "nid":
        rows, h, name = design.rows(), bandwidth(q, fit.nobs), "coef"
        if sampling.small_sample:
            sample = QuantileSample(rows, fit._coef, q, sampling)
            h, name = corrected_bandwidth(sample), "small"
        below, above = (design.basis.coefficients(fit_lav(rows, t).coef) for t in (q - h, q + h))
        return {f"{name}_below": below, f"{name}_above": above}
    if kind == "iid" and not sampling.small_sample:
        if sampling.clusters is not None:
            fit = fit.refit(replace(design, sampling=sampling.clustered_by()))
        # The covariance is q (1 - q) sparsity^2 (X'WX)^-1, so the variances of the fitted values
        # add up to p times that factor.
        table, weights = fit.predict(interval="confidence"), sampling.weights
        variance = total(table["std_error"].to_numpy() ** 2, weights) / len(design.names)
        return {"sparsity": np.sqrt(variance / (q * (1 - q)))}
    return {}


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
        refusal="refusal_crq",
        may_tie=True,
        hangs_after=_CRQ_SECONDS if suits_crq else None,
        data=data,
        options=common_options(fit) | own,
        ours={"coef": fit.params.to_numpy(), "scale": fit.scale, "objective": fit.objective},
        names=fit.design.names,
        unchecked={"standard errors": "They come from random draws, or a sandwich that R lacks."},
    )


REFERENCES = {"lav": lav, "clad": clad}

"""References for `tobit`, `intreg` and `truncreg`."""

from dataclasses import replace
from typing import Any

import numpy as np

from pyrobcens.auditing.reference import Reference, common_answer, common_data, common_options
from pyrobcens.core.arrays import Floats
from pyrobcens.data.censoring.response import Limit
from pyrobcens.inference.separation import Separation, linear_programme
from pyrobcens.models.censored.results import LikelihoodResults

# The law of the error in each distribution of log y. R's side states it apart from ours.
_LOG_LAWS = {
    "lognormal": "gaussian",
    "loglogistic": "logistic",
    "weibull": "extreme",
    "exponential": "extreme",
}
# The columns of a fit's table, by their keys in an answer.
_COLUMNS = {
    "coef": "estimate",
    "se": "std_error",
    "p": "p_value",
    "conf_low": "conf_low",
    "conf_high": "conf_high",
}


def censored(fit: LikelihoodResults) -> Reference:
    if fit._remainder is None or fit._separation is None:
        return _of_all_rows(fit)
    return _of_remaining_rows(fit, fit._remainder, fit._separation)


def _of_all_rows(fit: LikelihoodResults) -> Reference:
    design, censoring, dist = fit.design, fit.design.censoring, fit.options["dist"]
    assert censoring is not None
    model, lower, upper = design.scale_model, censoring.lower, censoring.upper
    S = np.ones((len(lower), 1)) if model is None else model.X
    data = common_data(fit) | {"lower": lower, "upper": upper, "S": S}
    options = common_options(fit) | {
        "dist": dist,
        "law": _LOG_LAWS.get(dist, dist),
        "log": dist in _LOG_LAWS,
        "df": fit.options["df"] or (4 if dist == "t" else None),
        "fixed_scale": 1 if dist == "exponential" else fit.options["scale"],
        "scale_formula": model is not None,
        "truncated": censoring.truncated,
        "delayed": censoring.entry is not None,
    }
    if censoring.entry is not None:
        data["left"] = censoring.entry
    elif fit.estimator != "intreg" and not censoring.counts["interval"]:
        data["left"] = _limits(censoring.left, np.where(lower == -np.inf, upper, -np.inf))
        data["right"] = _limits(censoring.right, np.where(upper == np.inf, lower, np.inf))
    stratum = None if model is None else _strata(S)
    if stratum is not None:
        data["stratum"] = stratum

    if censoring.truncation or (model is not None and stratum is None):
        title, adapter = "the likelihood maximised in R", "fit_likelihood"
    elif "left" in data:
        title, adapter = "AER::tobit", "fit_tobit"
    else:
        title, adapter = "survival::survreg", "fit_survreg"
    return Reference(
        title=title,
        fit=adapter,
        restart="restart_likelihood",
        objective="objective_likelihood",
        data=data,
        options=options,
        ours=_answer(fit, free_scale=options["fixed_scale"] is None),
        names=design.names,
        scale_names=("sigma",) if model is None else model.names,
    )


def _of_remaining_rows(
    fit: LikelihoodResults, remainder: LikelihoodResults, separation: Separation
) -> Reference:
    """R refits the rows that are not separated. What the fit shows as finite must agree with it."""
    reference, names = _of_all_rows(remainder), list(remainder.design.names)
    shown, ours = fit._wald_table().loc[names], dict(reference.ours)
    finite = np.isfinite(shown["estimate"].to_numpy())
    for key, column in _COLUMNS.items():
        if key in ours:
            ours[key] = np.where(finite, shown[column], ours[key])
    location, *scale = separation.free
    data = dict(_of_all_rows(fit).data)
    data |= {"full": data["X"], "X": data["X"][:, location.kept]}
    if scale:
        data["S"] = data["S"][:, scale[0].kept]
    data.pop("stratum", None)
    if "stratum" in reference.data:
        data["stratum"] = np.zeros(len(separation.rows))
        data["stratum"][~separation.rows] = reference.data["stratum"]
    rays = location.rays
    outwards = linear_programme(rays.sum(axis=0), rays, -np.ones(len(rays)), None)
    reason = (
        "R stops at arbitrary large values for these, so it refitted the rows that are not "
        "separated, and verified that all rows reach that likelihood in the limit."
    )
    return replace(
        reference,
        within="on_remaining_rows",
        data=data,
        options={**reference.options, "direction": location.directions @ outwards},
        ours=ours | {"scale": fit.scale, "loglik": fit.llf, "far_loglik": fit.llf},
        unchecked={**reference.unchecked, "coefficients that are not finite": reason},
    )


def _answer(fit: LikelihoodResults, *, free_scale: bool) -> dict[str, Any]:
    cov = fit.cov_params(full=True).to_numpy()
    answer = common_answer(fit) | {"scale": fit.scale, "cov": cov, "loglik": fit.llf}
    if fit.design.scale_model is not None:
        table = fit.tidy_scale()
        answer["scale_coef"] = table["estimate"].to_numpy()
        answer["scale_se"] = table["std_error"].to_numpy()
    elif free_scale:
        answer["scale_se"] = fit.tidy_scale()["std_error"].to_numpy() / fit.scale
    return answer


def _limits(limit: Limit, shown: Floats) -> Floats:
    """Each row's limit as the user gave it, so that R decides for itself which are censored."""
    return shown if limit.values is None else np.broadcast_to(limit.values, len(shown))


def _strata(S: Floats) -> Floats | None:
    """Codes for the groups of rows, if the scale model just gives each group its own scale."""
    groups, codes = np.unique(S, axis=0, return_inverse=True)
    return codes.ravel().astype(float) if len(groups) == S.shape[1] > 1 else None


REFERENCES = dict.fromkeys(("tobit", "intreg", "truncreg"), censored)

"""References for `glm` and `robust_glm`."""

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
from pyrobcens.models.glm.likelihood import LikelihoodGLMResults
from pyrobcens.models.glm.results import GLMResults
from pyrobcens.models.glm.robust_results import RobustGLMResults

_FIGURES = ("coef", "se", "p", "conf_low", "conf_high")


def likelihood(fit: LikelihoodGLMResults) -> Reference:
    rest = fit._remainder or fit
    is_free = fit.family.name == "negative_binomial" and fit.family.is_free
    reference = Reference(
        title="MASS::glm.nb" if is_free else "stats::glm",
        fit="fit_glm",
        restart="restart_glm",
        objective="objective_glm",
        data=common_data(rest),
        options=_options(fit),
        ours=_answer(fit) | {"loglik": fit.llf},
        names=rest.design.names,
    )
    return _with_separation_noted(fit, reference)


def bounded(fit: RobustGLMResults) -> Reference:
    rest, c = fit._remainder or fit, fit.options["tuning"]
    x_weights, r = rest.x_weights.to_numpy(), np.abs(rest.family.pearson(*rest._arguments).r)
    kept = x_weights > 0
    losses = np.where(r <= c, r * r / 2, c * r - c * c / 2) * x_weights
    weights = rest.design.sampling.case_weights
    ours = _answer(fit) | {
        "weights": fit.robustness_weights.to_numpy()[_remaining(fit)],
        "rho": losses[kept] @ (np.ones(len(r)) if weights is None else weights)[kept],
    }
    data, options = common_data(rest) | {"xw": x_weights}, _options(fit) | {"c": c}
    data, ours = written_out(rest, data, ours)
    has_function = fit.family.name in ("binomial", "poisson") and "w" not in data
    has_function |= fit.family.name == "gamma" and fit.family.is_free and "w" not in data
    unchecked = {"x-weights": "R was given ours."} if rest._x_weights is not None else {}
    reference = Reference(
        title="robustbase::glmrob" if has_function else "the bounded equations solved in R",
        fit="fit_glmrob" if has_function else "fit_bounded",
        restart="restart_bounded",
        data=data,
        options=options,
        ours=ours,
        names=rest.design.names,
        unchecked=unchecked,
    )
    return _with_separation_noted(fit, reference)


def _options(fit: GLMResults) -> dict[str, Any]:
    if fit.scale == 0:
        raise NoReference("The fit is exact, so R's dispersion is only rounding error.")
    family = fit.family
    return common_options(fit) | {
        "family": family.name,
        "link": family.link,
        "dispersion": fit.options["dispersion"],
        "free": family.is_free,
        "log": True,  # so that R leaves the response in its own units
    }


def _answer(fit: GLMResults) -> dict[str, Any]:
    """That of the rows that are not separated, with each figure that the whole fit shows."""
    rest = fit._remainder or fit
    answer = common_answer(rest) | ({"dispersion": fit.dispersion} if fit._is_dispersed else {})
    if rest is not fit:
        shown = fit._wald_table().loc[list(rest.design.names)].drop(columns="statistic")
        finite = np.isfinite(shown["estimate"].to_numpy())
        for key, values in zip(_FIGURES, shown.to_numpy().T, strict=True):
            if key in answer:
                answer[key] = np.where(finite, values, answer[key])
    return answer


def _remaining(fit: GLMResults) -> Any:
    return slice(None) if fit._separation is None else ~fit._separation.rows


def _with_separation_noted(fit: GLMResults, reference: Reference) -> Reference:
    if fit._separation is None:
        return reference
    reason = "R stops at arbitrary large values for these, so it refitted the remaining rows."
    unchecked = {**reference.unchecked, "coefficients that are not finite": reason}
    return replace(reference, unchecked=unchecked)


REFERENCES = {"glm": likelihood, "robust_glm": bounded}

"""What `tobit`, `intreg` and `truncreg` share: choose the family, solve, wrap."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from pyrobcens.core.distributions import FAMILIES, Family, StudentT
from pyrobcens.core.messages import between, one_of, quoted
from pyrobcens.data.design import Design
from pyrobcens.data.partitioned.design import PartitionedDesign
from pyrobcens.errors import DataError, NoEstimateError
from pyrobcens.inference.identification import moved_columns
from pyrobcens.inference.separation import Separation
from pyrobcens.models.censored.covariance import classical, robust
from pyrobcens.models.censored.maximum import (
    in_user_units,
    maximum,
)
from pyrobcens.models.censored.results import LikelihoodResults
from pyrobcens.models.censored.solver import ScaleDrift
from pyrobcens.results.likelihood import separation_advice
from pyrobcens.results.scale import mean_scale_columns
from pyrobcens.results.separated import fit_separated

Dist = Literal[
    "gaussian", "logistic", "t", "extreme", "lognormal", "loglogistic", "weibull", "exponential"
]

COVARIANCES = ("classical", "robust")

TITLES = {
    "tobit": "Tobit regression",
    "intreg": "Interval regression",
    "truncreg": "Truncated regression",
}


def choose_family(
    dist: str, df: float | None, scale: float | None, scale_formula: str | None = None
) -> Family:
    family = FAMILIES[one_of("dist", dist, FAMILIES)]
    if df is not None:
        if dist != "t":
            raise DataError("df is the degrees of freedom of dist='t'.")
        family = replace(family, distribution=StudentT(between("df", df, 2, np.inf)))
    if sum(given is not None for given in (family.scale, scale, scale_formula)) > 1:
        raise DataError(
            "scale, scale_formula and dist='exponential' (a Weibull of scale 1) each settle the "
            "scale. Give only one."
        )
    return family if scale is None else replace(family, scale=between("scale", scale, 0, np.inf))


def fit_likelihood(
    design: Design,
    *,
    estimator: str,
    cov: str,
    dist: str = "gaussian",
    df: float | None = None,
    scale: float | None = None,
) -> LikelihoodResults:
    options: dict[str, Any] = {
        "estimator": estimator,
        "cov": cov,
        "dist": dist,
        "df": df,
        "scale": scale,
    }
    family = choose_family(dist, df, scale)
    try:
        fit = maximum(design, family)
    except ScaleDrift as drift:
        terms = quoted(moved_columns(design.predictors[1], drift.direction))
        raise NoEstimateError(
            "No estimate exists: the likelihood keeps rising as the scale of some rows goes to "
            f"zero or infinity, through {terms} in scale_formula. Those rows are all censored, "
            "or too few to have a scale of their own. Merge them with another group, or simplify "
            "the formula."
        ) from None
    if isinstance(fit, Separation):
        advice = "" if isinstance(design, PartitionedDesign) else separation_advice(design)
        return fit_separated(design, fit, partial(fit_likelihood, **options), advice)

    covariance = (classical if cov == "classical" else robust)(design, family, fit)
    model, p = design.scale_model, len(design.names)
    coef, scale_coef = fit.params[:p], fit.params[p:]
    log_scale = scale_coef
    if model is not None:
        log_scale = mean_scale_columns(design, design.sampling.weights) @ scale_coef
    distribution = (
        f"t({family.distribution.df:g})" if isinstance(family.distribution, StudentT) else dist
    )
    return LikelihoodResults(
        estimator=estimator,
        title=f"{TITLES[estimator]} ({distribution})",
        design=design,
        options=options,
        _fitter=fit_likelihood,
        _coef=coef,
        scale=family.scale or design.basis.y_unit * np.exp(log_scale[0]),
        _covariance=covariance,
        family=family,
        _scale_coef=None if model is None else scale_coef,
        _inverse_information=fit.inverse_information,
        llf=in_user_units(fit.loglik, design, family),
    )

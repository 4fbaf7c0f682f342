"""What `tobit`, `intreg` and `truncreg` share: choose the family, solve, wrap."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

import numpy as np

from pyrobcens.core.distributions import FAMILIES, Family, StudentT
from pyrobcens.core.messages import between, in_rows, listed, one_of, quoted
from pyrobcens.data.design import Design
from pyrobcens.errors import DataError, NoEstimateError
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.equations import EstimatingEquations, by_position
from pyrobcens.inference.identification import moved_columns
from pyrobcens.models.censored.conditioned import censored_problem
from pyrobcens.models.censored.existence import Separation
from pyrobcens.models.censored.residuals import scores
from pyrobcens.models.censored.results import LikelihoodResults, in_user_units
from pyrobcens.models.censored.solver import ScaleDrift, fit_censored

Dist = Literal[
    "gaussian", "logistic", "t", "extreme", "lognormal", "loglogistic", "weibull", "exponential"
]

COVARIANCES = ("classical", "robust")

_TITLES = {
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
    family = choose_family(dist, df, scale)
    problem = censored_problem(design, family)
    try:
        solution = fit_censored(problem)
    except Separation as separation:
        raise explain_separation(design, separation) from None
    except ScaleDrift as drift:
        terms = quoted(moved_columns(design.predictors[1], drift.direction))
        raise NoEstimateError(
            "No estimate exists: the likelihood keeps rising as the scale of some rows goes to "
            f"zero or infinity, through {terms} in scale_formula. Those rows are all censored, "
            "or too few to have a scale of their own. Merge or drop them, or simplify the formula."
        ) from None

    errors = Covariance(
        "classical", "classical (observed information)", solution.inverse_information
    )
    if cov != "classical":
        U = scores(problem, np.append(solution.coef, solution.scale_coef))
        rows, of_block = by_position(len(design.y), design.sampling, U, len(solution.coef))
        equations = EstimatingEquations(rows, solution.inverse_information, of_block)
        errors = equations.covariance(design.sampling)
    log_scale = solution.scale_coef if problem.W is None else problem.W @ solution.scale_coef
    weights = None if problem.W is None else problem.weights
    distribution = (
        f"t({family.distribution.df:g})" if isinstance(family.distribution, StudentT) else dist
    )
    return LikelihoodResults(
        estimator=estimator,
        title=f"{_TITLES[estimator]} ({distribution})",
        design=design,
        options={"estimator": estimator, "cov": cov, "dist": dist, "df": df, "scale": scale},
        _fitter=fit_likelihood,
        _coef=solution.coef,
        scale=family.scale or design.basis.y_unit * np.exp(np.average(log_scale, weights=weights)),
        _covariance=errors,
        family=family,
        _scale_coef=None if problem.W is None else solution.scale_coef,
        llf=in_user_units(solution.loglik, design, family),
    )


def explain_separation(design: Design, separation: Separation) -> NoEstimateError:
    """Name the levels or the terms that single out censored rows."""
    separated = np.zeros(len(design.y), bool)
    separated[separation.rows] = True
    levels = []
    for name, column in design.variables.items():
        if column.kind == "factor" or len(np.unique(column.values[:1000])) <= 20:
            factor = column.as_factor()
            others = np.bincount(factor.values[~separated], minlength=len(factor.levels))
            levels += [
                f"{name} = {factor.levels[k]!r}" for k in np.flatnonzero(others == 0).tolist()
            ]
    terms, rows = (
        quoted(moved_columns(design, separation.direction)),
        in_rows(design.index, separated),
    )
    if levels and not separated.all():
        return NoEstimateError(
            f"No finite estimate exists: every row with {listed(levels)} is censored on one side "
            f"({rows}), so the likelihood keeps rising as the coefficients of {terms} go to "
            "infinity. Merge that level with another, or drop its rows or the term."
        )
    return NoEstimateError(
        f"No finite estimate exists: a combination of {terms} separates censored rows ({rows}) "
        "from the rest, so the likelihood keeps rising as those coefficients go to infinity. "
        "Drop one of those terms, or add rows that are observed where these are censored."
    )

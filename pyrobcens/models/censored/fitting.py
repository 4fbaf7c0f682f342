"""What `tobit`, `intreg` and `truncreg` share: choose the family, solve, wrap."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from scipy.linalg import block_diag

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import FAMILIES, Family, StudentT
from pyrobcens.core.messages import between, one_of, quoted
from pyrobcens.data.design import Design
from pyrobcens.errors import DataError, DataWarning, NoEstimateError, warn
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.identification import moved_columns
from pyrobcens.inference.separation import Separation, conditioned_changes
from pyrobcens.models.censored.maximum import in_user_units, maximum, sandwich
from pyrobcens.models.censored.results import LikelihoodResults, has_independent_rows
from pyrobcens.models.censored.solver import ScaleDrift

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
        options = {"estimator": estimator, "cov": cov, "dist": dist, "df": df, "scale": scale}
        return _at_infinity(design, fit, options)

    covariance = (
        Covariance("classical", "classical (observed information)", fit.inverse_information)
        if cov == "classical"
        else sandwich(design, family, fit)
    )
    model, (coef, scale_coef) = design.scale_model, np.split(fit.params, [len(design.names)])
    log_scale = scale_coef
    if model is not None:
        mean_row = np.average(model.basis.columns(model.X), 0, design.sampling.weights)
        log_scale = np.atleast_1d(mean_row @ scale_coef)
    distribution = (
        f"t({family.distribution.df:g})" if isinstance(family.distribution, StudentT) else dist
    )
    return LikelihoodResults(
        estimator=estimator,
        title=f"{_TITLES[estimator]} ({distribution})",
        design=design,
        options={"estimator": estimator, "cov": cov, "dist": dist, "df": df, "scale": scale},
        _fitter=fit_likelihood,
        _coef=coef,
        scale=family.scale or design.basis.y_unit * np.exp(log_scale[0]),
        _covariance=covariance,
        family=family,
        _scale_coef=None if model is None else scale_coef,
        llf=in_user_units(fit.loglik, design, family),
    )


def _at_infinity(
    design: Design, separation: Separation, options: dict[str, Any]
) -> LikelihoodResults:
    """The fit of the remaining rows, as a fit of all rows and columns."""
    cause = separation.describe(design)
    try:
        rest = fit_likelihood(separation.remainder, **options)
    except NoEstimateError as error:
        raise NoEstimateError(
            f"No finite estimate exists. {cause}, and the other rows have no estimate. {error}"
        ) from None
    location, p = separation.free[0], len(design.names)
    assert rest._separation is None

    def conditioned(equation: int, changes: Floats) -> Floats:
        """The remainder's coefficients, as columns, in the conditioned coordinates of all rows."""
        basis, kept = design.predictors[equation].basis, separation.free[equation].kept
        return conditioned_changes(basis, np.eye(len(basis.spread))[:, kept] @ changes)

    embedding = block_diag(
        *(conditioned(k, part.basis.jacobian) for k, part in enumerate(rest.design.predictors)),
        np.eye(int(design.scale_model is None and rest.family.scale is None)),
    )
    params, own, basis = embedding @ rest._params, rest.design.basis, design.basis
    # The two bases may put the centre of y on different columns.
    origin = np.zeros(p)
    origin[location.kept] = own.coefficients(np.zeros(len(location.kept)))
    params[:p] += conditioned_changes(basis, (origin - basis.coefficients(np.zeros(p)))[:, None])[
        :, 0
    ]
    covariance = rest._covariance
    assert isinstance(covariance, Covariance)
    if covariance.conditioned is not None:
        covariance = replace(covariance, conditioned=covariance.of(embedding))
    note = f"{cause}, so {_not_finite(design, separation)}"
    warn(note, DataWarning)
    return replace(
        rest,
        design=design,
        _coef=params[:p],
        _scale_coef=None if design.scale_model is None else params[p:],
        _covariance=covariance,
        _separation=separation,
        _remainder=rest,
        _remarks=(note,),
    )


def _not_finite(design: Design, separation: Separation) -> str:
    """Say which coefficients are not finite, and what can be done about them."""
    limits, names = separation.free[0].limits(np.eye(len(design.names))), np.array(design.names)
    kinds = {"-inf": limits < 0, "+inf": limits > 0, "undetermined": np.isnan(limits)}
    parts = [f"{kind} for {quoted(names[at].tolist())}" for kind, at in kinds.items() if at.any()]
    bounds = (
        " conf_int() gives a one-sided bound for each that is infinite."
        * np.isinf(limits).any().item()
    )
    test = " Test the term with lr_test()." * has_independent_rows(design)
    return (
        f"the estimate is {', and '.join(parts)}. The other estimates are those of the remaining "
        f"rows.{bounds}{test}"
    )

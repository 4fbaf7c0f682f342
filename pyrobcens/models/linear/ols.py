"""Ordinary least squares."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from pyrobcens.core.least_squares import LeastSquares, fit_least_squares
from pyrobcens.core.rows import Rows
from pyrobcens.core.sampling import Sampling, WeightType
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.build import RowOptions, build_design, choose_covariance
from pyrobcens.data.design import Design
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.models.linear.results import LeastSquaresResults
from pyrobcens.results.exact_fit import report_exact_fit


@one_blas_thread
def ols(
    formula: str | None = None,
    data: Frame = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    cov: Literal["classical", "robust"] | None = None,
    cluster: PerRow = None,
    small_sample: bool = True,
    offset: PerRow = None,
    weights: PerRow = None,
    weight_type: WeightType | None = None,
) -> LeastSquaresResults:
    """Ordinary least squares, the fit that the robust ones are compared with.

    Parameters
    ----------
    formula, data : str and data frame
        The model, such as ``"y ~ x + log(z)"``, and a pandas, Polars or Arrow table.
    X, y, intercept : arrays and bool
        Instead of a formula: the predictors, the response, and whether to add a constant.
    cov : {"classical", "robust"}, optional
        Classical by default. Robust errors are HC2 or, without `small_sample`, HC1.
    cluster : str or array, or a list of two, optional
        Groups of dependent rows, for cluster errors; or two ways of grouping them.
    small_sample : bool
        Correct standard errors, tests and intervals so that they hold their level with few rows or
        clusters. False gives the asymptotic figures of R and Stata. Estimates are the same.
    offset : str or array, optional
        A term whose coefficient is fixed at one.
    weights, weight_type : str or array, and {"frequency", "sampling", "precision"}
        Weights, and what they are: repeat counts, inverse sampling rates or inverse variances.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> rc.ols("light ~ temperature", rc.datasets.stars()).params.round(3).to_dict()
    {'Intercept': 6.793, 'temperature': -0.413}
    """
    options = RowOptions(
        offset=offset,
        weights=weights,
        weight_type=weight_type,
        cluster=cluster,
        small_sample=small_sample,
    )
    design = build_design(formula, data, X, y, intercept=intercept, options=options)
    return fit_ols(design, cov=choose_covariance(cov, design.sampling, ("classical", "robust")))


def fit_ols(design: Design, *, cov: str) -> LeastSquaresResults:
    rows, sampling = design.rows(), design.sampling
    solution, df = fit_least_squares(rows), sampling.nobs - len(design.names)
    scale = float(np.sqrt(solution.sum_of_squares / df))
    if np.sqrt(solution.sum_of_squares / sampling.nobs) <= rows.rounding(solution.coef):
        scale, covariance = 0.0, report_exact_fit(design, np.ones(sampling.rows, bool))
    elif cov == "classical":
        covariance = Covariance("classical", "classical", scale**2 * solution.inverse_gram, df)
    else:
        covariance = _sandwich(rows, solution, sampling)
    return LeastSquaresResults(
        estimator="ols",
        title="Least squares",
        design=design,
        options={"cov": cov},
        _fitter=fit_ols,
        _coef=solution.coef,
        scale=scale * design.residual_unit,
        _covariance=covariance,
    )


def _sandwich(rows: Rows, solution: LeastSquares, sampling: Sampling) -> Covariance:
    """White's (1980) covariance, or its form for clusters."""
    is_hc1 = sampling.clusters is None and not sampling.small_sample
    covariance = EstimatingEquations(
        rows,
        solution.inverse_gram,
        lambda block: (block.X.T * block.residuals(solution.coef)).T,
        sampling.nobs,
        hc1=is_hc1,
    ).covariance(sampling)
    return replace(covariance, description="robust (HC1)") if is_hc1 else covariance

"""Ordinary least squares."""

from dataclasses import replace

import numpy as np

from pyrobcens.core.least_squares import LeastSquares, fit_least_squares
from pyrobcens.core.rows import Rows
from pyrobcens.core.sampling import Sampling
from pyrobcens.data.design import Design
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.models.linear.results import LeastSquaresResults
from pyrobcens.results.exact_fit import report_exact_fit_at


def fit_ols(design: Design, *, cov: str) -> LeastSquaresResults:
    rows, sampling = design.rows(), design.sampling
    solution, df = fit_least_squares(rows), sampling.nobs - len(design.names)
    scale = float(np.sqrt(solution.sum_of_squares / df))
    if np.sqrt(solution.sum_of_squares / sampling.nobs) <= rows.rounding(solution.coef):
        scale, covariance = 0.0, report_exact_fit_at(design, None)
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

"""Least absolute values, and other regression quantiles."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from scipy.special import chndtrix, ndtri

from pyrobcens.core.arrays import Floats
from pyrobcens.core.exact_fit import fitted_exactly
from pyrobcens.core.messages import between
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.sampling import WeightType
from pyrobcens.core.scales import NORMAL_QUARTILE, upper_median
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.build import RowOptions, build_design, choose_covariance
from pyrobcens.data.design import Design
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.inference.covariance import Covariance
from pyrobcens.models.quantile.covariance import (
    GUARD,
    LEAST_GUARDED_SCALE,
    asymptotic_covariance,
    corrected_covariance,
)
from pyrobcens.models.quantile.lav_solver import fit_lav
from pyrobcens.models.quantile.results import LavResults
from pyrobcens.results.exact_fit import report_exact_fit

_COVARIANCES = ("robust", "nid", "kernel", "iid", "classical")


@one_blas_thread
def lav(
    formula: str | None = None,
    data: Frame = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    quantile: float = 0.5,
    cov: Literal["robust", "nid", "kernel", "iid", "classical"] | None = None,
    cluster: PerRow = None,
    small_sample: bool = True,
    offset: PerRow = None,
    weights: PerRow = None,
    weight_type: WeightType | None = None,
) -> LavResults:
    """Median or quantile regression. It resists outliers in the response, not leverage points.

    The fit is an exact optimum, and its `unique` says whether it is the only one.

    Parameters
    ----------
    formula, data, X, y, intercept, cluster, small_sample, offset, weights, weight_type
        As in `ols`.
    quantile : float
        The quantile of the response to fit, between 0 and 1.
    cov : {"robust", "nid", "kernel", "iid", "classical"}, optional
        The forms of ``quantreg::summary.rq``, exactly so with ``small_sample=False``. The default,
        "robust", is nid, and "classical" is iid. Computed on first use. With `small_sample`, heavy
        ties or too few rows beyond the quantile leave no standard errors.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> fit = rc.lav("stack_loss ~ air_flow + water_temp + acid_conc", rc.datasets.stackloss())
    >>> round(fit.objective, 5), fit.unique
    (42.08116, True)
    """
    quantile = between("quantile", quantile, 0, 1)
    options = RowOptions(
        offset=offset,
        weights=weights,
        weight_type=weight_type,
        cluster=cluster,
        small_sample=small_sample,
    )
    design = build_design(formula, data, X, y, intercept=intercept, options=options)
    if str(cov) not in ("nid", "kernel"):  # these two are sandwiches, valid for any sampling
        cov = choose_covariance(cov, design.sampling, _COVARIANCES)  # type: ignore[assignment]
    return fit_lav_design(design, quantile=quantile, cov="iid" if cov == "classical" else str(cov))


def fit_lav_design(design: Design, *, quantile: float, cov: str) -> LavResults:
    rows, sampling = design.rows(), design.sampling
    fit = fit_lav(rows, quantile)
    scale = _scale(rows, fit.residuals, quantile)
    covariance: Covariance | Callable[[LavResults], Covariance] = _covariance
    if scale <= rows.rounding(fit.coef):
        scale, covariance = 0.0, report_exact_fit(design, fitted_exactly(rows, fit.coef))
    objective = 2 * fit.objective * design.residual_unit
    if sampling.weights is not None and sampling.is_sampled:
        objective *= sampling.weights.mean()  # the rows carry them scaled to a mean of one
    return LavResults(
        estimator="lav",
        title="Median regression (LAV)" if quantile == 0.5 else "Quantile regression",
        design=design,
        options={"quantile": quantile, "cov": cov},
        _fitter=fit_lav_design,
        _coef=fit.coef,
        scale=scale * design.residual_unit,
        _covariance=covariance,
        objective=objective,
        unique=fit.unique,
    )


def _scale(rows: ArrayRows, residuals: Floats, quantile: float) -> float:
    """The median of the n - p largest absolute residuals, over its value at Gaussian errors."""
    middle = upper_median(np.abs(residuals), min(rows.shape[1], rows.count - 1), rows.weights)
    if quantile == 0.5:
        return middle / NORMAL_QUARTILE
    return middle / float(np.sqrt(chndtrix(0.5, 1, ndtri(quantile) ** 2)))


def _covariance(fit: LavResults) -> Covariance:
    design, quantile, kind = fit.design, fit.options["quantile"], fit.options["cov"]
    if design.sampling.small_sample:
        return corrected_covariance(design.rows(), fit._coef, quantile, design.sampling, kind)
    guard = GUARD / design.residual_unit if fit.scale > LEAST_GUARDED_SCALE else 0.0
    return asymptotic_covariance(design.rows(), fit._coef, quantile, design.sampling, kind, guard)

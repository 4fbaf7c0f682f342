"""Least absolute values, and other regression quantiles."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from scipy.special import chndtrix, ndtri

from pyrobcens.core.arrays import Floats
from pyrobcens.core.exact_fit import exact_residuals, fitted_exactly
from pyrobcens.core.messages import between
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.sampling import WeightType
from pyrobcens.core.scales import NORMAL_QUARTILE, upper_median
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.build import RowOptions, build_design, choose_covariance
from pyrobcens.data.design import Design
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.inference.covariance import Covariance
from pyrobcens.models.quantile.covariance import quantile_covariance
from pyrobcens.models.quantile.lav_solver import fit_lav
from pyrobcens.models.quantile.results import LavResults
from pyrobcens.results.exact_fit import report_exact_fit
from pyrobcens.results.summary import number

_COVARIANCES = ("robust", "nid", "kernel", "iid", "classical")
# quantreg takes this much, in the units of y, off the spacings behind the nid errors. So do we,
# to agree with it, unless the units are so small that it would matter.
_GUARD = 2.0**-26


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
    offset: PerRow = None,
    weights: PerRow = None,
    weight_type: WeightType | None = None,
) -> LavResults:
    """Median or quantile regression. It resists outliers in the response, not leverage points.

    The fit is an exact optimum, and its `unique` says whether it is the only one.

    Parameters
    ----------
    formula, data, X, y, intercept, cluster, offset, weights, weight_type
        As in `ols`.
    quantile : float
        The quantile of the response to fit, between 0 and 1.
    cov : {"robust", "nid", "kernel", "iid", "classical"}, optional
        The forms of ``quantreg::summary.rq``. The default, "robust", is nid, or kernel where ties
        or rare levels make nid singular. "classical" is iid. They are computed on first use.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> fit = rc.lav("stack_loss ~ air_flow + water_temp + acid_conc", rc.datasets.stackloss())
    >>> round(fit.objective, 5), fit.unique
    (42.08116, True)
    """
    quantile = between("quantile", quantile, 0, 1)
    options = RowOptions(offset=offset, weights=weights, weight_type=weight_type, cluster=cluster)
    design = build_design(formula, data, X, y, intercept=intercept, options=options)
    if str(cov) not in ("nid", "kernel"):  # these two are sandwiches, valid for any sampling
        cov = choose_covariance(cov, design.sampling, _COVARIANCES)  # type: ignore[assignment]
    return fit_lav_design(design, quantile=quantile, cov="iid" if cov == "classical" else str(cov))


def fit_lav_design(design: Design, *, quantile: float, cov: str) -> LavResults:
    problem = design.rows()
    fit = fit_lav(problem, quantile)
    scale = _scale(problem, fit.residuals, quantile, design.sampling.nobs)
    errors: Covariance | Callable[[LavResults], Covariance] = _covariance
    if scale <= problem.rounding(fit.coef):
        scale, errors = 0.0, report_exact_fit(design, fitted_exactly(problem, fit.coef))
    objective = 2 * fit.objective * design.residual_unit
    if design.sampling.weights is not None and design.sampling.weight_type == "sampling":
        objective *= design.sampling.weights.mean()
    return LavResults(
        estimator="lav",
        title="Median regression (LAV)" if quantile == 0.5 else "Quantile regression",
        design=design,
        options={"quantile": quantile, "cov": cov},
        _fitter=fit_lav_design,
        _coef=fit.coef,
        scale=scale * design.residual_unit,
        _covariance=errors,
        objective=objective,
        unique=fit.unique,
        _details=(("Quantile", f"{quantile:g}"), ("Objective", number(objective))),
    )


def _scale(problem: ArrayRows, residuals: Floats, quantile: float, nobs: float) -> float:
    """The median of the n - p largest absolute residuals, over its value at Gaussian errors."""
    middle = upper_median(np.abs(residuals), min(problem.X.shape[1], nobs - 1), problem.weights)
    if quantile == 0.5:
        return middle / NORMAL_QUARTILE
    return middle / float(np.sqrt(chndtrix(0.5, 1, ndtri(quantile) ** 2)))


def _covariance(fit: LavResults) -> Covariance:
    design, problem = fit.design, fit.design.rows()
    guard = _GUARD / design.residual_unit if fit.scale > 1e6 * _GUARD else 0.0
    residuals = exact_residuals(problem, fit._coef)
    quantile, kind = fit.options["quantile"], fit.options["cov"]
    return quantile_covariance(problem, residuals, quantile, design.sampling, kind, guard)

"""Least squares."""

from typing import Any, Literal

from pyrobcens.api.dask import builder_for, takes_dask
from pyrobcens.core.sampling import WeightType
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.build import RowOptions, build_design, choose_covariance
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.models.absorbed.ols import fit_absorbed_ols
from pyrobcens.models.instruments.absorbed import fit_absorbed_two_stages
from pyrobcens.models.instruments.least_squares import fit_two_stages
from pyrobcens.models.linear.ols import fit_ols
from pyrobcens.models.linear.results import LeastSquaresResults


@one_blas_thread
@takes_dask()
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
        `ols`, `m`, `mm`, `tobit` and `intreg` also take a Dask frame, and absorb effects, as in
        ``"y ~ x | firm + year"``. All but `intreg` take instruments, as in ``"y ~ w + [x ~ z]"``.
    X, y, intercept : arrays and bool
        Instead of a formula: the predictors, the response, and whether to add a constant.
    cov : {"classical", "robust"}, optional
        Classical by default; absorbed effects are clustered on their first factor instead.
        Robust errors are HC2 or, without `small_sample`, HC1.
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
        forms=("absorbed", "instruments"),
    )
    design = builder_for(data, build_design)(
        formula, data, X, y, intercept=intercept, options=options
    )
    if design.absorbed:
        within = fit_absorbed_two_stages if design.instruments else fit_absorbed_ols
        return within(design, cov=cov)
    fit = fit_two_stages if design.instruments else fit_ols
    return fit(design, cov=choose_covariance(cov, design.sampling, ("classical", "robust")))

"""Regression on a truncated sample."""

from typing import Any, Literal

from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.build import RowOptions, choose_covariance
from pyrobcens.data.censoring.build import WEIGHT_TYPES, LimitOptions, build_truncated_design
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.models.censored.fitting import COVARIANCES, Dist, choose_family, fit_likelihood
from pyrobcens.models.censored.results import LikelihoodResults


@one_blas_thread
def truncreg(
    formula: str | None = None,
    data: Frame = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    left: PerRow = None,
    right: PerRow = None,
    dist: Dist = "gaussian",
    df: float | None = None,
    scale: float | None = None,
    scale_formula: str | None = None,
    cov: Literal["classical", "robust"] | None = None,
    cluster: PerRow = None,
    small_sample: bool = True,
    offset: PerRow = None,
    weights: PerRow = None,
    weight_type: Literal["frequency", "sampling"] | None = None,
) -> LikelihoodResults:
    """Maximum likelihood for a sample that lacks the rows beyond a limit.

    The coefficients describe the whole population (Hausman and Wise 1977). Rows exactly at a
    limit are left out, and counted as dropped. Rows beyond it contradict the model and are refused.
    For a sample that is censored too, use `tobit` with ``entry=``.

    Parameters
    ----------
    left, right : float, str or array
        Where the sample is truncated. At least one is needed.
    formula, data, X, y, intercept, dist, df, scale, scale_formula
        As in `tobit`.
    cov, cluster, small_sample, offset, weights, weight_type
        As in `tobit`.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> plant = rc.datasets.stackloss().query("stack_loss > 10")
    >>> rc.truncreg("stack_loss ~ air_flow", plant, left=10).params.round(2).to_dict()
    {'Intercept': -62.46, 'air_flow': 1.27}
    """
    family = choose_family(dist, df, scale, scale_formula)
    design = build_truncated_design(
        formula,
        data,
        X,
        y,
        intercept=intercept,
        options=RowOptions(
            offset=offset,
            weights=weights,
            weight_type=weight_type,
            cluster=cluster,
            small_sample=small_sample,
            weight_types=WEIGHT_TYPES,
        ),
        limits=LimitOptions(left=left, right=right),
        log=family.log,
        scale_formula=scale_formula,
    )
    kind = choose_covariance(cov, design.sampling, COVARIANCES)
    return fit_likelihood(design, estimator="truncreg", cov=kind, dist=dist, df=df, scale=scale)

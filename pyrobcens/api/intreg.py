"""Regression of a response that is known only to lie in intervals."""

from typing import Any, Literal

from pyrobcens.api.dask import builder_for, takes_dask
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.build import RowOptions, choose_covariance
from pyrobcens.data.censoring.build import WEIGHT_TYPES, build_interval_design
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.models.absorbed.censored import fit_absorbed_likelihood
from pyrobcens.models.censored.fitting import COVARIANCES, Dist, choose_family, fit_likelihood
from pyrobcens.models.censored.results import LikelihoodResults
from pyrobcens.models.random_intercept.fitting import fit_random_intercept


@one_blas_thread
@takes_dask(scale_formula=None, entry=None)
def intreg(
    formula: str | None = None,
    data: Frame = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    entry: PerRow = None,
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
    """Maximum likelihood for a response given by its lower and upper ends.

    A blank or infinite end is open, and equal ends are an exact value. On the log scale a lower end
    of zero is open. A row with two open ends is dropped.

    Parameters
    ----------
    formula : str
        The two ends and the terms, as in ``"low + high ~ x"``.
    y : two-column array, or tuple of two arrays
        The ends, when there is no formula.
    data, X, intercept, entry, dist, df, scale, scale_formula
        As in `tobit`.
    cov, cluster, small_sample, offset, weights, weight_type
        As in `tobit`.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> plant = rc.datasets.stackloss()
    >>> plant["low"] = plant.stack_loss // 5 * 5
    >>> plant["high"] = plant.low + 5
    >>> rc.intreg("low + high ~ air_flow", plant).params.round(2).to_dict()
    {'Intercept': -46.09, 'air_flow': 1.06}
    """
    family = choose_family(dist, df, scale, scale_formula)
    design = builder_for(data, build_interval_design, ends=2)(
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
            forms=("absorbed", "random"),
        ),
        log=family.log,
        scale_formula=scale_formula,
        entry=entry,
    )
    if design.absorbed:
        return fit_absorbed_likelihood(
            design, estimator="intreg", cov=cov, dist=dist, df=df, scale=scale
        )
    kind = choose_covariance(cov, design.sampling, COVARIANCES)
    fit = fit_random_intercept if design.group else fit_likelihood
    return fit(design, estimator="intreg", cov=kind, dist=dist, df=df, scale=scale)

"""Regression of a censored response."""

from typing import Any, Literal

from pyrobcens.api.dask import builder_for, takes_dask
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.build import RowOptions, choose_covariance
from pyrobcens.data.censoring.build import WEIGHT_TYPES, LimitOptions, build_censored_design
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.models.absorbed.censored import fit_absorbed_likelihood
from pyrobcens.models.censored.fitting import COVARIANCES, Dist, choose_family, fit_likelihood
from pyrobcens.models.censored.results import LikelihoodResults
from pyrobcens.models.instruments.tobit import fit_instrumented_tobit
from pyrobcens.models.random_intercept.fitting import fit_random_intercept


@one_blas_thread
@takes_dask(scale_formula=None, entry=None)
def tobit(
    formula: str | None = None,
    data: Frame = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    left: PerRow = None,
    right: PerRow = None,
    left_censored: PerRow = None,
    right_censored: PerRow = None,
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
    """Maximum likelihood for a response that is seen only between limits (Tobin 1958).

    Censoring is stated by limits, by flags, or by the response's own cells, such as ``"<0.5"``
    and ``">100"``. There is no default limit.

    If every row of a level is censored on one side, its coefficient is infinite, with a warning
    and a one-sided bound. The other estimates are those of the remaining rows.

    ``"y ~ x + (1 | id)"`` gives each level of ``id`` a Gaussian random intercept.

    Parameters
    ----------
    formula, data, X, y, intercept
        As in `ols`.
    left, right : float, str or array, optional
        The limits, on the scale of the response as the formula writes it. A value at or beyond a
        limit is censored at it. On a side with flags or marked cells, those alone say which rows
        are censored, and the limit only stands in where a row gives none, as in ``"ND"``.
    left_censored, right_censored : str or array, optional
        The rows whose response is a limit rather than a value: truth values, or a laboratory's
        qualifiers such as U, J and ``<``.
    entry : float, str or array, optional
        Left truncation: a row is in the sample only because its response exceeded this, as with
        age at entry to a study. The estimates and predictions describe the whole population.
    dist : str
        ``"gaussian"``, ``"logistic"``, ``"t"`` or ``"extreme"`` errors; or, for the logarithm of
        the response, ``"lognormal"``, ``"loglogistic"``, ``"weibull"`` or ``"exponential"``.
    df : float, optional
        The degrees of freedom of ``"t"``: more than 2, and 4 by default.
    scale : float, optional
        A fixed scale.
    scale_formula : str, optional
        Terms that the log of the scale is linear in, such as ``"~ lab"``. A ``.`` leaves out the
        response and the columns that options name.
    cov : {"classical", "robust"}, optional
        The inverse observed information by default, or the sandwich.
    cluster, small_sample, offset, weights, weight_type
        As in `ols`, with frequency or sampling weights.

    Raises
    ------
    NoEstimateError
        If the likelihood has no maximum, as when the terms fit every row perfectly.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> fit = rc.tobit("affairs ~ age + yearsmarried + rating", rc.datasets.affairs(), left=0)
    >>> fit.censored_counts["left"], round(fit.scale, 2)
    (451, 8.55)
    """
    family = choose_family(dist, df, scale, scale_formula)
    design = builder_for(data, build_censored_design)(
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
            forms=("absorbed", "random", "instruments"),
        ),
        limits=LimitOptions(
            left=left,
            right=right,
            left_censored=left_censored,
            right_censored=right_censored,
            entry=entry,
        ),
        log=family.log,
        scale_formula=scale_formula,
    )
    if design.absorbed:
        return fit_absorbed_likelihood(
            design, estimator="tobit", cov=cov, dist=dist, df=df, scale=scale
        )
    kind = choose_covariance(cov, design.sampling, COVARIANCES)
    if design.instruments:
        instrumented: Any = fit_instrumented_tobit(design, cov=kind, dist=dist, scale=scale)
        return instrumented
    fit = fit_random_intercept if design.group else fit_likelihood
    return fit(design, estimator="tobit", cov=kind, dist=dist, df=df, scale=scale)

"""Generalised linear models by maximum likelihood (Nelder and Wedderburn 1972)."""

from typing import Any, Literal

from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.build import RowOptions, choose_covariance
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.models.glm.families import FamilyName, LinkName, choose_family
from pyrobcens.models.glm.likelihood import LikelihoodGLMResults, fit_glm
from pyrobcens.models.glm.response import build_glm_design, check_response


@one_blas_thread
def glm(
    formula: str | None = None,
    data: Frame = None,
    *,
    family: FamilyName,
    link: LinkName | None = None,
    trials: PerRow = None,
    dispersion: float | None = None,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    cov: Literal["classical", "robust"] | None = None,
    cluster: PerRow = None,
    small_sample: bool = True,
    offset: PerRow = None,
    weights: PerRow = None,
    weight_type: Literal["frequency", "sampling"] | None = None,
) -> LikelihoodGLMResults:
    """A generalised linear model by maximum likelihood, the fit to set beside `robust_glm`.

    Parameters
    ----------
    formula, data : str and data frame
        The model, such as ``"visits ~ age + offset(log(years))"``, and a pandas, Polars or Arrow
        table.
    family : {"binomial", "poisson", "negative_binomial", "gamma"}
        A binomial response is 0 and 1, truth values, or two levels, of which the second is success.
    link : {"logit", "probit", "cloglog", "log"}, optional
        Logit by default for a binomial response. The other families have the log link.
    trials : str, array or int, optional
        If a binomial response counts successes, of how many trials.
    dispersion : float, optional
        Fix the alpha of a negative binomial's variance ``mu + alpha mu^2``, or the phi of a
        Gamma's ``phi mu^2``. By default it is estimated.
    X, y, intercept : arrays and bool
        Instead of a formula: the predictors, the response, and whether to add a constant.
    cov : {"classical", "robust"}, optional
        Classical by default. Robust errors need only the mean to be right, so with them a Poisson
        response need not be whole, and a binomial one may be a share.
    cluster : str or array, or a list of two, optional
        Groups of dependent rows, for cluster errors; or two ways of grouping them.
    small_sample : bool
        Correct standard errors, tests and intervals so that they hold their level with few rows or
        clusters. False gives the asymptotic figures of R and Stata. Estimates are the same.
    offset : str or array, optional
        A term whose coefficient is fixed at one, such as the logarithm of an exposure.
    weights, weight_type : str or array, and {"frequency", "sampling"}
        Weights, and what they are: repeat counts or inverse sampling rates.

    Warns
    -----
    DataWarning
        If some rows are separated, so that some estimates are infinite.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> fit = rc.glm("affairs > 0 ~ rating", rc.datasets.affairs(), family="binomial")
    >>> fit.params.round(3).to_dict()
    {'Intercept': 0.825, 'rating': -0.508}
    """
    choose_family(family, link, dispersion)
    options = RowOptions(
        offset=offset,
        weights=weights,
        weight_type=weight_type,
        cluster=cluster,
        small_sample=small_sample,
        weight_types=("frequency", "sampling"),
    )
    design = build_glm_design(
        formula, data, X, y, intercept=intercept, options=options, family=family, trials=trials
    )
    kind = choose_covariance(cov, design.sampling, ("classical", "robust"))
    remedy = "To model only the mean, pass cov='robust'." if kind == "classical" else None
    check_response(design, family, remedy)
    return fit_glm(design, family=family, link=link, cov=kind, dispersion=dispersion)

"""Regression of a censored response that may also hold outliers."""

from dataclasses import replace
from functools import partial
from typing import Any, Literal

from pyrobcens.core.distributions import FAMILIES
from pyrobcens.core.exact_fit import fitted_exactly
from pyrobcens.core.messages import checked_seed, one_of
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.build import RowOptions, choose_covariance
from pyrobcens.data.censoring.build import WEIGHT_TYPES, LimitOptions, build_censored_design
from pyrobcens.data.design import Design, censoring_of
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.errors import DataError, NoEstimateError
from pyrobcens.inference.identification import check_levels, undetermined
from pyrobcens.inference.separation import find_separation
from pyrobcens.models.robust_tobit.covariance import (
    robust_tobit_covariance,
    uncensored_weights,
    with_effective_size,
)
from pyrobcens.models.robust_tobit.equations import STATUS, count_uncensored, is_uncensored
from pyrobcens.models.robust_tobit.leverage import LEVERAGE, guard_weights, near_weights
from pyrobcens.models.robust_tobit.results import RobustTobitResults, latent_rows
from pyrobcens.models.robust_tobit.solver import fit_robust_tobit
from pyrobcens.results.exact_fit import report_exact_fit
from pyrobcens.results.outliers import beyond_limit
from pyrobcens.results.separated import fit_separated


@one_blas_thread
def robust_tobit(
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
    dist: Literal["gaussian", "lognormal"] = "gaussian",
    leverage_guard: bool = True,
    false_censoring: bool = False,
    seed: int = 0,
    cov: Literal["robust"] | None = None,
    cluster: PerRow = None,
    small_sample: bool = True,
    offset: PerRow = None,
    weights: PerRow = None,
    weight_type: Literal["frequency", "sampling"] | None = None,
) -> RobustTobitResults:
    """A Tobit fit that outliers and leverage points do not carry away.

    It solves redescending equations for the coefficients and the scale, in which a censored row
    scores its conditional expectation, from a censored S-estimate. Like `tobit`, it needs the bulk
    of the errors to be Gaussian with one variance. The combination is this project's own and rests
    on simulation; the manual says where it fails.

    Parameters
    ----------
    formula, data, X, y, intercept, left, right, left_censored, right_censored
        As in `tobit`.
    dist : {"gaussian", "lognormal"}
        Whether the model is for the response or for its logarithm.
    leverage_guard : bool
        Also fit with leverage points weighted down, and keep that fit if the other rows prefer it.
    false_censoring : bool
        Allow for a share of rows that are recorded as censored at random, whatever their value,
        such as misreported zeros. It is for censoring on one side.
    seed : int
        The seed of the search for a start.
    cov : {"robust"}, optional
        The sandwich, which is the only choice.
    cluster, small_sample, offset, weights, weight_type
        As in `ols`, with frequency or sampling weights.

    Raises
    ------
    NoEstimateError
        If the uncensored rows that are not outliers leave a coefficient undetermined. A level
        that is wholly censored on one side gets an infinite coefficient and a warning instead.

    Examples
    --------
    The four giant stars would reverse a Tobit slope. Here they are among the outliers.

    >>> import pyrobcens as rc
    >>> stars = rc.datasets.stars()
    >>> fit = rc.robust_tobit("light ~ temperature", stars, left=4.4)
    >>> bool(fit.params["temperature"] > 2), fit.outliers().tolist()
    (True, [6, 8, 10, 19, 29, 33])
    """
    one_of("dist", dist, ("gaussian", "lognormal"))
    design = build_censored_design(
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
        limits=LimitOptions(
            left=left, right=right, left_censored=left_censored, right_censored=right_censored
        ),
        log=FAMILIES[dist].log,
        robust=True,
    )
    choose_covariance(cov, design.sampling, ("robust",))
    return fit_robust_tobit_design(
        design,
        dist=dist,
        leverage_guard=one_of("leverage_guard", leverage_guard, (True, False)),
        false_censoring=one_of("false_censoring", false_censoring, (True, False)),
        seed=checked_seed(seed),
    )


def fit_robust_tobit_design(design: Design, **options: Any) -> RobustTobitResults:
    family, censoring = FAMILIES[options["dist"]], censoring_of(design)
    counts, false_censoring = censoring.counts, options["false_censoring"]
    if false_censoring and bool(counts["left"]) == bool(counts["right"]):
        raise DataError("false_censoring needs censored rows on one side, and on one side only.")
    rows = latent_rows(design, family.log)
    effective, near = with_effective_size(rows, design.sampling), near_weights(rows, design)
    plain = effective if near is None else replace(effective, weights=effective.weighted(near))
    # The start comes from the uncensored rows, so they alone must determine every coefficient.
    names = undetermined(design, rows.X, plain.weighted(is_uncensored(rows).astype(float)))
    if names and (separation := find_separation(design, censoring.status)):
        return fit_separated(design, separation, partial(fit_robust_tobit_design, **options))
    _check_uncensored_rows(plain, names)

    guard = None
    if options["leverage_guard"]:
        guard = effective.with_columns(**{LEVERAGE: guard_weights(effective, design, near)})
    fit = fit_robust_tobit(plain, guard, false_censoring=false_censoring, seed=options["seed"])
    estimate, leverage = fit.estimate, guard[LEVERAGE] if guard and fit.guarded else near
    rows = rows if leverage is None else rows.with_columns(**{LEVERAGE: leverage})

    notes: tuple[str, ...] = ()
    if estimate.scale == 0:
        exact = fitted_exactly(rows, estimate.coef)
        covariance = report_exact_fit(design, exact, is_uncensored(rows), "uncensored observations")
    else:
        weights = rows.each(lambda block: uncensored_weights(block, estimate))
        if names := undetermined(design, rows.X, rows.weighted(weights)):
            raise NoEstimateError(
                f"The uncensored rows that could determine {names} were all "
                "rejected as outliers. Merge rare levels, or drop those terms."
            )
        covariance = robust_tobit_covariance(rows, estimate, design.sampling)
        notes = check_levels(design, beyond_limit(estimate.z(rows), rows[STATUS]), 1.0)
    return RobustTobitResults(
        estimator="robust_tobit",
        title=f"Robust Tobit regression ({options['dist']})",
        design=design,
        options=options,
        _fitter=fit_robust_tobit_design,
        _coef=estimate.coef,
        scale=estimate.scale * design.basis.y_unit,
        _covariance=covariance,
        family=family,
        _solution=fit,
        _leverage_weights=leverage,
        _remarks=notes,
    )


def _check_uncensored_rows(rows: ArrayRows, undetermined_names: str) -> None:
    m, p = count_uncensored(rows), rows.shape[1]
    if m <= p:
        raise NoEstimateError(
            f"The model has {p:,} columns and only {m:,.4g} uncensored observations. "
            "A robust fit needs more of them than columns, and in practice five times as many."
        )
    if undetermined_names:
        raise NoEstimateError(
            f"Only censored rows bear on {undetermined_names}, and a robust fit needs uncensored "
            "ones for every coefficient. Merge levels, drop the term, or use tobit."
        )

"""Censored least absolute deviations, and other censored regression quantiles."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from scipy.special import ndtri

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.messages import between, checked_seed
from pyrobcens.core.scales import median
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.build import RowOptions
from pyrobcens.data.censoring.build import WEIGHT_TYPES, LimitOptions, build_censored_design
from pyrobcens.data.design import Design, censoring_of
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.errors import DataError, DataWarning, NoEstimateError, warn
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.identification import undetermined
from pyrobcens.models.quantile.clad_objective import Powell
from pyrobcens.models.quantile.clad_solver import fit_clad, refit_clad
from pyrobcens.models.quantile.results import CladResults
from pyrobcens.results.bootstrap import (
    DRAWS,
    bootstrap_covariance,
    checked_draws,
    conditioned_moves,
)
from pyrobcens.results.exact_fit import report_exact_fit
from pyrobcens.results.summary import number


@one_blas_thread
def clad(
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
    quantile: float = 0.5,
    draws: int = DRAWS,
    seed: int = 0,
    cluster: PerRow = None,
    offset: PerRow = None,
    weights: PerRow = None,
    weight_type: Literal["frequency", "sampling"] | None = None,
) -> CladResults:
    """Powell's (1984) censored median regression, or any other quantile.

    It needs neither Gaussian errors nor a constant variance. It is less efficient than `tobit`
    where those hold, and it does not resist leverage points.

    Parameters
    ----------
    formula, data, X, y, intercept, left, right, left_censored, right_censored
        As in `tobit`, but the limits of uncensored rows must be known too.
    quantile : float
        The quantile of the latent response to fit, between 0 and 1.
    draws : int
        The number of bootstrap draws behind the standard errors, which are computed on first use.
    seed : int
        The seed of the search and of the draws.
    cluster, offset, weights, weight_type
        As in `ols`, with frequency or sampling weights.

    Raises
    ------
    NoEstimateError
        If the quantile lies beyond the limit for so many rows that a coefficient is undetermined.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> fit = rc.clad("stack_loss ~ air_flow + water_temp", rc.datasets.stackloss(), left=10)
    >>> fit.params.round(2).to_dict()
    {'Intercept': -47.15, 'air_flow': 0.94, 'water_temp': 0.33}
    """
    quantile = between("quantile", quantile, 0, 1)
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
            weight_types=WEIGHT_TYPES,
        ),
        limits=LimitOptions(
            left=left, right=right, left_censored=left_censored, right_censored=right_censored
        ),
    )
    return fit_clad_design(
        design, quantile=quantile, draws=checked_draws(draws), seed=checked_seed(seed)
    )


def fit_clad_design(
    design: Design, *, quantile: float, draws: int, seed: int, start: Floats | None = None
) -> CladResults:
    problem, basis = design.rows(), design.basis
    weights = np.ones(len(problem.y)) if problem.weights is None else problem.weights
    powell = Powell(problem.X, problem.y, *_limits(design), weights, quantile)
    if start is None:
        coef = fit_clad(powell, seed)
    else:
        origin = basis.coefficients(np.zeros(len(start)))
        coef = refit_clad(powell, conditioned_moves(basis, start - origin))

    fitted, zero = problem.X @ coef, 8 * problem.rounding(coef)
    inside = (fitted > powell.left + zero) & (fitted < powell.right - zero)
    _check_identified(design, powell, inside)
    residuals = problem.y - np.clip(fitted, powell.left, powell.right)
    residuals[np.abs(residuals) <= zero] = 0.0
    scale = _scale(powell, fitted, residuals, inside)
    errors: Covariance | Callable[[CladResults], Covariance] = _covariance
    if scale == 0:
        errors = report_exact_fit(design, residuals == 0, inside, "rows between their limits")
    if design.sampling.weights is not None:
        weights = design.sampling.weights
    objective = 2 * basis.y_unit * float((weights * (quantile - (residuals < 0))) @ residuals)
    return CladResults(
        estimator="clad",
        title="Censored median regression" if quantile == 0.5 else "Censored quantile regression",
        design=design,
        options={"quantile": quantile, "draws": draws, "seed": seed},
        _fitter=fit_clad_design,
        _coef=coef,
        scale=scale * basis.y_unit,
        _covariance=errors,
        objective=objective,
        n_informative=int(np.count_nonzero(inside)),
        _details=(("Quantile", f"{quantile:g}"), ("Objective", number(objective))),
    )


def _limits(design: Design) -> tuple[Floats, Floats]:
    """Every row's conditioned limits."""
    censoring, limits = censoring_of(design), []
    offset = np.zeros(len(design.y)) if design.offset is None else design.offset
    for side, limit in (("left", censoring.left), ("right", censoring.right)):
        if limit.values is None:
            raise DataError(
                f"clad needs the {side} limit of every row, and here only the censored rows show "
                f"theirs. Pass {side}= with a limit for each row, or with the strictest limit for "
                "all; or use tobit or robust_tobit, which need only the censored rows' limits."
            )
        limits.append(design.basis.response(limit.values - offset))
    return limits[0], limits[1]


def _check_identified(design: Design, powell: Powell, inside: Bools) -> None:
    """Rows fitted at or beyond a limit say only that the quantile is out there somewhere."""
    counts = censoring_of(design).counts
    advice = f"Try a {'higher' if counts['left'] >= counts['right'] else 'lower'} quantile"
    if powell.weights @ inside <= len(design.names):
        raise NoEstimateError(
            f"The {powell.quantile:g} quantile lies between the limits for only "
            f"{np.count_nonzero(inside):,} rows, too few for {len(design.names)} coefficients. "
            f"{advice}, or use tobit."
        )
    if names := undetermined(design, powell.X, powell.weights * inside):
        raise NoEstimateError(
            f"The {powell.quantile:g} quantile is censored in all the rows that could determine "
            f"{names}. {advice}, merge that level with another, or drop the term."
        )
    if powell.weights @ inside < powell.handful:
        warn(
            f"The fit rests on only {np.count_nonzero(inside):,} rows, whose {powell.quantile:g} "
            f"quantile it puts between the limits, and may be far off. {advice}, or use tobit.",
            DataWarning,
        )


def _scale(powell: Powell, fitted: Floats, residuals: Floats, inside: Bools) -> float:
    """The median non-zero residual on the side of the fit that is further from a limit."""
    q, upward = powell.quantile, powell.right - fitted >= fitted - powell.left
    rows = inside & np.where(upward, residuals > 0, residuals < 0)
    off_plane = inside & (residuals != 0)
    if 2 * powell.weights @ off_plane <= powell.weights @ inside - powell.X.shape[1]:
        return 0.0
    rows = rows if rows.any() else off_plane
    gaussian = np.where(residuals[rows] > 0, ndtri((1 + q) / 2), ndtri(q / 2)) - ndtri(q)
    return float(median(residuals[rows] / gaussian, powell.weights[rows]))


def _covariance(fit: CladResults) -> Covariance:
    clusters = fit.design.sampling.clusters
    return bootstrap_covariance(fit, fit.options["draws"], fit.options["seed"], clusters)

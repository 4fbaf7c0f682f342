"""Censored least absolute deviations, and other censored regression quantiles."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from scipy.special import ndtri

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.linalg import total
from pyrobcens.core.messages import between, checked_seed
from pyrobcens.core.scales import median
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.build import RowOptions
from pyrobcens.data.censoring.build import WEIGHT_TYPES, LimitOptions, build_censored_design
from pyrobcens.data.design import Design
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.inference.covariance import Covariance
from pyrobcens.models.quantile.clad_covariance import powell_covariance
from pyrobcens.models.quantile.clad_design import check_identified, objective_of
from pyrobcens.models.quantile.clad_objective import PowellObjective
from pyrobcens.models.quantile.clad_solver import fit_clad
from pyrobcens.models.quantile.programme import check_loss
from pyrobcens.models.quantile.results import CladResults
from pyrobcens.results.bootstrap import DRAWS, bootstrap_covariance, checked_draws
from pyrobcens.results.exact_fit import report_exact_fit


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
    draws: int | None = None,
    seed: int = 0,
    cluster: PerRow = None,
    small_sample: bool = True,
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
    draws : int, optional
        The number of bootstrap draws behind the standard errors, which are computed on first use.
        By default there are 200 or, with ample informative rows, Powell's sandwich instead.
    seed : int
        The seed of the search and of the draws.
    cluster, small_sample, offset, weights, weight_type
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
            small_sample=small_sample,
            weight_types=WEIGHT_TYPES,
        ),
        limits=LimitOptions(
            left=left, right=right, left_censored=left_censored, right_censored=right_censored
        ),
    )
    return fit_clad_design(
        design,
        quantile=quantile,
        draws=draws if draws is None else checked_draws(draws),
        seed=checked_seed(seed),
    )


def fit_clad_design(
    design: Design, *, quantile: float, draws: int | None, seed: int
) -> CladResults:
    powell, unit = objective_of(design, quantile), design.basis.y_unit
    coef = fit_clad(powell, seed)
    check_identified(design, powell, coef)
    inside, residuals = powell.informative(coef), powell.rows.y - powell.fitted(coef)
    residuals[np.abs(residuals) <= powell.rounding(coef)] = 0.0
    scale = _scale(powell, coef, residuals, inside)
    covariance: Covariance | Callable[[CladResults], Covariance] = _covariance
    if scale == 0:
        covariance = report_exact_fit(design, residuals == 0, inside, "rows between their limits")
    objective = 2 * unit * total(check_loss(residuals, quantile), design.sampling.weights)
    return CladResults(
        estimator="clad",
        title="Censored median regression" if quantile == 0.5 else "Censored quantile regression",
        design=design,
        options={"quantile": quantile, "draws": draws, "seed": seed},
        _fitter=fit_clad_design,
        _coef=coef,
        scale=scale * unit,
        _covariance=covariance,
        objective=objective,
        n_informative=round(total(inside, design.sampling.frequencies)),
    )


def _scale(powell: PowellObjective, coef: Floats, residuals: Floats, inside: Bools) -> float:
    """The median non-zero residual on the side of the fit that is further from a limit."""
    rows, q, off_fit = powell.rows, powell.quantile, inside & (residuals != 0)
    if 2 * rows.total(off_fit) <= rows.total(inside) - len(coef):
        return 0.0
    latent = rows.X @ coef
    upward = rows["right"] - latent >= latent - rows["left"]
    used = inside & np.where(upward, residuals > 0, residuals < 0)
    used = used if used.any() else off_fit
    gaussian = np.where(residuals[used] > 0, ndtri((1 + q) / 2), ndtri(q / 2)) - ndtri(q)
    return float(median(residuals[used] / gaussian, powell.weights[used]))


def _covariance(fit: CladResults) -> Covariance:
    design, draws = fit.design, fit.options["draws"]
    if draws is None:
        powell = objective_of(design, fit.options["quantile"])
        if sandwich := powell_covariance(powell, fit._coef, design.sampling):
            return sandwich
    return bootstrap_covariance(fit, draws or DRAWS, fit.options["seed"])

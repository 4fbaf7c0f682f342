"""M-estimation."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.exact_fit import fitted_exactly
from pyrobcens.core.least_squares import fit_least_squares
from pyrobcens.core.losses.families import Loss
from pyrobcens.core.losses.options import Tuning, m_loss
from pyrobcens.core.messages import one_of
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.sampling import WeightType
from pyrobcens.core.scales import NORMAL_QUARTILE, upper_median
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.core.weighted import weighted
from pyrobcens.data.build import RowOptions, build_design, choose_covariance
from pyrobcens.data.design import Design
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.inference.identification import check_levels
from pyrobcens.models.m.covariance import (
    MEstimate,
    huber_covariance,
)
from pyrobcens.models.m.fitting import covariance_of, describe
from pyrobcens.models.m.results import MResults
from pyrobcens.models.m.solver import MFit, collapsed_fit, fit_m, has_lost_rank, objective
from pyrobcens.models.quantile.lav_solver import fit_lav
from pyrobcens.results.exact_fit import report_exact_fit

SCALE_RULES = ("updated", "fixed")


@one_blas_thread
def m(
    formula: str | None = None,
    data: Frame = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    psi: str | Loss = "huber",
    efficiency: float | None = None,
    tuning: Tuning | None = None,
    scale_rule: Literal["updated", "fixed"] = "updated",
    cov: Literal["robust", "classical"] | None = None,
    cluster: PerRow = None,
    offset: PerRow = None,
    weights: PerRow = None,
    weight_type: WeightType | None = None,
) -> MResults:
    """M-regression (Huber 1973). It resists outliers in the response, but not leverage points.

    Parameters
    ----------
    formula, data, X, y, intercept, cluster, offset, weights, weight_type
        As in `ols`.
    psi : {"huber", "bisquare", "hampel", "optimal", "lqq", "welsh"} or Loss
        The loss.
    efficiency : float, optional
        The Gaussian efficiency, 0.95 by default. Hampel's loss defaults instead to the corners
        (2, 4, 8) of ``MASS::rlm``, which give 0.99.
    tuning : float or three floats, optional
        The loss's constants, instead of an efficiency.
    scale_rule : {"updated", "fixed"}
        "updated" starts from least squares and takes the scale from the median absolute residual
        at every step, as ``rlm`` does. "fixed" takes start and scale from `lav`, as robreg does.
    cov : {"robust", "classical"}, optional
        The sandwich by default. The classical errors are ``rlm``'s.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> fit = rc.m("stack_loss ~ air_flow + water_temp", rc.datasets.stackloss())
    >>> fit.outliers().tolist()
    [3, 20]
    """
    loss = m_loss(psi, efficiency, tuning)
    one_of("scale_rule", scale_rule, SCALE_RULES)
    options = RowOptions(offset=offset, weights=weights, weight_type=weight_type, cluster=cluster)
    design = build_design(formula, data, X, y, intercept=intercept, options=options)
    kind = choose_covariance(cov, design.sampling, ("robust", "classical"))
    return fit_m_design(design, loss=loss, scale_rule=scale_rule, cov=kind)


def fit_m_design(design: Design, *, loss: Loss, scale_rule: str, cov: str) -> MResults:
    return MResults(
        estimator="m",
        title="M regression",
        _fitter=fit_m_design,
        **m_fields(design, loss, scale_rule, cov),
    )


def m_fields(
    design: Design, loss: Loss, scale_rule: str, cov: str, leverage_weights: Floats | None = None
) -> dict[str, Any]:
    """Fit, and return the fields that the results of M and GM share."""
    problem = guarded = design.rows()
    if leverage_weights is not None:
        guarded = replace(problem, weights=weighted(leverage_weights, problem.weights))
    # Leverage weights lower the total weight, and with it the share that p rows take.
    fit = _solve(guarded, loss, scale_rule, len(design.names) / design.sampling.nobs)
    notes: tuple[str, ...] = ()
    if fit.scale == 0:
        errors, value = report_exact_fit(design, fitted_exactly(problem, fit.coef)), np.nan
    else:
        estimate = MEstimate(problem, loss, fit.residuals, fit.scale, None, leverage_weights)
        errors = covariance_of(estimate, design, cov, huber_covariance)
        value = objective(guarded, loss, fit.residuals, fit.scale)
        notes = check_levels(design, fit.residuals, fit.scale)
    rule = "updated at every step" if scale_rule == "updated" else "fixed at the LAV start"
    return {
        "design": design,
        "options": {"loss": loss, "scale_rule": scale_rule, "cov": cov},
        "_coef": fit.coef,
        "scale": fit.scale * design.residual_unit,
        "_covariance": errors,
        "objective": value,
        "loss": loss,
        "_details": (("Loss", describe(loss)), ("Scale rule", rule)),
        "_remarks": notes,
    }


def _solve(problem: ArrayRows, loss: Loss, scale_rule: str, share_fitted: float) -> MFit:
    if scale_rule == "fixed":
        start = fit_lav(problem).coef
        # LAV passes through p rows, whose zero residuals say nothing about the scale.
        weights = problem.weights
        skipped = len(start) if weights is None else share_fitted * weights.sum()
        scale = upper_median(np.abs(problem.y - problem.X @ start), skipped, weights)
        exact = collapsed_fit(problem, start, scale)
        return exact or fit_m(problem, loss, start, scale / NORMAL_QUARTILE)
    fit = fit_m(problem, loss, fit_least_squares(problem).coef)
    if has_lost_rank(problem, fit):
        # From least squares, one outlier can get its whole level rejected. LAV fits a row of each.
        return fit_m(problem, loss, fit_lav(problem).coef)
    return fit

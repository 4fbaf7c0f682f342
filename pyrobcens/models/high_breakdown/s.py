"""S-estimation."""

from dataclasses import replace
from typing import Any, Literal

from pyrobcens.core.losses.families import BoundedLoss
from pyrobcens.core.losses.options import Tuning, s_loss
from pyrobcens.core.messages import checked_seed
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.sampling import WeightType
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.build import RowOptions, build_design, choose_covariance
from pyrobcens.data.design import Design
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.inference.covariance import Covariance
from pyrobcens.models.high_breakdown.results import HighBreakdownResults
from pyrobcens.models.high_breakdown.s_solver import fit_s
from pyrobcens.models.m.covariance import weighted_covariance
from pyrobcens.models.m.fitting import covariance_of, describe, fitted
from pyrobcens.results.exact_fit import report_exact_fit_at


@one_blas_thread
def s(
    formula: str | None = None,
    data: Frame = None,
    *,
    X: Any = None,
    y: Any = None,
    intercept: bool = True,
    psi: str | BoundedLoss = "bisquare",
    breakdown: float | None = None,
    tuning: Tuning | None = None,
    seed: int = 0,
    cov: Literal["robust", "classical"] | None = None,
    cluster: PerRow = None,
    small_sample: bool = True,
    offset: PerRow = None,
    weights: PerRow = None,
    weight_type: WeightType | None = None,
) -> HighBreakdownResults:
    """S-regression (Rousseeuw and Yohai 1984): the fit whose residuals have the least M-scale.

    It withstands leverage points, but at 50% breakdown its Gaussian efficiency is only 28.7%.
    `mm` starts from it and recovers the efficiency.

    Parameters
    ----------
    formula, data, X, y, intercept, cluster, small_sample, offset, weights, weight_type
        As in `ols`.
    psi : {"bisquare", "optimal", "hampel", "lqq", "welsh"} or BoundedLoss
        The loss.
    breakdown : float, optional
        The share of outliers to withstand: 0.5 by default, and at most.
    tuning : float or three floats, optional
        The loss's constants, instead of a breakdown point.
    seed : int
        Seeds the search's random starts.
    cov : {"robust", "classical"}, optional
        The sandwich by default, which `small_sample` anchors on an MM fit. The classical errors are
        those of ``lmrob(method="S")``, and are too small unless there are very many rows.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> fit = rc.s("light ~ temperature", rc.datasets.stars())
    >>> fit.params.round(4).to_dict(), round(fit.scale, 4)
    ({'Intercept': -9.5708, 'temperature': 3.2904}, 0.4715)
    """
    loss, b = s_loss(psi, breakdown, tuning)
    seed = checked_seed(seed)
    options = RowOptions(
        offset=offset,
        weights=weights,
        weight_type=weight_type,
        cluster=cluster,
        small_sample=small_sample,
    )
    design = build_design(formula, data, X, y, intercept=intercept, options=options, robust=True)
    kind = choose_covariance(cov, design.sampling, ("robust", "classical"))
    return fit_s_design(design, loss=loss, breakdown=b, seed=seed, cov=kind)


def fit_s_design(
    design: Design, *, loss: BoundedLoss, breakdown: float, seed: int, cov: str
) -> HighBreakdownResults:
    rows = design.rows()
    result = s_results(design, rows, loss=loss, breakdown=breakdown, seed=seed, cov=cov)
    if result.scale == 0:
        return result
    fields = fitted(design, result._estimate(rows), cov, weighted_covariance)
    remarks = result._remarks + fields["_remarks"]
    return replace(result, _covariance=fields["_covariance"], _remarks=remarks)


def s_results(
    design: Design, rows: ArrayRows, *, loss: BoundedLoss, breakdown: float, seed: int, cov: str
) -> HighBreakdownResults:
    """The S fit. Its covariance waits for first use, which within `mm` may never come."""
    found = fit_s(rows, loss, breakdown, seed)
    scale = found.scale * design.residual_unit
    exact = None if scale else report_exact_fit_at(design, found.coef)
    return HighBreakdownResults(
        estimator="s",
        title="S regression",
        design=design,
        options={"loss": loss, "breakdown": breakdown, "seed": seed, "cov": cov},
        _fitter=fit_s_design,
        _coef=found.coef,
        scale=scale,
        _covariance=exact or _covariance,
        objective=scale,
        loss=loss,
        breakdown=breakdown,
        _details=(("Loss", describe(loss)), ("Breakdown", f"{breakdown:.1%}")),
        _remarks=found.notes,
    )


def _covariance(fit: HighBreakdownResults) -> Covariance:
    estimate = fit._estimate(fit.design.rows())
    return covariance_of(estimate, fit.design, fit.options["cov"], weighted_covariance)

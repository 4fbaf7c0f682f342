"""M-estimation."""

from typing import Any, Literal

import numpy as np

from pyrobcens.core.least_squares import fit_least_squares
from pyrobcens.core.losses.families import Loss
from pyrobcens.core.losses.options import Tuning, m_loss
from pyrobcens.core.messages import one_of
from pyrobcens.core.rows import Rows
from pyrobcens.core.sampling import WeightType
from pyrobcens.core.scales import NORMAL_QUARTILE
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.build import RowOptions, build_design, choose_covariance
from pyrobcens.data.design import Design
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.models.m.covariance import huber_covariance
from pyrobcens.models.m.estimate import MEstimate, collapsed_fit, lav_start
from pyrobcens.models.m.fitting import describe, fitted
from pyrobcens.models.m.results import MResults
from pyrobcens.models.m.solver import fit_m

SCALE_RULES = {"updated": "updated at every step", "fixed": "fixed at the LAV start"}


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
    small_sample: bool = True,
    offset: PerRow = None,
    weights: PerRow = None,
    weight_type: WeightType | None = None,
) -> MResults:
    """M-regression (Huber 1973). It resists outliers in the response, but not leverage points.

    Parameters
    ----------
    formula, data, X, y, intercept, cluster, small_sample, offset, weights, weight_type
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
    one_of("scale_rule", scale_rule, tuple(SCALE_RULES))
    options = RowOptions(
        offset=offset,
        weights=weights,
        weight_type=weight_type,
        cluster=cluster,
        small_sample=small_sample,
    )
    design = build_design(formula, data, X, y, intercept=intercept, options=options)
    kind = choose_covariance(cov, design.sampling, ("robust", "classical"))
    return fit_m_design(design, loss=loss, scale_rule=scale_rule, cov=kind)


def fit_m_design(design: Design, *, loss: Loss, scale_rule: str, cov: str) -> MResults:
    estimate = m_estimate(design.rows(), loss, scale_rule, design.sampling.nobs)
    return MResults(
        estimator="m",
        title="M regression",
        options={"loss": loss, "scale_rule": scale_rule, "cov": cov},
        _fitter=fit_m_design,
        _details=(("Loss", describe(loss)), ("Scale rule", SCALE_RULES[scale_rule])),
        **fitted(design, estimate, cov, huber_covariance),
    )


def m_estimate(rows: Rows, loss: Loss, scale_rule: str, nobs: float) -> MEstimate:
    """The M-estimate from the start and scale that `scale_rule` names."""
    if scale_rule == "fixed":
        start = lav_start(rows)
        # LAV passes through p of the observations, whose zero residuals say nothing of the scale.
        skipped = len(start) * (rows.count / nobs)
        scale = rows.median(lambda b: np.abs(b.residuals(start)), skipped) / NORMAL_QUARTILE
        return collapsed_fit(rows, loss, start, scale) or fit_m(rows, loss, start, scale)
    estimate = fit_m(rows, loss, fit_least_squares(rows).coef)
    # From least squares, one outlier can get its whole level rejected. LAV fits a row of each.
    return fit_m(rows, loss, lav_start(rows)) if estimate.has_lost_rank() else estimate

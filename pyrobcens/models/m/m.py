"""M-estimation."""

import numpy as np

from pyrobcens.core.least_squares import fit_least_squares
from pyrobcens.core.losses.families import Loss
from pyrobcens.core.rows import Rows
from pyrobcens.core.scales import NORMAL_QUARTILE
from pyrobcens.data.design import Design
from pyrobcens.models.m.covariance import huber_covariance
from pyrobcens.models.m.estimate import MEstimate, collapsed_fit, lav_start
from pyrobcens.models.m.fitting import describe, fitted
from pyrobcens.models.m.results import MResults
from pyrobcens.models.m.solver import fit_m

SCALE_RULES = {"updated": "updated at every step", "fixed": "fixed at the LAV start"}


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

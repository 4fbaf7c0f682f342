"""What the M, GM, S, MM and rreg estimators share between an estimate and its result."""

from collections.abc import Callable
from functools import partial
from typing import TypedDict

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.losses.families import Loss
from pyrobcens.core.messages import quoted
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.sampling import Sampling
from pyrobcens.data.design import Design
from pyrobcens.errors import NoEstimateError
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.identification import check_levels_by
from pyrobcens.models.m.anchor import anchor_of, anchored_covariance, is_ample, is_efficient
from pyrobcens.models.m.covariance import (
    UndeterminedError,
    asymptotic_covariance,
    influence,
    widened,
)
from pyrobcens.models.m.estimate import MEstimate
from pyrobcens.results.exact_fit import report_exact_fit_at

Classical = Callable[[MEstimate], Covariance]
# A free direction moves a coefficient if the cosine between them is more than rounding error.
_LEAST_COSINE = 1e-6


class Fitted(TypedDict):
    """The fields of a result that follow from its estimate."""

    design: Design
    loss: Loss
    scale: float
    objective: float
    _coef: Floats
    _covariance: Covariance
    _remarks: tuple[str, ...]


def fitted(
    design: Design,
    estimate: MEstimate,
    cov: str,
    classical: Classical,
    sampling: Sampling | None = None,
) -> Fitted:
    """The estimate's covariance, criterion and notes or, at a scale of zero, why there are none."""
    objective, remarks = np.nan, tuple[str, ...]()
    if estimate.scale == 0:
        covariance = report_exact_fit_at(design, estimate.coef)
    else:
        total_loss = estimate.rows.later(estimate.total_loss)
        covariance = covariance_of(estimate, design, cov, classical, sampling)
        objective = total_loss()
        remarks = check_levels_by(design, partial(_residuals, estimate), estimate.scale)
    return Fitted(
        design=design,
        loss=estimate.loss,
        scale=estimate.scale * design.residual_unit,
        objective=objective,
        _coef=estimate.coef,
        _covariance=covariance,
        _remarks=remarks,
    )


def _residuals(estimate: MEstimate, part: Design) -> Floats:
    rows = estimate.rows
    return rows.y if isinstance(rows, ArrayRows) else part.rows().residuals(estimate.coef)


def covariance_of(
    estimate: MEstimate,
    design: Design,
    cov: str,
    classical: Classical,
    sampling: Sampling | None = None,
) -> Covariance:
    """The covariance that `cov` asks for. It also finds coefficients that the fit left free."""
    try:
        if cov != "classical":
            return _robust_covariance(estimate, sampling or design.sampling)
        covariance = classical(estimate)
        is_widened = design.sampling.small_sample and not estimate.has_design_scale
        return widened(covariance, estimate) if is_widened else covariance
    except UndeterminedError as error:
        J = design.basis.jacobian
        cosines = np.linalg.norm(J @ error.directions, axis=1) / np.linalg.norm(J, axis=1)
        names = quoted(design.names[j] for j in np.flatnonzero(cosines > _LEAST_COSINE))
        raise NoEstimateError(
            f"The rows that could determine {names} were all rejected as outliers. Merge rare "
            "levels, drop those terms, or raise the efficiency."
        ) from None


def _robust_covariance(estimate: MEstimate, sampling: Sampling) -> Covariance:
    if not sampling.small_sample:
        return asymptotic_covariance(estimate, sampling)
    equations = influence(estimate, sampling)
    if is_efficient(estimate) or is_ample(equations, sampling):
        return equations.covariance(sampling)
    return anchored_covariance(estimate.coef, anchor_of(estimate), sampling)


def name_and_constants(loss: Loss) -> str:
    return f"{loss.name} ({', '.join(f'{constant:.7g}' for constant in loss.constants)})"


def describe(loss: Loss) -> str:
    return f"{name_and_constants(loss)}, {loss.efficiency:.1%} Gaussian efficiency"

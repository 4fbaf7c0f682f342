"""MM-estimation."""

from dataclasses import replace

import numpy as np

from pyrobcens.core.losses.families import BoundedLoss
from pyrobcens.core.rows import Rows
from pyrobcens.data.design import Design
from pyrobcens.models.high_breakdown.design_scale import (
    design_adapted_covariance,
    design_adapted_estimate,
)
from pyrobcens.models.high_breakdown.results import HighBreakdownResults
from pyrobcens.models.high_breakdown.s import s_results
from pyrobcens.models.m.covariance import weighted_covariance
from pyrobcens.models.m.estimate import MEstimate, ScaleEquation
from pyrobcens.models.m.fitting import Classical, describe, fitted, name_and_constants
from pyrobcens.models.m.solver import fit_m


def fit_mm(
    design: Design,
    *,
    loss: BoundedLoss,
    initial_loss: BoundedLoss,
    breakdown: float,
    setting: str | None,
    seed: int,
    cov: str,
) -> HighBreakdownResults:
    rows = design.rows()
    initial = s_results(design, rows, loss=initial_loss, breakdown=breakdown, seed=seed, cov=cov)
    start = replace(
        initial,
        estimator="mm",
        title="MM regression" + (f" ({setting})" if setting else ""),
        options={**initial.options, "loss": loss, "initial_loss": initial_loss, "setting": setting},
        _fitter=fit_mm,
        objective=np.nan,
        loss=loss,
        initial=initial,
        _details=describe_steps(loss, initial_loss, breakdown),
    )
    if initial.scale == 0:
        return start
    scale = initial.scale / design.residual_unit
    estimate = m_step(
        rows, loss, ScaleEquation(initial_loss, breakdown, initial._coef), scale, setting
    )
    fields = fitted(design, estimate, cov, classical_form(setting))
    if not setting:
        fields["scale"] = initial.scale  # to the last digit
    fields["_remarks"] = initial._remarks + fields["_remarks"]
    return replace(start, **fields)


def m_step(
    rows: Rows, loss: BoundedLoss, s_fit: ScaleEquation, scale: float, setting: str | None
) -> MEstimate:
    """From an S fit and its positive `scale`, at that scale or, with a `setting`, a D-scale."""
    if setting:
        estimate = design_adapted_estimate(rows, loss, s_fit.coef, scale)
        return replace(estimate, has_design_scale=True)
    return replace(fit_m(rows, loss, s_fit.coef, scale), scale_equation=s_fit)


def classical_form(setting: str | None) -> Classical:
    return design_adapted_covariance if setting else weighted_covariance


def describe_steps(
    loss: BoundedLoss, initial_loss: BoundedLoss, breakdown: float
) -> tuple[tuple[str, str], ...]:
    initial = f"{name_and_constants(initial_loss)}, {breakdown:.1%} breakdown point"
    return ("M step", describe(loss)), ("S step", initial)

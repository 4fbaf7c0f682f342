"""MM-estimation."""

from dataclasses import replace

import numpy as np

from pyrobcens.core.losses.families import BoundedLoss
from pyrobcens.data.design import Design
from pyrobcens.models.high_breakdown.design_scale import (
    design_adapted_covariance,
    design_adapted_estimate,
)
from pyrobcens.models.high_breakdown.results import HighBreakdownResults
from pyrobcens.models.high_breakdown.s import s_results
from pyrobcens.models.m.covariance import weighted_covariance
from pyrobcens.models.m.estimate import ScaleEquation
from pyrobcens.models.m.fitting import describe, fitted, name_and_constants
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
        _details=(
            ("M step", describe(loss)),
            ("S step", f"{name_and_constants(initial_loss)}, {breakdown:.1%} breakdown point"),
        ),
    )
    if initial.scale == 0:
        return start
    scale = initial.scale / design.residual_unit
    if setting:
        estimate = design_adapted_estimate(rows, loss, initial._coef, scale)
        estimate = replace(estimate, has_design_scale=True)
        fields = fitted(design, estimate, cov, design_adapted_covariance)
    else:
        equation = ScaleEquation(initial_loss, breakdown, initial._coef)
        estimate = replace(fit_m(rows, loss, initial._coef, scale), scale_equation=equation)
        fields = fitted(design, estimate, cov, weighted_covariance)
        fields["scale"] = initial.scale  # to the last digit
    fields["_remarks"] = initial._remarks + fields["_remarks"]
    return replace(start, **fields)

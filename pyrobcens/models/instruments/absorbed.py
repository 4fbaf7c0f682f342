"""Two-stage least squares with absorbed effects, which every one of its regressions absorbs."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pyrobcens.core.least_squares import fit_least_squares
from pyrobcens.core.records import fields_of
from pyrobcens.data.design import Design
from pyrobcens.models.absorbed.design import AbsorbedDesign
from pyrobcens.models.absorbed.ols import AbsorbedLeastSquaresResults, fit_absorbed_ols
from pyrobcens.models.absorbed.panel import absorb
from pyrobcens.models.instruments.designs import check_instruments, second_stage_design
from pyrobcens.models.instruments.least_squares import LeastSquaresStages, as_two_stages
from pyrobcens.models.instruments.results import InstrumentedResults


class AbsorbedStages(LeastSquaresStages):
    def regress(self, design: Design) -> AbsorbedLeastSquaresResults:
        return fit_absorbed_ols(design, cov=self.cov)

    def regress_first_stage(self, design: Design) -> AbsorbedLeastSquaresResults:
        return self.regress(design)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AbsorbedTwoStageResults(InstrumentedResults, AbsorbedLeastSquaresResults):
    """A fit by two-stage least squares with absorbed effects."""

    def _new_stages(self) -> AbsorbedStages:
        return AbsorbedStages(_unfitted(self.design), self._kind_of_error)


def fit_absorbed_two_stages(design: Design, *, cov: str | None) -> AbsorbedTwoStageResults:
    panel, kind = absorb(design, cov)
    design, at = panel.design, list(panel.design.endogenous)
    check_instruments(design)
    stages = AbsorbedStages(_unfitted(design), kind)
    v, basis = stages.residuals, design.basis
    within = replace(panel, X=panel.X - v @ basis.jacobian[at] / basis.y_unit).rows()
    b = basis.coefficients(fit_least_squares(within).coef)[at]
    second = second_stage_design(stages.design, stages.x - v)
    fit = stages.regress(replace(second, y=design.y - v @ b))
    # v has no part in the effects, so those of this fit are those of y - x'b.
    effects = replace(fit._effects, whole=panel.whole, reasons=panel.reasons)
    own = replace(design, basis=fit.design.basis, offset=fit.design.offset, effects=effects)
    weights = panel.projection.weights
    left = np.average((fit._deviation(fit.design.y) / basis.y_unit) ** 2, weights=weights)
    whole = np.average(panel.y**2, weights=weights)
    return as_two_stages(
        AbsorbedTwoStageResults,
        fit,
        title="Two-stage least squares with absorbed effects",
        design=own,
        rsquared_within=float(1 - left / whole) if whole else np.nan,
        _fitter=fit_absorbed_two_stages,
    )._keeping(stages)


def _unfitted(design: Design) -> Design:
    """The rows and columns that remain, as a design whose effects are yet to be absorbed."""
    assert isinstance(design, AbsorbedDesign)
    own = fields_of(design, Design)
    own["offset"] = design.stated_offset
    own["instruments"] = design.instruments and _unfitted(design.instruments)
    return Design(**own)

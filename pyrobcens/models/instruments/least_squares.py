"""Two-stage least squares (Theil 1953; Basmann 1957).

Let h be the first stages' fitted values and v their residuals. The estimate b is that of y on
(w, h). The regression of ``y - v'b`` on (w, h) has the same coefficients, and the structural
residuals ``y - w'g - x'b``. So its scale and all of its covariances are those of 2SLS.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeVar

from pyrobcens.core.arrays import Floats
from pyrobcens.core.least_squares import fit_least_squares
from pyrobcens.core.records import fields_of
from pyrobcens.data.design import Design
from pyrobcens.errors import muted
from pyrobcens.inference.tests import HypothesisTest
from pyrobcens.models.instruments.designs import (
    check_instruments,
    on_instruments,
    second_stage_design,
    with_response,
)
from pyrobcens.models.instruments.results import InstrumentedResults
from pyrobcens.models.instruments.stages import Coefficients, Stages
from pyrobcens.models.linear.ols import fit_ols
from pyrobcens.models.linear.results import LeastSquaresResults

Fit = TypeVar("Fit", bound=InstrumentedResults)


class LeastSquaresStages(Stages):
    f_tests: ClassVar[bool] = True
    endogeneity_name: ClassVar[str] = "Wu-Hausman test"

    def regress(self, design: Design) -> LeastSquaresResults:
        return fit_ols(design, cov=self.cov)

    def reduced_form(self, b: Floats) -> Coefficients:
        design = self.design
        y = design.y if design.offset is None else design.y - design.offset
        with muted():
            fit = self.regress(with_response(on_instruments(design), y - self.x @ b, "residual"))
        return Coefficients.of(fit, self.excluded)

    def overidentification_test(self, b: Floats) -> HypothesisTest:
        """With classical errors, Sargan's ``n R^2``. A small sample refers it to Basmann's F."""
        test, sampling = super().overidentification_test(b), self.design.sampling
        if self.cov != "classical":
            return test
        explained = test.df * test.statistic
        n = test.df_denom + len(on_instruments(self.design).names)  # less any absorbed effects
        statistic = n * explained / (explained + test.df_denom)
        sargan = HypothesisTest("Sargan's test", test.null, statistic, test.df)
        basmann = replace(sargan, df_denom=test.df_denom, as_f=test.statistic)
        return basmann if sampling.small_sample else sargan


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TwoStageResults(InstrumentedResults, LeastSquaresResults):
    """A fit by two-stage least squares. Its R2 can be negative."""

    def _new_stages(self) -> Stages:
        return LeastSquaresStages(self.design, self._kind_of_error)


def fit_two_stages(design: Design, *, cov: str) -> TwoStageResults:
    check_instruments(design)
    stages = LeastSquaresStages(design, cov)
    second = second_stage_design(design, stages.x - stages.residuals)
    b = design.basis.coefficients(fit_least_squares(second.rows()).coef)[list(design.endogenous)]
    fit = stages.regress(replace(second, y=design.y - stages.residuals @ b))
    own = {"title": "Two-stage least squares", "design": design, "_fitter": fit_two_stages}
    return as_two_stages(TwoStageResults, fit, **own)._keeping(stages)


def as_two_stages(kind: type[Fit], second_stage: LeastSquaresResults, **own: Any) -> Fit:
    """The fit of ``y - v'b`` on (w, h), as the result of the whole."""
    found = fields_of(second_stage)
    return kind(**found | own)

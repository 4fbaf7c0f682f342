"""The result of `robust_glm`: which rows it distrusts, and why."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import special

from pyrobcens.core.arrays import Floats
from pyrobcens.core.linalg import total
from pyrobcens.data.design import Design
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.models.glm.bounded import BoundedEquations
from pyrobcens.models.glm.covariance import bounded_equations, sandwich, under_the_model
from pyrobcens.models.glm.results import GLMResults
from pyrobcens.results.outliers import OUTLIER_CUTOFF, OutlierResults
from pyrobcens.results.summary import Facts

# Normal predictors have 2.5% of their rows lowered, and seldom this share.
_MANY_LOWERED = 0.12


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RobustGLMResults(GLMResults, OutlierResults):
    """A generalised linear model with bounded influence.

    A row's `standardized_resid` is the normal quantile of the chance of a response as extreme as
    its own, so that a cut-off means the same for every family. Its `robustness_weights` is Huber's
    weight of its Pearson residual, times its `x_weights`.
    """

    _equations: BoundedEquations
    _x_weights: Floats | None

    @property
    def x_weights(self) -> pd.Series:
        """Each row's weight for the position of its predictors, from 0 (ignored) to 1."""
        weights = np.ones(len(self.design.y)) if self._x_weights is None else self._x_weights
        return self._by_row(weights, "x_weight")

    @cached_property
    def _population(self) -> Design:
        """Without the rows of no x-weight: one miscoded x would dominate an average of means."""
        design, kept = self.design, self.x_weights.to_numpy() > 0
        if self._separation is not None:
            kept |= self._separation.rows
        if kept.all():
            return design
        return replace(design.take(np.flatnonzero(kept)), basis=design.basis)

    def _estimating_equations(self) -> EstimatingEquations:
        return bounded_equations(self.design, self._equations, self._coef, self._x_weights)

    def _standardized(self) -> Floats:
        values = self._quantile_residuals()
        if self._separation and self._separation.ignored is not None:
            resid = self.resid.to_numpy()
            values = np.where(self._separation.ignored, np.copysign(np.inf, resid), values)
        return values

    def _robustness_weights(self) -> Floats:
        fit = self._remainder or self
        huber = self._equations.robustness_weights(self.family.pearson(*fit._arguments).r)
        weights = self._with_separated(huber, 1.0) * self.x_weights.to_numpy()
        return (
            np.where(np.isinf(self._standardized()), 0.0, weights) if fit is not self else weights
        )

    def _outlier_fact(self) -> tuple[str, str]:
        chance = float(special.ndtr(-OUTLIER_CUTOFF))
        expected, bound = 2 * chance * self.nobs, "" if self._is_gamma else "at most "
        return "Outliers", (
            f"{self._outlier_count:,.10g} in a tail of {chance:.1%}; {bound}"
            f"{expected:,.{int(expected < 10)}f} expected by chance"
        )

    def _facts(self) -> Facts:
        rule, weights = self.options["x_weights"], self.x_weights.to_numpy()
        lowered, ignored = (
            total(rows, self.design.sampling.frequencies) for rows in (weights < 1, weights == 0)
        )
        leverage = f"{rule}: {lowered:,.10g} below 1, and {ignored:,.10g} at 0"
        leverage += ", which margins leave out" * bool(ignored)
        return [
            *super()._facts(),
            ("Psi", f"Huber, c = {self._equations.c:g}"),
            ("x-weights", leverage if rule else "none"),
            self._outlier_fact(),
        ]

    def _notes(self) -> list[str]:
        lowered = total(self.x_weights.to_numpy() < 1, self.design.sampling.frequencies) / self.nobs
        if self.options["x_weights"] != "tapered" or lowered < _MANY_LOWERED:
            return super()._notes()
        note = (
            f"The x-weights lower {lowered:.0%} of the rows, which costs precision. If the "
            "predictors are skewed and not wrong, take their logarithms, or pass x_weights=None."
        )
        return [*super()._notes(), note]


def covariance_of(fit: RobustGLMResults) -> Covariance:
    if fit.options["cov"] == "classical":
        return under_the_model(fit.design, fit._equations, fit._coef, fit._x_weights)
    return sandwich(fit.design, fit._estimating_equations())

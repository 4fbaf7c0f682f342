"""The result of a robust regression."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pyrobcens.design.core import Design
from pyrobcens.errors import ExactFitWarning, NoEstimateError, warn
from pyrobcens.inference.sandwich import Covariance
from pyrobcens.maths.arrays import Floats
from pyrobcens.maths.conditioning import Problem
from pyrobcens.maths.losses import Loss
from pyrobcens.maths.weighted import total
from pyrobcens.results.linear import LinearResults
from pyrobcens.results.outliers import OUTLIER_CUTOFF, OutlierResults
from pyrobcens.results.summary import Facts, number
from pyrobcens.solvers.m import exact_fit


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RobustResults(LinearResults, OutlierResults):
    """A robust fit of a fully observed response.

    Attributes
    ----------
    objective : float
        The criterion at the estimate. M, GM, MM and rreg: the sum of ``rho(r / scale)``. S: the
        scale. LTS: the sum of the h smallest squared residuals. LMS: the h-th smallest. LAV: the
        sum of absolute residuals.
    loss : Loss or None
        The loss that gave the robustness weights.
    initial : RobustResults or None
        The fit that this one started from: the S fit of an MM fit, the raw fit of a reweighted LTS.
    """

    objective: float
    loss: Loss | None = None
    initial: RobustResults | None = None
    # Weights that no loss gives. With neither, they are 1, and 0 for the outliers.
    row_weights: Floats | None = None
    facts: tuple[tuple[str, str], ...] = ()
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "objective", float(self.objective))
        if self.row_weights is not None:
            self.row_weights.flags.writeable = False

    def _standardized(self) -> Floats:
        if self.scale == 0:
            residuals = exact_fit(self.design.problem(), self.coef).residuals
            return np.where(residuals == 0, 0.0, np.copysign(np.inf, residuals))
        u, root = self._deviation(self.design.y) / self.scale, self.design.root_precision
        return u if root is None else u * root

    def _robustness_weights(self) -> Floats:
        if self.row_weights is not None:
            return self.row_weights
        if self.loss is not None and self.scale:
            return self.loss.weight(self._standardized())
        return (np.abs(self._standardized()) <= OUTLIER_CUTOFF).astype(float)

    def _facts(self) -> Facts:
        return [*self.facts, ("Scale", number(self.scale)), self._outlier_fact()]

    def _notes(self) -> list[str]:
        return list(self.notes)


def report_exact_fit(design: Design, problem: Problem, coef: Floats) -> Covariance:
    """Warn that the scale is zero, and give the reason why the fit has no standard errors.

    Any p rows lie on a plane, so a scale that is zero through no more than those is refused.
    """
    on_plane, n, p = exact_fit(problem, coef).weights, design.sampling.nobs, len(coef)
    counted = problem.weights if design.sampling.weight_type == "frequency" else None
    count = total(on_plane, counted)
    if count <= p:
        raise NoEstimateError(
            f"With {p} coefficients and {n:,} observations, this estimator's scale collapses to "
            f"zero on the {count:g} that any fit can pass through. Use fewer terms, or `mm`, whose "
            "scale allows for the number of coefficients."
        )
    message = (
        f"Exact fit: {count:,.10g} of {n:,} observations lie on the fitted plane, so the scale is "
        "zero and there are no standard errors."
    )
    values = design.y[on_plane > 0]
    if count < n and values.min() == values.max() and values[0] in (design.y.min(), design.y.max()):
        side = "left" if values[0] == design.y.min() else "right"
        message += (
            f" They all have {design.response} = {values[0]:g}. If that is a limit, the response "
            f"is censored: use `tobit` or `robust_tobit` with {side}={values[0]:g}."
        )
    warn(message, ExactFitWarning)
    return Covariance(None, message)

"""The result of a quantile regression."""

from __future__ import annotations

from dataclasses import dataclass

from scipy.special import ndtri

from pyrobcens.maths.arrays import Floats
from pyrobcens.results.robust import RobustResults


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LavResults(RobustResults):
    """A least-absolute-values fit, or another regression quantile.

    Attributes
    ----------
    unique : bool
        False if other coefficients reach the same objective, as is common with factors and ties.
    objective : float
        The sum of absolute residuals. At quantile q, positive ones count 2q times and negative
        ones 2(1 - q) times.
    scale : float
        The median absolute residual, made consistent for Gaussian errors.
    """

    unique: bool

    def _standardized(self) -> Floats:
        # Outliers are judged from the middle of the errors, wherever the quantile lies.
        return super()._standardized() + (ndtri(self.options["quantile"]) if self.scale else 0.0)

    def _notes(self) -> list[str]:
        note = "The solution is not unique: other coefficients reach the same objective."
        return super()._notes() + ([] if self.unique else [note])

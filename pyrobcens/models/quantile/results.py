"""The result of a quantile regression."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from pyrobcens.core.arrays import Floats
from pyrobcens.data.design import Design
from pyrobcens.results.censored import beyond_limit, censoring_fact, sides
from pyrobcens.results.robust import RobustResults
from pyrobcens.results.summary import Facts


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


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CladResults(RobustResults):
    """The result of `clad`. It predicts the latent quantile, which may lie beyond a limit.

    Attributes
    ----------
    objective : float
        The sum of absolute differences between the response and the fit clipped to the limits. At
        quantile q, positive ones count 2q times and negative ones 2(1 - q) times.
    n_informative : int
        The rows whose fitted quantile lies between their limits. Only these bear on the fit.
    scale : float
        A median of residuals that censoring does not reach, made consistent for Gaussian errors.
    """

    n_informative: int

    def _redraw(self, design: Design) -> CladResults:
        """A bootstrap draw, which descends from this fit instead of searching afresh."""
        return self._fitter(
            design, **self.options, start=self.design.basis.coefficients(self._coef)
        )

    def _standardized(self) -> Floats:
        z = super()._standardized() + (ndtri(self.options["quantile"]) if self.scale else 0.0)
        return beyond_limit(np.asarray(z), sides(self.design))

    def _facts(self) -> Facts:
        informative = f"{self.n_informative:,} rows are fitted between their limits"
        return [censoring_fact(self), ("Informative", informative), *super()._facts()]

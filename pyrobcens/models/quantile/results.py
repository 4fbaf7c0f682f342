"""The result of a quantile regression."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from pyrobcens.core.arrays import Floats
from pyrobcens.data.design import Design, censoring_of
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.separation import conditioned_changes
from pyrobcens.models.quantile.clad_design import check_identified, objective_of
from pyrobcens.models.quantile.clad_solver import refit_clad
from pyrobcens.models.quantile.covariance import unseen_by_draws
from pyrobcens.models.quantile.small_sample import QuantileSample
from pyrobcens.results.counts import censoring_fact
from pyrobcens.results.outliers import OUTLIER_CUTOFF, beyond_limit
from pyrobcens.results.robust import RobustResults
from pyrobcens.results.summary import Facts, number


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class QuantileResults(RobustResults):
    """A fit of a quantile, which lies off the middle of the errors unless it is the median."""

    @property
    def _error_centre(self) -> float:
        return -float(ndtri(self.options["quantile"]))

    def _standardized(self) -> Floats:
        # Outliers are judged from the middle of the errors, wherever the quantile lies.
        return super()._standardized() - (self._error_centre if self.scale else 0.0)

    def _facts(self) -> Facts:
        own = [("Quantile", f"{self.options['quantile']:g}"), ("Objective", number(self.objective))]
        return [*own, *super()._facts()]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LavResults(QuantileResults):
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

    def _unseen_by_draws(self) -> Covariance:
        design, q = self.design, self.options["quantile"]
        return unseen_by_draws(QuantileSample(design.rows(), self._coef, q, design.sampling))

    def _notes(self) -> list[str]:
        note = "The solution is not unique: other coefficients reach the same objective."
        return super()._notes() + ([] if self.unique else [note])


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CladResults(QuantileResults):
    """The result of `clad`. It predicts the latent quantile, which may lie beyond a limit.

    Attributes
    ----------
    objective : float
        The sum of absolute differences between the response and the fit clipped to the limits. At
        quantile q, positive ones count 2q times and negative ones 2(1 - q) times.
    n_informative : int
        The rows whose fitted quantile lies between their limits. Only these bear on the fit. A
        frequency weight counts as so many rows.
    scale : float
        A median of residuals that censoring does not reach, made consistent for Gaussian errors.
    """

    n_informative: int

    def passes_over(self, params: ArrayLike) -> bool:
        """Whether the search would refuse these coefficients, even at a lower objective.

        It does if they rest on too few informative rows, or owe their gain to gross outliers.
        """
        objective = objective_of(self.design, self.options["quantile"])
        other, own = _conditioned(self.design, np.asarray(params, float)), self._coef
        winsorised = objective.winsorised(own)
        by_outliers = objective(other) < objective(own) and winsorised(other) > winsorised(own)
        return bool(by_outliers) or not objective.admits(other, own)

    def _redraw(self, design: Design) -> CladResults:
        """The coefficients of a bootstrap draw, by descent from this fit instead of a search."""
        if design.names != self.design.names:  # the draw lacks some clusters' dummies
            return self.refit(design)
        objective = objective_of(design, self.options["quantile"])
        coef = refit_clad(
            objective, _conditioned(design, self.design.basis.coefficients(self._coef))
        )
        check_identified(design, objective, coef)
        return replace(self, design=design, _coef=coef)

    def _unseen_by_draws(self) -> Covariance:
        design, q = self.design, self.options["quantile"]
        objective = objective_of(design, q)
        rows = objective.rows.take(np.flatnonzero(objective.informative(self._coef)))
        return unseen_by_draws(QuantileSample(rows, self._coef, q, design.sampling))

    def _outlier_chances(self) -> Floats:
        """A large error shows only if the response can lie that far out on its side."""
        censoring = censoring_of(self.design)
        left, right = (
            self._deviation(np.asarray(limit.values)) / self.scale - self._error_centre
            for limit in (censoring.left, censoring.right)
        )
        below = (left < -OUTLIER_CUTOFF) * ndtr(np.minimum(right, -OUTLIER_CUTOFF))
        above = (right > OUTLIER_CUTOFF) * ndtr(np.minimum(-left, -OUTLIER_CUTOFF))
        chances: Floats = below + above
        return chances

    def _standardized(self) -> Floats:
        return beyond_limit(super()._standardized(), censoring_of(self.design).status)

    def _facts(self) -> Facts:
        informative = f"{self.n_informative:,} rows are fitted between their limits"
        return [censoring_fact(self), ("Informative", informative), *super()._facts()]


def _conditioned(design: Design, params: Floats) -> Floats:
    origin = design.basis.coefficients(np.zeros(len(params)))
    return conditioned_changes(design.basis, (params - origin)[:, None])[:, 0]

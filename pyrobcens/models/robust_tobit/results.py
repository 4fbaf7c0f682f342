"""The result of a robust Tobit fit."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from pyrobcens.core.arrays import Floats
from pyrobcens.core.exact_fit import exact_standardized
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.censoring.response import Status
from pyrobcens.data.design import Design, censoring_of
from pyrobcens.errors import ConvergenceError, DataError, NoEstimateError
from pyrobcens.inference.tests import HypothesisTest
from pyrobcens.models.censored.conditioned import conditioned_limits
from pyrobcens.models.censored.fitting import fit_likelihood
from pyrobcens.models.robust_tobit.covariance import robustness_weights, used_share
from pyrobcens.models.robust_tobit.equations import STATUS
from pyrobcens.models.robust_tobit.hausman import hausman_statistic, hausman_test
from pyrobcens.models.robust_tobit.leverage import LEVERAGE
from pyrobcens.models.robust_tobit.solver import RobustTobitFit
from pyrobcens.results.censored import CensoredResults
from pyrobcens.results.outliers import OUTLIER_CUTOFF, OutlierResults, beyond_limit
from pyrobcens.results.scale import EstimatedScale
from pyrobcens.results.summary import Facts, number

# The scale shrinks by the root of the share that the coefficients leave, but most residuals shrink
# with it. In simulation the cut-off falls by about this power of that share.
_CUTOFF_POWER = 1 / 3


def latent_rows(design: Design, log: bool) -> ArrayRows:
    """The conditioned regression of the recorded values or their logarithms, with their status."""
    rows = design.rows_of(np.log(design.y) if log else design.y)
    return rows.with_columns(**{STATUS: censoring_of(design).status})


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RobustTobitResults(CensoredResults, OutlierResults):
    """The result of `robust_tobit`.

    A censored row's standardised residual is the least that its limit allows, so it is an outlier
    only if the fit lies far on the uncensored side of that limit.
    """

    _solution: RobustTobitFit
    _leverage_weights: Floats | None

    @property
    def guarded(self) -> bool:
        """Whether the fit with the leverage points weighted down was the one returned."""
        return self._solution.guarded

    @property
    def false_share(self) -> float:
        """The estimated share of all rows that are censored at random; 0 without that option."""
        return self._solution.estimate.false_share

    @one_blas_thread
    def hausman_test(self) -> HypothesisTest:
        """Compare Tobit's coefficients with these, to test Tobit's model.

        The null is that the errors are Gaussian with one variance, and that there are no outliers.
        So heavy tails or an uneven variance make it reject too, even where they bias neither fit.

        Raises
        ------
        NoEstimateError
            With under two uncensored rows for each coefficient, or if Tobit cannot be fitted.
        """
        if self._remainder:
            return self._remainder.hausman_test()
        self.covariance.require()
        if self.options["false_censoring"]:
            raise DataError("The Hausman test is for a fit without false_censoring.")
        try:
            tobit = fit_likelihood(
                self.design, estimator="tobit", cov="classical", dist=self.options["dist"]
            )
        except ConvergenceError:
            raise NoEstimateError(
                "There is no Hausman test, because Tobit itself cannot be fitted to these data. "
                "Codes for missing values can cause that: look at the rows whose "
                "robustness_weights are 0."
            ) from None
        rows, estimate, sampling = self._rows(), self._solution.estimate, self.design.sampling
        matrix = self.covariance.leading(len(self._coef))
        limits = conditioned_limits(self.design, self.family)
        statistic = hausman_statistic(rows, estimate, matrix, tobit._coef, sampling, limits)
        return hausman_test(rows, estimate, statistic, sampling)

    def _rows(self) -> ArrayRows:
        rows, weights = latent_rows(self.design, self.family.log), self._leverage_weights
        return rows if weights is None else rows.with_columns(**{LEVERAGE: weights})

    @cached_property
    def _estimated_scale(self) -> EstimatedScale | None:
        """Its error keeps all its degrees of freedom, having been widened for implosion."""
        scale = super()._estimated_scale
        return scale and replace(scale, df_share=1.0)

    @cached_property
    def _used_share(self) -> float:
        fit = self._remainder or self
        return used_share(fit._rows(), fit._solution.estimate, fit.design.sampling)

    def _standardized(self) -> Floats:
        if self._remainder:
            return self._with_separated(self._remainder._standardized(), 0.0)
        if self.scale:
            z = self._deviation(self.family.transform(self.design.y)) / self.scale
        else:
            z = exact_standardized(self._rows(), self._coef)
        return beyond_limit(z, censoring_of(self.design).status)

    def _outlier_chances(self) -> Floats:
        """A row can pass the cut-off on one side only if its limit on that side lies beyond it."""
        if self._remainder:
            return self._with_separated(self._remainder._outlier_chances(), 0.0)
        rows, estimate = self._rows(), self._solution.estimate
        eta, y, status = rows.X @ estimate.coef, rows.y, rows[STATUS]
        floors, ceilings = conditioned_limits(self.design, self.family).likely(
            y, y, status < 0, status > 0, rows.weighted(np.ones(len(y)))
        )
        low, high = ((np.array(limits) - eta) / estimate.scale for limits in (floors, ceilings))
        used = self._used_share if self.design.sampling.small_sample else 0.0
        cutoff, chances = OUTLIER_CUTOFF * (1 - used) ** _CUTOFF_POWER, np.zeros(len(y))
        for side, own, other in ((Status.LEFT, -low, -high), (Status.RIGHT, high, low)):
            tail = ndtr(-np.maximum(other, cutoff)).mean(axis=0)
            false = self.false_share * (status == side).any()
            chances += (own > OUTLIER_CUTOFF).mean(axis=0) * (false + (1 - self.false_share) * tail)
        return chances

    def _robustness_weights(self) -> Floats:
        if self._remainder:
            return self._with_separated(self._remainder._robustness_weights(), 1.0)
        if not self.scale:
            return (self._standardized() == 0).astype(float)
        weights: Floats = self._rows().each(
            lambda b: robustness_weights(b, self._solution.estimate)
        )
        return weights

    def _facts(self) -> Facts:
        facts = [*super()._facts(), self._outlier_fact()]
        if self.options["leverage_guard"]:
            facts.append(("Leverage guard", "changed the fit" if self.guarded else "not needed"))
        if self.options["false_censoring"]:
            share = number(self.false_share, 3) + " of all rows"
            matrix = self.covariance.conditioned
            if matrix is not None and len(matrix) > len(self._coef) + 1:
                share += f" (std. error {number(np.sqrt(matrix[-1, -1]), 2)})"
            facts.append(("Falsely censored", share))
        return facts

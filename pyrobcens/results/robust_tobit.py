"""The result of a robust Tobit fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pyrobcens.design.conditioned import censoring_of, conditioned_limits
from pyrobcens.design.core import Design
from pyrobcens.errors import DataError, NoEstimateError
from pyrobcens.inference.robust_tobit import RobustTobitEstimate
from pyrobcens.inference.tests import HypothesisTest
from pyrobcens.inference.tobit_hausman import hausman_statistic
from pyrobcens.maths.arrays import Floats
from pyrobcens.maths.conditioning import Problem
from pyrobcens.maths.contributions import Status
from pyrobcens.maths.threads import one_blas_thread
from pyrobcens.results.censored import CensoredResults
from pyrobcens.results.outliers import OutlierResults
from pyrobcens.results.summary import Facts, number
from pyrobcens.solvers.m import exact_fit
from pyrobcens.solvers.robust_tobit import RobustTobitFit


def sides(design: Design) -> Floats:
    """-1 for each left-censored row, 1 for each right-censored one, and 0 for the others."""
    status = censoring_of(design).status
    return np.subtract(status == Status.RIGHT.value, status == Status.LEFT.value, dtype=float)


def latent_problem(design: Design, log: bool) -> Problem:
    """The conditioned regression of the recorded values, or of their logarithms."""
    y = np.log(design.y) if log else design.y
    y = y if design.offset is None else y - design.offset
    return design.basis.problem(design.X, y, design.sampling.case_weights)


def beyond_limit(standardized: Floats, side: Floats) -> Floats:
    """Residuals in which a censored row counts only by how far the fit is on the wrong side."""
    return np.where(side * np.sign(standardized) < 0, 0.0, standardized)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RobustTobitResults(CensoredResults, OutlierResults):
    """The result of `robust_tobit`.

    A censored row's standardised residual is the least that its limit allows, so it is an outlier
    only if the fit lies far on the uncensored side of that limit.
    """

    solution: RobustTobitFit
    notes: tuple[str, ...] = ()
    tobit_fitter: Callable[[Design, str], CensoredResults]

    @property
    def guarded(self) -> bool:
        """Whether the fit that started without the leverage points was the one returned."""
        return self.solution.core is not None

    @property
    def false_share(self) -> float:
        """The estimated share of all rows that are censored at random; 0 without that option."""
        return self.solution.false_share

    @one_blas_thread
    def hausman_test(self) -> HypothesisTest:
        """Do outliers drive the Tobit fit? Compare its coefficients with these.

        A small p-value says that they differ by more than Gaussian errors would explain. Heavy
        tails or an uneven variance can cause that too.
        """
        matrix = self._require_errors()
        if self.options["false_censoring"]:
            raise DataError("The Hausman test is for a fit without false_censoring.")
        tobit = self.tobit_fitter(self.design, self.options["dist"])
        limits, sampling = conditioned_limits(self.design, self.family), self.design.sampling
        statistic = hausman_statistic(self._estimate(), matrix, tobit.coef, sampling, limits)
        if statistic is None:
            raise NoEstimateError(
                "The Hausman test does not exist here: the fit's covariance is singular, as it is "
                "with a one-row level or with fewer clusters than coefficients."
            )
        null = "outliers do not bias the Tobit coefficients"
        name = "Hausman test of Tobit against robust Tobit"
        return HypothesisTest(name, null, statistic, len(self.coef))

    def _estimate(self) -> RobustTobitEstimate:
        problem = latent_problem(self.design, self.family.log)
        return RobustTobitEstimate(problem, sides(self.design), self.solution)

    def _standardized(self) -> Floats:
        if self.scale:
            z = self._deviation(self.family.transform(self.design.y)) / self.scale
        else:
            off = exact_fit(latent_problem(self.design, self.family.log), self.coef).residuals
            z = np.where(off == 0, 0.0, np.copysign(np.inf, off))
        return beyond_limit(z, sides(self.design))

    def _robustness_weights(self) -> Floats:
        if self.scale:
            return self._estimate().robustness_weights()
        return (self._standardized() == 0).astype(float)

    def _facts(self) -> Facts:
        facts = [*super()._facts(), self._outlier_fact()]
        if self.options["leverage_guard"]:
            facts.append(("Leverage guard", "changed the fit" if self.guarded else "not needed"))
        if self.options["false_censoring"]:
            share, matrix = number(self.false_share, 3) + " of all rows", self.covariance.matrix
            if matrix is not None and len(matrix) > len(self.coef) + 1:
                share += f" (std. error {number(np.sqrt(matrix[-1, -1]), 2)})"
            facts.append(("Falsely censored", share))
        return facts

    def _notes(self) -> list[str]:
        return list(self.notes)

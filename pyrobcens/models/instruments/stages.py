"""The first stages of an instrumented fit, and its tests, each a Wald test in a regression.

With endogenous columns x, exogenous columns w and excluded instruments z, write

    x = (w, z)'pi + v                  the first stages
    y = (w, z)'rho + v'c + e           the control function

At the true coefficients b of x, the instruments have no part in the regression of ``y - x'b`` on
(w, z). Each estimator runs these regressions in its own way.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.messages import quoted
from pyrobcens.data.design import Design
from pyrobcens.errors import DataError, NoEstimateError, muted
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.tests import HypothesisTest
from pyrobcens.models.instruments.designs import (
    RESIDUALS,
    endogenous_names,
    excluded_names,
    first_stage_design,
    on_instruments,
    with_residuals,
)
from pyrobcens.models.linear.ols import fit_ols
from pyrobcens.results.base import Results

# Instruments that move a regressor by a smaller share of its spread do so by rounding error.
_NO_RELEVANCE = 1e-10


class Coefficients(NamedTuple):
    """Some coefficients of a regression, with their gradients in its conditioned ones."""

    values: Floats
    gradients: Floats
    covariance: Covariance

    @classmethod
    def of(cls, fit: Results, names: list[str]) -> Coefficients:
        at = [fit.design.names.index(name) for name in names]
        return cls(fit._estimates[at], fit.design.basis.jacobian[at], fit.covariance)

    def beyond(self, directions: Floats) -> Coefficients:
        """The combinations of them that no move along the columns of `directions` changes."""
        unit = np.linalg.norm(self.gradients, axis=1)
        axes = np.linalg.qr(directions / unit[:, None], mode="complete")[0]
        contrasts = axes[:, directions.shape[1] :].T / unit
        return Coefficients(contrasts @ self.values, contrasts @ self.gradients, self.covariance)

    def test(self, name: str, null: str, *, as_f: bool, small_sample: bool) -> HypothesisTest:
        """The Wald test that all are zero. `as_f` makes F the statistic, as least squares does."""
        covariance, q = self.covariance, len(self.values)
        statistic = covariance.wald_statistic(self.values, self.gradients)
        f, df = covariance.as_f(statistic, self.gradients)
        if covariance.df < np.inf and as_f:
            return HypothesisTest(name, null, f, q, df)
        if covariance.df < np.inf and small_sample:
            return HypothesisTest(name, null, statistic, q, df, f)
        return HypothesisTest(name, null, statistic, q)


class ControlFunction(NamedTuple):
    """Of the control function: rho for the excluded instruments, c, and the scale of e."""

    rho: Floats
    c: Floats
    scale: float


@dataclass(frozen=True, eq=False)
class Stages(ABC):
    """The regressions on the rows of `design`, with standard errors of the kind `cov`."""

    design: Design
    cov: str

    f_tests: ClassVar[bool] = False
    endogeneity_name: ClassVar[str] = "Control-function test"

    @abstractmethod
    def regress(self, design: Design) -> Results:
        """The estimator's own fit, without instruments."""

    @abstractmethod
    def reduced_form(self, b: Floats) -> Coefficients:
        """The excluded instruments' coefficients in the regression of ``y - x'b`` on (w, z)."""

    def regress_first_stage(self, design: Design) -> Results:
        return fit_ols(design, cov=self.cov)

    @cached_property
    def names(self) -> list[str]:
        return endogenous_names(self.design)

    @cached_property
    def excluded(self) -> list[str]:
        return excluded_names(self.design)

    @property
    def x(self) -> Floats:
        return self.design.X[:, self.design.endogenous]

    @cached_property
    def first_stages(self) -> list[Results]:
        fits = [self._first_stage(x, name) for x, name in zip(self.x.T, self.names, strict=True)]
        for name in (fit.design.response for fit in fits if fit.scale == 0):
            raise NoEstimateError(
                f"The instruments and the exogenous terms give {name!r} exactly, so it is as "
                "exogenous as they are. Write it as an ordinary term."
            )
        spreads = self.design.basis.spread[list(self.design.endogenous)]
        standardised = []
        for fit, spread in zip(fits, spreads, strict=True):
            at = [fit.design.names.index(name) for name in self.excluded]
            standardised.append(fit._estimates[at] * fit.design.basis.spread[at] / spread)
        if np.linalg.svd(standardised, compute_uv=False)[-1] < _NO_RELEVANCE:
            how = "at all" if len(fits) == 1 else "independently of each other"
            raise NoEstimateError(
                f"No estimate exists: given the exogenous terms, {quoted(self.excluded)} do not "
                f"move {quoted(self.names)} {how}. Find other instruments."
            )
        return fits

    @cached_property
    def pi(self) -> Floats:
        """The excluded instruments' coefficients, with a column for each first stage."""
        return np.array([Coefficients.of(f, self.excluded).values for f in self.first_stages]).T

    @cached_property
    def residuals(self) -> Floats:
        """v, with a column for each first stage."""
        return np.array([fit._deviation(fit.design.y) for fit in self.first_stages]).T

    @property
    def scales(self) -> Floats:
        """The scale of each v."""
        return np.array([fit.scale for fit in self.first_stages])

    @cached_property
    def control_fit(self) -> Results:
        with muted():
            return self.regress(with_residuals(on_instruments(self.design), self.residuals))

    @cached_property
    def control_function(self) -> ControlFunction:
        fit = self.control_fit
        params = dict(zip(fit.design.names, fit._estimates, strict=True))
        c = [params.get(f"{RESIDUALS} {j}", 0.0) for j in range(len(self.names))]
        return ControlFunction(np.array([params[z] for z in self.excluded]), np.array(c), fit.scale)

    def strength(self, j: int) -> HypothesisTest:
        """The first stage's F or, among several, Sanderson and Windmeijer's (2016) conditional F.

        That tests the instruments in the part of x_j which the other x do not account for.
        """
        own, name = Coefficients.of(self.first_stages[j], self.excluded), self.names[j]
        title, null = "First-stage F test", f"the excluded instruments do not move {name}"
        if len(self.names) > 1:
            own.covariance.require()
            others, unit = np.delete(self.pi, j, 1), np.linalg.norm(own.gradients, axis=1)[:, None]
            V = own.covariance.of(own.gradients / unit)
            weighted = np.linalg.pinv(V, hermitian=True) @ (others / unit) / unit
            delta = np.linalg.solve(weighted.T @ others, weighted.T @ own.values)
            rest = self._first_stage(self.x @ np.insert(-delta, j, 1.0), name)
            own = Coefficients.of(rest, self.excluded).beyond(others)
            title, null = "Conditional F test", f"{null}, given the other endogenous columns"
        return own.test(title, null, as_f=True, small_sample=self.design.sampling.small_sample)

    def endogeneity_test(self) -> HypothesisTest:
        """The test of v in the regression of y on (w, x, v)."""
        with muted():
            fit = self.regress(with_residuals(self.design, self.residuals))
        names = [name for name in fit.design.names if name.startswith(RESIDUALS)]
        null = f"{' and '.join(self.names)} {'is' if len(self.names) == 1 else 'are'} exogenous"
        return self._test(Coefficients.of(fit, names), self.endogeneity_name, null)

    def overidentification_test(self, b: Floats) -> HypothesisTest:
        """The test of the reduced form at the estimate b, in the directions that b cannot move."""
        if len(self.excluded) == len(self.names):
            raise DataError(
                "There is no test of overidentification: it needs more excluded instruments than "
                f"endogenous columns, and the model has {len(self.names)} of each."
            )
        at_estimate = self.reduced_form(b)
        at_estimate.covariance.require()
        spare = at_estimate.beyond(self.slopes(b, at_estimate))
        return self._test(spare, "Overidentification test", "all instruments are exogenous")

    def slopes(self, b: Floats, at_b: Coefficients) -> Floats:
        """The directions in which each coefficient of b moves the reduced form."""
        return self.pi

    def anderson_rubin_test(self, b: Floats) -> HypothesisTest:
        """Its level does not depend on the instruments' strength (Anderson and Rubin 1949)."""
        null = ", ".join(f"{name} = {value:g}" for name, value in zip(self.names, b, strict=True))
        return self._test(self.reduced_form(b), "Anderson-Rubin test", null)

    def _first_stage(self, x: Floats, name: str) -> Results:
        with muted():  # the summary of that fit has what its warnings would say
            return self.regress_first_stage(first_stage_design(self.design, x, name))

    def _test(self, coefficients: Coefficients, name: str, null: str) -> HypothesisTest:
        small_sample = self.design.sampling.small_sample
        return coefficients.test(name, null, as_f=self.f_tests, small_sample=small_sample)

"""A censored or truncated fit by maximum likelihood: its likelihood, residuals and tests."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Floats
from pyrobcens.core.conditioning import condition
from pyrobcens.core.distributions import Family, Gaussian
from pyrobcens.core.messages import one_of
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.censoring.response import Status
from pyrobcens.data.design import Design, censoring_of
from pyrobcens.errors import DataError, NoEstimateError
from pyrobcens.inference.tests import HypothesisTest
from pyrobcens.models.censored import residuals as rowwise
from pyrobcens.models.censored.conditioned import censored_problem, conditioned_limits
from pyrobcens.models.censored.likelihood import CensoredProblem
from pyrobcens.models.censored.moment_tests import constant_variance_statistic, normality_statistic
from pyrobcens.models.censored.solver import fit_censored
from pyrobcens.results.censored import CensoredResults
from pyrobcens.results.hypotheses import restrictions
from pyrobcens.results.summary import Facts, number


def in_user_units(loglik: float, design: Design, family: Family) -> float:
    """A conditioned log-likelihood with the Jacobians of the unit and of any logarithm."""
    censoring, sampling = censoring_of(design), design.sampling
    exact = censoring.status == Status.EXACT.value
    log_slope = np.log(design.y[exact]) if family.log else np.zeros(censoring.counts["exact"])
    log_slope += np.log(design.basis.y_unit)
    if sampling.weights is None:
        return float(loglik - log_slope.sum())
    # The solver's sampling weights have mean one; the likelihood is reported for the user's.
    factor = sampling.weights.sum() / sampling.nobs
    return float(factor * loglik - sampling.weights[exact] @ log_slope)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LikelihoodResults(CensoredResults):
    """The result of `tobit`, `intreg` or `truncreg`.

    Attributes
    ----------
    llf : float
        The maximised log-likelihood, of the response on its own scale.
    """

    llf: float

    @property
    def n_params(self) -> int:
        """The number of estimated parameters, those of the scale included."""
        return len(self._jacobian)

    @property
    def df_resid(self) -> float:
        """Observations less estimated parameters."""
        return self.nobs - self.n_params

    @property
    def aic(self) -> float:
        return 2 * self.n_params - 2 * self.llf

    @property
    def bic(self) -> float:
        return float(np.log(self.nobs) * self.n_params - 2 * self.llf)

    @cached_property
    def llnull(self) -> float:
        """The log-likelihood of an intercept alone, with the same offset and scale model."""
        return self._llf_with(np.ones((len(self.design.y), 1)))

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo-R2, ``1 - llf / llnull``, as Stata prints it."""
        return 1 - self.llf / self.llnull

    @one_blas_thread
    def lr_test(self, restricted: Any = None) -> HypothesisTest:
        """The likelihood-ratio test against a smaller model.

        Parameters
        ----------
        restricted : fit, str or list of str, optional
            A nested fit of the same rows, or the terms or coefficients to leave out. By default,
            all but the intercept.
        """
        self._require_independent_rows("A likelihood-ratio test", "Use wald_test().")
        design, p = self.design, len(self._coef)
        if isinstance(restricted, CensoredResults):
            smaller, larger = sorted((self._comparable(restricted), self), key=lambda f: f.n_params)
            _check_nested(smaller, larger)
            gain, df = larger.llf - smaller.llf, larger.n_params - smaller.n_params
            return HypothesisTest("Likelihood-ratio test", "the smaller model holds", 2 * gain, df)
        if restricted is None:
            if design.basis.constant is None or p == 1:
                raise DataError("This test needs a model with an intercept and at least one slope.")
            return HypothesisTest(
                "Likelihood-ratio test", "all slopes = 0", 2 * (self.llf - self.llnull), p - 1
            )
        R, r, null = restrictions(restricted, None, design.names, design.encoder.terms)
        kept = ~R.any(axis=0)
        if r.any() or (np.count_nonzero(R, axis=1) > 1).any() or not kept.any():
            raise DataError(
                "Name some terms to leave out. Test other restrictions with wald_test()."
            )
        gain = self.llf - self._llf_with(np.asfortranarray(design.X[:, kept]))
        return HypothesisTest("Likelihood-ratio test", null, 2 * gain, int((~kept).sum()))

    @one_blas_thread
    def residuals(
        self, kind: Literal["response", "deviance", "generalised"] = "response"
    ) -> pd.Series:
        """Residuals of the fitted rows.

        ``"response"`` is `resid`. ``"deviance"`` is the signed root of twice what a row's
        log-likelihood would gain from its own best linear predictor. ``"generalised"`` is the
        row's score for the linear predictor times the squared scale; under Gaussian errors that is
        the expected error given what was observed (Gourieroux et al. 1987).
        """
        one_of("kind", kind, ("response", "deviance", "generalised"))
        if kind == "response":
            return self.resid.rename(kind)
        if kind == "deviance" and censoring_of(self.design).truncated:
            raise DataError("A truncated fit has no deviance residuals. Use kind='generalised'.")
        if kind == "deviance":
            return self._by_row(rowwise.deviance_residuals(self._problem(), self._params), kind)
        values = rowwise.generalised_residuals(self._problem(), self._params)
        return self._by_row(values * self.design.basis.y_unit, kind)

    @one_blas_thread
    def normality_test(self) -> HypothesisTest:
        """A conditional-moment test that the errors have Gaussian skewness and kurtosis."""
        statistic, df = normality_statistic(
            self._gaussian_problem(), self._params, conditioned_limits(self.design, self.family)
        )
        return HypothesisTest("Conditional-moment test", "the errors are Gaussian", statistic, df)

    @one_blas_thread
    def heteroscedasticity_test(self) -> HypothesisTest:
        """A conditional-moment test that the error variance does not change with the predictors."""
        if self._scale_coef is not None:
            raise DataError("Test a scale formula with lr_test() against the fit without it.")
        statistic, df = constant_variance_statistic(
            self._gaussian_problem(), self._params, conditioned_limits(self.design, self.family)
        )
        return HypothesisTest("Conditional-moment test", "the variance is constant", statistic, df)

    def _facts(self) -> Facts:
        fit = f"{number(self.llf, 9)} (AIC {number(self.aic, 7)}, BIC {number(self.bic, 7)})"
        facts = [*super()._facts(), ("Log-likelihood", fit)]
        try:
            facts.append(("Pseudo-R2", number(self.prsquared, 4)))
            test = self.lr_test() if self.options["cov"] == "classical" else self.wald_test()
        except (DataError, NoEstimateError):  # no slopes, or no null model: nothing to compare with
            return facts
        return [*facts, (test.name, test.outcome)]

    @property
    def _params(self) -> Floats:
        """The solver's parameters."""
        common = np.log([self.scale / self.design.basis.y_unit])[: self.family.scale is None]
        return np.append(self._coef, common if self._scale_coef is None else self._scale_coef)

    def _problem(self) -> CensoredProblem:
        return censored_problem(self.design, self.family)

    @one_blas_thread
    def _llf_with(self, X: Floats) -> float:
        """The maximum with other columns in the linear predictor."""
        basis, own = condition(X).basis, self.design.basis
        centre = 0.0 if basis.constant is None else own.y_centre
        design = replace(self.design, X=X, basis=replace(basis, y_centre=centre, y_unit=own.y_unit))
        return in_user_units(
            fit_censored(censored_problem(design, self.family)).loglik, design, self.family
        )

    def _comparable(self, other: CensoredResults) -> LikelihoodResults:
        def data(fit: CensoredResults) -> tuple[Any, ...]:
            censoring = censoring_of(fit.design)
            return (
                censoring.lower,
                censoring.upper,
                fit.design.sampling.weights,
                censoring.truncated,
            )

        same = all(np.array_equal(a, b) for a, b in zip(data(self), data(other), strict=True))
        if not isinstance(other, LikelihoodResults) or not same:
            raise DataError(
                "The two fits must be likelihoods of the same rows, censoring and weights; they "
                f"have {self.nobs:,} and {other.nobs:,} observations. Drop incomplete rows first."
            )
        return other

    def _require_independent_rows(self, what: str, advice: str) -> None:
        sampling = self.design.sampling
        if sampling.clusters is not None or sampling.weight_type == "sampling":
            raise DataError(f"{what} is not valid with clusters or sampling weights. {advice}")

    def _gaussian_problem(self) -> CensoredProblem:
        self._require_independent_rows("This test", "Refit without them to run it.")
        free_gaussian = isinstance(self.family.distribution, Gaussian) and self.family.scale is None
        if not free_gaussian or censoring_of(self.design).truncated:
            raise DataError(
                "This test is for gaussian and lognormal censored fits with a free scale."
            )
        return self._problem()


def _check_nested(smaller: LikelihoodResults, larger: LikelihoodResults) -> None:
    def spans(outer: Floats, inner: Floats) -> bool:
        return (
            len(condition(np.asfortranarray(np.column_stack([outer, inner]))).kept)
            == outer.shape[1]
        )

    a, b, n = smaller.design, larger.design, len(larger.design.y)
    offsets = [np.zeros(n) if d.offset is None else d.offset for d in (a, b)]
    scales = [np.ones((n, 1)) if d.scale_model is None else d.scale_model.X for d in (a, b)]
    nested = (
        smaller.n_params < larger.n_params
        and larger.family in (smaller.family, replace(smaller.family, scale=None))
        and spans(b.X, np.column_stack([a.X, offsets[0] - offsets[1]]))
        and spans(scales[1], scales[0])
    )
    if not nested:
        raise DataError("Neither model is a special case of the other. Compare them by aic or bic.")

"""A censored or truncated fit by maximum likelihood: its likelihood, residuals and tests."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import Extreme, Gaussian
from pyrobcens.core.messages import one_of
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.design import Design, censoring_of
from pyrobcens.errors import DataError, PyrobcensError
from pyrobcens.inference.tests import HypothesisTest
from pyrobcens.models.censored import profile
from pyrobcens.models.censored.conditioned import censored_rows, conditioned_limits, row_model
from pyrobcens.models.censored.covariance import (
    TruncatedCovariance,
    effective_size,
    log_scale_variance,
)
from pyrobcens.models.censored.limits import RowLimits
from pyrobcens.models.censored.moment_tests import constant_variance_statistic, normality_statistic
from pyrobcens.models.censored.residuals import deviance_residuals, generalised_residuals
from pyrobcens.results.censored import CensoredResults
from pyrobcens.results.likelihood import MaximumLikelihood, spans
from pyrobcens.results.pivots import ScalePivot
from pyrobcens.results.summary import Facts

# The moment tests cost several fits, which a summary spends on at most so many rows.
_MOST_ROWS_TESTED = 50_000


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LikelihoodResults(CensoredResults, MaximumLikelihood):
    """The result of `tobit`, `intreg` or `truncreg`."""

    _inverse_information: Floats  # if some rows are separated, that of the others

    @property
    def n_params(self) -> int:
        """The number of estimated parameters, those of the scale included."""
        return len(self._jacobian)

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
        if kind == "deviance" and censoring_of(self.design).truncation:
            raise DataError("A truncated fit has no deviance residuals. Use kind='generalised'.")
        values = np.zeros(len(self.design.y))  # a separated row is fitted with certainty
        if self._remainder and self._separation:
            values[~self._separation.rows] = self._remainder.residuals(kind)
            return self._by_row(values, kind)
        of_block = deviance_residuals if kind == "deviance" else generalised_residuals
        model, rows = row_model(self.design, self.family), censored_rows(self.design, self.family)
        values = rows.each(partial(of_block, model, self._params))
        return self._by_row(values * (1 if kind == "deviance" else self.design.basis.y_unit), kind)

    @one_blas_thread
    def normality_test(self) -> HypothesisTest:
        """A conditional-moment test that the errors have Gaussian skewness and kurtosis."""
        statistic, df = normality_statistic(*self._gaussian_fit())
        return HypothesisTest("Conditional-moment test", "the errors are Gaussian", statistic, df)

    @one_blas_thread
    def heteroscedasticity_test(self) -> HypothesisTest:
        """A conditional-moment test that the error variance does not change with the predictors."""
        if self._scale_coef is not None:
            raise DataError("Test a scale formula with lr_test() against the fit without it.")
        statistic, df = constant_variance_statistic(*self._gaussian_fit())
        if self.design.sampling.small_sample:  # residuals have fewer degrees of freedom than errors
            statistic *= 1 - self._used_share
        return HypothesisTest("Conditional-moment test", "the variance is constant", statistic, df)

    def _facts(self) -> Facts:
        facts = [*super()._facts(), *self._likelihood_facts()]
        if (entry := censoring_of(self.design).entry) is not None:
            late = np.count_nonzero(np.isfinite(entry))
            facts.insert(1, ("Truncation", f"left, at the entry of {late:,} rows"))
        return facts + self._assumption_facts

    @cached_property
    def _assumption_facts(self) -> Facts:
        """The moment tests that apply to this fit."""
        try:
            self._require_gaussian()
        except DataError:
            return []
        if len(self.design.y) > _MOST_ROWS_TESTED:
            return [("Assumptions", "see normality_test() and heteroscedasticity_test()")]
        facts, tests = [], (self.normality_test, self.heteroscedasticity_test)
        for label, test in zip(("Normality", "Constant variance"), tests, strict=True):
            with suppress(PyrobcensError):
                facts.append((label, test().outcome))
        return facts

    def _supremum(self, design: Design, enough: float = np.inf) -> float:
        """That of this model's log-likelihood with other columns. See `profile.supremum`."""
        return profile.supremum(design, self.family, enough)

    def _ratio_test(
        self, null: str, statistic: float, q: int, smaller: LikelihoodResults | None = None
    ) -> HypothesisTest:
        """The test of q restrictions, with its F form if a small sample needs one.

        Without censoring, a Gaussian ratio L has ``(exp(L / N) - 1) (N - p) / q`` exactly F.
        """
        test = HypothesisTest("Likelihood-ratio test", null, statistic, q)
        fit = self._remainder or self
        V, p = fit._inverse_information, len(fit._coef)
        N, df = effective_size(fit.design, self.family, V)
        if np.inf == N:
            return test
        if self.family.scale is not None:
            return replace(test, df_denom=df, as_f=statistic * df / N / q)
        if smaller is not None and smaller.family.scale is not None:
            pivot = ScalePivot(np.sqrt([log_scale_variance(fit.design, V)]), np.array([p / N]))
            statistic += pivot.ratio_correction(smaller.scale / self.scale)
            return replace(test, df_denom=df, as_f=max(statistic, 0) / q)
        # The coefficients follow the rows of small scale, which doubles their cost to its formula.
        if smaller is not None and len(smaller._scale_names) < len(self._scale_names):
            df = max(N - 2 * p, 1)
        with np.errstate(over="ignore"):
            return replace(test, df_denom=df, as_f=float(np.expm1(statistic / N) * df / q))

    @property
    def _used_share(self) -> float:
        """In clusters, each direction of the coefficients counts by its design effect."""
        share, fit = super()._used_share, self._remainder or self
        p = len(fit._coef)
        # Censoring hardly adds to this distribution's bias, though truncation does.
        if (
            isinstance(self.family.distribution, Extreme)
            and not censoring_of(fit.design).truncation
        ):
            share = min(share, p / fit.nobs)
        if not self.design.sampling.n_clusters:
            return share
        effects = np.linalg.solve(fit._inverse_information[:p, :p], fit.covariance.leading(p))
        return float(1 - (1 - share) ** np.fmax(np.trace(effects) / p, 1))

    def _reference_distribution(self) -> str:
        if isinstance(self.covariance, TruncatedCovariance):
            return "Fieller's tests and intervals, allowing for the bias of sigma"
        return super()._reference_distribution() if self.covariance.df < np.inf else "z"

    @property
    def _params(self) -> Floats:
        """The solver's parameters."""
        common = np.log([self.scale / self.design.basis.y_unit])[: self.family.scale is None]
        return np.append(self._coef, common if self._scale_coef is None else self._scale_coef)

    def _design_effects(self, design: Design) -> Floats:
        return profile.design_effects(design, self.family)

    @property
    def _responses(self) -> tuple[Any, ...]:
        censoring = censoring_of(self.design)
        return censoring.lower, censoring.upper, *(censoring.truncation or (None, None))

    def _contains(self, smaller: LikelihoodResults) -> bool:
        a, b, n = smaller.design, self.design, len(self.design.y)
        scales = [np.ones((n, 1)) if d.scale_model is None else d.scale_model.X for d in (a, b)]
        return (
            self.family in (smaller.family, replace(smaller.family, scale=None))
            and spans(scales[1], scales[0])
            and (a.group is None or np.array_equal(a.group.codes, b.group.codes if b.group else ()))
        )

    def _require_gaussian(self) -> None:
        self._require_independent_rows("This test", "Refit without them to run it.")
        free_gaussian = isinstance(self.family.distribution, Gaussian) and self.family.scale is None
        if not free_gaussian or censoring_of(self.design).truncation:
            raise DataError(
                "This test is for gaussian and lognormal censored fits with a free scale, and "
                "without truncation."
            )

    def _gaussian_fit(self) -> tuple[ArrayRows, Floats, RowLimits]:
        """What the moment tests need. Separated rows add nothing to them."""
        self._require_gaussian()
        fit = self._remainder or self
        rows = censored_rows(fit.design, self.family)
        return rows, fit._params, conditioned_limits(fit.design, self.family)

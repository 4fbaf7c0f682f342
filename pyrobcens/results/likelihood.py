"""What every fit by maximum likelihood offers: criteria, ratio tests and profile bounds."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from pyrobcens.core.arrays import Floats
from pyrobcens.core.conditioning import condition
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.design import Design
from pyrobcens.errors import DataError, PyrobcensError
from pyrobcens.inference import profile
from pyrobcens.inference.tests import HypothesisTest
from pyrobcens.results.base import Results
from pyrobcens.results.hypotheses import restrictions
from pyrobcens.results.summary import Facts, number
from pyrobcens.results.terms import term_restrictions


class BoundaryTest(HypothesisTest):
    """A likelihood-ratio test in which one restriction puts a variance at zero.

    Its statistic is an even mixture of chi-squares on `df` and one fewer (Self and Liang 1987).
    """

    @property
    def pvalue(self) -> float:
        if self.statistic <= 0:
            return 1.0
        fewer = special.chdtrc(self.df - 1, self.statistic) if self.df > 1 else 0.0
        return float(fewer + special.chdtrc(self.df, self.statistic)) / 2

    @property
    def outcome(self) -> str:
        return f"chibar2({self.df - 1}, {self.df}) = {self.statistic:.6g}, p = {self.pvalue:.3g}"


def has_independent_rows(design: Design) -> bool:
    """Whether the likelihood is that of the sample, rather than only a criterion to maximise."""
    return design.sampling.clusters is None and not design.sampling.is_sampled


def separation_advice(design: Design) -> str:
    """What a likelihood can still say of an infinite estimate."""
    test = ", and lr_test() tests its term" if has_independent_rows(design) else ""
    return f"conf_int() bounds an infinite estimate on one side{test}."


def spans(outer: Floats, inner: Floats) -> bool:
    """Whether each column of `inner` is a combination of the independent columns of `outer`."""
    return len(condition(np.asfortranarray(np.column_stack([outer, inner]))).kept) == outer.shape[1]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class MaximumLikelihood(Results, ABC):
    """A fit that maximises a likelihood, and can do so again with other columns.

    Attributes
    ----------
    llf : float
        The maximised log-likelihood, of the response on its own scale, with the weights as given.
    """

    llf: float

    @property
    @abstractmethod
    def n_params(self) -> int:
        """The number of estimated parameters, those of any scale or dispersion included."""

    @property
    def df_resid(self) -> float:
        """Observations less estimated parameters."""
        return self.nobs - self.n_params

    @property
    def aic(self) -> float:
        """Akaike's criterion. Like `bic`, it is refused with clusters or sampling weights."""
        self._require_independent_rows("AIC", "Compare nested models with wald_test().")
        return 2 * self.n_params - 2 * self.llf

    @property
    def bic(self) -> float:
        self._require_independent_rows("BIC", "Compare nested models with wald_test().")
        return float(np.log(self.nobs) * self.n_params - 2 * self.llf)

    @cached_property
    @one_blas_thread
    def llnull(self) -> float:
        """The log-likelihood of an intercept alone, with the same offset and scale model."""
        null = profile.with_columns(self.design, np.ones((len(self.design.y), 1)))
        return self._supremum(null)

    @property
    def prsquared(self) -> float:
        """Cox and Snell's pseudo-R2, ``1 - exp(-2 (llf - llnull) / n)``, for n the total weight.

        It has no units, and is the ordinary R2 for a Gaussian response that is not censored.
        """
        weights = self.design.sampling.weights
        n = self.nobs if weights is None else weights.sum()
        with np.errstate(over="ignore"):
            return float(-np.expm1(-2 * (self.llf - self.llnull) / n))

    def _table(self, alpha: float) -> pd.DataFrame:
        """An infinite coefficient has no error or test, and a bound from the profile likelihood."""
        table = super()._table(alpha)
        if self._separation is None:
            return table
        if alpha not in self._bounds:
            self._bounds[alpha] = self._one_sided_bounds(alpha)
        ends = np.column_stack([self._estimates, self._bounds[alpha]])
        infinite = np.isinf(ends[:, 0])
        ends = np.where(ends[:, :1] < 0, ends, ends[:, ::-1])
        table.loc[infinite, ["conf_low", "conf_high"]] = ends[infinite]
        return table

    @one_blas_thread
    def lr_test(self, restricted: Any = None) -> HypothesisTest:
        """The likelihood-ratio test against a smaller model.

        Parameters
        ----------
        restricted : fit, str or list of str, optional
            A nested fit of the same rows; the terms or coefficients to leave out; or equations, as
            in `wald_test`. By default, all but the intercept are left out.
        """
        self._require_independent_rows("A likelihood-ratio test", "Use wald_test().")
        design, p = self.design, len(self._coef)
        if isinstance(restricted, Results):
            other = self._comparable(restricted)
            other._require_independent_rows("A likelihood-ratio test", "Use wald_test().")
            smaller, larger = sorted((other, self), key=lambda fit: fit.n_params)
            larger._check_nested(smaller)
            gain, df = larger.llf - smaller.llf, larger.n_params - smaller.n_params
            return larger._ratio_test("the smaller model holds", 2 * gain, df, smaller)
        if restricted is None:
            if design.basis.constant is None or p == 1:
                raise DataError("This test needs a model with an intercept and at least one slope.")
            return self._ratio_test("all slopes = 0", 2 * (self.llf - self.llnull), p - 1)
        R, r, null = restrictions(restricted, None, design.names, design.encoder.terms)
        peak, H = self.llf, R[:0]
        if found := term_restrictions(design, restricted):
            (R, H), r = found, np.zeros(len(found[0]))
        distinct = np.unique(np.column_stack([R, r]), axis=0)
        R, r = distinct[:, :-1], distinct[:, -1]
        if not np.linalg.matrix_rank(R) == len(R) < p - len(H):
            raise DataError(
                "The restrictions must be independent, and leave some coefficient free."
            )
        if len(H):  # a term is tested without the interactions that contain it
            peak = self._supremum(profile.restricted(design, H, np.zeros(len(H))))
        both = np.vstack([R, H]), np.append(r, np.zeros(len(H)))
        gain = peak - self._supremum(profile.restricted(design, *both))
        return self._ratio_test(null, 2 * gain, len(R))

    @abstractmethod
    def _supremum(self, design: Design, enough: float = np.inf) -> float:
        """That of this model's log-likelihood with other columns, or any value above `enough`."""

    @abstractmethod
    def _ratio_test(
        self, null: str, statistic: float, q: int, smaller: Any = None
    ) -> HypothesisTest:
        """The test of q restrictions, with its F form if a small sample needs one."""

    @abstractmethod
    def _design_effects(self, design: Design) -> Floats:
        """The sandwich of this model on other rows, relative to its classical covariance."""

    @property
    @abstractmethod
    def _responses(self) -> tuple[Any, ...]:
        """The arrays that two fits must share for their likelihoods to be comparable."""

    @abstractmethod
    def _contains(self, smaller: Any) -> bool:
        """Whether a fit of the same responses is a special case of this, its columns aside."""

    def _likelihood_facts(self) -> Facts:
        fit = number(self.llf, 9)
        if has_independent_rows(self.design):
            fit += f" (AIC {number(self.aic, 7)}, BIC {number(self.bic, 7)})"
        facts = [("Log-likelihood", fit)]
        with suppress(PyrobcensError):  # no slopes, or no null model: nothing to compare with
            facts.append(("Pseudo-R2", f"{number(self.prsquared, 4)} (Cox and Snell)"))
            test = self.lr_test() if self.covariance.kind == "classical" else self.wald_test()
            facts.append((test.name, test.outcome))
        return facts

    @cached_property
    def _bounds(self) -> dict[float, Floats]:
        """The one-sided bounds that have been found, by alpha."""
        return {}

    @one_blas_thread
    def _one_sided_bounds(self, alpha: float) -> Floats:
        """The finite end of each infinite coefficient's interval; NaN for the others."""
        design, separation, peak = self.design, self._separation, self.llf
        assert separation is not None
        estimates, bounds = self._estimates, np.full(len(self._coef), np.nan)
        if not self.covariance.exists:
            return bounds
        if not has_independent_rows(design):
            design = profile.as_independent(design, separation.rows, self._design_effects)
            peak = self._supremum(design)
        starts = design.basis.coefficients(self._coef)
        steps = -np.sign(estimates) * self.scale * np.abs(separation.free[0].directions).max(axis=1)
        for j in np.flatnonzero(np.isinf(estimates)).tolist():
            bounds[j] = profile.one_sided_bound(
                design, self._supremum, peak, j, starts[j], steps[j], alpha
            )
        return bounds

    def _comparable(self, other: Any) -> Self:
        def data(fit: MaximumLikelihood) -> tuple[Any, ...]:
            return fit.design.sampling.weights, *fit._responses

        own, given = data(self), data(other) if isinstance(other, MaximumLikelihood) else ()
        if len(own) != len(given) or not all(map(np.array_equal, own, given)):
            raise DataError(
                "The two fits must be likelihoods of the same rows, censoring and weights; they "
                f"have {self.nobs:,} and {other.nobs:,} observations. Drop incomplete rows first."
            )
        return other

    def _check_nested(self, smaller: Self) -> None:
        a, b = smaller.design, self.design
        offsets = [np.zeros(len(b.y)) if d.offset is None else d.offset for d in (a, b)]
        columns = np.column_stack([a.X, offsets[0] - offsets[1]])
        if not (
            smaller.n_params < self.n_params and self._contains(smaller) and spans(b.X, columns)
        ):
            raise DataError(
                "Neither model is a special case of the other. Compare them by aic or bic."
            )

    def _require_independent_rows(self, what: str, advice: str) -> None:
        if not has_independent_rows(self.design):
            raise DataError(f"{what} is not valid with clusters or sampling weights. {advice}")

"""What the fits of `glm` and `robust_glm` share: predictions, residuals and the summary's lines."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, overload

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.messages import one_of
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.newdata import rows_for
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.errors import DataError
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.inference.tests import HypothesisTest
from pyrobcens.models.glm.covariance import overdispersion_statistic
from pyrobcens.models.glm.equations import GLMEquations
from pyrobcens.models.glm.families import Binomial, Each, Gamma, GLMFamily
from pyrobcens.models.glm.residuals import quantile_residuals
from pyrobcens.results.base import Results
from pyrobcens.results.likelihood import BoundaryTest
from pyrobcens.results.linear import interval_table
from pyrobcens.results.outliers import OUTLIER_CUTOFF
from pyrobcens.results.prediction import LinearPrediction, Point, Prediction
from pyrobcens.results.summary import Facts, number

Kind = Literal["mean", "linear"]
_KINDS = ("mean", "linear")
# A summary remarks on overdispersion below this p-value.
_OVERDISPERSED = 0.01


@dataclass(frozen=True, kw_only=True)
class MeanPrediction(Prediction):
    """The mean of the response or, for a binomial one, the chance of a success."""

    family: GLMFamily

    def value(self, at: Point) -> Floats:
        return self.family.mean(at["location"])[0]

    def slopes(self, at: Point) -> tuple[Floats, Point]:
        mean, slope, _ = self.family.mean(at["location"])
        return mean, {"location": slope}

    def curvatures(self, at: Point, name: str) -> Point:
        return {"location": self.family.mean(at["location"])[2]}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GLMResults(Results, ABC):
    """A generalised linear model. Its `scale` is the root of a Gamma's phi, and otherwise one."""

    _equations: GLMEquations

    @property
    def family(self) -> GLMFamily:
        """The law of the response, with its ``name`` and ``link``."""
        return self._equations.family

    @property
    def dispersion(self) -> float:
        """A Gamma's phi, or a negative binomial's alpha. For Poisson and binomial fits it is 1."""
        return 1.0 if self.family.name == "poisson" else self.family.dispersion

    @property
    def fittedvalues(self) -> pd.Series:
        """Each row's mean or, for a binomial response, its chance of a success."""
        return self._by_row(self.family.mean(self._eta)[0], "fitted")

    @property
    def resid(self) -> pd.Series:
        """The response, as a share of any trials, less the fitted value."""
        return self._by_row(self.design.y / self._trials - self.family.mean(self._eta)[0], "resid")

    @one_blas_thread
    def residuals(self, kind: Literal["response", "pearson", "deviance"] = "response") -> pd.Series:
        """Residuals of the fitted rows, as R defines them before any weights.

        ``"response"`` is `resid`. ``"pearson"`` is over the root of the variance function, and
        ``"deviance"`` is the signed root of the row's deviance. Neither is divided by `scale`.
        """
        if one_of("kind", kind, ("response", "pearson", "deviance")) == "response":
            return self.resid.rename(kind)
        fit = self._remainder or self
        family = fit._equations.with_dispersion(1.0).family if fit._is_gamma else fit.family
        values = family.pearson(*fit._arguments).r
        if kind == "deviance":
            values = np.copysign(np.sqrt(np.abs(family.deviance(*fit._arguments))), values)
        return self._by_row(self._with_separated(values, 0.0), kind)

    @overload
    def predict(
        self, new: Frame = None, kind: Kind = ..., *, offset: PerRow = None, interval: None = None
    ) -> pd.Series: ...

    @overload
    def predict(
        self,
        new: Frame = None,
        kind: Kind = ...,
        *,
        offset: PerRow = None,
        interval: Literal["confidence"],
        alpha: float = 0.05,
    ) -> pd.DataFrame: ...

    @one_blas_thread
    def predict(
        self,
        new: Frame = None,
        kind: Kind = "mean",
        *,
        offset: PerRow = None,
        interval: Literal["confidence"] | None = None,
        alpha: float = 0.05,
    ) -> pd.Series | pd.DataFrame:
        """Predict the mean, or the linear predictor.

        Parameters
        ----------
        new : data frame or array, optional
            The rows to predict for; by default those fitted. An incomplete row gives NaN.
        kind : {"mean", "linear"}
            For a binomial response, the mean is the chance of a success in one trial.
        offset : str, array or float, optional
            The new rows' offset, unless the fit took it from a column or the formula.
        interval : {"confidence"}, optional
            Add an interval, which is symmetric on the scale of the link.
        alpha : float
            One less the interval's coverage.

        Returns
        -------
        Series or DataFrame
            With an interval, the columns are ``estimate, std_error, conf_low, conf_high``.
        """
        one_of("interval", interval, (None, "confidence"))
        is_mean, rows = one_of("kind", kind, _KINDS) == "mean", rows_for(self.design, new, offset)
        eta = self._linear(rows.X, rows.offset)
        estimate, slope, _ = self.family.mean(eta) if is_mean else (eta, 1.0, 0.0)
        if interval is None:
            return pd.Series(rows.in_place(estimate), rows.index.copy(), name=kind)
        self.covariance.require()
        gradients = self.design.basis.columns(rows.X)
        error = self.covariance.standard_errors(gradients)
        reach = self.covariance.half_widths(gradients, error, alpha)
        low, high = (
            self.family.mean(end)[0] if is_mean else end for end in (eta - reach, eta + reach)
        )
        return interval_table(rows, estimate, slope * error, low, high)

    @one_blas_thread
    def overdispersion_test(self) -> HypothesisTest:
        """A one-sided test that counts vary no more than their Poisson or binomial law allows.

        It allows for any clusters. That of a robust fit is not swayed by a few wild rows.
        """
        if not self._may_be_overdispersed:
            raise DataError("This test is for Poisson fits, and binomial ones of several trials.")
        self.covariance.require()
        fit = self._remainder or self
        found = fit._estimating_equations()
        z = overdispersion_statistic(fit.design, fit._equations, fit._coef, found)
        return BoundaryTest(
            "Overdispersion test", "the variance is the family's", max(z, 0) ** 2, 1
        )

    @property
    def _is_discrete(self) -> bool:
        return self.family.name != "gamma"

    @property
    def endog_names(self) -> str:
        """The response under its link."""
        return f"{self.family.link}({self.design.response})"

    def __maketables_stat__(self, key: str) -> Any:
        return None if key == "scale" else super().__maketables_stat__(key)

    def _closing_lines(self) -> dict[str, bool | int | float | str]:
        own = {f"Dispersion ({self.family.symbol})": self.dispersion} if self._is_dispersed else {}
        return super()._closing_lines() | own

    def _prediction(self, new: Frame, kind: str = "mean") -> Prediction:
        if one_of("kind", kind, _KINDS) == "linear":
            return LinearPrediction()
        link: Any = "logit" if isinstance(self.family, Binomial) else "log"
        return MeanPrediction(units={"location": 1.0}, link=link, family=self.family)

    @property
    def _has_log_link(self) -> bool:
        return self.family.link != "probit"  # under cloglog it is a ratio of hazards

    def _facts(self) -> Facts:
        design, facts = self.design, list(self._details)
        if isinstance(self.family, Binomial):
            counts = np.broadcast_arrays(design.y, self._trials)
            successes, trials = (
                np.average(v, weights=design.sampling.frequencies) * self.nobs for v in counts
            )
            facts.append(("Successes", f"{successes:,.10g} of {trials:,.10g} ({design.response})"))
        if self._is_dispersed:
            how = "" if self.family.is_free else ", fixed"
            variance = "phi mu^2" if self._is_gamma else "mu + alpha mu^2"
            value = f"{self.family.symbol} = {number(self.dispersion)}"
            facts.append(("Dispersion", f"{value}{how} (variance {variance})"))
        if self._overdispersion:
            facts.append(("Overdispersion", self._overdispersion.outcome))
        return facts

    def _notes(self) -> list[str]:
        test, notes = self._overdispersion, super()._notes()
        if test is None or test.pvalue > _OVERDISPERSED:
            return notes
        note = "The counts vary more than the family allows."
        if self.covariance.kind == "classical":
            note += " These standard errors are therefore too small: pass cov='robust'."
        else:
            note += " The standard errors allow for that."
        if self.family.name == "poisson":
            note += " family='negative_binomial' would estimate the excess"
            note += ", which biases a robust Poisson fit." if self.estimator != "glm" else "."
        return [*notes, note]

    def _reference_distribution(self) -> str:
        return super()._reference_distribution() if self.covariance.df < np.inf else "z"

    @property
    def _is_gamma(self) -> bool:
        return isinstance(self.family, Gamma)

    @property
    def _is_dispersed(self) -> bool:
        return self.family.name in ("gamma", "negative_binomial")

    @property
    def _may_be_overdispersed(self) -> bool:
        """Whether the family fixes a variance that the data could exceed."""
        trials = self.design.trials
        return self.family.name == "poisson" or (trials is not None and bool(trials.max() > 1))

    @cached_property
    def _overdispersion(self) -> HypothesisTest | None:
        is_tested = self._may_be_overdispersed and self.covariance.exists
        return self.overdispersion_test() if is_tested else None

    @abstractmethod
    def _estimating_equations(self) -> EstimatingEquations: ...

    def _normal_residuals(self) -> tuple[str, Floats]:
        places = np.random.default_rng(0).uniform(size=len(self.design.y))
        values = self._quantile_residuals(places)
        if self._separation is not None:
            values[self._separation.rows] = np.nan
        return "quantile residual", values

    def _outlying(self) -> Bools:
        """The rows that are far out wherever in their range the random residual falls."""
        return np.abs(self._quantile_residuals()) > OUTLIER_CUTOFF

    def _quantile_residuals(self, places: Floats | None = None) -> Floats:
        fit = self._remainder or self
        if places is not None and self._separation is not None:
            places = places[~self._separation.rows]
        y, eta, m = fit._arguments
        return self._with_separated(quantile_residuals(fit.family, y, eta, m, places), 0.0)

    @property
    def _eta(self) -> Floats:
        return self._linear(self.design.X, self.design.offset)

    @property
    def _trials(self) -> Each:
        return 1.0 if self.design.trials is None else self.design.trials

    @property
    def _arguments(self) -> tuple[Floats, Floats, Each]:
        """What the family needs of the rows."""
        return self.design.y, self._eta, self._trials

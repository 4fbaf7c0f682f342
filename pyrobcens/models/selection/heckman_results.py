"""A fit of Heckman's selection model: its correlation, its test, and its predictions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import Gaussian
from pyrobcens.core.messages import listed, one_of
from pyrobcens.data.table import Frame
from pyrobcens.errors import PyrobcensError
from pyrobcens.inference.tests import HypothesisTest
from pyrobcens.models.glm.results import GLMResults
from pyrobcens.models.selection.covariance import WidenedCovariance
from pyrobcens.models.selection.predictions import Chance, OverallMean, SelectedMean
from pyrobcens.models.selection.results import KINDS, TwoPartResults
from pyrobcens.models.selection.search import LARGEST_RHO
from pyrobcens.results.prediction import Estimates, LinearPrediction, Prediction
from pyrobcens.results.summary import Facts
from pyrobcens.results.wald import wald_test_of

_MILLS = "inverse Mills ratio"
# An interval that is widened by more than this is explained in a note.
_NOTABLE = 2.0


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class HeckmanResults(TwoPartResults):
    """The result of `heckman`. Its coefficients and `scale` are those of the outcome.

    Attributes
    ----------
    rho : float
        The correlation of the two equations' errors.
    """

    rho: float
    _independent_loglik: float | None
    _overshoot: float
    _two_step_rho: float | None

    @property
    def selection(self) -> GLMResults:
        """The selection equation, as a probit fit with its own table, predictions and margins."""
        return self._first_fit

    def tidy_scale(self, alpha: float = 0.05) -> pd.DataFrame:
        """Sigma, rho and their product, which is the coefficient of the inverse Mills ratio."""
        rho, covariance = self._parameters["rho"], self.covariance
        values = np.array([self.rho, self.rho * self.scale])
        gradients = np.vstack([rho.gradients, self._mills_gradient])
        table = covariance.table(values, gradients, ["rho", _MILLS], alpha)
        table.iloc[0, 2:4] = table.iloc[1, 2:4]  # the two have one null hypothesis
        table.iloc[0, 4:] = self._rho_limits((table.conf_high - table.conf_low).iloc[0] / 2)
        sigma = super().tidy_scale(alpha)  # whose lower limit is that of the scale before any cut
        return pd.concat([sigma.assign(conf_low=sigma.conf_low / self._overshoot), table])

    def estimate(
        self, expression: str | Sequence[str] | Mapping[str, str], alpha: float = 0.05
    ) -> pd.DataFrame:
        """As for any fit. Rho by itself has its line of `tidy_scale`, which keeps its bounds."""
        table = super().estimate(expression, alpha)
        given = expression.values() if isinstance(expression, Mapping) else expression
        for k, text in enumerate([expression] if isinstance(expression, str) else given):
            if text.strip(" `") == "rho":
                table.iloc[k] = self.tidy_scale(alpha).loc["rho"]
        return table

    def selection_test(self) -> HypothesisTest:
        """The test that rho is zero, so that least squares on the selected rows is right.

        It is Wald's test of the inverse Mills ratio. With ``small_sample=False``, a likelihood
        with classical errors has the likelihood-ratio test, which rejects too often in few rows.
        """
        null, design = "rho = 0", self.design
        is_plain = self.options["cov"] == "classical" and self.covariance.kind != "bootstrap"
        if is_plain and self._independent_loglik is not None and not design.sampling.small_sample:
            statistic = max(2 * (self.llf - self._independent_loglik), 0.0)
            return HypothesisTest("Likelihood-ratio test", null, statistic, 1)
        theta = np.array([self.rho * self.scale])
        return wald_test_of(self, self.covariance, theta, self._mills_gradient, null)

    def _rho_limits(self, reach: float) -> Floats:
        """Symmetric in atanh(rho) or, in a small sample, in ``rho / sqrt(1 - delta rho^2)``.

        That is theta over the scale of the selected rows' residuals, which the data hold fixed.
        """
        rho, steps = self.rho, np.array([-reach, reach])
        if self.options["method"] == "ml" and not self.design.sampling.small_sample:
            return np.tanh(np.arctanh(rho) + steps / (1 - rho**2))
        curvatures = Gaussian().log_cdf(self._index[self.design.selected]).curvature
        delta = -np.average(curvatures, weights=self.design.outcome.sampling.weights)
        kept = 1 - delta * rho**2
        ends = (rho + steps / kept) / np.sqrt(kept)
        return np.clip(ends / np.sqrt(1 + delta * ends**2), -1, 1)

    @property
    def _mills_gradient(self) -> Floats:
        return self._jacobian[-1:] * self.design.basis.y_unit

    @property
    def _ancillary(self) -> tuple[str, ...]:
        return "log(sigma)", _MILLS

    @property
    def _parameters(self) -> dict[str, Estimates]:
        gradient = self._mills_gradient / self.scale - self.rho * self._jacobian[-2]
        return super()._parameters | {"rho": Estimates.one(self.rho, gradient)}

    def _prediction(self, new: Frame, kind: str = "latent") -> Prediction:
        if one_of("kind", kind, KINDS) in ("latent", "linear"):
            return LinearPrediction()
        if kind == "probability":
            return Chance(units={"selection": 1.0}, link="logit", equation="selection")
        units = {"location": self.scale, "selection": 1.0, "sigma": self.scale, "rho": 1.0}
        mean = SelectedMean(units=units)
        if kind == "uncensored":
            return mean
        return OverallMean(units=units, given=mean, equation="selection")

    def _residual_shares(self) -> Floats:
        """``P(U <= u, V > -c) / P(V > -c)``, by way of Owen's (1956) T."""
        u = self._deviation(self.design.y)[self.design.selected] / self.scale
        c, rho = self._index[self.design.selected], -min(max(self.rho, -LARGEST_RHO), LARGEST_RHO)
        with np.errstate(divide="ignore"):
            slopes = ((b - rho * a) / (a * np.sqrt(1 - rho**2)) for a, b in ((u, c), (c, u)))
            wedges = sum(map(special.owens_t, (u, c), slopes))
        both = (special.ndtr(u) + special.ndtr(c) - (u * c < 0)) / 2 - wedges
        return np.asarray(both / special.ndtr(c))

    def _facts(self) -> Facts:
        facts, excluded = super()._facts(), self.design.excluded
        facts.insert(1, ("Excluded", listed(excluded) or "none"))
        with suppress(PyrobcensError):
            if excluded:
                strength = self.selection.wald_test(excluded).outcome
                facts[1] = "Excluded", f"{listed(excluded)}: {strength}"
        with suppress(PyrobcensError):
            test = self.selection_test()
            facts.append(("Test of rho = 0", f"{test.outcome} ({test.name.split()[0]})"))
        return facts

    def _notes(self) -> list[str]:
        notes, covariance = super()._notes(), self.covariance
        if (
            covariance.exists
            and np.max(covariance.stretches(self._mills_gradient)) > _NOTABLE
            and self._two_step_rho is not None
        ):
            notes.append(
                "The tests and intervals are much wider than the standard errors suggest. Those "
                f"rest on the Gaussian shape, which puts rho at {self.rho:.2g}. Two steps do not, "
                f"and put it at {self._two_step_rho:.2g} with a larger error. Check the shape with "
                "plot(): a skewed outcome can pass for selection."
            )
        return notes

    def _reference_distribution(self) -> str:
        covariance, text = self.covariance, super()._reference_distribution()
        if not isinstance(covariance, WidenedCovariance):
            return text
        return f"{text}, widened {covariance.share:.0%} of the way to the two steps' intervals"

    def _further_equations(self, alpha: float) -> dict[str, pd.DataFrame]:
        return super()._further_equations(alpha) | {"Errors": self.tidy_scale(alpha)[1:]}

    def _closing_lines(self) -> dict[str, bool | int | float | str]:
        return {"Selected": self.design.outcome.sampling.nobs}

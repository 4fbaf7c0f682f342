"""A censored fit with a random intercept: its two scales and its tests."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import linalg, special

from pyrobcens.core.arrays import EPS, Floats
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.design import Design
from pyrobcens.errors import DataError
from pyrobcens.inference.tests import HypothesisTest, critical_value
from pyrobcens.models.censored.results import LikelihoodResults
from pyrobcens.models.random_intercept.effects import UnitEffects
from pyrobcens.models.random_intercept.maximum import supremum
from pyrobcens.models.random_intercept.scales import scale_limits
from pyrobcens.models.random_intercept.units import group_of
from pyrobcens.results.base import Results
from pyrobcens.results.likelihood import BoundaryTest, has_independent_rows
from pyrobcens.results.prediction import Estimates
from pyrobcens.results.summary import Facts, number
from pyrobcens.results.wald import stated_restrictions


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RandomInterceptResults(UnitEffects):
    """The result of `tobit` or `intreg` with ``(1 | id)``.

    `scale` is the standard deviation of the errors within units, and `group_scale` that of the
    units' effects. Marginal effects and average predictions are those of the population of units.
    """

    _margins_sigma: ClassVar[str] = "_total_sigma"

    @property
    def intraclass_correlation(self) -> float:
        """The correlation of the latent errors of two rows of a unit."""
        return (self.group_scale / self._total_scale) ** 2

    def pooled_test(self) -> HypothesisTest:
        """The likelihood-ratio test that the effects have no variance, so that pooling would do."""
        self._require_independent_rows("A likelihood-ratio test", "See tidy_scale().")
        gain = self.llf - self._maximum.pooled_loglik
        return BoundaryTest("Likelihood-ratio test", "the group scale is 0", 2 * gain, 1)

    def tidy_scale(self, alpha: float = 0.05) -> pd.DataFrame:
        """Sigma, the group scale and the intraclass correlation, in the columns of `tidy`.

        The intervals allow for the bias of few units, and reach zero where the data allow it. With
        ``small_sample=False`` they are symmetric on the log and logit scales.
        """
        covariance, in_logs = self.covariance, self._scale_gradients
        rho = self.intraclass_correlation
        estimates = np.array([self.scale, self.group_scale, rho])
        # Those of the two logarithms, and of the logit.
        excess = (in_logs[1] - in_logs[0]) / (rho or np.nan)
        gradients = np.array([in_logs[0], in_logs[0] + excess, 2 * excess])
        errors = covariance.standard_errors(gradients)
        if self.design.sampling.small_sample and covariance.exists:
            limits = scale_limits(covariance, self._components, in_logs, alpha)
            limits[:2] *= self.scale
        else:
            reach = np.outer(critical_value(alpha, covariance.df) * errors, [-1, 1])
            with np.errstate(over="ignore"):
                limits = estimates[:, None] * np.exp(reach)
            limits[2] = special.expit(special.logit(rho) + reach[2])
        errors *= estimates * [1, 1, 1 - rho]
        table = pd.DataFrame(
            np.column_stack([estimates, errors, np.full((3, 2), np.nan), limits]),
            ["sigma", "group_scale", "intraclass_correlation"],
            ["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"],
        )
        if self.family.scale is not None:
            table.iloc[0, 1:] = np.nan
        return table

    @one_blas_thread
    def lr_test(self, restricted: Any = None) -> HypothesisTest:
        """As for a pooled fit. Against a pooled fit, it allows for the boundary at zero."""
        test, design = super().lr_test(restricted), self.design
        if isinstance(restricted, Results):
            return test
        if restricted is None:
            constant = np.asarray(design.basis.conditioned_constant)
            return self._as_f(test, linalg.null_space(constant[None]).T)
        R = stated_restrictions(self, restricted, None)[0]
        return self._as_f(test, np.unique(R, axis=0) @ design.basis.jacobian)

    def _ratio_test(
        self, null: str, statistic: float, q: int, smaller: LikelihoodResults | None = None
    ) -> HypothesisTest:
        test = HypothesisTest("Likelihood-ratio test", null, statistic, q)
        if smaller is None:
            return test
        if smaller.design.group is None:
            return BoundaryTest(test.name, null, statistic, q)
        if len(smaller._coef) == len(self._coef):
            return test
        own, other = (fit.design.basis.columns(fit.design.X) for fit in (self, smaller))
        axes = np.linalg.svd(np.linalg.lstsq(own, other)[0])[0]
        return self._as_f(test, np.asarray(axes[:, other.shape[1] :].T, float))

    def _as_f(self, test: HypothesisTest, gradients: Floats) -> HypothesisTest:
        """In a balanced panel without censoring, ``(exp(L / m) - 1) df / q`` is exactly F."""
        if not self.design.sampling.small_sample:
            return test
        m, df = self._components.joint_sizes(gradients)
        with np.errstate(over="ignore"):
            return replace(test, df_denom=df, as_f=np.expm1(test.statistic / m) * df / test.df)

    def _supremum(self, design: Design, enough: float = np.inf) -> float:
        return supremum(design, self.family)

    def _one_sided_bounds(self, alpha: float) -> Floats:
        if has_independent_rows(self.design):
            return super()._one_sided_bounds(alpha)
        return np.full(len(self._coef), np.nan)

    def _require_gaussian(self) -> None:
        raise DataError("This test needs independent rows. With a random intercept, see plot().")

    @property
    def _total_scale(self) -> float:
        return float(np.hypot(self.scale, self.group_scale))

    @property
    def _scale_names(self) -> list[str]:
        return [*super()._scale_names, "log(total scale)"]

    @property
    def _parameters(self) -> dict[str, Estimates]:
        sigma, total = self._scale_gradients
        in_group = (self._total_scale**2 * total - self.scale**2 * sigma) / (
            self.group_scale or np.nan
        )
        return super()._parameters | {
            "sigma": Estimates.one(self.scale, self.scale * sigma),
            "group_scale": Estimates.one(self.group_scale, in_group),
            "_total_sigma": Estimates.one(self._total_scale, self._total_scale * total),
        }

    def _facts(self) -> Facts:
        group, found, facts = group_of(self.design), self._maximum, super()._facts()
        sizes = np.bincount(group.codes, self.design.sampling.frequencies)
        rows = " to ".join(dict.fromkeys(f"{size:,.10g}" for size in (sizes.min(), sizes.max())))
        own = [("Group scale", number(self.group_scale))]
        if has_independent_rows(self.design):
            own.append(("Against pooled", self.pooled_test().outcome))
        if found.nodes:
            change = (
                f"log-likelihood settled to {max(found.quadrature_error, EPS * abs(self.llf)):.0e}"
            )
            own.append(("Quadrature", f"up to {found.nodes:,} nodes a unit; {change}"))
        units = ("Groups", f"{len(sizes):,} levels of {group.name}, with {rows} rows each")
        return [units, *facts[:2], *own, *facts[2:]]

    def _notes(self) -> list[str]:
        zero = (
            "The group scale is estimated as zero: rows of one unit are no more alike than others, "
            "so the estimates are those of the pooled fit."
        )
        return super()._notes() + [zero] * (not self.group_scale)

    def _summary_table(self, alpha: float) -> pd.DataFrame:
        scales = self.tidy_scale(alpha).iloc[int(self.family.scale is not None) :]
        return pd.concat([self.tidy(alpha), scales])

    def _reference_distribution(self) -> str:
        stretched = ", allowing for the bias of the scales" * (self.covariance.kind == "classical")
        return super()._reference_distribution() + stretched

    def _closing_lines(self) -> dict[str, bool | int | float | str]:
        return super()._closing_lines() | {"Group scale": self.group_scale}

"""The classical covariance of a likelihood fit, and what a small sample refers it to."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import Family, Gaussian, StudentT
from pyrobcens.data.design import Design, censoring_of
from pyrobcens.inference.covariance import Covariance, CovarianceKind
from pyrobcens.inference.tests import critical_value, delta_errors, two_sided_p
from pyrobcens.models.censored.maximum import sandwich, score_equations
from pyrobcens.models.censored.solver import CensoredFit
from pyrobcens.results.counts import censored_counts
from pyrobcens.results.scale import effective_observations, mean_scale_columns

# Estimated weights hide as much of a variance as so many coefficients would, for each slope of the
# log scale (Kackar and Harville 1984). In all they at most double the coefficients' own cost.
_COST_OF_SCALE_SLOPE = 4
# On so many degrees of freedom t is within 2% of z.
_MANY_DF = 60
# With a sandwich, k times the half-width of log s at this level is at most so much. At one, the
# interval would be open.
_ALPHA, _MOST_BEND = 0.05, 0.7


def log_scale_variance(design: Design, inverse_information: Floats) -> float:
    """The classical variance of the mean log scale."""
    p, mean = len(design.names), mean_scale_columns(design, design.sampling.weights)[0]
    return float(mean @ inverse_information[p:, p:] @ mean)


def effective_size(
    design: Design, family: Family, inverse_information: Floats
) -> tuple[float, float]:
    """N and df such that z is about ``sqrt(N / df)`` times t on df. Both may be infinite.

    Without censoring a Gaussian fit has that exactly: for n and n - p or, if its scale is fixed,
    for infinity. Other fits with a fixed scale overfit about half as much as with a free one.
    """
    n, p, N = design.sampling.nobs, len(design.names), np.inf
    if design.sampling.small_sample and family.scale is None:
        variance = log_scale_variance(design, inverse_information)
        # Such a truncated fit can write rows off, so that they do not hold the coefficients.
        discounts = design.scale_model is not None or isinstance(family.distribution, StudentT)
        n = min(n, 0.5 / variance) if discounts and censoring_of(design).truncation else n
        N = effective_observations(n, p, variance)
        p += min(p, _COST_OF_SCALE_SLOPE * (len(inverse_information) - p - 1))
    elif design.sampling.small_sample:
        counts = censored_counts(design)
        censored = counts["left"] + counts["right"]
        not_gaussian = censored / n if isinstance(family.distribution, Gaussian) else 1.0
        N = (2 * n - censored) / not_gaussian if not_gaussian else np.inf
    return N, max(N - p, 1)


def classical(design: Design, family: Family, fit: CensoredFit) -> Covariance:
    """The inverse observed information."""
    given: tuple[CovarianceKind, str, Floats] = (
        "classical",
        "classical (observed information)",
        fit.inverse_information,
    )
    N, df = effective_size(design, family, fit.inverse_information)
    if np.inf == N:
        return Covariance(*given)
    stretch = max(N / df, 1) ** 0.5
    if _has_uncertain_scale(design, fit):
        meat = score_equations(design, family, fit).leverages(design.sampling).row_meat()
        return WelchCovariance(*given, df, (meat.satterthwaite,), stretch)
    return for_truncation(design, family, fit, Covariance(*given, df, (), stretch))


def robust(design: Design, family: Family, fit: CensoredFit) -> Covariance:
    return for_truncation(design, family, fit, sandwich(design, family, fit))


def for_truncation(
    design: Design, family: Family, fit: CensoredFit, covariance: Covariance
) -> Covariance:
    """A covariance that ends with the log scale, with Fieller's method if that applies."""
    has_one_scale = family.scale is None and design.scale_model is None
    is_corrected = design.sampling.small_sample and covariance.exists
    if not (is_corrected and has_one_scale and censoring_of(design).truncation):
        return covariance
    N = effective_size(design, family, fit.inverse_information)[0]
    power = 3 - 2 * min(N / design.sampling.nobs, 1)  # 2 - m / n
    return TruncatedCovariance(**vars(covariance), power=power)


def _has_uncertain_scale(design: Design, fit: CensoredFit) -> bool:
    """Whether a scale formula leaves some row's scale with few degrees of freedom."""
    model, p = design.scale_model, len(design.names)
    if model is None:
        return False
    errors = delta_errors(model.basis.columns(model.X), fit.inverse_information[p:, p:])
    return bool(2 * errors.max() ** 2 * _MANY_DF > 1)


class WelchCovariance(Covariance):
    """Under a scale formula a quantity may rest on few rows, and have few degrees of freedom."""

    def as_f(self, statistic: float, gradients: Floats) -> tuple[float, float]:
        """The matrix has a few free scales, not all the noise of a sandwich, so this is plain F."""
        df = min(self.df, *(way.joint_df(gradients) for way in self.satterthwaite))
        return statistic / (len(gradients) * self.stretch**2), df


@dataclass(frozen=True, eq=False, kw_only=True)
class TruncatedCovariance(Covariance):
    """Tests and intervals of single quantities by Fieller's method, for a truncated sample.

    Truncation ties a coefficient to sigma, whose estimate is biased and skewed. What is nearly
    Gaussian is ``(b - b0) / sigma^k``, for a `power` k from 1 without truncation to 2, where it is
    a natural parameter. Let an estimate b have the slope ``k g`` on log s, which leaves it the
    variance v, and let ``r = df / N``. With ``x = g - (b - b0)``, the test of b0 is

        z = (g - r^(k/2) x) / sqrt(v + k^2 r^(k-1) Var(log s) x^2).

    A sandwich is corrected already, so it has r = 1, and refers z to t. Its Var(log s) is noisy, so
    k is lowered as far as it takes to keep a 95% interval closed; k = 0 is Wald's interval.
    """

    power: float

    def asymmetric_limits(
        self, estimates: Floats, gradients: Floats, alpha: float
    ) -> tuple[Floats, Floats]:
        """Where z is critical. An end is infinite if sigma could be."""
        (g, v, mean, a), z = self._terms(gradients), critical_value(alpha, self._df(gradients))
        leading, sign = mean**2 - a * z**2, np.copysign(1, g)
        with np.errstate(all="ignore"):
            larger = g * mean + sign * z * np.sqrt(a * g**2 + leading * v)
            near = np.where(np.isnan(larger), -sign * np.inf, (g**2 - v * z**2) / larger)
            far = np.where(leading > 0, larger / leading, sign * np.inf)
            return estimates - g + np.minimum(near, far), estimates - g + np.maximum(near, far)

    def table(self, estimates: Floats, gradients: Floats, index: Any, alpha: float) -> pd.DataFrame:
        table = super().table(estimates, gradients, index, alpha)
        p_values = two_sided_p(self._z(estimates, gradients), self._df(gradients))
        found = np.column_stack([p_values, *self.asymmetric_limits(estimates, gradients, alpha)])
        columns = ["p_value", "conf_low", "conf_high"]
        return table.assign(
            **dict(zip(columns, np.where(table[columns].isna(), np.nan, found).T, strict=True))
        )

    def wald_statistic(self, difference: Floats, gradients: Floats) -> float:
        """For one quantity, the statistic whose F form has the p-value of Fieller's test."""
        statistic = super().wald_statistic(difference, gradients)
        if len(gradients) > 1 or np.isnan(statistic):
            return statistic
        z = self._z(difference, gradients).item()
        if self.satterthwaite:
            return z**2
        tail = special.ndtr(-abs(z))
        return float(self.stretch * special.stdtrit(self.df, tail)) ** 2 if tail else statistic

    def _df(self, gradients: Floats) -> float | Floats:
        return self.degrees_of_freedom(gradients) if self.satterthwaite else np.inf

    def _terms(self, gradients: Floats) -> tuple[Floats, Floats, Any, Any]:
        """g and v, and the factors of x and of its square."""
        assert self.conditioned is not None
        V, k, r = self.conditioned, self.power, self.stretch**-2
        if self.satterthwaite:
            reach = critical_value(_ALPHA, self._df(gradients)) * np.sqrt(V[-1, -1])
            k = np.fmin(k, _MOST_BEND / reach)
        gradients = np.pad(gradients, ((0, 0), (0, len(V) - gradients.shape[1])))
        slope = gradients @ V[-1] / V[-1, -1]
        gradients[:, -1] -= slope
        return (
            slope / k,
            self.standard_errors(gradients) ** 2,
            r ** (k / 2),
            k**2 * r ** (k - 1) * V[-1, -1],
        )

    def _z(self, differences: Floats, gradients: Floats) -> Floats:
        g, v, mean, a = self._terms(gradients)
        with np.errstate(all="ignore"):
            # Beyond its turning point, z would fall again towards a negative 1 / sigma.
            x = np.where(
                a * g * (g - differences) < -mean * v, -mean * v / (a * g), g - differences
            )
            return (g - mean * x) / np.sqrt(v + a * x**2)

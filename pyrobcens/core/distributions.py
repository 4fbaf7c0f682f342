"""Standard error distributions, on the log scale so that they stay exact far into the tails.

A censored model is ``T(y) = eta + sigma e``, where e follows a `Distribution` and T is the
identity or the logarithm (Kalbfleisch and Prentice 2002, chapter 2).
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import special

from pyrobcens.core.arrays import Bools, Floats

# Stands in for an infinite z: the mass beyond it is negligible, and its powers are finite.
FAR = 1e15
# Below this, f / F + z cancels and F soon underflows, so Laplace's continued fraction gives both.
# So many of its terms reach full precision there.
_GAUSSIAN_TAIL, _FRACTION_TERMS = -6.0, 24
# exp(z) is finite up to the first, and its square up to the second.
_MOST_EXPONENT, _MOST_SQUARED_EXPONENT = 700, 300
# Above this z the extreme-value F is 1 to rounding, and exp(-exp(z)) is about to underflow.
_EXTREME_CERTAIN = 6.5
# Outside this range of u, series take the place of exp(u) E1(u), which cancels or overflows.
_SMALL_HAZARD, _LARGE_HAZARD = 1e-3, 500
# A smaller probability is about to underflow.
_LEAST_PROBABILITY = 1e-290

LOG_ROOT_TWO_PI = float(np.log(2 * np.pi) / 2)


class Derivatives(NamedTuple):
    """A function of z with its first two derivatives."""

    value: Floats
    slope: Floats
    curvature: Floats


class Distribution(ABC):
    """A distribution with density f, distribution function F and its mode at zero."""

    mean: ClassVar[float] = 0.0

    @property
    @abstractmethod
    def variance(self) -> float: ...

    @abstractmethod
    def log_density(self, z: Floats) -> Derivatives: ...

    @abstractmethod
    def log_cdf(self, z: Floats) -> Derivatives: ...

    @abstractmethod
    def quantile(self, q: float) -> float: ...

    @abstractmethod
    def stein_kernel(self, z: Floats) -> Floats:
        """``h(z)``, such that the integral of ``(e - mean) f(e)`` beyond z is ``h(z) f(z)``."""

    def log_tail(self, z: Floats, upper: bool | Bools) -> Derivatives:
        """``log(1 - F(z))`` where `upper`, and ``log F(z)`` elsewhere. This assumes symmetry."""
        if upper is False:
            return self.log_cdf(z)
        sign = 1.0 - 2.0 * upper
        value, slope, curvature = self.log_cdf(sign * z)
        return Derivatives(value, sign * slope, curvature)

    def likeliest_start(self, width: Floats) -> Floats:
        """Where the most probable interval of this width begins."""
        return -width / 2

    def log_tilted_tail(self, z: Floats, s: Floats, upper: Bools) -> Floats:
        """The log integral of ``exp(s e) f(e)`` above z where `upper`, and below it elsewhere."""
        raise NotImplementedError  # only distributions that are used on the log scale need it


@dataclass(frozen=True)
class Gaussian(Distribution):
    variance: ClassVar[float] = 1.0

    def log_density(self, z: Floats) -> Derivatives:
        return Derivatives(-0.5 * (z * z + np.log(2 * np.pi)), -z, np.full_like(z, -1.0))

    def log_cdf(self, z: Floats) -> Derivatives:
        near = np.maximum(z, _GAUSSIAN_TAIL)
        cdf = special.ndtr(near)
        value, ratio = np.log(cdf), np.exp(-0.5 * near * near) / cdf * (2 * np.pi) ** -0.5
        excess = ratio + z
        if len(z) and z.min() < _GAUSSIAN_TAIL:
            far = z < _GAUSSIAN_TAIL
            x = tail = -z[far]
            for k in range(_FRACTION_TERMS, 1, -1):
                tail = x + k / tail
            excess[far], ratio[far] = 1 / tail, x + 1 / tail
            value[far] = self.log_density(x).value - np.log(ratio[far])
        return Derivatives(value, ratio, -ratio * excess)

    def quantile(self, q: float) -> float:
        return float(special.ndtri(q))

    def stein_kernel(self, z: Floats) -> Floats:
        return np.ones_like(z)

    def log_tilted_tail(self, z: Floats, s: Floats, upper: Bools) -> Floats:
        return s * s / 2 + special.log_ndtr(np.where(upper, s - z, z - s))


@dataclass(frozen=True)
class Logistic(Distribution):
    variance: ClassVar[float] = np.pi**2 / 3

    def log_density(self, z: Floats) -> Derivatives:
        size = np.abs(z)
        u = np.exp(-size)
        total = 1 + u
        slope = np.copysign((1 - u) / total, -z)
        return Derivatives(-size - 2 * np.log(total), slope, -2 * u / (total * total))

    def log_cdf(self, z: Floats) -> Derivatives:
        u = np.exp(-np.abs(z))
        total = 1 + u
        slope = np.maximum(u, z < 0) / total
        return Derivatives(np.minimum(z, 0) - np.log1p(u), slope, -u / (total * total))

    def quantile(self, q: float) -> float:
        return float(special.logit(q))

    def stein_kernel(self, z: Floats) -> Floats:
        u = np.exp(-np.minimum(np.abs(z), _MOST_EXPONENT))
        return (1 + u) * (np.abs(z) + (1 + u) * np.log1p(u) / u)

    def log_tilted_tail(self, z: Floats, s: Floats, upper: Bools) -> Floats:
        # An incomplete beta function in F(z). From s = 1 on, the upper tail diverges.
        power = np.where(upper, -s, s)
        v = special.expit(np.where(upper, -z, z))
        if np.all(s < 1):
            return np.log(special.betainc(1 + power, 1 - power, v) / np.sinc(s))
        below = v ** (1 + power) / (1 + power) * special.hyp2f1(1 + power, power, 2 + power, v)
        return np.where(power > -1, np.log(below), np.inf)


@dataclass(frozen=True)
class Extreme(Distribution):
    """The smallest extreme value (minimum Gumbel) distribution, ``F = 1 - exp(-exp(z))``."""

    mean: ClassVar[float] = -np.euler_gamma
    variance: ClassVar[float] = np.pi**2 / 6

    def log_density(self, z: Floats) -> Derivatives:
        u = self._hazard(z)
        return Derivatives(z - u, 1 - u, -u)

    def log_cdf(self, z: Floats) -> Derivatives:
        low = -_MOST_SQUARED_EXPONENT
        u = np.exp(z.clip(low, _EXTREME_CERTAIN))  # log F is z below this range, and 0 above it
        cdf = -np.expm1(-u)
        slope = u * np.exp(-u) / cdf
        return Derivatives(np.log(cdf) + np.minimum(z - low, 0), slope, slope * (1 - u - slope))

    def log_tail(self, z: Floats, upper: bool | Bools) -> Derivatives:
        if upper is False:
            return self.log_cdf(z)
        above = -self._hazard(z)
        if upper is True:
            return Derivatives(above, above, above)
        return Derivatives(*(np.where(upper, above, below) for below in self.log_cdf(z)))

    def quantile(self, q: float) -> float:
        return float(np.log(-np.log1p(-q)))

    def likeliest_start(self, width: Floats) -> Floats:
        return np.log(width / -np.expm1(-width)) - width

    def stein_kernel(self, z: Floats) -> Floats:
        u, centred = self._hazard(np.maximum(z, -_MOST_SQUARED_EXPONENT)), z - self.mean
        mid, v = u.clip(_SMALL_HAZARD, _LARGE_HAZARD), 1 / np.maximum(u, _LARGE_HAZARD)
        far = v * (1 - v * (1 - v * (2 - v * (6 - 24 * v))))  # exp(u) E1(u), asymptotically
        direct = (centred + np.where(u < _LARGE_HAZARD, np.exp(mid) * special.exp1(mid), far)) / u
        w = np.minimum(u, _SMALL_HAZARD)
        series = np.exp(w) * (1 - w / 4 + w**2 / 18 - w**3 / 96) - centred * special.exprel(w)
        return np.where(u < _SMALL_HAZARD, series, direct)

    def log_tilted_tail(self, z: Floats, s: Floats, upper: Bools) -> Floats:
        shape, u, upper = np.broadcast_arrays(1 + s, self._hazard(z), upper)
        share = np.empty(u.shape)
        share[upper] = special.gammaincc(shape[upper], u[upper])
        share[~upper] = special.gammainc(shape[~upper], u[~upper])
        return special.gammaln(1 + s) + np.log(share)

    @staticmethod
    def _hazard(z: Floats) -> Floats:
        return np.exp(np.minimum(z, _MOST_SQUARED_EXPONENT))


@dataclass(frozen=True)
class StudentT(Distribution):
    df: float = 4.0

    @property
    def variance(self) -> float:
        return self.df / (self.df - 2)

    def log_density(self, z: Floats) -> Derivatives:
        df, square = self.df, z * z
        peak = -special.betaln(0.5, df / 2) - 0.5 * np.log(df)
        weight = (df + 1) / (df + square)
        value = peak - (df + 1) / 2 * np.log1p(square / df)
        return Derivatives(value, -weight * z, weight * (square - df) / (df + square))

    def log_cdf(self, z: Floats) -> Derivatives:
        df, density = self.df, self.log_density(z)
        cdf = special.stdtr(df, z)
        value = np.log(np.maximum(cdf, _LEAST_PROBABILITY))
        if (far := cdf < _LEAST_PROBABILITY).any():
            series = special.hyp2f1(0.5, 1, df / 2 + 1, -df / z[far] ** 2)
            value[far] = density.value[far] + np.log(series * (-z[far] / df - 1 / z[far]))
        ratio = np.exp(density.value - value)
        return Derivatives(value, ratio, ratio * (density.slope - ratio))

    def quantile(self, q: float) -> float:
        return float(special.stdtrit(self.df, q))

    def stein_kernel(self, z: Floats) -> Floats:
        return (self.df + z * z) / (self.df - 1)


@dataclass(frozen=True)
class Family:
    """An error distribution, whether it is that of log y, and any scale that it fixes."""

    distribution: Distribution
    log: bool = False
    scale: float | None = None

    def transform(self, y: Floats) -> Floats:
        """T(y). On the log scale a limit of zero or less is no limit."""
        if not self.log:
            return y
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(y, 0))

    def inverse(self, eta: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(eta) if self.log else eta


FAMILIES = {
    "gaussian": Family(Gaussian()),
    "logistic": Family(Logistic()),
    "t": Family(StudentT()),
    "extreme": Family(Extreme()),
    "lognormal": Family(Gaussian(), log=True),
    "loglogistic": Family(Logistic(), log=True),
    "weibull": Family(Extreme(), log=True),
    "exponential": Family(Extreme(), log=True, scale=1.0),
}

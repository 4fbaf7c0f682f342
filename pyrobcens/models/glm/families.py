"""The laws of a generalised linear model's response (McCullagh and Nelder 1989).

A family knows only the response y, the linear predictor eta and, if it is binomial, the trials m.
With mean mu and standard deviation sigma, Pearson's residual is ``r = (y - mu) / sigma``, and the
likelihood's score for eta is ``a r``, where ``a = (d mu / d eta) / sigma``.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from scipy import special

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import Distribution, Extreme, Gaussian, Logistic
from pyrobcens.core.messages import between, one_of
from pyrobcens.errors import DataError

FamilyName = Literal["binomial", "poisson", "negative_binomial", "gamma"]
LinkName = Literal["logit", "probit", "cloglog", "log"]
#: A number for each row, or one for all.
Each = Floats | float

# Each link's distribution function, and the range of eta in which neither tail underflows.
_BINOMIAL_LINKS: dict[str, tuple[Distribution, float, float]] = {
    "logit": (Logistic(), -300.0, 300.0),
    "probit": (Gaussian(), -25.0, 25.0),
    "cloglog": (Extreme(), -300.0, 5.7),
}
# What to write for the other families of R.
_INSTEAD = {
    "Gamma": "Write 'gamma'. Its link is the logarithm.",
    "gaussian": "Use ols, or mm for a robust fit.",
    "quasipoisson": "Use 'poisson' with cov='robust'.",
    "quasibinomial": "Use 'binomial' with cov='robust'.",
}
# Within this range of a log link's eta, the square of the mean is finite and positive.
_LOG_RANGE = 300.0
# Half a success and half a failure keep the link of a count finite.
_HALF = 0.5
# From here on, four terms of its series give ``digamma(x) - log(x)`` to rounding error.
_SERIES_FROM = 100.0


class Score(NamedTuple):
    """Each row's term in the equation for eta, and minus its derivative in eta."""

    value: Floats
    weight: Floats


class Pearson(NamedTuple):
    """The residuals r, with what they are made of. The last two are derivatives in eta."""

    r: Floats
    mu: Floats
    sigma: Floats
    a: Any
    log_sigma_slope: Any
    log_a_slope: Any


@dataclass(frozen=True)
class GLMFamily(ABC):
    """A law and a link, and whether its dispersion is to be estimated."""

    name: str
    link: str = "log"
    dispersion: float = 1.0
    is_free: bool = False

    #: The symbol of the dispersion, in the families that have one.
    symbol: ClassVar[str] = ""

    @property
    def title(self) -> str:
        """Such as "Poisson regression (log link)"."""
        is_named = self.name in ("poisson", "gamma")
        law = self.name.capitalize() if is_named else self.name.replace("_", " ")
        return f"{law} regression ({self.link} link)"

    def mean(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """The mean of one trial, and its first two derivatives. Eta may be infinite."""
        with np.errstate(over="ignore"):
            mu = np.exp(eta)
        return mu, mu, mu

    def sides(self, y: Floats, m: Each) -> Floats:
        """-1 where the likelihood keeps rising as eta falls, 1 where it does as eta rises."""
        return -1.0 * (y == 0)

    @abstractmethod
    def linked(self, y: Floats, m: Each) -> tuple[Floats, Floats]:
        """The link of a mean near y, and the information ``a^2`` there."""

    @abstractmethod
    def score(self, y: Floats, eta: Floats, m: Each) -> Score: ...

    @abstractmethod
    def pearson(self, y: Floats, eta: Floats, m: Each) -> Pearson: ...

    @abstractmethod
    def log_density(self, y: Floats, eta: Floats, m: Each) -> Floats: ...

    @abstractmethod
    def deviance(self, y: Floats, eta: Floats, m: Each) -> Floats:
        """Twice what each row's log-likelihood would gain from a mean of y; for Gamma, at phi 1."""

    @abstractmethod
    def cdf(self, k: Floats, mu: Floats, m: Each) -> Floats:
        """``P(y <= k)``, for k in the range of y."""


@dataclass(frozen=True)
class Binomial(GLMFamily):
    """m trials, each a success with chance ``F(eta)``."""

    @property
    def distribution(self) -> Distribution:
        return _BINOMIAL_LINKS[self.link][0]

    def bounded(self, eta: Floats) -> Floats:
        return eta.clip(*_BINOMIAL_LINKS[self.link][1:])

    def mean(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        inside = self.bounded(eta)
        log_f, slope, _ = self.distribution.log_density(inside)
        f = np.exp(log_f) * (inside == eta)
        chance = np.exp(self.distribution.log_cdf(inside).value) * (inside <= eta)
        return chance, f, f * slope

    def sides(self, y: Floats, m: Each) -> Floats:
        return 1.0 * (y == m) - (y == 0)

    def linked(self, y: Floats, m: Each) -> tuple[Floats, Floats]:
        p = (y + _HALF) / (m + 2 * _HALF)
        if self.link == "logit":
            return np.log(p / (1 - p)), m * p * (1 - p)
        eta = special.ndtri(p) if self.link == "probit" else np.log(-np.log1p(-p))
        return eta, m * np.exp(2 * self.distribution.log_density(eta).value) / (p * (1 - p))

    def score(self, y: Floats, eta: Floats, m: Each) -> Score:
        _, slope, curvature = self._log_kernel(y, eta, m)
        return Score(slope, -curvature)

    def pearson(self, y: Floats, eta: Floats, m: Each) -> Pearson:
        eta = self.bounded(eta)
        success, failure = (self.distribution.log_tail(eta, upper) for upper in (False, True))
        p, q = np.exp(success.value), np.exp(failure.value)
        sigma, growth = np.sqrt(m * p * q), (success.slope + failure.slope) / 2
        log_f_slope = success.curvature / success.slope + success.slope
        a = m * p * success.slope / sigma
        return Pearson((y * q - (m - y) * p) / sigma, m * p, sigma, a, growth, log_f_slope - growth)

    def log_density(self, y: Floats, eta: Floats, m: Each) -> Floats:
        ways = -np.log1p(m) - special.betaln(y + 1, m - y + 1) if np.ndim(m) else 0.0
        return ways + self._log_kernel(y, eta, m)[0]

    def deviance(self, y: Floats, eta: Floats, m: Each) -> Floats:
        best = special.xlogy(y, y / m) + special.xlogy(m - y, 1 - y / m)
        return 2 * (best - self._log_kernel(y, eta, m)[0])

    def cdf(self, k: Floats, mu: Floats, m: Each) -> Floats:
        return np.where(k < m, special.betainc(np.maximum(m - k, 1), k + 1, 1 - mu / m), 1.0)

    def _log_kernel(self, y: Floats, eta: Floats, m: Each) -> tuple[Floats, ...]:
        """``y log F + (m - y) log(1 - F)``, and its two derivatives."""
        if is_binary(y, m):
            return self.distribution.log_tail(eta, y == 0)
        success, failure = (self.distribution.log_tail(eta, upper) for upper in (False, True))
        return tuple(y * s + (m - y) * f for s, f in zip(success, failure, strict=True))


@dataclass(frozen=True)
class Count(GLMFamily):
    """Negative binomial, of variance ``mu + alpha mu^2``. At alpha = 0 it is Poisson."""

    symbol: ClassVar[str] = "alpha"

    def linked(self, y: Floats, m: Each) -> tuple[Floats, Floats]:
        mu = y + _HALF
        return np.log(mu), mu / (1 + self.dispersion * mu)

    def score(self, y: Floats, eta: Floats, m: Each) -> Score:
        mu, alpha = _exp(eta), self.dispersion
        if not alpha:
            return Score(y - mu, mu)
        shrink = 1 / (1 + alpha * mu)
        return Score((y - mu) * shrink, (mu * shrink) * ((1 + alpha * y) * shrink))

    def pearson(self, y: Floats, eta: Floats, m: Each) -> Pearson:
        mu = _exp(eta)
        shrink = 1 / (1 + self.dispersion * mu) if self.dispersion else 1.0
        a = np.sqrt(mu * shrink)
        sigma = a / shrink
        return Pearson((y - mu) / sigma, mu, sigma, a, 1 - shrink / 2, shrink / 2)

    def log_density(self, y: Floats, eta: Floats, m: Each) -> Floats:
        mu, alpha = _exp(eta), self.dispersion
        if not alpha:
            return y * eta - mu - special.gammaln(y + 1)
        ways = -np.log(y + 1 / alpha) - special.betaln(y + 1, 1 / alpha)
        return ways - y * np.log1p(1 / (alpha * mu)) - np.log1p(alpha * mu) / alpha

    def deviance(self, y: Floats, eta: Floats, m: Each) -> Floats:
        mu, alpha = _exp(eta), self.dispersion
        if not alpha:
            return 2 * special.kl_div(y, mu)
        excess = (y + 1 / alpha) * (np.log1p(alpha * y) - np.log1p(alpha * mu))
        return 2 * (special.xlogy(y, y / mu) - excess)

    def cdf(self, k: Floats, mu: Floats, m: Each) -> Floats:
        if not (alpha := self.dispersion):
            return special.pdtr(k, mu)
        return special.betainc(1 / alpha, k + 1, 1 / (1 + alpha * mu))

    def dispersion_score(self, y: Floats, eta: Floats) -> Floats:
        """The likelihood's score for log alpha, in a form that keeps its digits near Poisson."""
        mu, size = _exp(eta), 1 / self.dispersion
        z = (y - mu) / (size + mu)
        log_ratio = np.where(z > -_HALF, np.log1p(z), np.log((size + y) / (size + mu)))
        return size * (z - log_ratio - _digamma_less_log(y + size) + _digamma_less_log(size))


@dataclass(frozen=True)
class Gamma(GLMFamily):
    """A positive response, of variance ``phi mu^2``."""

    symbol: ClassVar[str] = "phi"

    def linked(self, y: Floats, m: Each) -> tuple[Floats, Floats]:
        return np.log(y), np.ones(len(y))

    def score(self, y: Floats, eta: Floats, m: Each) -> Score:
        ratio = y / _exp(eta)
        return Score((ratio - 1) / self.dispersion, ratio / self.dispersion)

    def pearson(self, y: Floats, eta: Floats, m: Each) -> Pearson:
        mu, root = _exp(eta), self.dispersion**0.5
        sigma = root * mu
        return Pearson((y - mu) / sigma, mu, sigma, 1 / root, 1.0, 0.0)

    def log_density(self, y: Floats, eta: Floats, m: Each) -> Floats:
        shape = 1 / self.dispersion
        x = shape * y / _exp(eta)
        return shape * np.log(x) - x - np.log(y) - special.gammaln(shape)

    def deviance(self, y: Floats, eta: Floats, m: Each) -> Floats:
        log_ratio = np.log(y) - eta
        return 2 * (np.expm1(log_ratio) - log_ratio)

    def cdf(self, k: Floats, mu: Floats, m: Each) -> Floats:
        return special.gammainc(1 / self.dispersion, k / mu / self.dispersion)


def choose_family(name: str, link: str | None, dispersion: float | None) -> GLMFamily:
    """The family. A dispersion that is to be estimated starts at one."""
    if isinstance(name, str) and name in _INSTEAD:
        raise DataError(f"There is no family {name!r}. {_INSTEAD[name]}")
    one_of("family", name, ("binomial", "poisson", "negative_binomial", "gamma"))
    links = tuple(_BINOMIAL_LINKS) if name == "binomial" else ("log",)
    link = one_of("link", links[0] if link is None else link, links)
    if name in ("binomial", "poisson"):
        if dispersion is not None:
            raise DataError("dispersion= is for the negative binomial and Gamma families.")
        return Binomial(name, link) if name == "binomial" else Count(name, link, 0.0)
    given = 1.0 if dispersion is None else between("dispersion", dispersion, 0, np.inf)
    return (Gamma if name == "gamma" else Count)(name, link, given, dispersion is None)


def is_binary(y: Floats, m: Each) -> bool:
    """Whether each row is one trial, with an outcome and not a share."""
    return np.ndim(m) == 0 and bool((y * y == y).all())


def _exp(eta: Floats) -> Floats:
    return np.exp(eta.clip(-_LOG_RANGE, _LOG_RANGE))


def _digamma_less_log(x: Each) -> Floats:
    u = 1 / np.square(x)
    series = -1 / (2 * x) - u * (1 / 12 - u * (1 / 120 - u / 252))
    return np.where(x < _SERIES_FROM, special.digamma(x) - np.log(x), series)

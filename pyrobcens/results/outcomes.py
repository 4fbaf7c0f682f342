"""What a censored model predicts, as functions of the linear predictor and the scale.

The latent response is ``Y = T^-1(eta + sigma e)``, and is seen only between `left` and `right`.
Each outcome has a value and derivatives in eta and in ``t = log sigma``, computed when asked for.
The Gaussian cases are in Wooldridge (2010, chapter 17).
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.distributions import FAR, Derivatives, Distribution, Family

#: The step in the log scale of a central difference, which balances rounding against truncation.
SCALE_STEP = 1e-5


def _log_difference(larger: Floats, smaller: Floats | None = None) -> Floats:
    return larger if smaller is None else larger + np.log(-np.expm1(smaller - larger))


@dataclass(frozen=True)
class Window:
    """The event ``a < e < b``. An end that is open in every row is a single infinity."""

    distribution: Distribution
    a: Floats
    b: Floats

    @cached_property
    def ends(self) -> list[tuple[int, Floats]]:
        """Each end that some row has, as (-1, a) or (+1, b)."""
        pairs = ((-1, self.a), (1, self.b))
        return [(side, z.clip(-FAR, FAR)) for side, z in pairs if np.isfinite(z).any()]

    @cached_property
    def upper(self) -> Bools:
        """Whether the window lies mostly above zero, where upper tails keep more digits."""
        return self.a > -self.b

    @cached_property
    def tail_starts(self) -> list[Floats]:
        """The window is the tail from its inner end less that from its outer end, if it has one."""
        inner, outer = np.where(self.upper, self.a, self.b), np.where(self.upper, self.b, self.a)
        return [z.clip(-FAR, FAR) for z in ([inner] if np.isinf(outer).all() else [inner, outer])]

    @cached_property
    def tails(self) -> list[Derivatives]:
        return [self.distribution.log_tail(z, self.upper) for z in self.tail_starts]

    @cached_property
    def log_mass(self) -> Floats:
        return _log_difference(*(tail.value for tail in self.tails))

    @cached_property
    def densities(self) -> list[Floats]:
        """The density at each end, given the event: the hazard times the tail over the mass."""
        inner, outer = np.abs(self.tails[0].slope), np.zeros(1)
        if len(self.tails) == 2:
            log_ratio = self.tails[1].value - self.tails[0].value
            inner = inner / -np.expm1(log_ratio)
            outer = np.abs(self.tails[1].slope) / np.expm1(-log_ratio)
        return [np.where(self.upper == (side < 0), inner, outer) for side, _ in self.ends]

    def at_ends(self, function: Callable[[int, Floats], Floats | float]) -> Floats:
        """The sum over the ends of ``side * function(side, z) * density``."""
        total = np.zeros(np.shape(self.log_mass))
        for (side, z), density in zip(self.ends, self.densities, strict=True):
            total = total + np.where(density > 0, side * function(side, z) * density, 0)
        return total

    @cached_property
    def mean(self) -> Floats:
        """The mean of e, given the event."""
        return self.distribution.mean - self.at_ends(lambda _, z: self.distribution.stein_kernel(z))

    def log_exponential_mean(self, s: Floats) -> Floats:
        """The log of the mean of ``exp(s e)``, given the event."""
        # Where the upper tail has no mean, the integral over a finite window still exists.
        upper = self.upper & np.isfinite(
            self.distribution.log_tilted_tail(np.zeros(1), s, np.ones(1, bool))
        )
        ends = self.tail_starts
        if (upper != self.upper).any():
            ends = [np.where(upper, self.a, self.b), np.where(upper, self.b, self.a)]
        tilted = _log_difference(*(self.distribution.log_tilted_tail(z, s, upper) for z in ends))
        result = tilted - self.log_mass
        # A window so remote that its integral underflows has all its mass at the inner end.
        return np.where(result > -np.inf, result, s * np.where(self.upper, self.a, self.b))


@dataclass(frozen=True)
class Outcome:
    """The linear predictor itself, and the base of the other outcomes."""

    family: Family
    eta: Floats
    sigma: Floats
    left: Floats
    right: Floats
    q: float = 0.5

    @cached_property
    def value(self) -> Floats:
        return self.eta

    @cached_property
    def d_eta(self) -> Floats:
        return np.ones_like(self.eta)

    @cached_property
    def d_t(self) -> Floats:
        return np.zeros_like(self.eta)

    @cached_property
    def d_eta_eta(self) -> Floats:
        return np.zeros_like(self.eta)

    def limit(self, side: int) -> Floats:
        """The limit on one side. An open one is given as zero: no mass reaches it."""
        limit = self.left if side < 0 else self.right
        return np.where(np.isfinite(limit), limit, 0)

    @cached_property
    def window(self) -> Window:
        ends = (self.family.transform(limit) for limit in (self.left, self.right))
        a, b = (
            (end - self.eta) / self.sigma if np.isfinite(end).any() else end[:1] for end in ends
        )
        return Window(self.family.distribution, a, b)


class Scale(Outcome):
    @cached_property
    def value(self) -> Floats:
        return self.sigma + np.zeros_like(self.eta)

    @cached_property
    def d_eta(self) -> Floats:
        return np.zeros_like(self.eta)

    @cached_property
    def d_t(self) -> Floats:
        return self.value


class Quantile(Outcome):
    """The quantile q of the latent response."""

    @cached_property
    def value(self) -> Floats:
        return self.family.inverse(
            self.eta + self.sigma * self.family.distribution.quantile(self.q)
        )

    @cached_property
    def d_eta(self) -> Floats:
        return self.value if self.family.log else np.ones_like(self.eta)

    @cached_property
    def d_eta_eta(self) -> Floats:
        return self.family.log * self.d_eta

    @cached_property
    def d_t(self) -> Floats:
        return self.d_eta * self.sigma * self.family.distribution.quantile(self.q)


class Probability(Outcome):
    """The probability of lying between the limits."""

    @cached_property
    def value(self) -> Floats:
        return np.exp(self.window.log_mass) + np.zeros_like(self.eta)

    @cached_property
    def d_eta(self) -> Floats:
        return -self.value * self.window.at_ends(lambda side, z: 1.0) / self.sigma

    @cached_property
    def d_eta_eta(self) -> Floats:
        turn = self.window.at_ends(lambda side, z: self.family.distribution.log_density(z).slope)
        return self.value * turn / self.sigma**2

    @cached_property
    def d_t(self) -> Floats:
        return -self.value * self.window.at_ends(lambda side, z: z)


class Uncensored(Outcome):
    """The mean given that Y lies between the limits; without limits, the latent mean.

    A change in a parameter moves Y within the window, and also moves mass across its ends.
    """

    @cached_property
    def value(self) -> Floats:
        if self.family.log:
            return np.exp(self.eta + self.window.log_exponential_mean(self.sigma))
        return np.clip(self.eta + self.sigma * self.window.mean, self.left, self.right)

    @cached_property
    def within_eta(self) -> Floats:
        """The mean of dY/d eta over the window."""
        return self.value if self.family.log else np.ones_like(self.eta)

    @cached_property
    def within_t(self) -> Floats:
        """The mean of dY/dt over the window."""
        if not self.family.log:
            return self.sigma * self.window.mean + np.zeros_like(self.eta)
        # Incomplete gamma and beta functions have no closed derivative in their shape.
        step, log_mean = SCALE_STEP, self.window.log_exponential_mean
        rise = log_mean(self.sigma * np.exp(step)) - log_mean(self.sigma * np.exp(-step))
        return self.value * rise / (2 * step)

    def _beyond(self, side: int) -> Floats:
        return self.limit(side) - self.value

    @cached_property
    def d_eta(self) -> Floats:
        return (
            self.within_eta - self.window.at_ends(lambda side, z: self._beyond(side)) / self.sigma
        )

    @cached_property
    def d_eta_eta(self) -> Floats:
        window, inflow = self.window, self.window.at_ends(lambda side, z: 1.0)

        def change(side: int, z: Floats) -> Floats:
            growth = (
                inflow - window.distribution.log_density(z).slope
            ) / self.sigma  # of the density there
            return growth * self._beyond(side) - self.d_eta

        return self.family.log * self.d_eta - window.at_ends(change) / self.sigma

    @cached_property
    def d_t(self) -> Floats:
        return self.within_t - self.window.at_ends(lambda side, z: z * self._beyond(side))


class Observed(Outcome):
    """The mean of Y after values beyond a limit are moved to it."""

    @cached_property
    def inside(self) -> Uncensored:
        return Uncensored(self.family, self.eta, self.sigma, self.left, self.right)

    @cached_property
    def probability(self) -> Floats:
        return np.exp(self.inside.window.log_mass)

    @cached_property
    def value(self) -> Floats:
        window = self.inside.window
        total = self.probability * self.inside.value
        for side, z in window.ends:
            alone = len(window.ends) == 1
            beyond = (
                -np.expm1(window.log_mass)
                if alone
                else np.exp(window.distribution.log_tail(z, side > 0).value)
            )
            total += self.limit(side) * beyond
        return total

    @cached_property
    def d_eta(self) -> Floats:
        return self.probability * self.inside.within_eta

    @cached_property
    def d_eta_eta(self) -> Floats:
        def slope_at_limit(side: int, z: Floats) -> Floats | float:
            return self.limit(side) if self.family.log else 1.0

        across = self.probability * self.inside.window.at_ends(slope_at_limit) / self.sigma
        return self.family.log * self.d_eta - across

    @cached_property
    def d_t(self) -> Floats:
        return self.probability * self.inside.within_t


@dataclass(frozen=True, kw_only=True)
class Limiting(Outcome):
    """An outcome that is `ordinary` in the `regular` rows, and has a limiting value in the others.

    There the linear predictor is not finite, or the scale is zero.
    """

    regular: Bools
    ordinary: Outcome
    limit_value: Floats
    limit_slope: Floats

    @cached_property
    def value(self) -> Floats:
        return np.where(self.regular, self.ordinary.value, self.limit_value)

    @cached_property
    def d_eta(self) -> Floats:
        return np.where(self.regular, self.ordinary.d_eta, self.limit_slope)

    @cached_property
    def d_eta_eta(self) -> Floats:
        return np.where(self.regular, self.ordinary.d_eta_eta, self.family.log * self.limit_slope)

    @cached_property
    def d_t(self) -> Floats:
        return np.where(self.regular, self.ordinary.d_t, 0 * self.limit_value)

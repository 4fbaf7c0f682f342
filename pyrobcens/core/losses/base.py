"""What every loss offers, and how its tuning constant sets efficiency and breakdown.

A family is written once, at tuning 1, as functions of ``t = |u| / tuning``. Everything here
keeps the shape and the floating-point type of its argument.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from itertools import pairwise
from math import exp, inf, isfinite, log, pi, sqrt
from numbers import Real
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyrobcens.core.arrays import Floats
from pyrobcens.errors import DataError

Values = NDArray[Any]


@dataclass(frozen=True)
class Loss(ABC):
    """An even loss ``rho(u)`` of the standardised residual, equal to ``u**2 / 2`` near zero."""

    tuning: float

    name: ClassVar[str]

    def __post_init__(self) -> None:
        if not (isinstance(self.tuning, Real) and isfinite(self.tuning) and self.tuning > 0):
            raise DataError(f"tuning must be a positive finite number, not {self.tuning!r}.")
        # A NumPy scalar would promote single-precision arguments to double.
        object.__setattr__(self, "tuning", float(self.tuning))

    @classmethod
    def from_efficiency(cls, efficiency: float) -> Self:
        """The member of the family with this Gaussian efficiency, solved exactly."""
        return cls(1.0).with_efficiency(efficiency)

    def with_efficiency(self, efficiency: float) -> Self:
        """A loss of the same shape with this Gaussian efficiency."""
        return _retuned(self, "efficiency", efficiency)

    def rho(self, u: ArrayLike) -> Values:
        """The loss: the integral of psi from 0 to u."""
        return self.tuning**2 * self._rho(self._size(u))

    @abstractmethod
    def psi(self, u: ArrayLike) -> Values:
        """The influence of a residual: the derivative of rho."""

    def psi_prime(self, u: ArrayLike) -> Values:
        """The derivative of psi."""
        return self._psi_prime(self._size(u))

    def weight(self, u: ArrayLike) -> Values:
        """``psi(u) / u``, which falls from 1 at zero."""
        return self._weight(self._size(u))

    def terms(self, u: ArrayLike) -> tuple[Values, Values, Values]:
        """``rho(u)``, ``weight(u)`` and ``psi_prime(u)``, with their common work done once."""
        t = self._size(u)
        return self.tuning**2 * self._rho(t), self._weight(t), self._psi_prime(t)

    @cached_property
    def efficiency(self) -> float:
        """Asymptotic efficiency at Gaussian errors: ``E[Z psi(Z)]**2 / E[psi(Z)**2]``."""
        slope = self.gaussian_mean(lambda z: z * self.psi(z))
        return slope**2 / self.gaussian_mean(lambda z: self.psi(z) ** 2)

    @property
    def constants(self) -> tuple[float, ...]:
        """The tuning constants, in the order in which the literature and R give them."""
        return (self.tuning,)

    def gaussian_mean(self, even_function: Callable[[Floats], Floats]) -> float:
        """``E f(Z)`` for an even f that is smooth between the knots of this loss."""
        z, mass = _gaussian_rule(tuple(self.tuning * knot for knot in self._knots))
        return float(even_function(z) @ mass)

    def _size(self, u: ArrayLike) -> Values:
        return np.abs(u) * (1 / self.tuning)

    def _clipped(self, u: ArrayLike) -> Values:
        reach = self.tuning * self._knots[-1]
        return np.minimum(np.maximum(u, -reach), reach)

    @property
    @abstractmethod
    def _knots(self) -> tuple[float, ...]:
        """Where the formula changes, at tuning 1, in increasing order."""

    @abstractmethod
    def _rho(self, t: Values) -> Values: ...

    @abstractmethod
    def _weight(self, t: Values) -> Values: ...

    @abstractmethod
    def _psi_prime(self, t: Values) -> Values: ...


@dataclass(frozen=True)
class BoundedLoss(Loss):
    """A loss that is constant beyond its last knot, so that gross outliers have no influence."""

    @classmethod
    def from_breakdown(cls, breakdown: float) -> Self:
        """The member of the family whose S-estimator has this breakdown point, solved exactly."""
        return cls(1.0).with_breakdown(breakdown)

    def with_breakdown(self, breakdown: float) -> Self:
        """A loss of the same shape whose S-estimator has this breakdown point."""
        if not (isinstance(breakdown, Real) and 0 < breakdown <= 0.5):
            raise DataError(f"breakdown must be above 0 and at most 0.5, not {breakdown!r}.")
        return _retuned(self, "mean_chi", breakdown)

    @cached_property
    def rho_max(self) -> float:
        """The value of rho at infinity."""
        return self.tuning**2 * self._unit_rho_max

    def psi(self, u: ArrayLike) -> Values:
        """The influence of a residual: the derivative of rho."""
        return self._clipped(u) * self.weight(u)

    def chi(self, u: ArrayLike) -> Values:
        """``rho(u) / rho_max``, which rises from 0 to 1."""
        return self._chi(self._size(u))

    def chi_prime(self, u: ArrayLike) -> Values:
        """The derivative of chi."""
        return self.psi(u) / self.rho_max

    def chi_terms(self, u: ArrayLike) -> tuple[Values, Values]:
        """``chi(u)`` and ``u * chi_prime(u)``: what a Newton step for the M-scale needs."""
        t = self._size(u)
        return self._chi(t), self._weight(t) * t * t * (1 / self._unit_rho_max)

    @cached_property
    def mean_chi(self) -> float:
        """``E chi(Z)``: the right-hand side that makes the M-scale consistent for sigma."""
        return self.gaussian_mean(self.chi)

    @property
    def breakdown(self) -> float:
        """The breakdown point of the S-estimator with this loss."""
        return min(self.mean_chi, 1 - self.mean_chi)

    def _chi(self, t: Values) -> Values:
        return self._rho(t) / self._unit_rho_max

    @cached_property
    def _unit_rho_max(self) -> float:
        return float(self._rho(np.array(self._knots[-1])))

    def _size(self, u: ArrayLike) -> Values:
        # Clipping first lets the formulas ignore the flat part, and keeps squares finite.
        return np.minimum(np.abs(u) * (1 / self.tuning), self._knots[-1])


AnyLoss = TypeVar("AnyLoss", bound=Loss)


def _retuned(loss: AnyLoss, quantity: str, target: float) -> AnyLoss:
    if not isinstance(target, Real):
        raise DataError(f"{quantity} must be a number between 0 and 1, not {target!r}.")
    return replace(loss, tuning=_solve_tuning(replace(loss, tuning=1.0), quantity, float(target)))


@lru_cache(maxsize=256)
def _solve_tuning(loss: Loss, quantity: str, target: float) -> float:
    from scipy.optimize import brentq

    def value(log_tuning: float) -> float:
        return getattr(replace(loss, tuning=exp(log_tuning)), quantity)

    ends = log(1e-3), log(1e3)
    low, high = sorted(map(value, ends))
    if not low < target < min(high, 1):
        raise DataError(
            f"No {loss.name} loss has {quantity.replace('mean_chi', 'breakdown')} {target:g}. "
            f"Give a fraction strictly between {low:.3g} and {high:.3g}."
        )
    return exp(brentq(lambda x: value(x) - target, *ends, xtol=1e-15))


@cache
def _legendre() -> tuple[Floats, Floats]:
    return np.polynomial.legendre.leggauss(48)


@lru_cache(maxsize=256)
def _gaussian_rule(knots: tuple[float, ...]) -> tuple[Floats, Floats]:
    """Nodes and masses for the distribution of |Z|: Gauss-Legendre between consecutive knots."""
    far = 10.0  # The normal density is below 1e-22 beyond.
    edges = sorted({0.0, 1.0, *(min(knot, far) for knot in (*knots, inf))})
    x, h = _legendre()
    z = np.concatenate([(a + b + (b - a) * x) / 2 for a, b in pairwise(edges)])
    widths = np.concatenate([(b - a) * h for a, b in pairwise(edges)])
    return z, widths * np.exp(-z * z / 2) / sqrt(2 * pi)

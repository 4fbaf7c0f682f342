"""The families of losses for M-, S- and MM-estimation.

Each is written at tuning 1 in ``t = |u| / tuning``; see `Loss` and `BoundedLoss` for the methods.
Default constants are robustbase's rounded ones for 95% Gaussian efficiency.
"""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from pyrobcens.core.losses.base import BoundedLoss, Loss, Values
from pyrobcens.errors import DataError

__all__ = ["LQQ", "Bisquare", "BoundedLoss", "Hampel", "Huber", "Loss", "Optimal", "Welsh"]


@dataclass(frozen=True)
class Huber(Loss):
    """Huber's (1964) convex loss: ``psi(u)`` is u clipped to ``[-tuning, tuning]``.

    Examples
    --------
    >>> Huber().psi([-3.0, 0.5]).tolist()
    [-1.345, 0.5]
    >>> round(Huber.from_efficiency(0.95).tuning, 7)
    1.3449975
    """

    tuning: float = 1.345

    name: ClassVar[str] = "huber"
    _knots = (1.0,)

    def psi(self, u: ArrayLike) -> Values:
        """The influence of a residual: the derivative of rho."""
        return self._clipped(u)

    def _rho(self, t: Values) -> Values:
        inner = np.minimum(t, 1.0)
        return inner * (t - 0.5 * inner)

    def _weight(self, t: Values) -> Values:
        return 1.0 / np.maximum(t, 1.0)

    def _psi_prime(self, t: Values) -> Values:
        return (t <= 1.0).astype(t.dtype)


@dataclass(frozen=True)
class Bisquare(BoundedLoss):
    """Tukey's biweight: the weight is ``(1 - t**2)**2`` up to ``t = |u| / tuning = 1``.

    Examples
    --------
    >>> round(Bisquare.from_efficiency(0.85).tuning, 4)
    3.4437
    >>> loss = Bisquare.from_breakdown(0.5)
    >>> round(loss.tuning, 4), round(loss.efficiency, 3)
    (1.5476, 0.287)
    """

    tuning: float = 4.685061

    name: ClassVar[str] = "bisquare"
    _knots = (1.0,)

    def chi_terms(self, u: ArrayLike) -> tuple[Values, Values]:
        """``chi(u)`` and ``u * chi_prime(u)``, by the shortest route: the search lives here."""
        square = np.square(self._size(u))
        rest = 1.0 - square
        weight = rest * rest
        square *= weight
        square *= 6.0
        weight *= rest
        return 1.0 - weight, square

    def _chi(self, t: Values) -> Values:
        square = t * t
        return ((square - 3.0) * square + 3.0) * square

    def _rho(self, t: Values) -> Values:
        return self._chi(t) * (1 / 6)

    def _weight(self, t: Values) -> Values:
        return np.square(1.0 - t * t)

    def _psi_prime(self, t: Values) -> Values:
        square = t * t
        return (1.0 - square) * (1.0 - 5.0 * square)


@dataclass(frozen=True)
class Welsh(BoundedLoss):
    """The loss of Dennis and Welsch (1978): the weight is ``exp(-(u / tuning)**2 / 2)``.

    Examples
    --------
    >>> round(Welsh().efficiency, 3)
    0.95
    """

    tuning: float = 2.11

    name: ClassVar[str] = "welsh"
    # There is no true knot: the weight underflows to zero before the last.
    _knots = (6.0, 40.0)

    def _rho(self, t: Values) -> Values:
        return -np.expm1(-0.5 * t * t)

    def _weight(self, t: Values) -> Values:
        return np.exp(-0.5 * t * t)

    def _psi_prime(self, t: Values) -> Values:
        return (1.0 - t * t) * self._weight(t)


@dataclass(frozen=True)
class Optimal(BoundedLoss):
    """The polynomial form of Yohai and Zamar's (1997) bias-optimal loss.

    With ``t = |u| / tuning``, the weight is 1 up to t = 2, then
    ``(9 - t**2)**2 (2 t**2 - 3) / 125``, and 0 from t = 3.

    Examples
    --------
    >>> Optimal(1.0).weight([2.0, 3.0]).tolist()
    [1.0, 0.0]
    """

    tuning: float = 1.060158

    name: ClassVar[str] = "optimal"
    _knots = (2.0, 3.0)

    def _rho(self, t: Values) -> Values:
        q = np.minimum(9.0 - t * t, 5.0)
        return 0.5 * np.minimum(t * t, 4.0) + (625.0 - q * q * q * (10.0 - q)) / 500.0

    def _weight(self, t: Values) -> Values:
        q = np.minimum(9.0 - t * t, 5.0)
        return q * q * (15.0 - 2.0 * q) / 125.0

    def _psi_prime(self, t: Values) -> Values:
        q = np.minimum(9.0 - t * t, 5.0)
        return q * ((183.0 - 14.0 * q) * q - 540.0) / 125.0


@dataclass(frozen=True)
class Hampel(BoundedLoss):
    """Hampel's (1974) three-part loss, with corners ``(a, b, c) = tuning * shape``.

    psi rises as u up to a, stays level up to b, and falls in a straight line to 0 at c.

    Examples
    --------
    >>> Hampel.from_constants(2, 4, 8).psi([1.0, 3.0, 6.0, 9.0]).tolist()
    [1.0, 2.0, 1.0, 0.0]
    """

    tuning: float = 0.9016085
    shape: tuple[float, float, float] = (1.5, 3.5, 8.0)

    name: ClassVar[str] = "hampel"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "shape", tuple(map(float, self.shape)))
        if len(self.shape) != 3 or not 0 < self.shape[0] <= self.shape[1] < self.shape[2] < np.inf:
            raise DataError(f"Hampel's corners must satisfy 0 < a <= b < c, unlike {self.shape}.")

    @classmethod
    def from_constants(cls, a: float, b: float, c: float) -> Self:
        """The loss with corners at a, b and c."""
        return cls(1.0, (a, b, c))

    @property
    def constants(self) -> tuple[float, ...]:
        """The corners (a, b, c)."""
        return tuple(self.tuning * corner for corner in self.shape)

    @property
    def _knots(self) -> tuple[float, ...]:
        return self.shape

    def _rho(self, t: Values) -> Values:
        a, b, c = self.shape
        rising, falling = np.minimum(t, a), np.maximum(t - b, 0.0)
        return rising * (t - 0.5 * rising) - a / (2 * (c - b)) * falling * falling

    def _weight(self, t: Values) -> Values:
        a, b, c = self.shape
        return np.minimum(a, a / (c - b) * (c - t)) / np.maximum(t, a)

    def _psi_prime(self, t: Values) -> Values:
        a, b, c = self.shape
        return (t <= a) - a / (c - b) * ((b < t) & (t < c)).astype(t.dtype)


@dataclass(frozen=True)
class LQQ(BoundedLoss):
    """The linear-quadratic-quadratic loss of Koller and Stahel (2011), which descends slowly.

    psi' is 1 up to ``c = tuning``, falls in a straight line to ``1 - steepness`` over a further
    ``b = ratio * tuning``, and returns in a straight line to 0 just as psi reaches 0.

    Examples
    --------
    >>> [round(constant, 7) for constant in LQQ().constants]
    [1.4734061, 0.9822707, 1.5]
    """

    tuning: float = 0.9822707
    ratio: float = 1.4734061 / 0.9822707
    steepness: float = 1.5

    name: ClassVar[str] = "lqq"

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "ratio", float(self.ratio))
        object.__setattr__(self, "steepness", float(self.steepness))
        if not (self.ratio > 0 and 1 < self.steepness < 2 + 2 / self.ratio):
            raise DataError(
                f"The lqq constants (b, c, s) must satisfy b > 0 and 1 < s < 2 + 2 c / b, "
                f"unlike {self.constants}."
            )

    @classmethod
    def from_constants(cls, b: float, c: float, s: float) -> Self:
        """The loss with Koller and Stahel's constants b, c and s."""
        return cls(c, b / cls(c).tuning, s)

    @property
    def constants(self) -> tuple[float, ...]:
        """The constants (b, c, s)."""
        return (self.ratio * self.tuning, self.tuning, self.steepness)

    @property
    def _tail(self) -> float:
        """The length of the last piece."""
        return (2 + (2 - self.steepness) * self.ratio) / (self.steepness - 1)

    @property
    def _knots(self) -> tuple[float, ...]:
        return (1.0, 1 + self.ratio, 1 + self.ratio + self._tail)

    def _pieces(self, t: Values) -> tuple[Values, Values]:
        """How much of the middle piece lies below t, and what share of the last lies above."""
        middle = np.minimum(np.maximum(t - 1.0, 0.0), self.ratio)
        return middle, np.minimum((self._knots[-1] - t) / self._tail, 1.0)

    def _rho(self, t: Values) -> Values:
        middle, left = self._pieces(t)
        inner = np.minimum(t, 1 + self.ratio)
        bend = self.steepness / (6 * self.ratio) * middle * middle * middle
        tail = (self.steepness - 1) * self._tail**2 / 6 * (1.0 - left * left * left)
        return 0.5 * inner * inner - bend + tail

    def _weight(self, t: Values) -> Values:
        middle, left = self._pieces(t)
        # The factor is 1 until the last piece, and the bracket is constant within it.
        psi = (1.0 + middle - self.steepness / (2 * self.ratio) * middle * middle) * left * left
        return psi / np.maximum(t, 1.0)

    def _psi_prime(self, t: Values) -> Values:
        middle, left = self._pieces(t)
        return (1.0 - self.steepness / self.ratio * middle) * left

"""P-values and critical values for all pairs of k means.

Tukey's method refers ``sqrt(2) |t|`` to the range of k Gaussians over an independent scale. It is
exact for equal, independent errors, and conservative for unequal ones (Kramer 1956; Hayter 1984).
SciPy's `studentized_range` integrates anew for each value, which many pairs cannot afford.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any, Literal

import numpy as np
from scipy import special

from pyrobcens.core.arrays import Floats
from pyrobcens.inference.tests import critical_value, two_sided_p

Adjustment = Literal["tukey", "bonferroni", "sidak", "none"]

# The range's tail is tabulated until it underflows. Both integrals are by the trapezoid rule, which
# on these nodes gives about nine digits.
_RANGES = np.linspace(0, 52, 2081)
_MAXIMA = np.linspace(-9, 9, 145)
_SCALES = np.linspace(-5, 5, 401)
_BISECTIONS = 36


def adjusted_p(t: Floats, df: Floats, k: int, method: Adjustment) -> Floats:
    p, pairs = two_sided_p(t, df), k * (k - 1) // 2
    if method == "none" or k == 2:
        return p
    if method == "sidak":
        with np.errstate(divide="ignore"):
            return -np.expm1(pairs * np.log1p(-p))
    bound = np.minimum(pairs * p, 1)
    return bound if method == "bonferroni" else np.clip(_tukey_p(np.abs(t), df, k), p, bound)


def adjusted_critical_value(alpha: float, df: Floats, k: int, method: Adjustment) -> Floats:
    """The t whose `adjusted_p` is alpha. It lies between the plain one and Bonferroni's."""
    distinct, places = np.unique(df, return_inverse=True)
    low = np.broadcast_to(critical_value(alpha, distinct), distinct.shape)
    high = critical_value(alpha / (k * (k - 1) / 2), distinct)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        beyond = adjusted_p(middle, distinct, k, method) < alpha
        low, high = np.where(beyond, low, middle), np.where(beyond, middle, high)
    return low[places]


def _tukey_p(t: Floats, df: Floats, k: int) -> Floats:
    """``P(range > sqrt(2) t s)``, integrated over ``log s`` about the integrand's peak."""
    log_tail, q = _log_range_tail(k), np.sqrt(2) * t[:, None]
    if np.isinf(df).all():
        return np.asarray(np.exp(log_tail(np.minimum(q[:, 0], _RANGES[-1]))))
    nu = df[:, None]
    steps = np.sinh(_SCALES) / np.sqrt(2 * nu)

    def density(u: Floats) -> Floats:
        return np.asarray(np.exp(nu * (u - np.expm1(2 * u) / 2)) * np.cosh(_SCALES))

    with np.errstate(all="ignore"):
        u = steps - np.log1p(q**2 / (2 * nu)) / 2
        tails = np.exp(log_tail(np.minimum(q * np.exp(u), _RANGES[-1])))
        p = (density(u) * tails).sum(axis=1) / density(steps).sum(axis=1)
    return np.where(np.isinf(t), 0.0, p)


@lru_cache(maxsize=8)
def _log_range_tail(k: int) -> Any:
    """``P(range > w) = k int phi(z) [Phi(z)^(k-1) - (Phi(z) - Phi(z - w))^(k-1)] dz``."""
    from scipy.interpolate import CubicSpline

    w = _RANGES[:, None]
    z = w / 2 + _MAXIMA
    below = special.ndtr(z)
    with np.errstate(divide="ignore"):
        share = -np.expm1((k - 1) * np.log1p(-np.minimum(special.ndtr(z - w) / below, 1)))
    heights = k * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) * below ** (k - 1) * share
    return CubicSpline(_RANGES, np.log(heights.sum(axis=1) * (_MAXIMA[1] - _MAXIMA[0])))

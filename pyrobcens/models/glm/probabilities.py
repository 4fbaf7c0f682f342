"""``P(y <= k)`` and ``P(y = k)`` for counts, which are most of the work of a bounded fit.

SciPy's special functions give them for any count. A recurrence gives them many times sooner for
small counts, and so does an expansion for large Poisson ones. All agree to about 1e-12, or less
closely at means of millions, where an error in them moves the estimate so much the less.
"""

import numpy as np
from scipy import special

from pyrobcens.core.arrays import Floats
from pyrobcens.models.glm.families import Each, GLMFamily

# The recurrence runs to at most this count. One term of one row costs a unit; a term costs the
# second for its NumPy calls, and a row's special functions cost the third.
_MOST_TERMS, _TERM_COST, _SPECIAL_COST = 200, 1000, 400
# The expansion holds between these counts, and at least so many deviations from the mean.
_LARGE, _TOO_LARGE, _OFF_CENTRE = 60, 1e12, 0.7


def count_probabilities(
    family: GLMFamily, k: Floats, mu: Floats, m: Each, alpha: Each
) -> tuple[Floats, Floats]:
    """Both, for a count of variance ``mu (1 + alpha mu)``. Each row of k is -1 or more."""
    n, places = len(mu), np.fmin(k, _MOST_TERMS + 1).astype(np.intp)
    large = None
    if not family.dispersion and places.max() >= _LARGE:
        large = (k >= _LARGE) & (k < _TOO_LARGE) & (np.square(k + 1 - mu) > _OFF_CENTRE**2 * mu)
        places[large] = 0
    beyond = n - np.bincount(places.max(axis=0))[: _MOST_TERMS + 1].cumsum()
    last = int((np.arange(len(beyond)) * (n + _TERM_COST) + beyond * _SPECIAL_COST).argmin())
    table = _summed(mu, alpha, last).ravel()
    at = np.minimum(places, last) * n + np.arange(2 * n, 3 * n)
    F, before = table.take(at), table.take(at - n)
    if beyond[last]:
        sides, rows = np.nonzero(places > last)
        own, trials = k[sides, rows], m[rows] if isinstance(m, np.ndarray) else m
        F[sides, rows], before[sides, rows] = family.cdf(np.array([own, own - 1]), mu[rows], trials)
    f = F - before
    if large is not None:
        F[large], f[large] = _expanded(k[large], np.broadcast_to(mu, k.shape)[large])
    return F, f


def _summed(mu: Floats, alpha: Each, last: int) -> Floats:
    """``P(y <= j)`` in a row for each j from -2 to `last`, by Katz's recurrence for its terms."""
    table = np.empty((last + 3, len(mu)))
    is_poisson = not np.any(alpha)
    f = np.exp(-mu if is_poisson else np.log1p(alpha * mu) / -alpha)
    ratio = mu if is_poisson else mu / (1 + alpha * mu)
    table[:2], table[2] = 0.0, f
    for j in range(last):
        f *= ratio
        f *= (1 + alpha * j) / (j + 1)
        np.add(table[j + 2], f, out=table[j + 3])
    return table


def _expanded(k: Floats, mu: Floats) -> tuple[Floats, Floats]:
    """Four terms of Temme's (1979) expansion of the incomplete gamma function, and Stirling's."""
    a = k + 1
    z = (mu - a) / a
    half_square = z - np.log1p(z)
    eta = np.copysign(np.sqrt(2 * half_square), z)
    u, v, small = 1 / z, 1 / eta, 1 / a
    s = small * v * v
    c1 = 1 / 12 + u * (1 + u)
    c2 = 1 / 288 + u * (1 / 12 + u * (25 / 12 + u * (5 + 3 * u)))
    c3 = u * (1 / 288 + u * (49 / 288 + u * (77 / 12 + u * (105 / 4 + u * (35 + 15 * u)))))
    in_u = u * (1 - small * (c1 - small * (c2 - small * (c3 - 139 / 51840))))
    in_v = v * (1 - s * (1 - s * (3 - 15 * s)))
    density = np.exp(-a * half_square) * np.sqrt(small / (2 * np.pi))
    stirling = 1 - small * (
        1 / 12 - small * (1 / 288 + small * (139 / 51840 - small * 571 / 2488320))
    )
    return special.ndtr(-eta * np.sqrt(a)) + density * (in_u - in_v), density * stirling * a / mu

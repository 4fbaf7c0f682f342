"""What Huber's psi of Pearson's residual r comes to on average, under each row's own law.

All follows from the partial moments ``A_j(t) = E[r^j; r <= t]`` at t = -c and c, which have closed
forms (Cantoni and Ronchetti 2001; Aeberhard, Cantoni and Heritier 2014). A count of variance
``mu (1 + alpha mu)`` is Poisson at alpha = 0, and binomial at -1/m. With the probabilities f,
and ``k = floor(mu + t sigma)``,

    A_1 = -mu (1 + alpha k) f(k) / sigma,    A_2 = A_0 + A_1 (k + 1 - mu + alpha mu) / sigma.
"""

from __future__ import annotations

from functools import lru_cache
from math import sqrt
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pyrobcens.core.arrays import Floats
from pyrobcens.models.glm.families import Binomial, Each, Gamma, GLMFamily

# A count's probabilities are summed term by term up to at most this many. One term of a row costs
# a unit; a term costs the first for its NumPy calls, and a row's special functions the second.
_MOST_TERMS, _TERM_COST, _SPECIAL_COST = 200, 1000, 400
_SIDES = np.array([[-1.0], [1.0]])


class Expectations(NamedTuple):
    """Moments under the model. The last two count only where psi does not clip."""

    psi: Any
    psi_r: Any
    chance_inside: Any
    r_inside: Any
    psi_squared: Any

    @classmethod
    def of(cls, c: float, A0: Any, A1: Any, excess: Any) -> Expectations:
        """From the partial moments at -c and c, in that order. `excess` is ``A_2 - A_0``."""
        inside, r_inside = A0[1] - A0[0], A1[1] - A1[0]
        squares = inside + (excess[1] - excess[0])
        return cls(
            psi=c * (1 - A0[1] - A0[0]) + r_inside,
            psi_r=squares - c * (A1[1] + A1[0]),
            chance_inside=inside,
            r_inside=r_inside,
            psi_squared=squares + c * c * (1 - inside),
        )


def expectations(family: GLMFamily, c: float, mu: Floats, sigma: Floats, m: Each) -> Expectations:
    if isinstance(family, Gamma):
        return _of_gamma(family.dispersion, c)
    if not isinstance(family, Binomial):
        return _of_count(family, c, mu, sigma, m, family.dispersion)
    # The rarer outcome keeps its digits, and has the fewer terms.
    flipped = 2 * mu > m
    rarer = np.where(flipped, sigma * sigma * m / mu, mu)
    found, sign = _of_count(family, c, rarer, sigma, m, -1 / m), 1.0 - 2.0 * flipped
    return found._replace(psi=sign * found.psi, r_inside=sign * found.r_inside)


@lru_cache(maxsize=8)
def _of_gamma(phi: float, c: float) -> Expectations:
    """They are the same for every row. Here x is y over its scale parameter, ``phi mu``."""
    shape, moments = 1 / phi, []
    for t in (-c, c):
        x = max(shape + t * sqrt(shape), 0.0)
        below = float(special.gammainc(shape, x))
        first = -sqrt(shape) * (below - float(special.gammainc(shape + 1, x)))
        moments.append((below, first, first * (t + sqrt(phi))))
    return Expectations.of(c, *zip(*moments, strict=True))


def _of_count(
    family: GLMFamily, c: float, mu: Floats, sigma: Floats, m: Each, alpha: Each
) -> Expectations:
    k = np.maximum(np.floor(mu + (c * _SIDES) * sigma), -1.0)
    if isinstance(family, Binomial):
        k = np.minimum(k, m)
    F, f = _probabilities(family, k, mu, m, alpha)
    A1 = f * (-mu / sigma)
    if family.dispersion:
        A1 *= 1 + alpha * k
    return Expectations.of(c, F, A1, A1 * (k + (1 - mu * (1 - alpha))) / sigma)


def _probabilities(
    family: GLMFamily, k: Floats, mu: Floats, m: Each, alpha: Each
) -> tuple[Floats, Floats]:
    """``P(y <= k)`` and ``P(y = k)``: by summation for small counts, as far as that is quicker."""
    n, places = len(mu), np.fmin(k, _MOST_TERMS + 1).astype(np.intp)
    beyond = n - np.bincount(places[1])[: _MOST_TERMS + 1].cumsum()
    last = int((np.arange(len(beyond)) * (n + _TERM_COST) + beyond * _SPECIAL_COST).argmin())
    table = _summed(mu, alpha, last).ravel()
    at = np.minimum(places, last) * n + np.arange(2 * n, 3 * n)
    F, before = table.take(at), table.take(at - n)
    if beyond[last]:
        sides, rows = np.nonzero(places > last)
        own, trials = k[sides, rows], m[rows] if isinstance(m, np.ndarray) else m
        F[sides, rows], before[sides, rows] = family.cdf(np.array([own, own - 1]), mu[rows], trials)
    return F, F - before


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

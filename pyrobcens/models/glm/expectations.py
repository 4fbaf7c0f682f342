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
from pyrobcens.models.glm.families import Binomial, Each, Gamma, GLMFamily, Pearson
from pyrobcens.models.glm.probabilities import count_probabilities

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


def expectations(
    family: GLMFamily, c: float, at: Pearson, m: Each, held: Pearson | None = None
) -> Expectations:
    """Those of rows whose law is `at`.

    A derivative by differences must not straddle a kink, where some count begins to be clipped. So
    for it, the same counts are clipped as under the law that is `held`.
    """
    if isinstance(family, Gamma):
        return _of_gamma(family.dispersion, c)
    held = held or at
    if not isinstance(family, Binomial):
        k = _edges(c, held.mu, held.sigma)
        return _of_count(family, c, k, at.mu, at.sigma, m, family.dispersion)
    if np.ndim(m) == 0:
        return _of_one_trial(c, at.mu, at.sigma)
    # The rarer outcome keeps its digits, and has the fewer terms.
    flipped = 2 * held.mu > m

    def rarer(law: Pearson) -> Floats:
        return np.where(flipped, law.sigma * law.sigma * m / law.mu, law.mu)

    k = np.minimum(_edges(c, mu := rarer(held), held.sigma), m)
    found = _of_count(family, c, k, mu if held is at else rarer(at), at.sigma, m, -1 / m)
    sign = 1.0 - 2.0 * flipped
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


def _of_one_trial(c: float, p: Floats, sigma: Floats) -> Expectations:
    """A success has the residual ``sigma / p``, and a failure minus its reciprocal."""
    r = sigma / p
    q, up, down = sigma * r, np.minimum(r, c), np.minimum(1 / r, c)
    success, failure = r <= c, r >= 1 / c
    return Expectations(
        psi=p * up - q * down,
        psi_r=sigma * (up + down),
        chance_inside=p * success + q * failure,
        r_inside=sigma * success - sigma * failure,
        psi_squared=p * up * up + q * down * down,
    )


def _edges(c: float, mu: Floats, sigma: Floats) -> Floats:
    """The greatest counts whose residuals are at most -c and c, or -1 if there is none."""
    return np.maximum(np.floor(mu + (c * _SIDES) * sigma), -1.0)


def _of_count(
    family: GLMFamily, c: float, k: Floats, mu: Floats, sigma: Floats, m: Each, alpha: Each
) -> Expectations:
    F, f = count_probabilities(family, k, mu, m, alpha)
    A1 = f * (-mu / sigma)
    if family.dispersion:
        A1 *= 1 + alpha * k
    return Expectations.of(c, F, A1, A1 * (k + (1 - mu * (1 - alpha))) / sigma)

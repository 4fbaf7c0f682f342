"""Residuals that are near standard normal in every family."""

import numpy as np
from scipy import special

from pyrobcens.core.arrays import Floats
from pyrobcens.models.glm.families import Each, Gamma, GLMFamily

# A smaller tail has lost its digits. There the deviance residual is nearly its normal quantile.
_LEAST_TAIL = 1e-10


def quantile_residuals(
    family: GLMFamily, y: Floats, eta: Floats, m: Each, places: Floats | None = None
) -> Floats:
    """The normal quantile of each response's place in its own law (Dunn and Smyth 1996).

    A count covers a range of probability. `places`, from 0 to 1, pick a point in each range; by
    default it is the point nearest one half.
    """
    at = family.pearson(y, eta, m)
    chance = family.cdf(y, at.mu, m)
    if not isinstance(family, Gamma):
        below = np.where(y > 0, family.cdf(np.maximum(y - 1, 0), at.mu, m), 0.0)
        chance = (
            np.clip(0.5, below, chance) if places is None else below + places * (chance - below)
        )
    phi = family.dispersion if isinstance(family, Gamma) else 1.0
    far = np.copysign(np.sqrt(np.abs(family.deviance(y, eta, m)) / phi), at.r)
    return np.where(np.minimum(chance, 1 - chance) > _LEAST_TAIL, special.ndtri(chance), far)

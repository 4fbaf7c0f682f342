"""Which distances are too large for normal rows (Cerioli 2010, JASA 105, 147-156)."""

from __future__ import annotations

from dataclasses import dataclass
from math import exp, inf, log

import numpy as np
from scipy.special import betaincc, betainccinv, chdtr, chdtrc, chdtri, fdtrc, fdtri

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.search.mcd.factors import KEPT_LEVEL, chi_square_quantile

# With under about five rows for each column, the best subset is flatter than a Wishart matrix, and
# the cut-off must grow. These constants are fitted to simulated quantiles for 30 to 100 rows.
_CROWDING, _UNCROWDED = 150, 4


@dataclass(frozen=True)
class DistanceTest:
    """Squared distances in p dimensions, and their law if the rows are normal.

    If they are from the mean and covariance of `count` rows, those `kept` among them follow a Beta
    law, and the others an F law. Without `kept`, all are taken to be chi-square.
    """

    squared: Floats
    p: int
    kept: Bools | None = None
    count: float = inf

    def pvalues(self) -> Floats:
        p, k = self.p, self.count
        if self.kept is None:
            return chdtrc(p, self.squared)
        inside = betaincc(p / 2, self._spare, np.minimum(self.squared / self._beta_unit, 1))
        return np.where(self.kept, inside, fdtrc(p, k - p, self.squared / self._f_unit))

    def relative(self, alpha: float) -> Floats:
        """Each squared distance over the one that a normal row exceeds with chance `alpha`."""
        p, k = self.p, self.count
        if self.kept is None:
            return self.squared / chdtri(p, alpha)
        inside = self._beta_unit * betainccinv(p / 2, self._spare, alpha)
        outside = self._f_unit / fdtri(k - p, p, alpha)
        return self.squared / np.where(self.kept, inside, outside)

    @property
    def _spare(self) -> float:
        """The Beta law's second parameter. At zero, the kept rows are all at one distance."""
        return max((self.count - self.p - 1) / 2, float(np.finfo(float).eps))

    @property
    def _beta_unit(self) -> float:
        return (self.count - 1) ** 2 / self.count

    @property
    def _f_unit(self) -> float:
        return (self.count**2 - 1) * self.p / (self.count * (self.count - self.p))


def raw_cutoff(n: float, p: int, h: int, alpha: float) -> float:
    """The `KEPT_LEVEL` quantile of a normal row's squared distance from the corrected raw MCD.

    That scatter varies about as a Wishart matrix on m degrees of freedom does, so the distance is
    a multiple of F. Croux and Haesbroeck (1999) give m for large samples. Hardin and Rocke (2005)
    correct it at alpha = 0.5, and here their correction fades to nothing at alpha = 1.
    """
    if h >= n:
        return inf
    a = h / n
    t = chi_square_quantile(p, a)
    P2, P4 = chdtr([p + 2, p + 4], t)
    C, b1, b2 = a / P2, P4 / P2, 0.5 - (P4 + t * (a - P2) / p) / (2 * P2)
    b3 = b1 - p * b2
    v = a * b1**2 * ((1 - a) * (C * t / p - 1) ** 2 - 1)
    v += P4 * C**2 * (3 * b3**2 + (p + 2) * b2 * (b1 + b3))
    fading = 2 * (1 - alpha)
    correction = fading * (0.725 - 0.00663 * p - 0.078 * log(n))
    m = max(2 * n * (a * b1 * b3) ** 2 / v * exp(correction), p)
    crowding = max(1.0, _CROWDING * fading**2 * (p - _UNCROWDED) / (n * (h - p)))
    return float(crowding * p * m / (m - p + 1) * fdtri(p, m - p + 1, KEPT_LEVEL))

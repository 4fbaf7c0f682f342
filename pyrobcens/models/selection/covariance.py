"""What the covariance of Heckman's model is referred to in a small sample.

The likelihood learns of rho partly from the shape of the residuals. While the sample leaves rho
uncertain that information is illusory, and Wald intervals from it are too short. The two steps use
none of it, so tests and intervals move towards their covariance, plus the square of the
distance between the two estimates, by the share

    min(1, 8 Var(theta) / sigma^2),

with the two steps' own variance and scale. The share falls as 1 / n. The rule is this library's,
and its constant was chosen by simulation.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.tests import delta_errors
from pyrobcens.models.selection.design import TwoPartDesign

# The share is one once the two steps' standard error of rho is 0.35.
_SHARE_PER_VARIANCE = 8.0


def classical(design: TwoPartDesign, method: str, matrix: Floats) -> Covariance:
    """In a small sample it is referred to t, as for the selected rows' least squares."""
    covariance = Covariance("classical", f"classical ({method})", (matrix + matrix.T) / 2)
    if not design.sampling.small_sample:
        return covariance
    n = design.outcome.sampling.nobs
    df = max(n - len(design.names) - 1, 1)
    return replace(covariance, df=df, stretch=(n / df) ** 0.5)


def two_step_share(two_step: Floats, log_scale: float) -> float:
    """From the two steps' covariance and their conditioned log scale."""
    return min(_SHARE_PER_VARIANCE * float(two_step[-1, -1] * np.exp(-2 * log_scale)), 1.0)


@dataclass(frozen=True, eq=False, kw_only=True)
class WidenedCovariance(Covariance):
    """The standard errors of maximum likelihood, with tests and intervals from a `wider` matrix."""

    wider: Floats = field(repr=False)
    share: float

    @classmethod
    def towards(cls, own: Covariance, target: Floats, share: float) -> WidenedCovariance:
        wider = (1 - share) * own.leading(len(target)) + share * target
        return cls(**vars(own), wider=wider, share=share)

    def stretches(self, gradients: Floats) -> Floats:
        k = gradients.shape[1]
        wider, own = (delta_errors(gradients, V) for V in (self.wider[:k, :k], self.leading(k)))
        return self.stretch * np.divide(wider, own, out=np.ones(len(own)), where=own > 0)

    def wald_statistic(self, difference: Floats, gradients: Floats) -> float:
        return Covariance.wald_statistic(
            replace(self, conditioned=self.wider), difference, gradients
        )

"""The covariance of a fit, which drives every one of its intervals and tests."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Floats
from pyrobcens.errors import NoEstimateError
from pyrobcens.inference.tests import critical_value, delta_errors, two_sided_p, wald_statistic

CovarianceKind = Literal[
    "classical", "robust", "cluster", "bootstrap", "nid", "kernel", "iid", "none"
]


@dataclass(frozen=True, eq=False)
class Covariance:
    """The covariance of the coefficients and then of any scale parameters, or why there is none.

    A `gradient` here is that of a quantity in the conditioned parameters, where the covariance
    keeps its digits, with one row for each quantity. Parameters that it leaves out count as zero.

    Attributes
    ----------
    kind : str
        Such as ``"robust"``, or ``"none"``.
    description : str
        The method in words, or the reason why there is none.
    df : float
        The degrees of freedom of t, or infinity for z.
    """

    kind: CovarianceKind
    description: str
    conditioned: Floats | None = field(default=None, repr=False)
    df: float = np.inf
    _jacobian: Floats | None = field(default=None, repr=False)

    @classmethod
    def none(cls, reason: str) -> Covariance:
        return Covariance("none", reason)

    @property
    def exists(self) -> bool:
        return self.conditioned is not None

    @property
    def matrix(self) -> Floats | None:
        """The matrix, in the units of the data."""
        J = self._jacobian
        return J @ self.leading(len(J)) @ J.T if self.exists and J is not None else None

    def in_units(self, jacobian: Floats) -> Self:
        """This covariance, told the derivative of the user's parameters in the conditioned ones."""
        return replace(self, _jacobian=jacobian)

    def require(self) -> None:
        """Raise the reason why there is no covariance, if there is none."""
        if not self.exists:
            raise NoEstimateError(self.description)

    def leading(self, k: int) -> Floats:
        """The conditioned covariance of the first k parameters; NaN if there is none."""
        return np.full((k, k), np.nan) if self.conditioned is None else self.conditioned[:k, :k]

    def standard_errors(self, gradients: Floats) -> Floats:
        return delta_errors(gradients, self.leading(gradients.shape[1]))

    def half_widths(self, gradients: Floats, errors: Floats, alpha: float) -> Floats:
        """Half the widths of the intervals of coverage ``1 - alpha``, given standard `errors`."""
        return critical_value(alpha, self.df) * errors

    def table(self, estimates: Floats, gradients: Floats, index: Any, alpha: float) -> pd.DataFrame:
        """Estimates with their standard errors, tests against zero and intervals."""
        errors = self.standard_errors(gradients)
        with np.errstate(divide="ignore", invalid="ignore"):
            statistics = estimates / errors
        reach = self.half_widths(gradients, errors, alpha)
        columns = [estimates, errors, statistics, two_sided_p(statistics, self.df)]
        return pd.DataFrame(
            np.column_stack([*columns, estimates - reach, estimates + reach]),
            index,
            ["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"],
        )

    def wald_statistic(self, difference: Floats, gradients: Floats) -> float:
        """The chi-square statistic of quantities that are `difference` from their null values."""
        self.require()
        return wald_statistic(difference, gradients, self.leading(gradients.shape[1]))


def residual_df(observations: float, p: int, clusters: int = 0) -> float:
    """The degrees of freedom of t: m - p or, with G clusters, G - 1. Infinite m stands for z."""
    return clusters - 1 if clusters and observations < np.inf else observations - p

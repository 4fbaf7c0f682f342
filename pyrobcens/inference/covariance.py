"""The covariance of a fit, which drives every one of its intervals and tests."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.errors import NoEstimateError
from pyrobcens.inference.satterthwaite import Satterthwaite
from pyrobcens.inference.tests import critical_value, delta_errors, two_sided_p, wald_statistic

CovarianceKind = Literal[
    "classical", "robust", "cluster", "bootstrap", "nid", "kernel", "iid", "none"
]

# A standard error below this share of its terms' is the root of a variance's rounding error.
_CANCELLED = 2e-7
# Scores that sum to zero within each cluster do so to a solver's tolerance, and leave less than
# this share of a typical standard error.
_CANCELLED_SCORES = 1e-8
# A cosine below this is zero.
_ORTHOGONAL = 1e-10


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
        The degrees of freedom of t, or infinity for z. With `satterthwaite`, it is the most that
        any quantity has.
    satterthwaite : tuple
        For a sandwich in a small sample, what gives each quantity degrees of freedom of its own.
    stretch : float
        Statistics are divided by this before they are referred to t. It allows for standard errors
        that are known to be too small, as those of maximum likelihood are.

    Notes
    -----
    A standard error that is only rounding error is NaN, as are its test and interval.
    """

    kind: CovarianceKind
    description: str
    conditioned: Floats | None = field(default=None, repr=False)
    df: float = np.inf
    satterthwaite: tuple[Satterthwaite, ...] = field(default=(), repr=False)
    stretch: float = 1.0
    _jacobian: Floats | None = field(default=None, repr=False)
    _unknown: Floats | None = field(default=None, repr=False)  # see `without`
    _least_error: float = field(default=0.0, repr=False)  # of a gradient of unit length

    @classmethod
    def none(cls, reason: str) -> Covariance:
        return Covariance("none", reason)

    @property
    def exists(self) -> bool:
        return self.conditioned is not None

    @property
    def matrix(self) -> Floats | None:
        """The matrix, in the units of the data."""
        return self.of(self._jacobian) if self.exists and self._jacobian is not None else None

    def in_units(self, jacobian: Floats, rounding: float, typical_error: float) -> Self:
        """This covariance, told the derivative of the user's parameters in the conditioned ones.

        The estimate's `rounding` error and a `typical_error` are conditioned too.
        """
        cancelled = _CANCELLED_SCORES * typical_error if self.kind == "cluster" else 0.0
        return replace(self, _jacobian=jacobian, _least_error=max(rounding, cancelled))

    def without(self, directions: Floats) -> Self:
        """This covariance, knowing nothing along some conditioned directions, given as columns.

        A quantity that changes along one has NaN for its error, and is refused a Wald test.
        """
        if self.conditioned is None or not directions.size:
            return self
        padded = np.pad(directions, ((0, len(self.conditioned) - len(directions)), (0, 0)))
        padded /= np.linalg.norm(padded, axis=0)
        unknown = padded if self._unknown is None else np.hstack([self._unknown, padded])
        return replace(self, _unknown=unknown)

    def carried(self, J: Floats, whole: Floats | None = None) -> Self:
        """That of J times the coefficients, or of `whole` times all the parameters."""
        ways = tuple(way.carried(J) for way in self.satterthwaite)
        return replace(self, conditioned=self.of(J if whole is None else whole), satterthwaite=ways)

    def require(self) -> None:
        """Raise the reason why there is no covariance, if there is none."""
        if not self.exists:
            raise NoEstimateError(self.description)

    def leading(self, k: int) -> Floats:
        """The conditioned covariance of the first k parameters; NaN if there is none."""
        return np.full((k, k), np.nan) if self.conditioned is None else self.conditioned[:k, :k]

    def of(self, gradients: Floats) -> Floats:
        """The covariance matrix of some quantities."""
        gradients = self._known(gradients)
        return gradients @ self.leading(gradients.shape[1]) @ gradients.T

    def standard_errors(self, gradients: Floats) -> Floats:
        errors = delta_errors(self._known(gradients), self.leading(gradients.shape[1]))
        return np.where(self.only_rounding(gradients, errors), np.nan, errors)

    def only_rounding(self, gradients: Floats, errors: Floats | None = None) -> Bools:
        """Which errors are below the estimate's last digit, or all that a cancellation has left."""
        matrix = self.leading(gradients.shape[1])
        errors = delta_errors(gradients, matrix) if errors is None else errors
        own_errors = np.sqrt(np.abs(matrix.diagonal()))
        return errors < np.abs(gradients) @ (self._least_error + _CANCELLED * own_errors)

    def degrees_of_freedom(self, gradients: Floats) -> float | Floats:
        """Those of t, for all the quantities or for each."""
        each = [way.df(gradients) for way in self.satterthwaite]
        return np.fmin(np.min(each, axis=0), self.df) if each else self.df

    def stretches(self, gradients: Floats) -> float | Floats:
        """The `stretch`, for all the quantities or for each."""
        return self.stretch

    def half_widths(self, gradients: Floats, errors: Floats, alpha: float) -> Floats:
        """Half the widths of the intervals of coverage ``1 - alpha``, given standard `errors`."""
        critical = critical_value(alpha, self.degrees_of_freedom(gradients))
        return critical * self.stretches(gradients) * errors

    def asymmetric_limits(
        self, estimates: Floats, gradients: Floats, alpha: float
    ) -> tuple[Floats, Floats] | None:
        """The ends of the intervals, for a covariance under which `half_widths` would mislead."""
        return None

    def table(self, estimates: Floats, gradients: Floats, index: Any, alpha: float) -> pd.DataFrame:
        """Estimates with their standard errors, tests against zero and intervals."""
        errors = np.where(np.isfinite(estimates), self.standard_errors(gradients), np.nan)
        usable = np.where(errors > 0, errors, np.nan)  # a constant has no test
        statistics, df = estimates / usable, self.degrees_of_freedom(gradients)
        stretch = self.stretches(gradients)
        reach = critical_value(alpha, df) * stretch * usable
        columns = [estimates, errors, statistics, two_sided_p(statistics / stretch, df)]
        return pd.DataFrame(
            np.column_stack([*columns, estimates - reach, estimates + reach]),
            index,
            ["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"],
        )

    def wald_statistic(self, difference: Floats, gradients: Floats) -> float:
        """The chi-square statistic of quantities that are `difference` from their null values."""
        self.require()
        if np.isnan(self.of(gradients)).any():
            raise NoEstimateError(
                "There is no Wald test of this hypothesis: it involves a coefficient that is "
                "infinite or has no standard error. Test the others, or differences that are "
                "finite, or use lr_test() if the fit has one."
            )
        if self.only_rounding(gradients).any():
            return np.nan
        matrix = self.leading(gradients.shape[1])
        statistic = wald_statistic(difference, gradients, matrix)
        span = np.linalg.qr(gradients.T)[0]
        axes = (span @ np.linalg.eigh(span.T @ matrix @ span)[1]).T
        return np.nan if self.only_rounding(axes).any() else statistic

    def as_f(self, statistic: float, gradients: Floats) -> tuple[float, float]:
        """A Wald statistic as F, and F's second degrees of freedom. For one quantity it is t^2.

        A sandwich on eta degrees of freedom makes it Hotelling's T^2.
        """
        q, f = len(gradients), statistic / (len(gradients) * self.stretch**2)
        if not self.satterthwaite:
            return f, self.df
        eta = max(min(self.df, *(way.joint_df(gradients) for way in self.satterthwaite)), q)
        return f * (eta - q + 1) / eta, eta - q + 1

    def _known(self, gradients: Floats) -> Floats:
        """The gradients, with NaN for each that has a part along an unknown direction."""
        if self._unknown is None:
            return gradients
        k = min(gradients.shape[1], len(self._unknown))
        along = np.abs(gradients[:, :k] @ self._unknown[:k]).max(axis=1)
        is_unknown = along > _ORTHOGONAL * np.linalg.norm(gradients, axis=1)
        return np.where(is_unknown[:, None], np.nan, gradients)


def residual_df(observations: float, p: int, clusters: int = 0) -> float:
    """The degrees of freedom of t: m - p or, with G clusters, G - 1. Infinite m stands for z."""
    return clusters - 1 if clusters and observations < np.inf else observations - p

"""Test statistics, their p-values, and intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from pyrobcens.core.arrays import Floats, blocks
from pyrobcens.errors import DataError, NoEstimateError


@dataclass(frozen=True, repr=False)
class HypothesisTest:
    """A test, with its `null` hypothesis.

    The `statistic` is referred to chi-square on `df` degrees of freedom or, if `df_denom` is
    finite, to F. A chi-square statistic that a small sample refers to F has its `as_f` form too.
    """

    name: str
    null: str
    statistic: float
    df: int
    df_denom: float = np.inf
    as_f: float | None = None

    @property
    def pvalue(self) -> float:
        if self.df_denom == np.inf:
            return float(special.chdtrc(self.df, max(self.statistic, 0.0)))
        f = self.statistic if self.as_f is None else self.as_f
        return float(special.fdtrc(self.df, self.df_denom, max(f, 0.0)))

    @property
    def outcome(self) -> str:
        """The statistic and its p-value, in one line."""
        chi2, f = f"chi2({self.df})", f"F({self.df}, {round(self.df_denom, 1):.10g})"
        shown = f"{chi2 if self.df_denom == np.inf else f} = {self.statistic:.6g}"
        if self.as_f is not None:
            shown = f"{chi2} = {self.statistic:.6g}, as {f} = {self.as_f:.4g}"
        return f"{shown}, p = {self.pvalue:.3g}"

    def __repr__(self) -> str:
        return f"{self.name}\nH0: {self.null}\n{self.outcome}"


def wald_statistic(difference: Floats, contrasts: Floats, covariance: Floats) -> float:
    """``d' (A V A')^-1 d``. The rows of A are orthonormalised first, so their units are no harm."""
    length = np.linalg.norm(contrasts, axis=1)
    if not length.all() or len(contrasts) > contrasts.shape[1]:
        raise DataError("The restrictions are empty or not independent of each other.")
    Q, R = np.linalg.qr((contrasts / length[:, None]).T)
    if np.abs(R.diagonal()).min() < 1e-14:
        raise DataError("The restrictions are not independent of each other. Drop the repeats.")
    variances, axes = np.linalg.eigh(Q.T @ covariance @ Q)
    if variances[0] <= 1e-14 * variances[-1]:
        raise NoEstimateError(
            "These coefficients cannot be tested jointly: their covariance is singular, as it is "
            "with fewer clusters than restrictions. Test fewer at a time."
        )
    return float(((axes.T @ np.linalg.solve(R.T, difference / length)) ** 2 / variances).sum())


def two_sided_p(statistic: Floats, df: float | Floats) -> Floats:
    tail = -np.abs(statistic)
    return 2 * (special.ndtr(tail) if np.all(df == np.inf) else special.stdtr(df, tail))


def critical_value(alpha: float, df: float | Floats) -> Any:
    """The half-width, in standard errors, of an interval of coverage ``1 - alpha``."""
    if not (isinstance(alpha, float | np.floating) and 0 < alpha < 1):
        raise DataError(f"alpha must lie between 0 and 1, such as 0.05 for 95%; it is {alpha!r}.")
    return -(special.ndtri(alpha / 2) if np.all(df == np.inf) else special.stdtrit(df, alpha / 2))


def delta_errors(gradients: Floats, covariance: Floats) -> Floats:
    """The delta method: the standard error of each function whose gradient is a row."""
    errors = np.empty(len(gradients))
    for rows in blocks(len(gradients)):
        part = gradients[rows].T
        errors[rows] = np.einsum("ij,ij->j", covariance @ part, part)
    return np.sqrt(np.maximum(errors, 0))

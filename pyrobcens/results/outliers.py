"""The members by which a robust fit shows which rows it set aside."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from pyrobcens.core.arrays import Floats
from pyrobcens.core.linalg import total
from pyrobcens.core.messages import between
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.results.base import Results

# Rousseeuw and Leroy's (1987) cut-off, which 1.2% of Gaussian errors pass.
OUTLIER_CUTOFF = 2.5


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class OutlierResults(Results, ABC):
    """A fit that gives each row a standardised residual and a robustness weight."""

    @property
    @one_blas_thread
    def robustness_weights(self) -> pd.Series:
        """How far the fit trusts each row, from 0 (ignored) to 1, before any weights of yours."""
        return self._by_row(self._robustness_weights(), "robustness_weight")

    @property
    @one_blas_thread
    def standardized_resid(self) -> pd.Series:
        """Residuals over the robust scale. In an exact fit they are zero or infinite."""
        return self._by_row(self._standardized(), "standardized_resid")

    @one_blas_thread
    def outliers(self, cutoff: float = OUTLIER_CUTOFF) -> pd.Index:
        """The labels of the rows that lie more than `cutoff` scales from the fit.

        At the default cut-off, about one row in eighty of clean Gaussian data is among them, and
        more in a small sample. The summary gives the number to expect.
        """
        between("cutoff", cutoff, 0, np.inf)
        return self.design.index[np.abs(self._standardized()) > cutoff]

    def _outlier_fact(self) -> tuple[str, str]:
        found = f"{self._outlier_count:,.10g}"
        if self.scale == 0:
            return "Outliers", f"{found} off the exact fit"
        sampling, chances = self.design.sampling, np.asarray(self._outlier_chances())
        expected = total(chances, sampling.frequencies) if chances.ndim else chances * sampling.nobs
        return "Outliers", (
            f"{found} beyond {OUTLIER_CUTOFF} scales; "
            f"{expected:,.{int(expected < 10)}f} expected by chance"
        )

    def _outlier_chances(self) -> Floats | float:
        """The chance that a row, or each row, is called an outlier if the errors are Gaussian."""
        return float(2 * special.ndtr(-OUTLIER_CUTOFF))

    @property
    def _outlier_count(self) -> float:
        """How many of `nobs` are outliers."""
        is_outlier = np.abs(self._standardized()) > OUTLIER_CUTOFF
        return total(is_outlier, self.design.sampling.frequencies)

    @abstractmethod
    def _standardized(self) -> Floats: ...

    @abstractmethod
    def _robustness_weights(self) -> Floats: ...


def beyond_limit(standardized: Floats, side: NDArray[Any]) -> Floats:
    """Residuals in which a censored row counts only by how far the fit is on the wrong side."""
    return np.where(side * np.sign(standardized) < 0, 0.0, standardized)

"""The result of least squares."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from pyrobcens.results.linear import LinearResults
from pyrobcens.results.squares import sums_of_squares
from pyrobcens.results.summary import Facts, number


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LeastSquaresResults(LinearResults):
    """An ordinary least-squares fit."""

    _f_tests: ClassVar[bool] = True

    @cached_property
    def rsquared(self) -> float:
        """The share of variation explained: about the mean, or about zero without an intercept."""
        whole, left = sums_of_squares(self, lambda fit: fit.design.sampling.weights)
        return float(1 - left / whole) if whole else np.nan

    @property
    def rsquared_adj(self) -> float:
        """`rsquared`, adjusted for the number of coefficients."""
        centred = self.design.basis.constant is not None
        return 1 - (1 - self.rsquared) * (self.nobs - centred) / self.df_resid

    def _facts(self) -> Facts:
        r2 = f"{number(self.rsquared, 4)} (adjusted {number(self.rsquared_adj, 4)})"
        return [("Scale", number(self.scale)), ("R2", r2)]

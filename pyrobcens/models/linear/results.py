"""The result of least squares."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from pyrobcens.results.linear import LinearResults
from pyrobcens.results.summary import Facts, number


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LeastSquaresResults(LinearResults):
    """An ordinary least-squares fit."""

    _f_tests: ClassVar[bool] = True

    @cached_property
    def rsquared(self) -> float:
        """The share of variation explained: about the mean, or about zero without an intercept."""
        design, weights = self.design, self.design.sampling.weights
        y = design.y if design.offset is None else design.y - design.offset
        if design.basis.constant is not None:
            y = y - design.basis.y_centre
            y -= np.average(y, weights=weights)
        total = np.average(y**2, weights=weights)
        left = np.average(self._deviation(design.y) ** 2, weights=weights)
        return float(1 - left / total) if total else np.nan

    @property
    def rsquared_adj(self) -> float:
        """`rsquared`, adjusted for the number of coefficients."""
        centred = self.design.basis.constant is not None
        return 1 - (1 - self.rsquared) * (self.nobs - centred) / self.df_resid

    def _facts(self) -> Facts:
        r2 = f"{number(self.rsquared, 4)} (adjusted {number(self.rsquared_adj, 4)})"
        return [("Scale", number(self.scale)), ("R2", r2)]

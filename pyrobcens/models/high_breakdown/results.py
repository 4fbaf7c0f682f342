"""The result of an S or MM fit."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from pyrobcens.core.losses.families import BoundedLoss
from pyrobcens.core.rows import Rows
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.errors import DataError
from pyrobcens.inference.tests import HypothesisTest
from pyrobcens.models.high_breakdown.hausman import hausman_test
from pyrobcens.models.m.estimate import MEstimate, ScaleEquation
from pyrobcens.models.m.results import MResults

# By Gaussian efficiency, at 50% breakdown. It falls as the square of the breakdown point.
_CHANCE_EXCESS = {0.287: 0.33, 0.85: 0.16, 0.95: 0.055, 1.0: 0.0}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class HighBreakdownResults(MResults):
    """An S or MM fit.

    Attributes
    ----------
    breakdown : float
        The breakdown point, which is the b of the scale equation.
    """

    breakdown: float
    initial: HighBreakdownResults | None = None

    @one_blas_thread
    def hausman_test(self) -> HypothesisTest:
        """Test whether outliers bias a more efficient fit (Dehon, Gassner and Verardi 2012).

        An S fit's slopes are compared with those of least squares, and an MM fit's with those of
        its S fit. So for an MM fit, ``fit.initial.hausman_test()`` tests least squares.

        Outliers are not the only cause of a small p-value. The slopes also differ if the model is
        curved, or the errors are skewed and of uneven variance; and S is erratic if the errors are
        flat-topped or have two modes. With few rows the test has little power.
        """
        self.covariance.require()
        design, rows = self.design, self.design.rows()
        if not self._slopes:
            raise DataError("The Hausman test compares slopes, and the model has none.")
        estimate = self._estimate(rows)
        contrasts = design.basis.jacobian[[design.names.index(name) for name in self._slopes]]
        if self.initial is None:
            return hausman_test(estimate, None, contrasts, design.sampling)
        return hausman_test(self.initial._estimate(rows), estimate, contrasts, design.sampling)

    @property
    def _chance_excess(self) -> float:
        if self.options.get("setting"):
            return 0.0
        at_half = np.interp(
            self.loss.efficiency, list(_CHANCE_EXCESS), list(_CHANCE_EXCESS.values())
        )
        return float(at_half * (2 * self.breakdown) ** 2)

    def _estimate(self, rows: Rows) -> MEstimate:
        estimate, first = super()._estimate(rows), self.initial or self
        if self.options.get("setting"):  # a design-adaptive scale has replaced the S-scale
            return estimate
        assert isinstance(first.loss, BoundedLoss)
        equation = ScaleEquation(first.loss, self.breakdown, first._coef)
        return replace(estimate, scale_equation=equation)

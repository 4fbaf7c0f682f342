"""Fits whose prediction is the linear predictor: least squares and the robust estimators."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Literal, overload

import numpy as np
import pandas as pd

from pyrobcens.design.messages import one_of
from pyrobcens.design.newdata import Rows, rows_for
from pyrobcens.design.table import Frame, PerRow
from pyrobcens.errors import DataError
from pyrobcens.inference.tests import critical_value
from pyrobcens.maths.arrays import Floats
from pyrobcens.maths.threads import one_blas_thread
from pyrobcens.results.base import Results
from pyrobcens.results.summary import Facts, number

Interval = Literal["confidence", "prediction"]


def interval_table(
    rows: Rows, estimate: Floats, error: Floats, low: Floats, high: Floats
) -> pd.DataFrame:
    """Predictions with their standard errors and intervals, NaN for incomplete rows."""
    columns = {"estimate": estimate, "std_error": error, "conf_low": low, "conf_high": high}
    return pd.DataFrame({k: rows.in_place(v) for k, v in columns.items()}, rows.index.copy())


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LinearResults(Results):
    """A fit of ``y = x'b + error`` to a response that is fully observed."""

    @overload
    def predict(
        self, new: Frame = None, *, offset: PerRow = None, interval: None = None
    ) -> pd.Series: ...

    @overload
    def predict(
        self,
        new: Frame = None,
        *,
        offset: PerRow = None,
        interval: Interval,
        alpha: float = 0.05,
        weights: PerRow = None,
    ) -> pd.DataFrame: ...

    @one_blas_thread
    def predict(
        self,
        new: Frame = None,
        *,
        offset: PerRow = None,
        interval: Interval | None = None,
        alpha: float = 0.05,
        weights: PerRow = None,
    ) -> pd.Series | pd.DataFrame:
        """Predict the response.

        Parameters
        ----------
        new : data frame or array, optional
            The rows to predict for; by default those fitted. An incomplete row gives NaN.
        offset : str, array or float, optional
            The new rows' offset, unless the fit took it from a column or the formula.
        interval : {"confidence", "prediction"}, optional
            Add an interval for the fitted value, or for one new response with Gaussian error.
        alpha : float
            One less the interval's coverage.
        weights : str, array or float, optional
            The new rows' precision weights, for the prediction interval of such a fit.

        Returns
        -------
        Series or DataFrame
            With an interval, the columns are ``estimate, std_error, conf_low, conf_high``.
        """
        one_of("interval", interval, (None, "confidence", "prediction"))
        design = self.design
        weighted = interval == "prediction" and design.sampling.weight_type == "precision"
        if weights is not None and not weighted:
            raise DataError("weights= is for prediction intervals of a fit with precision weights.")
        if weighted and weights is None and new is not None:
            raise DataError("A new row's interval depends on its precision: pass weights=.")
        rows = rows_for(design, new, offset, **({} if weights is None else {"weights": weights}))
        estimate = self._linear(rows.X, rows.offset)
        if interval is None:
            return pd.Series(rows.in_place(estimate), rows.index.copy(), name="linear")
        self._require_errors()
        spread = error = design.basis.y_unit * self._errors_of(design.basis.columns(rows.X))
        if interval == "prediction":
            precision = rows.extra.get("weights", design.sampling.weights) if weighted else 1.0
            if precision is None or not np.all(precision > 0):
                raise DataError("Precision weights must be positive.")
            spread = np.sqrt(error**2 + self.scale**2 / precision)
        reach = critical_value(alpha, self.covariance.df) * spread
        return interval_table(rows, estimate, error, estimate - reach, estimate + reach)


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

"""Fits whose prediction is the linear predictor: least squares and the robust estimators."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, overload

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from pyrobcens.core.arrays import Floats
from pyrobcens.core.messages import one_of
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.newdata import EncodedRows, rows_for
from pyrobcens.data.table import Frame, PerRow
from pyrobcens.errors import DataError
from pyrobcens.inference.tests import critical_value
from pyrobcens.results.base import Results
from pyrobcens.results.prediction import Estimates
from pyrobcens.results.scale import EstimatedScale

Interval = Literal["confidence", "prediction"]


def interval_table(
    rows: EncodedRows, estimate: Floats, error: Floats, low: Floats, high: Floats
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
        covariance = self.covariance
        covariance.require()
        gradients = design.basis.columns(rows.X)
        error = design.basis.y_unit * covariance.standard_errors(gradients)
        centre, reach = estimate, covariance.half_widths(gradients, error, alpha)
        if interval == "prediction":
            precision = rows.extra.get("weights", design.sampling.weights) if weighted else 1.0
            if precision is None or not np.all(precision > 0):
                raise DataError("Precision weights must be positive.")
            # The fit's error and the new row's each have their own degrees of freedom.
            reach = np.hypot(reach, self._error_reach(alpha) / np.sqrt(precision))
            centre = estimate + self._error_centre * self.scale / np.sqrt(precision)
        return interval_table(rows, estimate, error, centre - reach, centre + reach)

    @property
    def _named_parameters(self) -> dict[str, Estimates]:
        gradient = np.append(np.zeros(len(self._coef)), self.scale)
        sigma = Estimates.one(self.scale, gradient if self._estimated_scale else np.nan)
        return {"sigma": sigma} | super()._named_parameters

    @cached_property
    def _estimated_scale(self) -> EstimatedScale | None:
        """Under the classical F tests, the scale is chi and independent of the coefficients."""
        covariance = self.covariance
        if not (
            self._f_tests and covariance.kind == "classical" and self.design.instruments is None
        ):
            return None
        joint = block_diag(covariance.leading(len(self._coef)), 1 / (2 * covariance.df))
        return EstimatedScale(self.design, replace(covariance, conditioned=joint), None, None, 0.0)

    def _error_reach(self, alpha: float) -> float:
        """Half the width of an interval for a new row's error."""
        if not self.design.sampling.small_sample:
            return float(critical_value(alpha, self.covariance.df) * self.scale)
        return float(critical_value(alpha, self._error_df) * self._error_scale)

    @property
    def _error_scale(self) -> float:
        """The scale of a new row's error, without the bias that `scale` has in a small sample."""
        return self.scale

    @property
    def _error_df(self) -> float:
        return self.df_resid

    @property
    def _error_centre(self) -> float:
        """How many scales the middle of the errors lies above the fit."""
        return 0.0

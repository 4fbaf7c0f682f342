"""The bootstrap of any function of a fit."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Floats
from pyrobcens.core.messages import quoted
from pyrobcens.errors import DataError, NoEstimateError
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.tests import critical_value, two_sided_p
from pyrobcens.results.base import Results

# Draws that differ by less than this share of their size differ by a solver's error alone.
_CONSTANT = 1e-10


class Statistic:
    """A function's value at a fit and at each of its draws.

    The draws are regressed on those of the parameters. The fitted part then has the parameters'
    covariance and degrees of freedom, with all their corrections, and the residuals add theirs. So
    a statistic that is a coefficient gets that coefficient's error and interval.
    """

    def __init__(self, function: Callable[[Any], Any], fit: Results) -> None:
        if not callable(function):
            raise DataError(
                "statistic must be a function of a fit, such as lambda fit: fit.scale, not "
                f"{function!r}."
            )
        self._function, self._estimates = function, _as_series(function(fit))
        self._finite = np.isfinite(self._estimates.to_numpy())
        if not self._finite.any():
            raise DataError("The statistic has no finite value at the fit itself.")
        self._draws: list[Floats] = []
        self._moves = np.empty((0, 0))

    def record(self, draw: Results) -> None:
        values, index = _as_series(self._function(draw)), self._estimates.index
        if not values.index.equals(index):
            values = values[~values.index.duplicated(keep=False)].reindex(index)
        if (lost := self._finite & ~np.isfinite(values.to_numpy())).any():
            raise NoEstimateError(f"The statistic has no finite value for {quoted(index[lost])}.")
        self._draws.append(np.where(self._finite, values, 0.0))

    def regress_on(self, moves: Floats) -> None:
        """Take note of the conditioned parameters of the draws that were recorded."""
        self._moves = moves - moves.mean(axis=0)

    def table(self, covariance: Covariance, clusters: int, alpha: float) -> pd.DataFrame:
        draws, width = np.array(self._draws), self._moves.shape[1]
        centred = draws - draws.mean(axis=0)
        centred *= centred.std(axis=0) > _CONSTANT * np.abs(draws).max(axis=0)
        gradients = np.linalg.lstsq(self._moves, centred)[0].T
        variance = np.vecdot(gradients @ covariance.leading(width), gradients)
        residual = np.sum((centred - self._moves @ gradients.T) ** 2, axis=0) / (len(draws) - 1)
        variance += residual * (clusters / (clusters - 1) if clusters else 1)
        with np.errstate(invalid="ignore"):  # a constant has no direction
            df = covariance.degrees_of_freedom(gradients)
        estimates, errors = self._estimates, np.sqrt(np.where(variance > 0, variance, np.nan))
        reach = critical_value(alpha, df) * errors
        table = estimates.to_frame("estimate").assign(
            std_error=errors,
            statistic=estimates / errors,
            p_value=two_sided_p(estimates.to_numpy() / errors, df),
            conf_low=estimates - reach,
            conf_high=estimates + reach,
        )
        table.attrs["draws"] = np.where(self._finite, draws, np.nan).tolist()
        return table


def _as_series(value: Any) -> pd.Series:
    if isinstance(value, pd.DataFrame) and "estimate" in value:
        value = value["estimate"]
    try:
        named = isinstance(value, Mapping) or np.ndim(value) > 0
        return pd.Series(value, None if named else ["statistic"], dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(
            "The statistic must return a number; a Series, dict or list of numbers; or a frame "
            f"with a column 'estimate'. It returned a {type(value).__name__}."
        ) from error

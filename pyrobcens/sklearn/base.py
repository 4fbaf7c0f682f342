"""What the scikit-learn regressors share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

import pyrobcens as rc
from pyrobcens.core.arrays import Floats
from pyrobcens.core.sampling import WeightType
from pyrobcens.errors import (
    DataError,
    ExactFitWarning,
    NoEstimateError,
    TooFewRowsError,
    warn,
)

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "pyrobcens.sklearn needs scikit-learn 1.6 or later: pip install 'pyrobcens[sklearn]'."
    ) from error

# Residuals below this share of the response's range are the rounding error of an exact fit.
_EXACT = 1e-10


@dataclass(kw_only=True, eq=False, repr=False)
class Wrapper(BaseEstimator):  # type: ignore[misc]
    """The way from scikit-learn's arguments to one of our functions, and back from its fit."""

    fit_intercept: bool = True
    weight_type: WeightType | None = None

    _function: ClassVar[str]

    def _options(self) -> dict[str, Any]:
        options = self.get_params(deep=False)
        options["intercept"] = options.pop("fit_intercept")
        return options

    def _arguments(self, X: Floats, index: Any, sample_weight: Any) -> dict[str, Any]:
        """All of the function's but y, for an X that has been validated."""
        weights = None if sample_weight is None else checked_weights(sample_weight, len(X))
        weight_type = None if weights is None else self.weight_type or "frequency"
        names = getattr(self, "feature_names_in_", None)
        table = X if names is None else pd.DataFrame(X, index, names, copy=False)
        return self._options() | {"X": table, "weights": weights, "weight_type": weight_type}

    def _keep_coefficients(self, fit: Any) -> None:
        params = dict(zip(fit.design.names, fit.params.tolist(), strict=True))
        self.intercept_ = params.pop("Intercept") if self.fit_intercept else 0.0
        self.coef_ = np.array([params.get(name, 0.0) for name in fit.design.variables])


@dataclass(kw_only=True, eq=False, repr=False)
class Regressor(RegressorMixin, Wrapper):  # type: ignore[misc]
    """What the regressors share.

    Parameters
    ----------
    fit_intercept : bool
        Whether to add an intercept.
    weight_type : {"frequency", "sampling", "precision"}, optional
        What ``sample_weight`` is. By default it counts repeated rows, as in scikit-learn.

    Attributes
    ----------
    coef_ : ndarray
        One coefficient for each feature: zero for a feature that was left out as collinear.
    intercept_, scale_ : float
        The intercept and the scale of the errors.
    result_ : Results or None
        The whole fit, with its standard errors and summary. None if the data can be fitted
        exactly and the function has no estimate for them.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        index = X.index if isinstance(X, pd.DataFrame) else None
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        options = self._arguments(X, index, sample_weight)
        counted = options["weight_type"] == "frequency"
        self._adapt(options, options["weights"].sum() if counted else len(y))
        try:
            result = getattr(rc, self._function)(y=y, **options)
        except (TooFewRowsError, NoEstimateError) as refusal:
            return self._interpolate(X, y, options["weights"], refusal)
        self._keep_coefficients(result)
        self.scale_, self.result_ = result.scale, result
        return self

    def predict(self, X: Any) -> Floats:
        """Predict the response."""
        check_is_fitted(self)
        return self._predict(validate_data(self, X, dtype=np.float64, reset=False))

    def _predict(self, X: Floats) -> Floats:
        return X @ self.coef_ + self.intercept_

    def _adapt(self, options: dict[str, Any], observations: float) -> None:
        """Settle the options whose defaults depend on the size of the data."""

    def _may_interpolate(self, y: Floats) -> bool:
        """Whether a linear function through every row would be this model's answer."""
        return True

    def _interpolate(
        self, X: Floats, y: Floats, weights: Floats | None, refusal: Exception
    ) -> Self:
        """The least-norm fit through every row if there is one, and otherwise the refusal.

        scikit-learn expects an answer for noise-free data and for more features than rows. No
        scale can be estimated there, but nothing fits better by any criterion.
        """
        if weights is not None:
            X, y = X[weights > 0], y[weights > 0]
        if not self._may_interpolate(y):
            raise refusal
        if isinstance(refusal, TooFewRowsError) and len(y) > X.shape[1] + self.fit_intercept:
            raise DataError(
                f"{refusal} sample_weight counts repeated rows; if these weights are of another "
                "kind, set weight_type='sampling' or 'precision'."
            )
        x_mean, y_mean = X.mean(axis=0) * self.fit_intercept, y.mean() * self.fit_intercept
        coef = np.linalg.lstsq(X - x_mean, y - y_mean)[0]
        left = np.abs(y - y_mean - (X - x_mean) @ coef).max()
        if left > _EXACT * np.abs(y - y_mean).max():
            raise refusal
        warn(
            f"{refusal} Every row can be fitted exactly, so {type(self).__name__} uses the fit "
            "with the smallest coefficients. It resists no outlier, and result_ is None.",
            ExactFitWarning,
        )
        self.coef_, self.intercept_ = coef, float(y_mean - x_mean @ coef)
        self.scale_, self.result_ = 0.0, None
        return self


def checked_weights(given: Any, rows: int) -> Floats:
    given = np.full(rows, given) if np.isscalar(given) else given
    weights = check_array(
        given, ensure_2d=False, dtype=float, ensure_non_negative=True, input_name="sample_weight"
    )
    if weights.shape != (rows,) or not weights.any():
        raise DataError(f"sample_weight needs one weight for each of {rows:,} rows, not all zero.")
    return weights

"""The estimators as scikit-learn regressors, for pipelines, grid search and cross-validation.

Each regressor's parameters are the options of the function that it wraps.

>>> from sklearn.model_selection import cross_val_score
>>> import pyrobcens as rc
>>> data = rc.datasets.affairs()
>>> X, y = data[["age", "yearsmarried", "rating"]], data["affairs"]
>>> cross_val_score(TobitRegressor(left=0), X, y, scoring="neg_mean_absolute_error").shape
(5,)
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

import pyrobcens as rc
from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import FAMILIES
from pyrobcens.core.losses.families import BoundedLoss, Loss
from pyrobcens.core.losses.options import Tuning
from pyrobcens.core.messages import one_of
from pyrobcens.core.sampling import WeightType
from pyrobcens.errors import (
    DataError,
    DataWarning,
    ExactFitWarning,
    NoEstimateError,
    TooFewRowsError,
    warn,
)
from pyrobcens.models.censored.fitting import Dist

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "pyrobcens.sklearn needs scikit-learn 1.6 or later: pip install 'pyrobcens[sklearn]'."
    ) from error

__all__ = [
    "CLADRegressor",
    "GMRegressor",
    "LAVRegressor",
    "LMSRegressor",
    "LTSRegressor",
    "MMRegressor",
    "MRegressor",
    "OLSRegressor",
    "RobustTobitRegressor",
    "RregRegressor",
    "SRegressor",
    "TobitRegressor",
    "TruncregRegressor",
]

# Residuals below this share of the response's range are the rounding error of an exact fit.
_EXACT = 1e-10


@dataclass(kw_only=True, eq=False, repr=False)
class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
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

    fit_intercept: bool = True
    weight_type: WeightType | None = None

    _function: ClassVar[str]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        index = X.index if isinstance(X, pd.DataFrame) else None
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        weights = None if sample_weight is None else _checked_weights(sample_weight, len(y))
        weight_type = None if weights is None else self.weight_type or "frequency"
        options: dict[str, Any] = self._options() | {"weights": weights, "weight_type": weight_type}
        counted = options["weight_type"] == "frequency"
        self._adapt(options, options["weights"].sum() if counted else len(y))
        names = getattr(self, "feature_names_in_", None)
        table = X if names is None else pd.DataFrame(X, index, names, copy=False)
        try:
            result = getattr(rc, self._function)(X=table, y=y, **options)
        except (TooFewRowsError, NoEstimateError) as refusal:
            return self._interpolate(X, y, weights, refusal)
        params = dict(zip(result.design.names, result.params.tolist(), strict=True))
        self.intercept_ = params.pop("Intercept") if self.fit_intercept else 0.0
        self.coef_ = np.array([params.get(name, 0.0) for name in result.design.variables])
        self.scale_, self.result_ = result.scale, result
        return self

    def predict(self, X: Any) -> Floats:
        """Predict the response."""
        check_is_fitted(self)
        return self._predict(validate_data(self, X, dtype=np.float64, reset=False))

    def _predict(self, X: Floats) -> Floats:
        return X @ self.coef_ + self.intercept_

    def _options(self) -> dict[str, Any]:
        options = self.get_params(deep=False)
        options["intercept"] = options.pop("fit_intercept")
        return options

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


def _checked_weights(given: Any, rows: int) -> Floats:
    given = np.full(rows, given) if np.isscalar(given) else given
    weights = check_array(
        given, ensure_2d=False, dtype=float, ensure_non_negative=True, input_name="sample_weight"
    )
    if weights.shape != (rows,) or not weights.any():
        raise DataError(f"sample_weight needs one weight for each of {rows:,} rows, not all zero.")
    return weights


@dataclass(kw_only=True, eq=False, repr=False)
class OLSRegressor(Regressor):
    """Least squares: see `pyrobcens.ols`."""

    _function = "ols"


@dataclass(kw_only=True, eq=False, repr=False)
class MRegressor(Regressor):
    """M-regression: see `pyrobcens.m`."""

    psi: str | Loss = "huber"
    efficiency: float | None = None
    tuning: Tuning | None = None
    scale_rule: str = "updated"

    _function = "m"


class GMRegressor(MRegressor):
    """M-regression with less weight on unusual predictors: see `pyrobcens.gm`."""

    _function = "gm"


@dataclass(kw_only=True, eq=False, repr=False)
class SRegressor(Regressor):
    """S-regression: see `pyrobcens.s`."""

    psi: str | BoundedLoss = "bisquare"
    breakdown: float | None = None
    tuning: Tuning | None = None
    seed: int = 0

    _function = "s"


@dataclass(kw_only=True, eq=False, repr=False)
class MMRegressor(Regressor):
    """MM-regression: see `pyrobcens.mm`."""

    psi: str | BoundedLoss | None = None
    efficiency: float | None = None
    breakdown: float | None = None
    tuning: Tuning | None = None
    s_tuning: Tuning | None = None
    setting: str | None = None
    seed: int = 0

    _function = "mm"


@dataclass(kw_only=True, eq=False, repr=False)
class RregRegressor(Regressor):
    """Stata's robust regression: see `pyrobcens.rreg`."""

    tune: float = 7
    tolerance: float = 0.01

    _function = "rreg"


@dataclass(kw_only=True, eq=False, repr=False)
class LAVRegressor(Regressor):
    """Median or quantile regression: see `pyrobcens.lav`."""

    quantile: float = 0.5

    _function = "lav"


@dataclass(kw_only=True, eq=False, repr=False)
class LMSRegressor(Regressor):
    """Least median of squares: see `pyrobcens.lms`.

    In a fold so small that any half of it can be fitted exactly, `h` defaults as in `lts`.
    """

    h: int | None = None
    seed: int = 0

    _function = "lms"

    def _adapt(self, options: dict[str, Any], observations: float) -> None:
        n, p = int(observations), self.n_features_in_ + self.fit_intercept
        if self.h is None and p < n <= 2 * p:
            options["h"] = (n + p + 1) // 2


@dataclass(kw_only=True, eq=False, repr=False)
class LTSRegressor(Regressor):
    """Least trimmed squares: see `pyrobcens.lts`."""

    h: int | None = None
    reweight: bool = False
    seed: int = 0

    _function = "lts"


@dataclass(kw_only=True, eq=False, repr=False)
class LimitedRegressor(Regressor):
    """What the regressors of a censored or truncated response share.

    Parameters
    ----------
    left, right : float, optional
        The limits. Give at least one.
    kind : {"observed", "latent"}
        What to predict: the response as it is recorded, which a score can compare with y, or as it
        would be without limits.
    """

    left: float | None = None
    right: float | None = None
    kind: str = "observed"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # scikit-learn's test response goes beyond any limit, where no prediction follows it.
        tags.regressor_tags.poor_score = self.left is not None or self.right is not None
        return tags

    @property
    def _limits(self) -> tuple[float, float]:
        left, right = self.left, self.right
        return -np.inf if left is None else left, np.inf if right is None else right

    def _options(self) -> dict[str, Any]:
        options = super()._options()
        one_of("kind", options.pop("kind"), ("observed", "latent"))
        if any(np.ndim(limit) or isinstance(limit, str) for limit in self._limits):
            raise DataError(
                "left and right must be numbers, since a pipeline cannot carry a limit for each "
                f"row. For those, call pyrobcens.{self._function} itself."
            )
        if self.left is None and self.right is None:
            warn(
                f"{type(self).__name__} has no limit, so it takes every value as fully observed. "
                "Pass left= or right=; there is no default limit of 0.",
                DataWarning,
            )
            options["left"], options["right"] = self._limits
        return options

    def _may_interpolate(self, y: Floats) -> bool:
        left, right = self._limits
        is_linear = not FAMILIES[getattr(self, "dist", "gaussian")].log
        return is_linear and bool(np.any((left < y) & (y < right)))

    def _predict(self, X: Floats) -> Floats:
        if self.result_ is not None:
            return self.result_.predict(X, kind=self.kind).to_numpy(copy=True)
        return self._clipped(X)

    def _clipped(self, X: Floats) -> Floats:
        linear = super()._predict(X)
        return linear.clip(*self._limits) if self.kind == "observed" else linear


@dataclass(kw_only=True, eq=False, repr=False)
class TobitRegressor(LimitedRegressor):
    """Tobit regression, which predicts the mean of the censored response: see `pyrobcens.tobit`."""

    dist: Dist = "gaussian"
    df: float | None = None
    scale: float | None = None

    _function = "tobit"


class TruncregRegressor(LimitedRegressor):
    """Truncated regression, which predicts the mean inside the limits: see `pyrobcens.truncreg`."""

    _function = "truncreg"


@dataclass(kw_only=True, eq=False, repr=False)
class RobustTobitRegressor(LimitedRegressor):
    """Tobit regression that resists outliers: see `pyrobcens.robust_tobit`."""

    dist: str = "gaussian"
    leverage_guard: bool = True
    false_censoring: bool = False
    seed: int = 0

    _function = "robust_tobit"


@dataclass(kw_only=True, eq=False, repr=False)
class CLADRegressor(LimitedRegressor):
    """Censored quantile regression, which predicts that quantile: see `pyrobcens.clad`."""

    quantile: float = 0.5
    seed: int = 0

    _function = "clad"

    def _predict(self, X: Floats) -> Floats:
        return self._clipped(X)

"""Generalised linear models for scikit-learn: regressors, and classifiers of two classes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

import pyrobcens as rc
from pyrobcens.core.arrays import Floats
from pyrobcens.core.messages import one_of
from pyrobcens.errors import (
    DataError,
    DataWarning,
    ExactFitWarning,
    NoEstimateError,
    TooFewRowsError,
    muted,
    warn,
)
from pyrobcens.models.glm.families import choose_family
from pyrobcens.sklearn.base import Wrapper, checked_weights
from pyrobcens.sklearn.linear import OLSRegressor

# Without a finite estimate, each response is moved this share of the way to their mean.
_SHRINKAGE = 1e-3


@dataclass(kw_only=True, eq=False, repr=False)
class _GLM(Wrapper):
    """What the regressors and classifiers share."""

    _function = "glm"

    def _fit(self, X: Floats, y: Floats, sample_weight: Any, index: Any, **law: Any) -> Self:
        options = self._arguments(X, index, sample_weight) | law
        self._family = choose_family(options["family"], options.get("link"), None)
        try:
            fit = self.result_ = getattr(rc, self._function)(y=y, **options)
            if not np.isfinite(fit.params).all():
                fit = self._shrunk(y, options, "Some estimates are infinite.")
        except NoEstimateError as refusal:
            fit, self.result_ = self._shrunk(y, options, str(refusal)), None
        except TooFewRowsError as refusal:
            return self._interpolate(X, y, options["weights"], refusal)
        self._keep_coefficients(fit)
        return self

    def _interpolate(
        self, X: Floats, y: Floats, weights: Floats | None, refusal: Exception
    ) -> Self:
        """scikit-learn expects an answer for more features than rows: that of the linked y."""
        linear = OLSRegressor(fit_intercept=self.fit_intercept)
        with muted():
            linear._interpolate(X, self._family.linked(y, 1.0)[0], weights, refusal)
        warn(
            f"{refusal} {type(self).__name__} uses the fit with the smallest coefficients that "
            "passes through every row. It resists no outlier, and result_ is None.",
            ExactFitWarning,
        )
        self.coef_, self.intercept_, self.result_ = linear.coef_, linear.intercept_, None
        return self

    def _shrunk(self, y: Floats, options: dict[str, Any], problem: str) -> Any:
        """scikit-learn expects finite coefficients, for separated classes too."""
        mean = np.average(y, weights=options["weights"])
        if mean == 0:
            raise NoEstimateError(problem)
        warn(
            f"{problem} {type(self).__name__} uses the likelihood of responses moved "
            f"{_SHRINKAGE:.1%} of the way to their mean, which resists no outlier.",
            DataWarning,
        )
        chosen = {name: options[name] for name in ("X", "intercept", "weights", "weight_type")}
        chosen["family"] = "binomial" if options["family"] == "binomial" else "poisson"
        chosen["link"] = self._family.link
        with muted():
            return rc.glm(y=y + _SHRINKAGE * (mean - y), cov="robust", **chosen)

    def _linear(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        return X @ np.ravel(self.coef_) + self.intercept_


@dataclass(kw_only=True, eq=False, repr=False)
class GLMRegressor(RegressorMixin, _GLM):  # type: ignore[misc]
    """Gamma, Poisson or negative binomial regression: see `pyrobcens.glm`.

    Its standard errors are robust, so the response need not be whole. `fit_intercept`,
    `weight_type`, `coef_`, `intercept_` and `result_` are as in the other regressors.
    """

    family: str = "gamma"
    dispersion: float | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        one_of("family", self.family, ("poisson", "negative_binomial", "gamma"))
        index = X.index if isinstance(X, pd.DataFrame) else None
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        return self._fit(X, y, sample_weight, index, cov="robust")

    def predict(self, X: Any) -> Floats:
        """Predict the mean."""
        return np.exp(self._linear(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class RobustGLMRegressor(GLMRegressor):
    """The same with bounded influence: see `pyrobcens.robust_glm`. Counts must be whole."""

    tuning: float = 1.345
    x_weights: str | None = "tapered"

    _function = "robust_glm"


@dataclass(kw_only=True, eq=False, repr=False)
class GLMClassifier(ClassifierMixin, _GLM):  # type: ignore[misc]
    """Logit, probit or complementary log-log regression, without a penalty: see `pyrobcens.glm`.

    As in scikit-learn's classifiers, `coef_` has one row, for the second of the `classes_`.
    """

    link: str = "logit"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        index = X.index if isinstance(X, pd.DataFrame) else None
        X, y = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2)
        check_classification_targets(y)
        if type_of_target(y) != "binary":
            raise DataError("Only binary classification is supported. Use OneVsRestClassifier.")
        self.classes_, codes = np.unique(y, return_inverse=True)
        counted = (
            slice(None) if sample_weight is None else checked_weights(sample_weight, len(y)) > 0
        )
        if not np.ptp(codes[counted]):
            raise DataError("The rows with weight are all of one class, and a fit needs two.")
        self._fit(X, codes.astype(float), sample_weight, index, family="binomial")
        self.coef_, self.intercept_ = self.coef_[None], np.array([self.intercept_])
        return self

    def predict_proba(self, X: Any) -> Floats:
        """The chance of each class."""
        eta = self._linear(X)
        chance = self._family.mean(eta)[0]
        return np.column_stack([1 - chance, chance])

    def predict(self, X: Any) -> Any:
        """The likelier class."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class RobustGLMClassifier(GLMClassifier):
    """The same with bounded influence: see `pyrobcens.robust_glm`."""

    tuning: float = 1.345
    x_weights: str | None = "tapered"

    _function = "robust_glm"

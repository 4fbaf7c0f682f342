"""The estimators of a censored or truncated response as scikit-learn regressors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import FAMILIES
from pyrobcens.core.messages import one_of
from pyrobcens.errors import (
    DataError,
    DataWarning,
    warn,
)
from pyrobcens.models.censored.fitting import Dist
from pyrobcens.sklearn.base import Regressor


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

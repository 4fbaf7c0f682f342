"""Least squares and the robust estimators as scikit-learn regressors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pyrobcens.core.losses.families import BoundedLoss, Loss
from pyrobcens.core.losses.options import Tuning
from pyrobcens.sklearn.base import Regressor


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

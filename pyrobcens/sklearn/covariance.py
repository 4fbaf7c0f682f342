"""`robust_covariance` as a scikit-learn covariance estimator."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from sklearn.covariance import EmpiricalCovariance
from sklearn.utils.validation import check_is_fitted, validate_data

import pyrobcens as rc
from pyrobcens.core.arrays import Floats


@dataclass(kw_only=True, eq=False, repr=False)
class RobustCovariance(EmpiricalCovariance):  # type: ignore[misc]
    """`robust_covariance`, wherever scikit-learn takes a ``MinCovDet``.

    Parameters
    ----------
    method, breakdown, efficiency, seed, small_sample
        As in `robust_covariance`.

    Attributes
    ----------
    location_, covariance_, precision_ : ndarray
        The estimates, and the covariance's inverse or, if it is singular, a generalised inverse.
    dist_ : ndarray
        Each training row's squared distance.
    support_ : ndarray of bool
        The training rows that are not outliers.
    result_ : CovarianceResults
        The whole fit, with its summary and plots.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> RobustCovariance().fit(rc.datasets.stars()).location_.round(2).tolist()
    [4.41, 4.95]
    """

    method: Literal["mcd", "mm"] = "mcd"
    breakdown: float = 0.5
    efficiency: float | None = None
    seed: int = 0
    small_sample: bool = True

    # The options of the base class, whose methods read them.
    store_precision: ClassVar[bool] = True
    assume_centered: ClassVar[bool] = False

    def fit(self, X: Any, y: Any = None) -> Self:
        """Estimate the location and covariance. y is ignored."""
        index = X.index if isinstance(X, pd.DataFrame) else None
        X = validate_data(self, X, dtype=np.float64, ensure_min_samples=2)
        names = getattr(self, "feature_names_in_", None)
        table = X if names is None else pd.DataFrame(X, index, names, copy=False)
        self.result_ = result = rc.robust_covariance(table, **self.get_params(deep=False))
        self.location_ = result.location.to_numpy(copy=True)
        self.covariance_ = result.covariance.to_numpy(copy=True)
        # Inverting the correlation keeps columns of very different units.
        scales = np.sqrt(self.covariance_.diagonal())
        units = np.outer(scales + (scales == 0), scales + (scales == 0))
        self.precision_ = np.linalg.pinv(self.covariance_ / units, hermitian=True) / units
        self.dist_ = np.square(result.distances.to_numpy())
        self.support_ = ~result._is_outlier()
        return self

    def mahalanobis(self, X: Any) -> Floats:
        """Each row's squared distance."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float64, reset=False)
        return np.square(self.result_.distances_of(X).to_numpy())

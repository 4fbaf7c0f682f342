"""The estimators as scikit-learn regressors, for pipelines, grid search and cross-validation.

Each regressor's parameters are the options of the function that it wraps.

>>> from sklearn.model_selection import cross_val_score
>>> import pyrobcens as rc
>>> data = rc.datasets.affairs()
>>> X, y = data[["age", "yearsmarried", "rating"]], data["affairs"]
>>> cross_val_score(TobitRegressor(left=0), X, y, scoring="neg_mean_absolute_error").shape
(5,)
"""

from pyrobcens.sklearn.censored import (
    CLADRegressor,
    RobustTobitRegressor,
    TobitRegressor,
    TruncregRegressor,
)
from pyrobcens.sklearn.covariance import RobustCovariance
from pyrobcens.sklearn.glm import (
    GLMClassifier,
    GLMRegressor,
    RobustGLMClassifier,
    RobustGLMRegressor,
)
from pyrobcens.sklearn.linear import (
    GMRegressor,
    LAVRegressor,
    LMSRegressor,
    LTSRegressor,
    MMRegressor,
    MRegressor,
    OLSRegressor,
    RregRegressor,
    SRegressor,
)

__all__ = [
    "CLADRegressor",
    "GLMClassifier",
    "GLMRegressor",
    "GMRegressor",
    "LAVRegressor",
    "LMSRegressor",
    "LTSRegressor",
    "MMRegressor",
    "MRegressor",
    "OLSRegressor",
    "RobustCovariance",
    "RobustGLMClassifier",
    "RobustGLMRegressor",
    "RobustTobitRegressor",
    "RregRegressor",
    "SRegressor",
    "TobitRegressor",
    "TruncregRegressor",
]

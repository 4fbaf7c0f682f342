"""Generalised linear models as scikit-learn estimators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.utils.estimator_checks import check_estimator

import pyrobcens as rc
from pyrobcens.sklearn import GLMClassifier, GLMRegressor, RobustGLMClassifier, RobustGLMRegressor
from tests.models.glm.simulated import fitted, simulate

FRAME = simulate()
X = FRAME[["x", "z"]]


# The checks use tiny and separated data, which rightly draws the library's warnings.
@pytest.mark.filterwarnings("ignore::pyrobcens.PyrobcensWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        GLMRegressor(),
        GLMRegressor(family="poisson"),
        RobustGLMRegressor(),
        GLMClassifier(),
        RobustGLMClassifier(),
    ],
    ids=repr,
)
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50


@pytest.mark.parametrize(
    ("Regressor", "function"), [(GLMRegressor, rc.glm), (RobustGLMRegressor, rc.robust_glm)]
)
def test_a_regressor_predicts_its_functions_mean(Regressor, function):
    regressor = Regressor(family="negative_binomial").fit(X, FRAME.spread)
    assert_allclose(regressor.predict(X), fitted(function, "spread", FRAME).predict())


@pytest.mark.parametrize(
    ("Classifier", "function"), [(GLMClassifier, rc.glm), (RobustGLMClassifier, rc.robust_glm)]
)
def test_a_classifier_predicts_its_functions_chances(Classifier, function):
    classifier = Classifier(link="probit").fit(X, FRAME.probit.map({0: "a", 1: "b"}))
    chances = fitted(function, "probit", FRAME).predict()
    assert_allclose(classifier.predict_proba(X)[:, 1], chances)
    assert (classifier.predict(X) == np.where(chances > 0.5, "b", "a")).all()


def test_separated_classes_get_finite_coefficients_and_a_warning():
    with pytest.warns(rc.DataWarning, match="separates the outcomes completely"):
        classifier = RobustGLMClassifier().fit(X, FRAME.x > 0)
    assert classifier.result_ is None
    assert classifier.score(X, FRAME.x > 0) > 0.98

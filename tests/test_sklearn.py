"""The scikit-learn regressors: its own checks, and the same answers as the functions."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import pyrobcens as rc
from pyrobcens import sklearn as regressors
from pyrobcens.sklearn import LTSRegressor, MMRegressor, MRegressor, TobitRegressor
from pyrobcens.sklearn.censored import LimitedRegressor

# Those of generalised linear models are tested with their family.
EVERY = [
    getattr(regressors, name)
    for name in regressors.__all__
    if name.endswith("Regressor") and "GLM" not in name
]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 3))
    return X, 1 + X @ [1, -2, 0.5] + rng.normal(size=150)


# The checks use tiny, tied and collinear data, which rightly draws the library's warnings.
@pytest.mark.filterwarnings("ignore::pyrobcens.PyrobcensWarning")
@pytest.mark.parametrize("regressor", [*(R() for R in EVERY), TobitRegressor(left=0)], ids=repr)
def test_scikit_learns_own_checks(regressor):
    results = check_estimator(regressor, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50


@pytest.mark.parametrize("Regressor", EVERY)
def test_each_regressor_gives_its_functions_fit(Regressor, data):
    X, y = data
    limited = issubclass(Regressor, LimitedRegressor)
    options = {"left": y.min() - 0.1 if Regressor._function == "truncreg" else 0} if limited else {}
    fit = getattr(rc, Regressor._function)(X=X, y=y, **options)
    regressor = Regressor(**options).fit(X, y)
    np.testing.assert_array_equal([regressor.intercept_, *regressor.coef_], fit.params)
    if Regressor._function == "clad":
        expected = fit.fittedvalues.clip(lower=0)
    else:
        expected = fit.predict(X, kind="observed") if limited else fit.predict(X)
    np.testing.assert_allclose(regressor.predict(X), expected, atol=1e-12)


def test_tobit_predicts_the_observed_mean_unless_asked(data):
    X, y = data[0], data[1].clip(0, 4)
    observed = TobitRegressor(left=0, right=4).fit(X, y).predict(X)
    assert 0 < observed.min() < observed.max() < 4
    assert observed.mean() == pytest.approx(y.mean(), abs=0.05)
    latent = TobitRegressor(left=0, right=4, kind="latent").fit(X, y)
    np.testing.assert_allclose(latent.predict(X), X @ latent.coef_ + latent.intercept_)


def test_tobit_without_a_limit_says_so(data):
    with pytest.warns(rc.DataWarning, match="no default limit"):
        TobitRegressor().fit(*data)
    with pytest.raises(rc.DataError, match="must be numbers"):
        TobitRegressor(left=np.zeros(150)).fit(*data)


def test_pipeline_in_a_grid_search_with_weights(data):
    X, y = data[0], np.where(np.arange(150) % 8, data[1], 50)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), MMRegressor()),
        {"mmregressor__efficiency": [0.7, 0.95]},
        scoring="neg_median_absolute_error",
        cv=3,
    ).fit(X, y, mmregressor__sample_weight=np.linspace(0.5, 2, 150))
    assert search.best_score_ > -1
    assert search.best_estimator_[-1].result_.design.sampling.weight_type == "frequency"
    assert cross_val_score(TobitRegressor(left=0), X, data[1].clip(0)).min() > 0.6


@pytest.mark.parametrize("regressor", [TobitRegressor(left=0), MRegressor(), MMRegressor()])
def test_whole_weights_repeat_rows(regressor, data):
    X, y = data
    counts = np.arange(150) % 3
    weighted = regressor.fit(X, y, counts).predict(X)
    repeated = regressor.fit(X.repeat(counts, axis=0), y.repeat(counts)).predict(X)
    np.testing.assert_allclose(weighted, repeated, atol=1e-7)


def test_a_weights_digits_do_not_decide_its_meaning(data):
    whole, nearly = (MRegressor().fit(*data, np.full(150, w)).result_ for w in (3, 3 + 1e-9))
    np.testing.assert_allclose(whole.bse, nearly.bse, rtol=1e-6)
    with pytest.raises(rc.DataError, match="weight_type='sampling'"):
        MRegressor().fit(*data, np.full(150, 1 / 150))


def test_weights_that_an_estimator_lacks_are_refused(data):
    weights = np.linspace(0.5, 2, 150)
    with pytest.raises(rc.DataError, match="whole numbers"):
        LTSRegressor().fit(*data, weights)
    assert LTSRegressor(weight_type="precision").fit(*data, weights).coef_.shape == (3,)


def test_names_and_row_labels_reach_the_result(data):
    X = pd.DataFrame(data[0], np.arange(150) + 1000, ["a b", "c", "d"])
    y = np.where(X.index == 1007, 99, data[1])
    result = MMRegressor().fit(X, y).result_
    assert list(result.params.index) == ["Intercept", "a b", "c", "d"]
    assert result.outliers(10).tolist() == [1007]
    np.testing.assert_array_equal(MMRegressor().fit(pl.from_pandas(X), y).coef_, result.params[1:])


def test_a_collinear_feature_gets_a_zero(data):
    groups = (np.arange(150) % 3)[:, None]
    pipeline = make_pipeline(OneHotEncoder(sparse_output=False), MRegressor())
    with pytest.warns(rc.CollinearityWarning):
        pipeline.fit(groups, data[1])
    assert pipeline[-1].coef_[2] == 0
    np.testing.assert_allclose(pipeline.predict(groups), pipeline[-1].result_.fittedvalues)


def test_more_features_than_rows_interpolate_with_a_warning(data):
    X, y = data[0][:3], data[1][:3]
    with pytest.warns(rc.ExactFitWarning, match="resists no outlier"):
        regressor = MMRegressor().fit(X, y)
    assert regressor.result_ is None
    np.testing.assert_allclose(regressor.predict(X), y)


def test_other_refusals_are_raised(data):
    X, y = data
    with pytest.raises(rc.NoEstimateError, match="Every row is censored"):
        TobitRegressor(left=0).fit(X, np.zeros(150))
    with pytest.raises(rc.DataError, match="efficiency"):
        MMRegressor(efficiency=2).fit(X[:3], y[:3])
    with pytest.raises(rc.DataError, match="columns"):
        TobitRegressor(left=0.1, dist="lognormal").fit(X[:3], np.exp(y[:3]))
    with pytest.raises(rc.DataError, match="efficiency"):
        MMRegressor(efficiency=2).fit(X, y)

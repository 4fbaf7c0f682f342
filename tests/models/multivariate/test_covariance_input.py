"""Tied, singular and unusable data for `robust_covariance`; its plots and its wrapper."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.utils.estimator_checks import check_estimator

import pyrobcens as rc
from pyrobcens.sklearn import RobustCovariance

METHODS = pytest.mark.parametrize("method", ["mcd", "mm"])


@pytest.fixture
def data():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("abc"))
    frame.loc[:3, "a"] += 9
    return frame


@METHODS
@pytest.mark.parametrize("dtype", [float, np.float32])
def test_a_relation_among_all_rows_is_named_and_changes_nothing_else(data, method, dtype):
    wider = data.assign(total=data.a - 2 * data.b + 3, k=0.1).astype(dtype)
    with pytest.warns(rc.ExactFitWarning, match=r"All 60 rows .* total = a - 2 \* b \+ 3"):
        fit = rc.robust_covariance(wider, method)
    plain = rc.robust_covariance(data, method)
    assert fit.hyperplanes[0].startswith("k = 0.1")
    assert fit.objective == {"mcd": -np.inf, "mm": 0}[method]
    assert_allclose(fit.distances, plain.distances, rtol=1e-5)
    assert fit.outliers().equals(plain.outliers())
    assert_allclose(fit.covariance.total, fit.covariance.a - 2 * fit.covariance.b, atol=1e-5)
    assert fit.correlation.k.isna().all()


@METHODS
@pytest.mark.parametrize("equation", ["c = 2", "c = a + b", "b = - 0.5 * a"])
def test_rows_off_the_majoritys_hyperplane_are_outliers(data, method, equation):
    data[20:] = data.eval(equation)[20:]
    with pytest.warns(rc.ExactFitWarning, match="40 of 60 rows"):
        fit = rc.robust_covariance(data, method)
    assert fit.hyperplanes == (equation,)
    assert np.isinf(fit.distances).tolist() == [True] * 20 + [False] * 40
    assert set(range(20)) <= set(fit.outliers())
    assert equation in fit.summary().to_html()


def test_a_lower_breakdown_point_steps_over_ties(data):
    data.loc[20:, "c"] = 2
    assert np.isfinite(rc.robust_covariance(data, breakdown=0.1).distances).all()


def test_a_majority_of_identical_rows(data):
    data.loc[25:] = [1.0, 2.0, 3.0]
    with pytest.warns(rc.ExactFitWarning, match="a = 1, b = 2, c = 3"):
        fit = rc.robust_covariance(data)
    assert fit.location.tolist() == [1, 2, 3]
    assert not fit.covariance.any(axis=None)
    assert fit.outliers().tolist() == [*range(25)]


def test_the_summary_says_when_the_columns_are_far_from_normal(data):
    assert not rc.robust_covariance(data).summary().notes
    assert "skewed" in repr(rc.robust_covariance(np.exp(3 * data)))
    assert (
        "few values in 'c'"
        in rc.robust_covariance(data.assign(c=data.index % 3)).summary().notes[0]
    )


def test_a_breakdown_is_named(data):
    data.loc[:20, "b"] = 1e12
    with pytest.raises(rc.NoEstimateError, match=r"broken down.*'b'"):
        rc.robust_covariance(data, breakdown=0.25)


def test_any_container_and_incomplete_rows_give_the_same_fit(data):
    expected, before = rc.robust_covariance(data).covariance, data.copy()
    messy = pd.concat([data, pd.DataFrame({"a": [1.0, None]}, ["x", "y"])]).astype("Float64")
    for given in (data.to_numpy(), data.to_numpy().tolist(), pl.from_pandas(data), messy):
        assert_allclose(rc.robust_covariance(given).covariance, expected)
    assert "2 rows dropped" in repr(rc.robust_covariance(messy))
    assert data.equals(before)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: d.assign(g=["u", "v"] * 30), {}, "needs numbers.*'g'"),
        (lambda d: d.assign(t=pd.Timestamp(0)), {}, "needs numbers.*'t'"),
        (lambda d: d.assign(b=np.where(d.index == 7, np.inf, d.b)), {}, "'b' is infinite in row 7"),
        (lambda d: d.assign(b=np.nan), {}, "no complete rows"),
        (lambda d: d[:4], {}, "at least 5 complete rows"),
        (lambda d: d[:7], {"method": "mm"}, "at least 8 complete rows"),
        (lambda d: d[[]], {}, "1 to 200 columns"),
        (lambda d: "a ~ b", {}, "no formula"),
        (None, {"method": "mve"}, "'mcd', 'mm'"),
        (None, {"breakdown": 0.75}, "breakdown must"),
        (None, {"efficiency": 0.9}, "for method='mm'"),
        (None, {"weights": np.full(60, 1.5), "weight_type": "frequency"}, "whole numbers"),
        (None, {"weights": np.ones(60), "weight_type": "sampling"}, "'frequency'"),
    ],
)
def test_refusals(data, change, options, message):
    with pytest.raises(rc.DataError, match=message):
        rc.robust_covariance(change(data) if change else data, **options)


def test_the_distance_plots_line_parts_the_outliers_from_the_rest(data):
    fit = rc.robust_covariance(data)
    ax = rc.plots.distances(fit, alpha=0.2, ax=Figure().add_subplot())
    marks = np.vstack([collection.get_offsets() for collection in ax.collections])
    above = marks[marks[:, 1] > ax.lines[0].get_ydata()[0], 0]
    assert len(marks) == 60
    assert sorted(above) == fit.outliers(0.2).tolist()


def test_the_ellipses_lie_at_the_chi_square_distance(data):
    pair = data[["a", "c"]].rename(columns={"a": r"$\cost"})
    fit = rc.robust_covariance(pair)
    ax = rc.plots.tolerance_ellipses(fit, y=r"$\cost", ax=Figure().add_subplot())
    robust, classical = (line.get_xydata()[:, ::-1] for line in ax.lines)
    centred = classical - pair.mean().to_numpy()
    assert_allclose(fit.distances_of(robust) ** 2, -2 * np.log(0.025))
    assert_allclose(np.vecdot(centred @ np.linalg.inv(pair.cov()), centred), -2 * np.log(0.025))
    ax.figure.draw_without_rendering()
    with pytest.raises(rc.DataError, match="no column 'z'"):
        rc.plots.tolerance_ellipses(fit, "z")


def test_the_panel_shows_rows_off_a_hyperplane(data):
    with pytest.warns(rc.ExactFitWarning):
        fit = rc.robust_covariance(data.assign(c=data.index < 10))
    left, right = fit.plot(ax=Figure().subplots(1, 2)).axes
    assert len(left.collections[-1].get_offsets()) == 10
    assert "c" in (right.get_xlabel(), right.get_ylabel())


# The checks use tiny, tied and collinear data, which rightly draws the library's warnings.
@pytest.mark.filterwarnings("ignore::pyrobcens.PyrobcensWarning")
@METHODS
def test_scikit_learns_own_checks(method):
    results = check_estimator(RobustCovariance(method=method), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30


def test_the_wrapper_gives_the_functions_fit(data):
    fit, wrapper = rc.robust_covariance(data), RobustCovariance().fit(data)
    assert_allclose(wrapper.precision_ @ fit.covariance, np.eye(3), atol=1e-12)
    assert_allclose(wrapper.mahalanobis(data), wrapper.dist_)
    assert np.flatnonzero(~wrapper.support_).tolist() == fit.outliers().tolist()
    assert np.isfinite(wrapper.score(data))
    X, group = np.vstack([data, data + 5]), np.repeat([0, 1], 60)
    model = LinearDiscriminantAnalysis(solver="lsqr", covariance_estimator=RobustCovariance())
    assert_allclose(model.fit(X, group).covariance_, fit.covariance)


def test_a_lazy_frame_is_collected_with_its_names(data):
    lazy, spread = pl.from_pandas(data).lazy(), rc.robust_covariance(data)
    pd.testing.assert_series_equal(rc.robust_covariance(lazy).location, spread.location)
    assert_allclose(spread.distances_of(lazy.select("c", "a", "b")), spread.distances)

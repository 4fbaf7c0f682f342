"""The figures for a paper draw the numbers of the tables."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates, pyplot
from numpy.testing import assert_allclose

import pyrobcens as rc

MODEL = "affairs ~ age + gender + C(rating)"
ENDS = ["conf_low", "conf_high"]


@pytest.fixture(scope="module")
def tobit():
    return rc.tobit(MODEL, rc.datasets.affairs(), left=0, small_sample=False)


def texts(items):
    return [item.get_text() for item in items]


def marked(ax):
    return [line for line in ax.lines if line.get_marker() != "None"]


def test_coefficients_and_effects_are_drawn_with_their_intervals(tobit):
    effects = tobit.marginal_effects()
    options = {"drop": "rating", "labels": {"age": "$_Age", "N": "n"}, "alpha": 0.1}
    ax = rc.plots.coefficients({"Tobit": tobit, "_APE": effects}, **options)
    ax.figure.canvas.draw()
    assert texts(ax.get_yticklabels()) == ["$_Age", "gender[T.male]"]
    assert texts(ax.get_legend().get_texts()) == ["Tobit", "_APE"]
    tables = (tobit.tidy(0.1)[1:3], effects[:2])
    for table, points, bars in zip(tables, marked(ax), ax.collections, strict=True):
        assert_allclose(points.get_xdata(), table.estimate)
        assert_allclose(np.array(bars.get_segments())[:, :, 0], table[ENDS])


def test_ratios_have_a_log_axis_and_an_infinite_one_an_arrow():
    y = np.r_[np.random.default_rng(0).lognormal(1, 1, 40).clip(1), np.ones(10)]
    data = pd.DataFrame({"g": np.repeat(list("abc"), [20, 20, 10]), "y": y})
    with pytest.warns(rc.DataWarning, match="censored on one side"):
        fit = rc.tobit("y ~ g", data, left=1, dist="lognormal")
    ax = rc.plots.coefficients(fit, exponentiate=True)
    arrow, points = marked(ax)
    assert (ax.get_xscale(), arrow.get_marker()) == ("log", "<")
    assert_allclose(points.get_xdata(), [np.exp(fit.params["g[T.b]"]), np.nan])
    assert ax.get_xlim()[0] < arrow.get_xdata()[0] < np.exp(fit.conf_int().conf_high["g[T.c]"])


def test_each_band_is_the_fits_own_interval(tobit):
    ax = rc.plots.predictions(tobit, "age", kind="probability", by="gender", alpha=0.2)
    for level, line, band in zip(["female", "male"], ax.lines, ax.collections, strict=False):
        ages, curve = line.get_data()
        table = tobit.average_predictions("probability", {"age": ages}, by="gender", alpha=0.2)
        table = table.xs(level, level="gender")
        assert (ages[0], ages[-1]) == (17.5, 57)
        assert_allclose(curve, table.estimate)
        assert_allclose(np.unique(band.get_paths()[0].vertices[:, 1]), np.unique(table[ENDS]))
        assert ax.get_ylim()[0] < table.conf_low.min() < table.conf_high.max() < ax.get_ylim()[1]


def test_a_factor_has_points_along_it_and_a_curve_for_each_effect(tobit):
    (points,) = rc.plots.predictions(tobit, "rating").lines
    table = tobit.average_predictions(at={"rating": [1, 2, 3, 4, 5]})
    assert_allclose(points.get_ydata(), table.estimate)
    labels = {"rating": "Joy", "age": "Years"}
    ax = rc.plots.effects(tobit, "rating", "age", at={"age": [40, 20]}, labels=labels)
    assert texts(ax.get_legend().get_texts()) == [f"Joy: {k}" for k in range(2, 6)]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Years", "Effect of Joy on mean observed affairs")
    table = tobit.marginal_effects(variables="rating", at={"age": [20, 40]})
    assert_allclose(ax.lines[-1].get_ydata(), table.estimate["rating[T.5]"])


def test_several_fits_along_a_date():
    days = pd.date_range("2020-01-01", periods=50)
    data = pd.DataFrame({"t": days, "y": np.arange(50) + np.resize([1, -1, 0.5], 50)})
    ax = rc.plots.predictions([rc.ols("y ~ t", data), rc.mm("y ~ t", data)], "t")
    assert texts(ax.get_legend().get_texts()) == ["LS", "MM"]
    assert_allclose(ax.lines[1].get_xdata()[[0, -1]], dates.date2num(days[[0, -1]]))


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda fit: rc.plots.coefficients(fit, terms=[]), "from 1 to 100 rows"),
        (lambda fit: rc.plots.coefficients(fit, exponentiate=True), "log"),
        (lambda fit: rc.plots.coefficients(fit.tidy(), exponentiate=True), "hold ratios"),
        (lambda fit: rc.plots.predictions(fit, "agee"), "Did you mean 'age'"),
        (lambda fit: rc.plots.predictions(fit, "age", at="mean"), "takes a dict"),
        (lambda fit: rc.plots.predictions(fit, "age", kind="latent", log=True), "negative"),
        (lambda fit: rc.plots.predictions(fit, "gender", at={"age": range(13)}), "13 curves"),
        (lambda fit: rc.plots.effects(fit, "gender"), "another variable"),
    ],
)
def test_bad_requests_are_refused_before_a_figure_opens(tobit, draw, message):
    with pytest.raises(rc.DataError, match=message):
        draw(tobit)
    assert not pyplot.get_fignums()


def test_a_curve_is_not_drawn_out_to_a_gross_value():
    stars = rc.datasets.stars()
    stars.loc[0, "temperature"] = 9999
    (line,) = rc.plots.predictions(rc.mm("light ~ temperature", stars), "temperature").lines
    assert 4.5 < line.get_xdata().max() < 5


def test_ratios_are_in_the_base_of_the_responses_logarithm():
    fit = rc.ols("log10(stack_loss) ~ air_flow", rc.datasets.stackloss())
    (points,) = marked(rc.plots.coefficients(fit, exponentiate=True))
    assert_allclose(points.get_xdata(), 10 ** fit.params["air_flow"])

"""The plots draw the right numbers, for every estimator and for awkward data."""

import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import pyrobcens as rc
from pyrobcens import plots
from tests.plots.reading import by_first, legend, marks, render, texts, titles

STARS = rc.datasets.stars()
GIANTS = [10, 19, 29, 33]


@pytest.mark.parametrize(
    ("estimator", "first", "last"),
    [
        *[(name, "Fit", "Residuals") for name in ("ols", "lav", "lms", "tobit", "clad")],
        *[(name, "Residuals", "Weights") for name in ("m", "gm", "s", "mm", "lts", "rreg")],
        ("robust_tobit", "Fit", "Weights"),
    ],
)
def test_each_estimator_gets_its_panel(data, estimator, first, last):
    censored = estimator in ("tobit", "clad", "robust_tobit")
    fit = getattr(rc, estimator)("y ~ x + g", data, **{"left": 0} if censored else {})
    figure = fit.plot()
    assert titles(figure) == [first, "Outlier map", "Q-Q plot", last]
    drawn = fit.design.censoring.counts["exact"] if censored else len(data)
    assert [len(marks(ax)) for ax in figure.axes] == [len(data), len(data), drawn, len(data)]
    assert ("Left-censored" in legend(figure.axes[0])) if censored else figure.axes[0].lines


AWKWARD = {
    "arrays": lambda d: rc.mm(X=d.x.to_numpy(), y=d.y.to_numpy()),
    "factor only": lambda d: rc.m("y ~ g", d),
    "number as a factor": lambda d: rc.tobit("y ~ C(w)", d, left=0),
    "intercept only": lambda d: rc.tobit("lab ~ 1", d, dist="lognormal"),
    "no intercept": lambda d: rc.lav("y ~ x - 1", d, quantile=0.8),
    "dates": lambda d: rc.ols("y ~ day", d),
    "offset": lambda d: rc.gm("y ~ x", d, offset="z", weights="w", weight_type="precision"),
    "not row by row": lambda d: rc.ols("y ~ I(x - x.mean())", d),
    "levels with gaps": lambda d: rc.ols("y ~ C(x // 0.1)", d),
    "intervals": lambda d: rc.intreg("low + high ~ x", d, weights="w", weight_type="sampling"),
    "truncated": lambda d: rc.truncreg("y ~ x", d[d.y > 0], left=d.y[d.y > 0].min()),
    "scale formula": lambda d: rc.tobit("lab ~ x", d, dist="weibull", scale_formula="~ g"),
    "row limits": lambda d: rc.tobit("y ~ x", d, left=np.log(d.lod), right=3, dist="t"),
    "no mean": lambda d: rc.tobit("exp(3 * y) ~ x", d, left=1, dist="loglogistic"),
    "missing code": lambda d: rc.mm("y ~ x", d.assign(y=d.y.mask(d.index < 9, 1e12))),
    "code in x": lambda d: rc.robust_tobit(
        "lab ~ x + z", d.assign(x=d.x.mask(d.index < 3, 1e9)), dist="lognormal"
    ),
    "tiny and shifted": lambda d: rc.m("I(y * 1e-10) ~ I(x + 1e9)", d),
}


@pytest.mark.parametrize("case", AWKWARD)
def test_awkward_fits_render_with_every_row_in_view(data, case):
    figure = AWKWARD[case](data).plot()
    render(figure)
    for ax in figure.axes:
        inside = ax.transAxes.inverted().transform(ax.transData.transform(marks(ax)))
        assert ((inside > 0) & (inside < 1)).all()


@pytest.mark.parametrize(("estimator", "off"), [(rc.mm, 20), (rc.lts, 20), (rc.ols, 0)])
def test_an_exact_fit_shows_plain_residuals(data, estimator, off):
    shift = 5.0 * (data.index < off)
    with pytest.warns(rc.ExactFitWarning):
        fit = estimator("y ~ x", data.assign(y=2 * data.x + shift))
    render(fit.plot())
    np.testing.assert_allclose(plots.outlier_classes(fit)["residual"], shift)


def test_lines_are_the_fitted_lines(stars, ax):
    fits = {"ls": rc.ols("light ~ temperature", STARS), "mm": stars}
    assert plots.lines(fits, ax=ax) is ax
    for line, fit in zip(ax.lines, fits.values(), strict=True):
        x, y = line.get_data()
        np.testing.assert_allclose(y, np.polyval(fit.params[::-1], x))
    assert sorted(map(int, texts(ax))) == GIANTS


def test_lines_hold_other_variables_and_offsets_at_usual_or_given_values(data):
    fit = rc.ols("y ~ x + g + offset(z)", data, offset=data.w.to_numpy())
    b, offset = fit.params, data.z.median() + data.w.median()
    for at, level in ((None, b["g[T.b]"]), ({"g": "a"}, 0)):
        x, y = plots.lines(fit, "x", at=at).lines[0].get_data()
        np.testing.assert_allclose(y, b["Intercept"] + b["x"] * x + level + offset)


def test_the_outlier_map_classes_planted_rows(data, ax):
    d = data.copy()
    d.loc[:2, ["x", "y"]] = [[0, 12], [9, 10], [9, -9]]
    fit = rc.mm("y ~ x", d.rename(index={0: "up", 1: "good", 2: "bad"}))
    table = plots.outlier_classes(fit)
    assert list(table["class"][:3]) == ["vertical outlier", "good leverage", "bad leverage"]
    plots.outlier_map(fit, labels=20, ax=ax)
    assert {"up", "good", "bad"} <= set(texts(ax))
    assert set(map(tuple, marks(ax))) == set(zip(table.distance, table.residual, strict=True))


def test_weights_are_the_fits(stars, ax):
    plots.robustness_weights(stars, ax=ax)
    np.testing.assert_array_equal(by_first(marks(ax))[:, 1], stars.robustness_weights)


def test_partial_residuals_add_all_of_a_variables_own_terms(data, ax):
    fit = rc.m("y ~ x + I(x**2) + z + x:z", data)
    part = fit.params.iloc[1] * data.x + fit.params.iloc[2] * data.x**2
    plots.partial_residuals(fit, "x", ax=ax)
    np.testing.assert_allclose(by_first(marks(ax)), by_first(np.c_[data.x, part + fit.resid]))


def test_loss_curves(stars):
    losses = ["ols", "lav", rc.Huber(2), stars]
    z = plots.psi(losses).lines[1].get_xdata()
    expected = [z, np.sign(z), z.clip(-2, 2), stars.loss.psi(z)]
    np.testing.assert_allclose([line.get_ydata() for line in plots.psi(losses).lines[1:]], expected)
    drawn = [line.get_ydata() for line in plots.rho(losses).lines[1:]]
    np.testing.assert_allclose(np.gradient(drawn, z, axis=1), expected, atol=0.01)


def test_the_efficiency_path_goes_through_separate_fits(stars):
    slopes = [stars.initial.params.iloc[1]]
    slopes += [rc.mm("light ~ temperature", STARS, efficiency=0.85).params.iloc[1]]
    x, y = plots.efficiency_path(stars).lines[0].get_data()
    np.testing.assert_allclose([y[0], np.interp(85, x, y)], slopes, rtol=1e-6)


def test_the_efficiency_path_of_several_slopes_is_zero_at_the_fit(data):
    fit = rc.mm("y ~ x + z + g", data, efficiency=0.85, weights="w", weight_type="precision")
    ax = plots.efficiency_path(fit)
    assert set(legend(ax)) == set(fit.params.index[1:])
    np.testing.assert_allclose([np.interp(85, *line.get_data()) for line in ax.lines], 0, atol=1e-6)


def test_users_text_stays_text(data):
    odd = r"_$\bad{a_$"
    d = data.rename(columns={"x": odd}, index=lambda k: f"${k}_$")
    d["g"] = d["g"] + "$^_$"
    fit = rc.mm(f"y ~ `{odd}` + g", d)
    figure = fit.plot(labels=["$3_$"])
    assert texts(figure.axes[0]) == ["$3_$"]
    assert odd in figure.get_suptitle()
    curves, levels = plots.lines({odd: fit}, odd), plots.partial_residuals(fit, "g")
    assert (legend(curves)[-1], curves.get_xlabel()) == (odd, odd)
    assert levels.get_xticklabels()[0].get_text() == "a$^_$"
    for ax in (figure.axes[0], curves, levels, plots.efficiency_path(fit), plots.rho({odd: fit})):
        render(ax.figure)


def test_rows_are_labelled_by_any_key_of_the_index(data, ax):
    plots.residuals(rc.ols("y ~ x", data.set_index("day")), labels=["2020-01-03"], ax=ax)
    assert texts(ax) == ["2020-01-03"]


def test_labels_do_not_cover_each_other(stars, ax):
    plots.outlier_map(stars, ax=ax).figure.draw_without_rendering()
    boxes = [note.get_bbox_patch().get_window_extent() for note in ax.texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 6


def test_many_rows_are_thinned_but_no_outlier_or_lone_row_is(ax):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_000, 2))
    X[0] = 9
    y = X.sum(axis=1) + rng.normal(size=len(X)) + 20 * (np.arange(len(X)) % 4_000 == 1)
    fit = rc.m(X=X, y=y)
    table, drawn = plots.outlier_classes(fit), marks(plots.outlier_map(fit, ax=ax))
    assert len(drawn) < 30_000
    assert np.isin(table.residual[[0, *fit.outliers()]], drawn[:, 1]).all()


def test_a_missing_value_code_leaves_room_for_the_other_rows(data, ax):
    plots.lines(AWKWARD["missing code"](data), ax=ax)
    heights = ax.transData.transform(np.c_[[0, 0], [data.y.min(), data.y.max()]])[:, 1]
    assert np.ptp(heights) > 0.5 * ax.bbox.height


def test_plots_leave_matplotlib_as_it_was(stars):
    settings, figure = dict(matplotlib.rcParams), Figure()
    assert stars.plot(ax=figure.subplots(1, 2)) is figure
    assert titles(figure) == ["Fit", "Outlier map"]
    assert dict(matplotlib.rcParams) == settings
    assert pyplot.get_fignums() == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit, d: plots.qq(d), "take a fit"),
        (lambda fit, d: plots.lines([]), "no fit"),
        (lambda fit, d: plots.lines(fit, "temprature"), "Did you mean 'temperature'"),
        (lambda fit, d: plots.lines(fit, at={"temperature": 4}), "other than x"),
        (lambda fit, d: plots.lines([fit, rc.ols("y ~ x", d)]), "share their response"),
        (lambda fit, d: plots.lines(rc.ols("y ~ x + z", d)), "which variable"),
        (lambda fit, d: plots.residuals(fit, labels=[99]), "not in the fit: 99"),
        (lambda fit, d: plots.residuals(fit, ax="left"), "one matplotlib Axes"),
        (lambda fit, d: fit.plot(labels=-1), "whole number"),
        (lambda fit, d: plots.censored_means(fit), "no censoring"),
        (lambda fit, d: plots.robustness_weights(rc.ols("y ~ x", d)), "no robustness weights"),
        (lambda fit, d: plots.partial_residuals(rc.ols("y ~ x:z", d), "x"), "'x' alone"),
        (lambda fit, d: plots.efficiency_path(fit.initial), "by `mm`"),
        (lambda fit, d: plots.efficiency_path(fit, efficiencies=[85]), "between 0 and 1"),
        (lambda fit, d: plots.rho(rc.lts("y ~ x", d)), "no loss function"),
    ],
)
def test_a_bad_request_is_explained_and_opens_no_figure(stars, data, call, message):
    with pytest.raises(rc.DataError, match=message):
        call(stars, data)
    assert pyplot.get_fignums() == []


def test_without_matplotlib_the_error_names_the_extra():
    code = (
        "import sys; sys.modules['matplotlib'] = None; import pyrobcens as rc; "
        "rc.ols(X=[1, 2, 3], y=[1, 3, 2]).plot()"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'pyrobcens[plot]'" in run.stderr.splitlines()[-1]


def test_the_intersalt_lines_and_the_tribes_that_move_them(shared_data, ax):
    salt = shared_data("daag_intersalt.csv").set_index("country")
    fits = {f"MM-{e}": rc.mm("bp ~ na", salt, efficiency=e / 100) for e in (70, 85)}
    low = salt.index[salt.na < 60]
    plots.lines({"S": rc.s("bp ~ na", salt), **fits}, labels=low, ax=ax)
    slopes = [np.polyfit(*line.get_data(), 1)[0] for line in ax.lines]
    np.testing.assert_allclose(slopes, [0.08373, 0.06280, 0.04739], atol=1e-5)
    assert texts(ax) == list(low)


@pytest.mark.parametrize(
    ("estimator", "options"),
    [(rc.ols, {}), (rc.m, {}), (rc.lav, {"quantile": 0.37}), (rc.tobit, {"left": 0})],
)
def test_frequency_weights_draw_what_repeated_rows_do(data, estimator, options):
    tallied = estimator("y ~ x + z", data, weights="w", weight_type="frequency", **options)
    copies = estimator("y ~ x + z", data.loc[data.index.repeat(data.w)], **options)
    first, second = (
        plots.outlier_classes(fit).groupby(level=0)[["residual", "distance"]].mean()
        for fit in (tallied, copies)
    )
    np.testing.assert_allclose(first, second, atol=1e-6)
    np.testing.assert_allclose(
        *(plots.lines(f, "x").lines[0].get_ydata() for f in (tallied, copies))
    )
    # A tallied row stands at the rank of its middle copy.
    few, many = (by_first(marks(plots.qq(fit))) for fit in (tallied, copies))
    middle = np.abs(few[:, 0]) < 1
    np.testing.assert_allclose(np.interp(few[middle, 0], *many.T), few[middle, 1], atol=0.02)


def test_a_line_with_absorbed_effects_is_that_of_the_median_unit():
    x, unit = np.tile(np.arange(6.0), 5), np.repeat([3, 0, 10, 2, 1], 6)
    data = pd.DataFrame({"x": x, "unit": unit, "y": x + unit + np.resize([0.1, -0.1, 0], 30)})
    (line,) = rc.plots.lines(rc.ols("y ~ x | unit", data)).lines
    np.testing.assert_allclose(line.get_ydata(), line.get_xdata() + 2, atol=0.1)

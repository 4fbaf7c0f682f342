"""The plots draw the right numbers, for every estimator and for awkward data."""

import io
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import stats

import pyrobcens as rc
from pyrobcens import plots

STARS = rc.datasets.stars()
GIANTS = [10, 19, 29, 33]


@pytest.fixture(autouse=True)
def no_figures():
    matplotlib.use("agg")
    pyplot.close("all")
    yield
    pyplot.close("all")


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def stars():
    return rc.mm("light ~ temperature", STARS)


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(1), 200
    d = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(1, 3, n)})
    d["g"], d["w"] = rng.choice(["a", "b", "c"], n, p=[0.2, 0.5, 0.3]), rng.integers(1, 4, n)
    d["y"] = d.x + d.z / 2 + (d.g == "a") + rng.normal(size=n)
    d["low"], d["high"] = np.floor(d.y), np.floor(d.y) + 1
    d["lod"] = rng.choice([1.0, 2.0, 4.0], n)
    d["lab"] = np.exp(d.y).astype(str).mask(np.exp(d.y) < d.lod, "<" + d.lod.astype(str))
    d["day"] = pd.date_range("2020-01-01", periods=n)
    return d


def render(figure):
    figure.savefig(io.BytesIO(), format="raw", dpi=40)


def marks(ax):
    return np.concatenate([np.asarray(c.get_offsets()) for c in ax.collections])


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def texts(ax):
    return [text.get_text() for text in ax.texts]


def titles(figure):
    return [ax.get_title("left") for ax in figure.axes]


def by_first(points):
    return points[np.argsort(points[:, 0])]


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


@pytest.mark.parametrize("model", ["y ~ x", "y ~ x + z"])
def test_censored_means_follow_tobins_formula(data, model, ax):
    fit = rc.tobit(model, data, left=0)
    plots.censored_means(fit, ax=ax)
    latent, observed = (line.get_ydata() for line in ax.lines[-2:])
    z = latent / fit.scale
    np.testing.assert_allclose(observed, latent * stats.norm.cdf(z) + fit.scale * stats.norm.pdf(z))


def test_several_detection_limits_give_an_observed_mean_only_for_a_stated_one(data):
    fit = rc.tobit("lab ~ x", data, dist="lognormal")
    assert "Observed mean" not in legend(plots.censored_means(fit))
    ax = plots.censored_means(fit, left=2)
    assert "Observed mean" in legend(ax)
    assert ax.get_yscale() == "log"


def test_an_uncensored_qq_plot_is_the_usual_one(stars, ax):
    expected = stats.norm.ppf((np.arange(47) + 0.5) / 47), np.sort(stars.standardized_resid)
    np.testing.assert_allclose(by_first(marks(plots.qq(stars, ax=ax))).T, expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["left", "right", "both", "intervals", "truncated", "clad"])
def test_qq_points_follow_the_line_under_heavy_censoring(kind, ax):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 1))
    y = x[:, 0] + rng.normal(size=len(x))
    fit = {
        "left": lambda: rc.tobit(X=x, y=y, left=0.7),
        "right": lambda: rc.tobit(X=x, y=np.exp(y), right=0.5, dist="lognormal"),
        "both": lambda: rc.tobit(X=x, y=y, left=-0.5, right=0.5),
        "intervals": lambda: rc.intreg(X=x, y=np.c_[np.floor(y), np.floor(y) + 1]),
        "truncated": lambda: rc.truncreg(X=x[y > 0], y=y[y > 0], left=0),
        "clad": lambda: rc.clad(X=x, y=y, left=0, quantile=0.75),
    }[kind]()
    quantile, residual = marks(plots.qq(fit, ax=ax)).T
    central = np.abs(residual) < 1.5
    assert np.abs(quantile - residual)[central].max() < 0.12


def test_a_censored_qq_plot_exposes_skewed_errors(ax):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2_000, 1))
    fit = rc.tobit(X=x, y=x[:, 0] + rng.exponential(size=len(x)), left=1)
    assert np.abs(np.diff(marks(plots.qq(fit, ax=ax)))).max() > 1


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


@pytest.mark.parametrize("level", ["a", "b"])
def test_a_wholly_censored_level_leaves_the_other_rows_as_they_are(data, level):
    with pytest.warns(rc.PyrobcensWarning):
        fit = rc.tobit("y ~ x + g", data.assign(y=data.y.mask(data.g == level, 0)), left=0)
    others = rc.tobit("y ~ x + g", data[data.g != level], left=0)
    render(fit.plot())
    render(plots.censored_means(fit, "g").figure)
    assert np.isfinite(plots.lines(fit, "x").lines[0].get_ydata()).all()
    if level == "a":
        with pytest.raises(rc.DataError, match="another baseline"):
            plots.partial_residuals(fit, "g")
    else:
        assert len(marks(plots.partial_residuals(fit, "g"))) == others.nobs
    for plot in (plots.qq, plots.residuals):
        np.testing.assert_allclose(*(by_first(marks(plot(f))) for f in (fit, others)), atol=1e-6)


@pytest.mark.parametrize("dist", ["gaussian", "lognormal"])
def test_no_levels_bar_is_off_the_axes(dist):
    rng, groups = np.random.default_rng(0), np.repeat([-3.0, 0.0, 1.0], 60)
    data = pd.DataFrame({"g": groups, "y": np.exp(groups + 2 * rng.normal(size=180)).clip(1, 4)})
    fit = rc.tobit("y ~ C(g)", data, left=1, right=4, dist=dist)
    for ax in (rc.plots.censored_means(fit), rc.plots.lines(fit)):
        low, high = ax.get_ylim()
        assert low < fit.predict(kind="quantile", q=0.5).min() < 0.3
        assert all(np.nanmax(line.get_ydata()) < high for line in ax.lines)


def test_censored_rows_of_a_large_sample_lie_on_top_in_their_own_colour():
    rng = np.random.default_rng(0)
    x = rng.normal(size=3000)
    data = pd.DataFrame({"x": x, "y": (3 + 2 * x + rng.standard_t(3, 3000)).clip(0)})
    layers = rc.plots.censored_means(rc.robust_tobit("y ~ x", data, left=0)).collections
    censored = [layer for layer in layers if (layer.get_offsets()[:, 1] == 0).all()]
    others = [layer for layer in layers if layer not in censored]
    assert len(censored) == len(others) == 2
    assert min(c.get_zorder() for c in censored) > max(c.get_zorder() for c in others)
    assert len({tuple(layer.get_edgecolor()[0, :3]) for layer in censored}) == 1


@pytest.mark.parametrize("dist", ["weibull", "loglogistic"])
def test_quantile_residuals_are_normal_under_late_entry_and_censoring(dist):
    rng = np.random.default_rng(0)
    errors = np.log(rng.exponential(size=6000)) if dist == "weibull" else rng.logistic(size=6000)
    life, entry = np.exp(errors / 2), rng.uniform(0.1, 1, 6000)
    end = entry + rng.exponential(size=6000)
    data = pd.DataFrame({"t": np.minimum(life, end), "alive": life > end, "entry": entry})
    fit = rc.tobit("t ~ 1", data[life > entry], right_censored="alive", entry="entry", dist=dist)
    quartiles = rc.plots.outlier_classes(fit).residual.quantile([0.025, 0.25, 0.5, 0.75, 0.975])
    np.testing.assert_allclose(quartiles, [-1.96, -0.674, 0, 0.674, 1.96], atol=0.1)
    assert fit.plot().axes[1].get_ylabel() == "Quantile residual"


def test_a_line_with_absorbed_effects_is_that_of_the_median_unit():
    x, unit = np.tile(np.arange(6.0), 5), np.repeat([3, 0, 10, 2, 1], 6)
    data = pd.DataFrame({"x": x, "unit": unit, "y": x + unit + np.resize([0.1, -0.1, 0], 30)})
    (line,) = rc.plots.lines(rc.ols("y ~ x | unit", data)).lines
    np.testing.assert_allclose(line.get_ydata(), line.get_xdata() + 2, atol=0.1)

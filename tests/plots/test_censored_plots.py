"""Plots of censored fits: their means, marks and quantiles."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pyrobcens as rc
from pyrobcens import plots
from tests.plots.reading import by_first, legend, marks, render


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

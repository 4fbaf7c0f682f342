import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyrobcens as rc

ONE, TWO = "y ~ x + treated | unit", "y ~ x + treated | unit + site"
both = pytest.mark.parametrize("estimator", [rc.m, rc.mm])
each_model = pytest.mark.parametrize("model", [ONE, TWO])


def simulate(seed=0, units=60, rows=4, sites=8, bad=0.0):
    """x follows both effects, but y has that of the site only if there are several."""
    rng, n = np.random.default_rng(seed), units * rows
    (unit, time), site = np.divmod(np.arange(n), rows), rng.permutation(n) % sites
    effect = rng.normal(size=units)[unit] + rng.normal(size=sites)[site]
    x, treated = effect + rng.normal(size=n), 1.0 * ((unit % 2 == 1) & (time >= rows // 2))
    frame = pd.DataFrame({"x": x, "treated": treated, "unit": unit, "site": site})
    return frame.assign(y=x + treated + effect + rng.normal(size=n), bad=rng.random(n) < bad)


@pytest.fixture(scope="module")
def dirty():
    frame = simulate(bad=0.08)
    return frame.assign(y=frame.y + 9 * frame.bad)


def figures(fit):
    return np.append(fit.tidy(), fit.scale)


@both
@each_model
def test_the_equations_hold_for_slopes_and_effects(estimator, model, dirty):
    fit = estimator(model, dirty)
    psi = pd.Series(fit.loss.psi(fit.resid / fit.scale), dirty.index)
    assert_allclose(psi @ dirty[["x", "treated"]], 0, atol=1e-7)
    linear = dirty[["x", "treated"]] @ fit.params
    for name, effects in fit.fixed_effects().items():
        assert_allclose(psi.groupby(dirty[name]).sum(), 0, atol=1e-7)
        linear += dirty[name].map(effects)
    assert_allclose(fit.predict(dirty), linear)
    assert_allclose(fit.fittedvalues, linear)


@both
@pytest.mark.parametrize(("rows", "sites"), [(2, 1), (2, 10), (10, 1), (5, 100)])
@pytest.mark.parametrize(("column", "shift"), [("y", 15), ("y", 1e12), ("x", 15), ("x", 1e7)])
def test_a_tenth_of_bad_rows_is_resisted(estimator, rows, sites, column, shift):
    frame = simulate(1, 1000 // rows, rows, sites, bad=0.1)
    frame[column] += shift * frame.bad
    fit = estimator(ONE if sites == 1 else TWO, frame)
    assert abs(fit.params["x"] - 1) < 3 * fit.bse["x"] < 0.35
    assert 0.9 < fit.scale < 1.6
    assert frame.bad[fit.outliers()].sum() > 0.8 * frame.bad.sum()


@each_model
def test_a_wide_loss_gives_the_within_estimator(model):
    frame = simulate(2)
    fit, exact = rc.m(model, frame, tuning=1e4), rc.ols(model, frame)
    assert_allclose(fit.tidy(), exact.tidy(), rtol=1e-7)
    assert_allclose(fit.average_predictions().estimate, exact.average_predictions().estimate)


@both
@each_model
def test_order_labels_units_and_effects_do_not_matter(estimator, model, dirty):
    fit, rng = estimator(model, dirty), np.random.default_rng(0)
    frame = dirty.sample(frac=1, random_state=0)
    frame["y"] += 50 * rng.normal(size=60)[frame.unit] + (model == TWO) * 30 * frame.site
    frame = frame.assign(y=-1e6 * (frame.y + 3 * frame.x), x=1e-3 * frame.x + 7)
    other = estimator(model, frame.assign(unit=(99 - frame.unit).astype(str), site=-frame.site))
    assert_allclose(other.params / [-1e9, -1e6] - [3, 0], fit.params, rtol=1e-7)
    assert_allclose([*other.bse / [1e9, 1e6], other.scale / 1e6], [*fit.bse, fit.scale], rtol=1e-7)


@both
@each_model
def test_frequencies_are_repeated_rows(estimator, model, dirty):
    frame = dirty.assign(n=dirty.index % 3 + 1)
    tallied = estimator(model, frame, weights="n", weight_type="frequency")
    repeated = estimator(model, frame.loc[frame.index.repeat(frame.n)])
    assert_allclose(figures(tallied), figures(repeated), rtol=1e-7)


def test_a_sample_of_pairs_keeps_a_rare_treatment_and_ignores_the_order():
    frame = simulate(3, 4, 1500, 1).assign(treated=0.0)
    frame.loc[:9, ["treated", "y"]] += [1, 30]
    frame.loc[frame.index % 4 == 1, "n"] = 2
    frame = frame.fillna(1)
    fit = rc.mm(ONE, frame, weights="n", weight_type="frequency")
    assert "a sample of" in str(fit.summary())
    assert fit.params["treated"] == pytest.approx(30, abs=1.5)
    shuffled = frame.loc[frame.index.repeat(frame.n)].sample(frac=1, random_state=0)
    assert_allclose(figures(rc.mm(ONE, shuffled.assign(unit=-shuffled.unit))), figures(fit), 1e-7)


@each_model
def test_precisions_scale_the_errors(model):
    frame = simulate(4, 300, 4, 1 if model == ONE else 8).assign(w=np.resize([1, 25, 4], 1200))
    frame["y"] = frame.x + frame.unit + np.random.default_rng(0).normal(0, 2 / np.sqrt(frame.w))
    fit, exact = (f(model, frame, weights="w", weight_type="precision") for f in (rc.mm, rc.ols))
    assert fit.scale == pytest.approx(2, rel=0.1)
    assert_allclose(fit.bse, exact.bse, rtol=0.15)
    assert (abs(fit.params - exact.params) < 0.7 * exact.bse).all()


def test_an_offset_is_a_known_coefficient(dirty):
    fit, other = rc.mm(TWO, dirty), rc.mm(TWO, dirty.assign(o=2 * dirty.x), offset="o")
    assert_allclose(other.params + np.array([2, 0]), fit.params, rtol=1e-7)


@both
@each_model
def test_an_exact_fit_is_reported(estimator, model, dirty):
    frame = dirty.assign(y=2 * dirty.x + dirty.unit + (model == TWO) * dirty.site)
    frame.loc[[0, 50, 100], "y"] += 7
    with pytest.warns(rc.ExactFitWarning, match="237 of 240"):
        fit = estimator(model, frame)
    assert_allclose([*fit.params, fit.scale], [2, 0, 0], atol=1e-8)
    assert fit.outliers().tolist() == [0, 50, 100]


def test_it_is_bootstrapped_pickled_compared_and_plotted(dirty):
    fit = rc.mm(ONE, dirty)
    assert_allclose(rc.bootstrap(fit, 60).bse, fit.bse, rtol=0.3)
    assert_allclose(figures(pickle.loads(pickle.dumps(fit))), figures(fit))
    assert "unit effects" in str(rc.compare(fit, rc.mm("y ~ x", dirty)))
    assert_allclose(fit.marginal_effects().iloc[:, :2], fit.tidy().iloc[:, :2], rtol=1e-6)
    assert np.isnan(fit.predict(dirty[:1].assign(unit=-1)).item())
    assert len(fit.plot().axes) >= 4


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (rc.m, {"scale_rule": "updated"}, "scale_rule='updated' cannot"),
        (rc.mm, {"setting": "KS2014"}, "KS2014' cannot"),
        (rc.mm, {"cov": "classical"}, "no classical errors"),
    ],
)
def test_options_that_it_cannot_honour_are_refused(estimator, options, message, dirty):
    with pytest.raises(rc.DataError, match=message):
        estimator(ONE, dirty, **options)


@pytest.mark.parametrize("seed", [0, 7])
def test_averages_have_errors_where_only_rejected_rows_link_some_levels(seed):
    rng, worker = np.random.default_rng(seed), np.arange(300) // 3
    firm, x = worker // 3 + (rng.random(300) < 0.15), rng.normal(size=300)
    y = x + rng.normal(size=100)[worker] + rng.normal(size=300) + 30 * (rng.random(300) < 0.15)
    data = pd.DataFrame({"y": y, "x": x, "worker": worker, "firm": firm})
    error = rc.mm("y ~ x | worker + firm", data).average_predictions().std_error.item()
    assert 1 < error * np.sqrt(300) < 2

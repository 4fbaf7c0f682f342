"""What every model of two equations must do."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyrobcens as rc


def heckman(method):
    def fit(d, terms="x + g", first="x + z + g", **options):
        return rc.heckman(f"y ~ {terms}", d, selection=f"seen ~ {first}", method=method, **options)

    return fit


def hurdle(dist):
    def fit(d, terms="x + g", first="x + z + g", **options):
        d = d.assign(y=d.y.where(d.seen, d.left))
        own = {"participation": f"~ {first}", "left": d.left.iloc[0], "dist": dist}
        return rc.hurdle(f"y ~ {terms}", d, **own, **options)

    return fit


MODELS = {m: heckman(m) for m in ("ml", "two-step")} | {
    d: hurdle(d) for d in ("gaussian", "lognormal")
}


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]


@pytest.fixture
def d():
    rng, n = np.random.default_rng(1), 300
    x, z, u, v = rng.normal(size=(4, n))
    y = np.round((2.5 + 0.5 * x + u) * 2**20) / 2**20
    return pd.DataFrame({"x": np.round(x * 2**20) / 2**20, "z": z, "y": y, "left": 0.0}).assign(
        seen=(0.4 + 0.5 * x + z + 0.5 * u + 0.8 * v > 0) & (y > 0),
        g=rng.choice(list("abc"), n),
        w=rng.integers(1, 4, n),
        firm=rng.integers(15, size=n),
    )


def table(fit):
    return fit.summary().table


@pytest.mark.parametrize("errors", [{}, {"cov": "robust"}, {"cluster": "firm"}])
def test_frequency_weights_are_repeated_rows(model, d, errors):
    weighted = model(d, weights="w", weight_type="frequency", **errors)
    repeated = model(d.loc[d.index.repeat(d.w)], **errors)
    assert_allclose(table(weighted), table(repeated), rtol=1e-6, atol=1e-12)
    assert_allclose(
        *(f.marginal_effects("observed") for f in (weighted, repeated)), rtol=1e-5, atol=1e-12
    )
    assert weighted.nobs == repeated.nobs


def test_the_unit_of_sampling_weights_plays_no_part(model, d):
    fits = (model(d.assign(w=d.w * unit), weights="w", weight_type="sampling") for unit in (1, 1e4))
    assert_allclose(*map(table, fits), rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("errors", [{}, {"cluster": "firm"}])
def test_units_origins_and_orders_play_no_part(model, d, errors):
    fit = model(d, **errors)
    origin = 0.0 if fit.options.get("dist") == "lognormal" else 2.0**30
    moved = d.assign(x=d.x + 2**30, z=d.z * 1e-9, y=d.y * 4 + origin, left=origin)
    moved["g"] = pd.Categorical(d.g, list("acb"))
    other = model(moved.sample(frac=1, random_state=0), **errors)
    rows = [name for name in table(fit).index if "Intercept" not in name]
    assert_allclose(table(other).p_value[rows], table(fit).p_value[rows], rtol=1e-6, atol=1e-12)
    means = other.predict(kind="uncensored").sort_index()
    assert_allclose((means - origin) / 4, fit.predict(kind="uncensored"), atol=1e-6)


@pytest.mark.parametrize("kind", ["latent", "uncensored", "observed", "probability"])
def test_margins_are_differences_of_predictions(model, d, kind):
    fit, h = model(d, "x + I(x^2) + g"), 1e-5
    effects = fit.marginal_effects(kind).estimate

    def mean(**values):
        return fit.predict(d.assign(**values), kind).mean()

    assert_allclose(effects["x"], (mean(x=d.x + h) - mean(x=d.x - h)) / (2 * h), rtol=1e-6)
    assert_allclose(effects["g[T.b]"], mean(g="b") - mean(g="a"), rtol=1e-8)
    assert ("z" in effects) == (mean(z=1) != mean(z=0))
    one = fit.predict(d[:1], kind, interval="confidence")
    average = fit.average_predictions(kind, d[:1])
    shared = one.columns[: 2 if kind == "probability" else 4]  # whose limits have two links
    assert_allclose(one[shared], average[shared], rtol=1e-6)


def test_the_bootstrap_agrees_with_the_delta_method_in_both_equations(model, d):
    fit = model(pd.concat([d] * 4), cov="robust")
    boot = rc.bootstrap(fit, 150)
    assert_allclose(table(boot).std_error, table(fit).std_error, rtol=0.25)
    assert_allclose(*(f.marginal_effects("observed").std_error for f in (boot, fit)), rtol=0.25)


@pytest.mark.parametrize("errors", [{}, {"cluster": "firm", "small_sample": False}])
@pytest.mark.parametrize("seen", [True, False])
def test_a_level_that_is_always_or_never_selected_is_named(model, d, seen, errors):
    d["rare"] = d.index.isin(d.index[d.seen == seen][:6])
    with pytest.warns(rc.DataWarning, match="rare = True"):
        fit = model(d, first="x + z + rare", **errors)
    infinite = table(fit).estimate.filter(like="rare").item()
    assert infinite == (np.inf if seen else -np.inf)
    assert np.isfinite(table(fit).std_error).sum() == len(table(fit)) - 1
    assert (fit.predict(kind="probability")[d.rare] == seen).all()
    assert np.isfinite(fit.predict(kind="observed")).all()
    assert np.isfinite(fit.marginal_effects("observed", variables="x")).all(axis=None)
    if not (seen or errors):
        assert_allclose(fit.params, model(d[~d.rare], first="x + z").params, rtol=1e-8)


def test_a_fit_is_pickled_tabulated_and_drawn_without_touching_the_data(model, d):
    pytest.importorskip("matplotlib")
    before, fit = d.copy(), model(d)
    assert_allclose(table(pickle.loads(pickle.dumps(fit))), table(fit))
    assert fit.design.first_name.capitalize() in str(rc.compare([fit, rc.ols("y ~ x", d)]))
    assert len(fit.plot().axes) >= 4
    assert abs(np.std(fit._plotted()._normal_residuals()[1]) - 1) < 0.05
    pd.testing.assert_frame_equal(d, before)


@pytest.mark.parametrize("terms", ["x | g", "x + (1 | g)", "[x ~ z]"])
def test_other_forms_are_refused(model, d, terms):
    with pytest.raises(rc.DataError, match=r"absorbed|random|instruments"):
        model(d, terms)


def test_too_few_outcomes_are_refused(model, d):
    with pytest.raises(rc.PyrobcensError, match="too few"):
        model(d.assign(seen=d.seen & (d.seen.cumsum() <= 3)), "x")

"""Marginal effects and prediction errors against finite differences of `predict`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyrobcens as rc

KINDS = ["latent", "linear", "observed", "uncensored", "probability", "quantile"]


@pytest.fixture(scope="module")
def df():
    rng = np.random.default_rng(3)
    n = 150
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "z": rng.lognormal(size=n),
            "k": rng.integers(1, 4, n),
            "g": rng.choice(["a", "b", "c"], n),
            "flag": rng.random(n) < 0.5,
            "lod": rng.choice([0.6, 0.9], n),
            "o": rng.normal(size=n) / 10,
        }
    )
    return frame.assign(y=np.exp(0.3 * frame.x + 0.2 * frame.flag + 0.4 * rng.normal(size=n)))


def delta_method(fit, function):
    """The standard errors of `function(fit)`, by moving each of the fit's parameters."""

    def moved(step):
        p = len(fit._coef)
        if fit._scale_coef is None:
            return replace(fit, _coef=fit._coef + step[:p], scale=fit.scale * np.exp(step[p]))
        return replace(fit, _coef=fit._coef + step[:p], _scale_coef=fit._scale_coef + step[p:])

    V = fit.covariance.conditioned
    J = np.array([function(moved(h)) - function(moved(-h)) for h in 1e-5 * np.eye(len(V))]) / 2e-5
    return np.sqrt(np.diag(J.T @ V @ J))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("dist", "scale_formula"), [("gaussian", None), ("weibull", None), ("logistic", "~ z + g")]
)
def test_effects_go_through_every_term(df, kind, dist, scale_formula):
    formula = "y ~ x * g + I(x^2) + log(z) + x:log(z) + flag + C(k)"
    options = {"left": "lod", "right": 2, "offset": "o", "scale_formula": scale_formula}
    fit = rc.tobit(formula, df, dist=dist, **options)
    asked = {"kind": kind, "q": 0.8 if kind == "quantile" else None}

    def mean(**changes):
        return fit.predict(df.assign(**changes), **asked).mean()

    def slope(name):
        h = 1e-6
        return (mean(**{name: df[name] + h}) - mean(**{name: df[name] - h})) / (2 * h)

    expected = {
        "x": slope("x"),
        "g[T.b]": mean(g="b") - mean(g="a"),
        "g[T.c]": mean(g="c") - mean(g="a"),
        "z": slope("z"),
        "flag": mean(flag=True) - mean(flag=False),
        "k[T.2]": mean(k=2) - mean(k=1),
        "k[T.3]": mean(k=3) - mean(k=1),
    }
    effects = fit.marginal_effects(**asked)
    assert effects.estimate.to_dict() == pytest.approx(expected, rel=1e-6, abs=1e-9)
    if kind in ("observed", "uncensored"):
        errors = delta_method(fit, lambda f: f.marginal_effects(**asked).estimate.to_numpy())
        assert_allclose(effects.std_error, errors, rtol=1e-4)


def test_effects_at_the_mean_and_at_given_values(df):
    fit = rc.tobit("y ~ x + I(x^2) + z", df, left=0.8)
    at_mean = fit.marginal_effects(at="mean")
    assert_allclose(at_mean, fit.marginal_effects(at=df[["x", "z"]].mean().to_frame().T), rtol=1e-6)
    assert_allclose(fit.marginal_effects(at={"x": 1}), fit.marginal_effects(at=df.assign(x=1)))
    with pytest.raises(rc.DataError, match="no variable 'xx'"):
        fit.marginal_effects(at={"xx": 1})


def test_at_the_mean_a_factor_stands_at_its_shares(df):
    fit = rc.tobit("y ~ x + g", df, left=0.8)
    dummies = rc.tobit(
        "y ~ x + b + c", df.assign(b=1.0 * (df.g == "b"), c=1.0 * (df.g == "c")), left=0.8
    )
    assert_allclose(
        fit.marginal_effects(at="mean").loc["x"], dummies.marginal_effects(at="mean").loc["x"]
    )


@pytest.mark.parametrize("kind", KINDS)
def test_confidence_intervals_use_the_delta_method(df, kind):
    fit = rc.tobit("y ~ x", df, left=0.8, dist="lognormal", scale_formula="~ x")
    asked = {"new": df.head(4), "kind": kind, "q": 0.8 if kind == "quantile" else None}
    table = fit.predict(interval="confidence", **asked)
    assert_allclose(
        table.std_error, delta_method(fit, lambda f: f.predict(**asked).to_numpy()), rtol=1e-6
    )
    assert ((table.conf_low < table.estimate) & (table.estimate < table.conf_high)).all()


def test_prediction_intervals_cover_new_responses():
    rng = np.random.default_rng(0)
    x = rng.normal(size=8000)
    y = np.exp(x + 0.5 * np.log(rng.exponential(size=8000)))
    fit = rc.tobit(X=x[:2000], y=y[:2000], left=0.5, dist="weibull")
    table = fit.predict(x[2000:], interval="prediction", alpha=0.1)
    assert (y[2000:] < table.conf_low).mean() == pytest.approx(0.05, abs=0.012)
    assert (y[2000:] > table.conf_high).mean() == pytest.approx(0.05, abs=0.012)
    assert fit.predict(x, "observed", interval="prediction").conf_low.min() == 0.5


def test_new_rows_bring_their_own_limits_and_offsets(df):
    by_name = rc.tobit("y ~ x", df, left="lod", offset="o")
    by_array = rc.tobit("y ~ x", df, left=df.lod, offset=df.o)
    expected = by_name.predict(kind="observed")
    assert_allclose(by_name.predict(df, "observed"), expected)
    assert_allclose(by_array.predict(df, "observed", left="lod", offset=df.o), expected)
    with pytest.raises(rc.DataError, match="pass offset="):
        by_array.predict(df)
    with pytest.raises(rc.DataError, match="Pass left="):
        by_array.predict(df, "observed", offset=0)


def test_flags_imply_a_limit_only_if_all_share_one(df):
    one = rc.tobit("y ~ x", df.assign(y=df.y.clip(0.8)), left_censored=df.y <= 0.8)
    assert_allclose(one.marginal_effects(), rc.tobit("y ~ x", df, left=0.8).marginal_effects())
    several = rc.tobit("y ~ x", df.assign(y=df.y.clip(df.lod)), left_censored=df.y <= df.lod)
    with pytest.raises(rc.DataError, match="only the censored rows show theirs"):
        several.marginal_effects("observed")
    default = several.marginal_effects()
    assert default.attrs["kind"] == "latent"
    assert_allclose(default, several.tidy().loc[["x"]])
    expected = rc.tobit("y ~ x", df, left="lod").marginal_effects()
    assert_allclose(several.marginal_effects(left=df.lod), expected)


@pytest.mark.parametrize("estimator", [rc.ols, rc.mm, rc.lav])
def test_the_effects_of_a_linear_fit_are_its_coefficients(df, estimator):
    fit = estimator("y ~ x + g", df)
    assert_allclose(fit.marginal_effects(), fit.tidy()[1:])
    with pytest.raises(rc.DataError, match="do not take 'left'"):
        fit.marginal_effects(left=0)


def test_groups_and_grids_are_averages_over_their_rows(df):
    fit = rc.tobit("y ~ x * g + z", df.assign(x=df.x.mask(df.index == 3)), left="lod")
    table = fit.marginal_effects(variables=["x"], by=["g", df.flag], at={"z": [2, 1], "x": 0})
    assert table.index.names == ["term", "g", "flag", "z"]
    rows = df.drop(3).query("g == 'b' and flag").assign(z=1, x=0)
    assert_allclose(table.loc["x", "b", True, 1], fit.marginal_effects(at=rows).loc["x"])
    means = fit.average_predictions(at=df, by="k").estimate
    assert_allclose(means, fit.predict(df, "observed").groupby(df.k).mean())
    with pytest.raises(rc.DataError, match=r"pass by=data\['k'\]"):
        fit.average_predictions(by="k")


def test_frequency_weights_repeat_rows(df):
    fit = rc.tobit("y ~ x * g", df, left=0.8, weights="k", weight_type="frequency")
    repeated = rc.tobit("y ~ x * g", df.loc[df.index.repeat(df.k)], left=0.8)
    for ask in (
        lambda f: f.marginal_effects(at="mean", by="g"),
        lambda f: f.average_predictions(by="g"),
        lambda f: f.contrasts("g"),
    ):
        assert_allclose(ask(fit), ask(repeated), rtol=1e-5)


def test_elasticities(df):
    fit = rc.tobit("y ~ log(z) + flag", df, left=0.8, dist="lognormal")
    assert_allclose(fit.marginal_effects("latent", elasticity=True), fit.tidy()[1:], rtol=1e-6)
    logged = rc.ols("log(y) ~ log(z)", df)
    assert_allclose(logged.marginal_effects(elasticity="dyex"), logged.tidy()[1:], rtol=1e-6)
    with pytest.raises(rc.DataError, match="logarithm already"):
        logged.marginal_effects(elasticity=True)
    with pytest.raises(rc.NoEstimateError, match="zero or negative"):
        rc.ols("I(y - 1) ~ x", df).marginal_effects(elasticity=True)


def test_setting_an_exposure_moves_its_offset(df):
    fit = rc.ols("y ~ x + offset(log(z))", df)
    expected = fit.predict(df.assign(z=1)).mean()
    assert fit.average_predictions(at={"z": 1}).estimate.item() == pytest.approx(expected)


@pytest.mark.parametrize("dist", ["gaussian", "weibull"])
@pytest.mark.parametrize("scale_formula", [None, "~ flag"])
def test_many_rows_and_levels_give_the_sums_of_few(df, dist, scale_formula):
    """Ten thousand rows span two blocks, and are interpolated."""
    data = df.assign(site=np.arange(len(df)) % 6)
    options = {"left": "lod", "dist": dist, "scale_formula": scale_formula}
    fit = rc.tobit("y ~ x + C(site)", data, **options)
    assert_allclose(fit.marginal_effects(at=pd.concat([data] * 70)), fit.marginal_effects(), 1e-7)


def test_a_step_has_no_derivative(df):
    with pytest.warns(rc.DataWarning, match="no derivative in 'x'"):
        effects = rc.ols("y ~ z + I(x > 0)", df).marginal_effects()
    assert effects.estimate.isna().tolist() == [False, True]


def test_a_date_is_set_by_its_iso_text(df):
    fit = rc.ols("y ~ day", df.assign(day=pd.date_range("2020-01-01", periods=len(df))))
    means = fit.average_predictions(at={"day": ["2020-02-01", pd.Timestamp("2020-02-01")]})
    assert_allclose(*means.to_numpy())
    with pytest.raises(rc.DataError, match="cannot set 'day'"):
        fit.average_predictions(at={"day": "01/02/2020"})


@pytest.mark.parametrize("margins", ["marginal_effects", "average_predictions"])
def test_a_margin_whose_error_is_only_rounding_says_so(df, margins):
    with pytest.warns(rc.DataWarning, match="only rounding error"):
        table = getattr(rc.ols("y ~ g", df, cluster="g"), margins)()
    assert table.estimate.notna().all()
    assert table.std_error.isna().all()

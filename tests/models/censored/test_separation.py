"""Wholly censored levels: infinite estimates, and the fit of the remaining rows."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import optimize, stats

import pyrobcens as rc
from pyrobcens.core.distributions import FAMILIES

INF, NAN = np.inf, np.nan


def sample(censored="c", limit=1.0):
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"x": rng.uniform(1, 3, 120), "g": np.tile(list("abcd"), 30)})
    d = d.assign(h=np.repeat(["u", "v"], 60), site=np.arange(120) // 10, w=1 + d.index % 3)
    y = np.exp(0.5 * d.x - 0.6 + 0.4 * rng.normal(size=120)).clip(1, 3)
    return d.assign(y=y.mask(d.g.isin(list(censored)), limit))


def tobit(formula, data, match="censored on one side", **options):
    with pytest.warns(rc.DataWarning, match=match):
        return rc.tobit(formula, data, left=1, right=3, **options)


def remaining(formula, data, **options):
    return rc.tobit(formula, data, left=1, right=3, **options)


@pytest.mark.parametrize(
    "options",
    [
        *({"dist": dist} for dist in FAMILIES),
        {"cov": "robust", "offset": "x"},
        {"cluster": "site"},
        {"cluster": "g"},
        {"weights": "w", "weight_type": "frequency"},
        {"weights": "w", "weight_type": "sampling"},
        {"scale": 0.5},
        {"scale_formula": "~ x"},
        {"scale_formula": "~ g"},
    ],
    ids=str,
)
def test_the_other_estimates_are_those_of_the_remaining_rows(options):
    d = sample()
    fit = tobit("y ~ x + g", d, "g = 'c' .* -inf for 'g.T.c.'", **options)
    rest = remaining("y ~ x + g", d[d.g != "c"], **options)
    table = fit.tidy()
    assert_frame_equal(table.drop("g[T.c]"), rest.tidy(), rtol=1e-7)
    assert_array_equal(table.loc["g[T.c]"][:5], [-INF, NAN, NAN, NAN, -INF])
    assert abs(table.conf_high["g[T.c]"]) < 10
    assert_allclose([fit.llf, fit.scale], [rest.llf, rest.scale])
    assert fit.nobs == (d.w.sum() if options.get("weight_type") == "frequency" else 120)
    assert_frame_equal(fit.tidy_scale().loc[rest.tidy_scale().index], rest.tidy_scale(), rtol=1e-7)
    assert fit.wald_test("x").statistic == pytest.approx(rest.wald_test("x").statistic)
    assert "-inf" in str(fit.summary())
    residuals = fit.residuals("deviance")
    assert_allclose(residuals, rest.residuals("deviance").reindex(d.index, fill_value=0), atol=1e-9)


@pytest.mark.parametrize(
    ("formula", "censored", "limit", "expected"),
    [
        ("y ~ g", "c", 3, [0, 0, INF, 0]),
        ("y ~ g", "bd", 1, [0, -INF, 0, -INF]),
        ("y ~ g + x", "a", 1, [-INF, INF, INF, INF, 0]),
        ("y ~ g", "ab", 1, [-INF, NAN, INF, INF]),
        ("y ~ 0 + g + x", "a", 1, [-INF, 0, 0, 0, 0]),
        ("y ~ C(g, contr.sum)", "b", 1, [-INF, INF, -INF, INF]),
        ("y ~ C(g, contr.sum)", "bc", 1, [-INF, INF, NAN, NAN]),
        ("y ~ g * x", "c", 1, [0, 0, NAN, 0, 0, 0, NAN, 0]),
        ("y ~ g * I(x - 2)", "c", 1, [0, 0, -INF, 0, 0, 0, NAN, 0]),
        ("y ~ g + I(x + 1.7e9)", "a", 1, [-INF, INF, INF, INF, 0]),
        ("y ~ I(x + 2000) + I((x + 2000)^2) + g", "a", 1, [-INF, 0, 0, INF, INF, INF]),
    ],
)
def test_which_coefficients_are_infinite(formula, censored, limit, expected):
    fit = tobit(formula, sample(censored, limit))
    finite = np.isfinite(fit.params)
    assert_array_equal(fit.params.mask(finite, 0), expected)
    assert_array_equal(fit.bse.notna(), finite)
    assert_array_equal(fit.cov_params().notna(), np.outer(finite, finite))
    assert_array_equal(np.isfinite(fit.conf_int()).sum(axis=1), 2 * finite + np.isinf(fit.params))
    assert_array_equal(np.isinf(fit.fittedvalues), sample().g.isin(list(censored)))


def test_beside_a_censored_baseline_the_differences_can_be_tested():
    d = sample("a")
    fit, rest = tobit("y ~ x + g", d), remaining("y ~ x + g", d[d.g != "a"])
    test = fit.wald_test("g[T.c] = g[T.b]")
    assert test.statistic == pytest.approx(rest.wald_test("g[T.c]").statistic)
    new = d[d.g != "a"]
    assert_frame_equal(*(f.predict(new, interval="confidence") for f in (fit, rest)))
    with pytest.raises(rc.NoEstimateError, match=r"infinite .* lr_test"):
        fit.wald_test("g")


def test_a_cell_a_dummy_and_an_interval_response():
    d = sample("")
    cell = (d.g == "b") & (d.h == "v")
    d = d.assign(y=d.y.mask(cell, 1))
    fit = tobit("y ~ g * h", d, "h = 'v' and g = 'b' is censored")
    assert fit.params[~np.isfinite(fit.params)].to_dict() == {"g[T.b]:h[T.v]": -INF}
    X = np.column_stack([d.x, cell])
    with pytest.warns(rc.DataWarning, match="x2 = 1.0 is censored"):
        fit = rc.intreg(X=X, y=(np.floor(d.y).mask(d.y == 1), np.ceil(d.y)))
    rest = rc.intreg(X=d.x[~cell], y=(np.floor(d.y).mask(d.y == 1)[~cell], np.ceil(d.y)[~cell]))
    assert_allclose(fit.params, [*rest.params, -INF])


@pytest.mark.parametrize("censored", ["a", "c"])
def test_likelihood_ratio_tests_keep_their_degrees_of_freedom(censored):
    d = sample(censored)
    fit, small, null = tobit("y ~ x + g", d), remaining("y ~ x", d), remaining("y ~ 1", d)
    for test in (fit.lr_test("g"), fit.lr_test(small), small.lr_test(fit)):
        assert (test.statistic, test.df) == (pytest.approx(2 * (fit.llf - small.llf)), 3)
    assert (fit.lr_test().statistic, fit.lr_test().df) == (
        pytest.approx(2 * (fit.llf - null.llf)),
        4,
    )
    assert fit.lr_test("x").statistic == pytest.approx(2 * (fit.llf - tobit("y ~ g", d).llf))


@pytest.mark.parametrize(("censored", "j"), [("c", 3), ("a", 0), ("a", 2)])
def test_the_bound_is_where_the_profile_has_fallen_to_alpha_times_its_peak(censored, j):
    d = sample(censored)
    fit = tobit("y ~ x + g", d)
    X, bound = fit.design.X, next(filter(np.isfinite, fit.conf_int(0.1).iloc[j]))

    def loss(v):
        law = stats.norm(X @ np.insert(v[:-1], j, bound), np.exp(v[-1]))
        return -np.select(
            [d.y == 1, d.y == 3], [law.logcdf(1), law.logsf(3)], law.logpdf(d.y)
        ).sum()

    fall = fit.llf + optimize.minimize(loss, np.zeros(5)).fun
    assert np.exp(-fall) == pytest.approx(0.1, rel=1e-5)


def test_a_level_within_one_cluster_has_a_wider_bound():
    bounds = [
        tobit("y ~ x + g", sample().assign(site=lambda d: d.site.mask(d.g == "c", -1)), **options)
        .conf_int()
        .conf_high["g[T.c]"]
        for options in ({}, {"cluster": "site"})
    ]
    assert bounds[0] < 0 < bounds[1]


@pytest.mark.parametrize(("dist", "latent"), [("gaussian", -INF), ("lognormal", 0)])
def test_predictions_take_their_limits(dist, latent):
    fit, new = tobit("y ~ g * x", sample(), dist=dist), {"g": ["c", "c"], "x": [2, 9]}
    limits = {"linear": -INF, "latent": latent, "observed": 1, "uncensored": 1, "probability": 0}
    for kind, limit in limits.items():
        table = fit.predict(new, kind, interval="confidence")
        assert_array_equal(table, [[limit, NAN, NAN, NAN], [NAN] * 4])


def test_effects():
    d = sample()
    fit, rest = tobit("y ~ x + g", d), remaining("y ~ x + g", d[d.g != "c"])
    effects = fit.marginal_effects()
    columns = ["estimate", "std_error"]
    assert_allclose(effects.loc["x", columns], 0.75 * rest.marginal_effects().loc["x", columns])
    assert_frame_equal(effects.iloc[[1, 3]], rest.marginal_effects(at=d.assign(g="a")).iloc[1:])
    fall = 1 - rest.predict(d.assign(g="a"), "observed").mean()
    assert_allclose(effects.loc["g[T.c]", columns], [fall, NAN])
    assert_allclose(fit.marginal_effects("latent")[columns], fit.tidy()[columns][1:])
    with pytest.raises(rc.NoEstimateError, match="not finite at the means"):
        fit.marginal_effects(at="mean")


def test_moment_tests_bootstrap_and_pickle():
    d = sample()
    fit, rest = tobit("y ~ x + g", d), remaining("y ~ x + g", d[d.g != "c"])
    assert fit.normality_test().statistic == pytest.approx(rest.normality_test().statistic)
    assert fit.heteroscedasticity_test().outcome == rest.heteroscedasticity_test().outcome
    assert_allclose(rc.bootstrap(fit, 60).bse, fit.bse, rtol=0.4)
    assert str(pickle.loads(pickle.dumps(fit)).summary()) == str(fit.summary())


def test_separation_that_leaves_no_scale_has_no_estimate():
    d = pd.DataFrame({"g": list("aaabbb"), "y": [1, 1, 1, 2, 2, 2.0]})
    with pytest.raises(rc.NoEstimateError, match=r"g = 'a' .* perfect fit"):
        rc.tobit("y ~ g", d, left=1)
    with pytest.raises(rc.NoEstimateError, match="nothing else to estimate"):
        rc.intreg(X=np.arange(6.0), y=(d.y.mask(d.y == 1), d.y.mask(d.y == 2)))


def test_analytes_with_small_groups_all_fit():
    rng, g, infinite = np.random.default_rng(1), np.repeat(list("abcde"), 5), 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rc.DataWarning)
        for _ in range(30):
            y = np.exp(np.repeat(rng.normal(size=5), 5) + rng.normal(size=25))
            fit = rc.tobit("y ~ g", {"g": g, "y": y}, left=np.median(y), dist="lognormal")
            is_censored = (y <= np.median(y)).reshape(5, 5).all(axis=1)
            assert_array_equal(fit.fittedvalues == 0, np.repeat(is_censored, 5))
            assert fit.lr_test().df == 4
            infinite += is_censored.any()
    assert infinite > 5

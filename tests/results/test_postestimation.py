"""Expressions, tests of terms and of the scale, contrasts and ratios."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pyrobcens as rc
from pyrobcens.inference.multiplicity import adjusted_critical_value, adjusted_p

FITS = {
    "ols": rc.ols,
    "robust": lambda f, d: rc.ols(f, d, cov="robust"),
    "m": rc.m,
    "tobit": lambda f, d: rc.tobit(f, d, left=1.2),
}


@pytest.fixture(scope="module")
def df():
    rng = np.random.default_rng(5)
    n = 120
    d = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(1, 3, n)})
    d = d.assign(g=rng.choice(list("abc"), n), h=rng.choice(["p", "q"], n))
    return d.assign(y=np.exp(0.5 + 0.2 * d.x * (d.g == "b") + 0.3 * rng.normal(size=n)))


def reordered(d):
    return d.assign(g=pd.Categorical(d.g, list("cab")), h=pd.Categorical(d.h, ["q", "p"]))


def without_a_cell(d):
    return d[(d.g != "a") | (d.h != "q")]


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("terms", ["g * h + x", "g * h * x", "0 + g + h", "g / x + h"])
def test_a_term_test_does_not_depend_on_the_order_of_levels(df, name, terms):
    fit, other = (FITS[name](f"y ~ {terms}", d) for d in (df, reordered(df)))
    table = fit.anova()
    assert_allclose(table, other.anova(), rtol=1e-5)
    assert_allclose([fit.wald_test(term).pvalue for term in table.index], table.p_value)


@pytest.mark.filterwarnings("ignore::pyrobcens.CollinearityWarning")
@pytest.mark.parametrize("rows", [lambda d: d, without_a_cell])
def test_type_two_compares_the_models_without_the_interaction(df, rows):
    for d in (rows(df), reordered(rows(df))):
        full, *smaller = (rc.ols(f"y ~ {t}", d) for t in ("g * h", "g + h", "h"))
        rise = np.diff([(fit.resid**2).sum() for fit in smaller]).item()
        assert full.anova().statistic["g"] == pytest.approx(rise / 2 / full.scale**2)
        assert full.wald_test("h:g").statistic == pytest.approx(full.anova().statistic["g:h"])


def test_ratio_and_deviance_tests_of_a_term_leave_its_interactions_out(df):
    fit, main, rest = (FITS["tobit"](f"y ~ {t}", df) for t in ("g * h", "g + h", "h"))
    assert fit.lr_test("g").statistic == pytest.approx(2 * (main.llf - rest.llf))
    first, second = (rc.m("y ~ g * h", d).deviance_test("g").pvalue for d in (df, reordered(df)))
    assert first == pytest.approx(second, rel=1e-4)


def test_an_equation_tests_one_coefficient_of_a_term(df):
    fit = rc.ols("y ~ x * g", df)
    assert fit.wald_test("x = 0").pvalue == pytest.approx(fit.pvalues["x"])
    assert fit.wald_test("x = -1").pvalue == fit.wald_test("x", -1).pvalue


def test_expressions_follow_the_delta_method(df):
    fit = rc.tobit("y ~ x * g + log(z)", df, left=1.2, small_sample=False)
    b, V = np.append(fit.params, np.log(fit.scale)), fit.cov_params(full=True)

    def f(b):
        b = dict(zip(V.index, b, strict=True))
        ratio = -b["x:g[T.b]"] / np.exp(b["log(sigma)"])
        return ratio + stats.norm.cdf(b["log(z)"]) * b["x"] ** 2 - 2 ** b["Intercept"]

    g = np.array([f(b + h) - f(b - h) for h in 1e-6 * np.eye(len(b))]) / 2e-6
    for name in ("`x:g[T.b]`", "x:g[T.b]", "g[T.b]:x"):
        found = fit.estimate(f"-{name} / sigma + pnorm(log(z)) * x^2 - 2**(Intercept)")
        assert_allclose(found.iloc[0, :2], [f(b), np.sqrt(g @ V @ g)], rtol=1e-7)
    assert_allclose(fit.estimate(list(fit.params.index)), fit.tidy())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("xx / 2", "no coefficient 'xx'. Did you mean 'x'"),
        ("g + 1", "several coefficients"),
        ("x = 1", "estimate a - b"),
        ("x +", "ends too soon"),
        ("", "ends too soon"),
        ("mean(x)", "nor one of these functions"),
        ("x > 0", "use \\+ - "),
        ("x / 0", "not a finite number"),
        (3, "is text"),
    ],
)
def test_a_bad_expression_is_explained(df, text, message):
    with pytest.raises(rc.DataError, match=message):
        rc.ols("y ~ x + g", df).estimate(text)


def test_what_depends_on_sigma_has_the_limits_of_its_pivot(df):
    fit, ends = rc.tobit("y ~ x", df[:25], left=1.2, dist="lognormal"), ["conf_low", "conf_high"]
    assert_allclose(fit.estimate("sigma")[ends], fit.tidy_scale()[ends])
    mean = fit.predict({"x": 1}, interval="confidence")[ends]
    assert_allclose(fit.estimate("exp(Intercept + x + sigma^2 / 2)")[ends], mean)
    assert_allclose(fit.average_predictions("latent", {"x": 1})[ends], mean)
    for end in fit.tidy_scale()[ends].iloc[0]:
        for hypothesis in (f"sigma = {end}", f"log(sigma) = {np.log(end)}"):
            assert fit.wald_test(hypothesis).pvalue == pytest.approx(0.05, rel=1e-5)
        assert fit.estimate(f"sigma - {end}").p_value.item() == pytest.approx(0.05, rel=1e-5)


def test_the_sigma_of_least_squares_is_chi(df):
    fit = rc.ols("y ~ x", df[:12])
    exact = fit.scale * np.sqrt(10 / stats.chi2(10).ppf([0.975, 0.025]))
    assert_allclose(fit.estimate("sigma").iloc[0, 4:], exact)
    with pytest.warns(rc.DataWarning, match="no standard error for sigma"):
        assert np.isnan(rc.m("y ~ x", df).estimate("x / sigma").std_error.item())


def test_wald_tests_name_the_scale_equation(df):
    fit = rc.tobit("y ~ x", df, left=1.2, scale_formula="~ z + g")
    expected = fit.tidy_scale().p_value["z"]
    assert fit.wald_test("log(sigma): z").pvalue == pytest.approx(expected)
    assert fit.estimate("`log(sigma): z`").p_value.item() == pytest.approx(expected)
    assert [fit.wald_test(h).df for h in ("log(sigma): g", "scale", ["x", "scale"])] == [2, 3, 4]


def test_contrasts_of_one_factor_are_tukeys(df):
    table = rc.ols("y ~ g", df).contrasts("g")
    expected, pairs = stats.tukey_hsd(*(y for _, y in df.groupby("g").y)), np.triu_indices(3, 1)
    assert table.index.tolist() == ["a - b", "a - c", "b - c"]
    assert_allclose(table.p_value, expected.pvalue[pairs], rtol=1e-7)
    assert_allclose(table.conf_low, expected.confidence_interval().low[pairs], rtol=1e-7)


@pytest.mark.parametrize("k", [3, 50])
@pytest.mark.parametrize("df", [1.0, 4.5, 300.0, np.inf])
def test_the_studentised_range(k, df):
    t, each = np.array([0.3, 2.0, 4.0]), np.full(3, df)
    expected = stats.studentized_range.sf(t * 2**0.5, k, df)
    assert_allclose(adjusted_p(t, each, k, "tukey"), expected, rtol=1e-6)
    for method in ("tukey", "sidak", "bonferroni", "none"):
        critical = adjusted_critical_value(0.05, each, k, method)
        assert_allclose(adjusted_p(critical, each, k, method), 0.05, rtol=1e-6)


@pytest.mark.parametrize("name", FITS)
def test_contrasts_average_other_factors_equally(df, name):
    fit = FITS[name]("y ~ g * h + g * x", df)
    within = fit.contrasts("g", by="h", at={"x": df.x.mean()}).estimate
    assert_allclose(fit.contrasts("g").estimate, within.groupby("contrast").mean())
    other = FITS[name]("y ~ g * h + g * x", reordered(df)).contrasts("g")
    assert_allclose(other.loc["a - b"], fit.contrasts("g").loc["a - b"], rtol=1e-5)
    assert len(fit.contrasts("g:h")) == 15


def test_an_empty_cell_leaves_only_what_is_estimable(df):
    with pytest.warns(rc.CollinearityWarning):
        fit = rc.ols("y ~ g * h", without_a_cell(df))
    with pytest.warns(rc.DataWarning, match="no fitted row has"):
        assert fit.contrasts("g").estimate.isna().tolist() == [True, True, False]
    with pytest.warns(rc.DataWarning, match="no fitted row has"):
        effects = fit.marginal_effects(variables="h", by="g")
    assert effects.estimate.isna().tolist() == [True, False, False]


def test_a_wholly_censored_level_has_no_wald_test(df):
    with pytest.warns(rc.DataWarning, match="censored on one side"):
        fit = rc.tobit("y ~ g + x", df.assign(y=df.y.mask(df.g == "a", 1)), left=1.2)
    assert fit.contrasts("g").estimate.iloc[:2].tolist() == [-np.inf, -np.inf]
    assert fit.contrasts("g").p_value.notna().tolist() == [False, False, True]
    assert fit.estimate("exp(Intercept)").estimate.item() == 0
    assert np.isfinite(fit.estimate("g[T.b] - g[T.c]")).all(axis=None)
    with pytest.warns(rc.DataWarning, match="'g' has no test"):
        assert fit.anova().p_value.isna().tolist() == [True, False]


def test_ratios(df):
    fit = rc.tobit("y ~ g", df, left=1.2, dist="lognormal")
    table, ratios = fit.tidy(), fit.tidy(exponentiate=True)
    assert_allclose(ratios[["estimate", "conf_low"]], np.exp(table[["estimate", "conf_low"]]))
    assert_allclose(ratios.std_error, ratios.estimate * table.std_error)
    assert_allclose(ratios.p_value, table.p_value)
    pairs = fit.contrasts("g", exponentiate=True)
    assert pairs.estimate["a / b"] == pytest.approx(1 / ratios.estimate["g[T.b]"])
    natural, common = (rc.ols(f"{f}(y) ~ g", df).tidy(exponentiate=True) for f in ("log", "log10"))
    assert_allclose(natural, common)
    with pytest.raises(rc.DataError, match="on a log scale"):
        rc.ols("y ~ g", df).tidy(exponentiate=True)


@pytest.mark.filterwarnings("ignore::pyrobcens.CollinearityWarning")
@pytest.mark.parametrize("rows", [lambda d: d, without_a_cell])
@pytest.mark.parametrize(("origin", "unit"), [(2000, 1), (1.6e9, 1e7), (0, 1e-9)])
def test_term_tests_do_not_depend_on_units(df, rows, origin, unit):
    moved = reordered(df).assign(x=origin + unit * df.x)
    assert_allclose(*(rc.ols("y ~ x * g * h", rows(d)).anova() for d in (df, moved)), rtol=1e-6)

"""A formula means what it would in R, or is refused. The conformance suite asks R itself."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import pyrobcens as rc
from tests.data import generated

pytestmark = pytest.mark.filterwarnings("ignore::pyrobcens.CollinearityWarning")


@pytest.fixture
def d():
    return generated.frame(gaps=False).astype({"a": bool, "b": bool})


def column(term, data):
    return rc.ols(f"y ~ {term}", data).design.X[:, 1]


@pytest.mark.parametrize(
    ("response", "value"),
    [
        ("y - p", lambda d: d.y - d.p),
        ("y + p", lambda d: d.y + d.p),
        ("y/100", lambda d: d.y / 100),
        ("y*2", lambda d: d.y * 2),
        ("-y", lambda d: -d.y),
        ("y^2", lambda d: d.y**2),
        ("y > 0", lambda d: d.y > 0),
        ("log(p) - 1", lambda d: np.log(d.p) - 1),
        ('g == "u"', lambda d: d.g == "u"),
        ("as.numeric(o)", lambda d: d.o.cat.codes + 1),
    ],
)
def test_the_response_is_arithmetic(d, response, value):
    design = rc.ols(f"{response} ~ x", d).design
    assert design.response == response
    assert_allclose(design.y, value(d).astype(float))


def test_a_plus_separates_only_the_ends_of_an_interval(d):
    d = d.assign(low=np.floor(d.y), high=np.ceil(d.y))
    shifted = rc.intreg("(low - 1) + (high - 1) ~ x", d)
    assert_allclose(shifted.params, rc.intreg("low + high ~ x", d).params - [1, 0], atol=1e-8)
    with pytest.raises(rc.DataError):
        rc.intreg("low + high - 1 ~ x", d)


@pytest.mark.parametrize(
    ("term", "value"),
    [
        ("I(a + b)", lambda d: 1 * d.a + 1 * d.b),
        ("I(-a - b)", lambda d: -1 * d.a - 1 * d.b),
        ("np.add(a, x > 0)", lambda d: 1 * d.a + 1 * (d.x > 0)),
        ("I(k > 1 & b)", lambda d: (d.k > 1) & d.b),
        ("I(a | b & !k == 0)", lambda d: d.a | (d.b & (d.k != 0))),
        ("I(~a & b)", lambda d: ~d.a & d.b),
        ("I(-k^2)", lambda d: -(d.k**2)),
        ("I(2 * k %% 3)", lambda d: 2 * (d.k % 3)),
        ("I(2 * k % 3)", lambda d: 2 * d.k % 3),
        ("I(k %in% 1:3)", lambda d: d.k.isin([1, 3])),
        ("I(a == T)", lambda d: d.a),
        ('I(o > "low")', lambda d: d.o != "low"),
        ("exp10(x)", lambda d: 10**d.x),
        ("np.where(g.isin(['u']), x, 0)", lambda d: d.x * (d.g == "u")),
        ("I(x // 1 + k % 2)", lambda d: d.x // 1 + d.k % 2),
        ("np.select([x < 0, a], [1, 2], 3)", lambda d: np.select([d.x < 0, d.a], [1, 2], 3)),
        ("C(o.str[:1], 'l')", lambda d: d.o == "high"),
        ("x.clip(lower=0)", lambda d: d.x.clip(lower=0)),
        ("g.map({'u': 1, 'v': 2, 'w': 2}).astype(float)", lambda d: 2 - (d.g == "u")),
    ],
)
def test_operators_and_methods(d, term, value):
    assert_allclose(column(term, d), value(d).astype(float))


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ I(0 < x < 1)", "cannot be chained"),
        ("y ~ I(a && b)", "write & or |"),
        ("y ~ I(k == c(0, 1))", "%in%"),
        ("y ~ I(x * (k = 1))", "to compare"),
        ("y ~ I(g > 'u')", "ordered factor"),
        ("y ~ I(o > 'middle')", "not one of the levels"),
        ("y ~ log(g)", "not a number"),
        ("y ~ as.numeric(as.character(g))", "not a number"),
        ("y ~ ifelse(a, g, 'z')", "as.character"),
        ("y ~ relevel(factor(k), ref=10)", "in quotes"),
        ("y ~ cut(x, c(0, 1, 9))", "none of its levels"),
        ("y ~ sqrt(x)", "undefined in"),
        ("y ~ sqrt(p, x)", "too many arguments"),
        ("y ~ I(x - x[1])", "count rows differently"),
        ("y ~ lag(x)", "no function 'lag'"),
        ("Surv(y, x > 0) ~ x", "right_censored="),
        ("y ~ x + cluster(x)", "Pass cluster="),
        ("y ~ mean(x)", "one value for each row"),
        ("y ~ ns(pmax(x, 0), 5)", "tied at one end"),
        ("y ~ 2 * x", r"inside I\(\)"),
        ("y ~ x > 0", r"inside I\(\)"),
        ("y ~ x +", "ends too soon"),
        ("y ~ x p", "backticks"),
        ("y ~ y + x", "also a predictor"),
    ],
)
def test_refusals_name_their_cause(d, formula, cause):
    with pytest.raises(rc.DataError, match=cause):
        rc.ols(formula, d)


def test_a_row_is_dropped_only_if_the_expression_is_missing():
    d = generated.frame(gaps=True).dropna(subset="y")
    fit = rc.ols("y ~ is.na(x) + ifelse(is.na(x), 0, x) + I(a | b)", d)
    assert_array_equal(fit.resid.index, d.index[(d.a | d.b).notna()])
    assert_allclose(fit.predict(d).dropna(), fit.fittedvalues)
    for term in ("np.where(x > 0, 1, 0)", "x.between(0, 1)", "I(x - np.median(x))"):
        assert rc.ols(f"y ~ {term}", d).nobs == d.x.count()


def test_a_lag_is_taken_before_incomplete_rows_are_dropped(d):
    d.loc[7, "y"] = np.nan
    assert_array_equal(column("x.shift(1)", d), d.x.shift(1).drop([0, 7]))


REMEMBERED = [
    *["I(x - x.mean())", "I(x / np.std(x))", "I(center(x) * (center(x) > 0))", "cr(x, df=3)"],
    *[
        "I(x > x.quantile(0.3))",
        "k.astype('category').cat.codes",
        "I(p / len(p))",
        "standardize(x)",
    ],
]
ACROSS_ROWS = [
    *generated.ACROSS_ROWS,
    *["x.rank()", "np.sort(x)", "x.diff()", "x.rolling(3).mean()", "p.cummax()", "k.isin(k + 1)"],
    *["I(p - p.groupby(k).transform('mean'))", "np.cumsum(k)", "scale(rank(p))"],
]
terms = st.one_of(
    st.sampled_from(generated.R_TERMS + REMEMBERED), generated.expressions.map("I({})".format)
)


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(terms, st.sampled_from("+:*"), terms, st.booleans(), st.data())
def test_predicting_fitted_rows_returns_their_fitted_values(first, sign, second, gaps, draws):
    data = generated.frame(gaps)
    try:
        fit = rc.ols(f"y ~ {first} {sign} {second}", data)
    except rc.DataError as error:
        causes = ("undefined", "infinite", "complete rows", "observations", "no columns")
        assert any(cause in str(error) for cause in causes)  # noqa: PT017
        return
    rows = draws.draw(st.lists(st.sampled_from(list(fit.resid.index)), min_size=1, max_size=3))
    assert_allclose(fit.predict(data.loc[rows]), fit.fittedvalues.loc[rows], atol=1e-7)


@pytest.mark.parametrize("term", generated.R_TERMS + REMEMBERED)
def test_one_new_row_knows_what_the_fit_learnt(d, term):
    fit = pickle.loads(pickle.dumps(rc.ols(f"y ~ {term}", d)))
    row = fit.resid.index[4]
    alone = {name: [d.loc[row, name]] for name in d}  # without the categories and their order
    assert_allclose(fit.predict(alone), fit.fittedvalues[row])
    assert fit.predict({name: [None] for name in d}).isna().all() or "na" in term


@pytest.mark.parametrize("term", ACROSS_ROWS)
def test_what_depends_on_other_rows_is_not_relearnt(d, term):
    fit = rc.tobit(f"y ~ {term}", d, left=-1)
    for call in (lambda: fit.predict(d), fit.marginal_effects):
        with pytest.raises(rc.DataError, match="depends on the other rows"):
            call()


def test_splines_extend_past_their_range(d):
    far = {"x": d.x.max() + np.arange(5.0)}
    for term, degree in (("bs(x, df=5)", 3), ("ns(x, df=3)", 1)):
        predicted = rc.ols(f"y ~ {term}", d).predict(far)
        assert_allclose(np.diff(predicted, degree + 1), 0, atol=1e-8)
        assert np.diff(predicted, degree).all()


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, pl.from_pandas, lambda d: d.astype({"t": object})]
)
def test_times_keep_their_zone(convert):
    t = pd.to_datetime(["2020-01-01", "2020-06-01", "2021-01-01", "2021-06-01"] * 3)
    d = pd.DataFrame({"t": t.tz_localize("Europe/Berlin"), "y": np.arange(12.0) ** 2})
    fit = rc.ols("y ~ C(t.dt.year) + I(t >= '2021-06-01')", convert(d))
    assert_array_equal(fit.design.X[:4, 1:], [[0, 0], [0, 0], [1, 0], [1, 1]])
    assert_allclose(fit.predict(d.assign(t=d.t.dt.tz_convert("UTC"))), fit.fittedvalues)
    with pytest.raises(rc.DataError, match="time zone Europe/Berlin"):
        fit.predict(d.assign(t=t))


@pytest.mark.parametrize(
    "bands", [["<=20", "20-40", ">40"], ["0", "1", "2+"], ["<5", ">=5"], ["1", "2", ">2"]]
)
def test_bands_are_a_factor(d, bands):
    assert len(rc.ols("y ~ v", d.assign(v=np.resize(bands, len(d)))).params) == len(bands)


def test_measurements_with_a_limit_are_no_factor(d):
    with pytest.raises(rc.DataError, match="should hold numbers"):
        rc.ols("y ~ v", d.assign(v=np.resize(["<0.5", "0.7", "1.2", "3"], len(d))))


def effect(term, d, name):
    return rc.tobit(f"y ~ x + {term}", d, left=-1).marginal_effects(kind="latent").estimate[name]


def test_effects_beside_edges_and_jumps(d):
    d["k"] = d.k.clip(0)
    slope = rc.tobit("y ~ x + I(k * (k > 1))", d, left=-1).params.iloc[2]
    assert effect("I(k * (k > 1))", d, "k") == pytest.approx(slope * (d.k > 1).mean())
    slope = rc.tobit("y ~ x + I(k^1.5)", d, left=-1).params.iloc[2]
    assert effect("I(k^1.5)", d, "k") == pytest.approx(slope * 1.5 * np.sqrt(d.k).mean(), rel=2e-3)
    assert effect("bs(p, df=3)", d, "p") == pytest.approx(effect("poly(p, 3)", d, "p"))
    for term in ("sqrt(k)", "floor(k / 3)", "ifelse(k > 1, 1, 0)"):  # no derivative
        with pytest.warns(rc.DataWarning, match="no derivative in 'k'"):
            assert np.isnan([effect(term, d, name) for name in "kx"]).tolist() == [True, False]


def test_effects_of_a_recoded_factor_are_its_coefficients(d):
    for term in ("relevel(factor(k), '3')", "factor(g, labels=c('A', 'B', 'C'))", "o"):
        fit = rc.tobit(f"y ~ {term}", d, left=-1)
        for at in ("average", d.head(1)):
            assert_allclose(fit.marginal_effects(kind="latent", at=at).estimate, fit.params[1:])


def test_a_term_is_known_by_any_spelling_of_its_name(d):
    fit = rc.tobit("y ~ x*g + I(x^2) + I(p == 1 | k==0)", d, left=-1)
    assert "I(x^2)" in list(fit.params.index)
    assert fit.params["I(x ** 2)"] == fit.params["I(x^2)"] == fit.tidy().loc["I(x**2)", "estimate"]
    assert "I(x * 0.001)" in rc.ols("y ~ I(x*1e-3)", d).params
    assert fit.params["g[T.u]:x"] == fit.params["x:g[T.u]"]
    assert fit.wald_test("g:x").statistic == fit.wald_test("x:g").statistic
    assert fit.lr_test(["x", "I( x**2 )"]).df == 2
    assert fit.wald_test("I(p==1|k==0) = 2e-1 * I(x ** 2), g[T.u]:x").df == 2
    with pytest.raises(rc.DataError, match=r"no coefficient 'I\(x\^3\)'"):
        fit.wald_test("x = I(x^3)")
    with pytest.raises(rc.DataError, match="'g' has several coefficients"):
        fit.wald_test("g = x")


def test_chained_equalities_are_all_tested(d):
    fit = rc.ols("y ~ x + p + k", d)
    assert fit.wald_test("x = p = k").statistic == fit.wald_test(["x = p", "p = k"]).statistic
    assert fit.wald_test("x = p = k = 0").statistic == pytest.approx(fit.wald_test().statistic)


def test_the_design_knows_its_factors_and_their_cells(d):
    design = rc.ols("y ~ x + C(k) + g * a + I(p > 1)", d).design
    rows = np.arange(len(d))[::-1][:50]
    factors = {f.name: np.array(f.levels)[f.codes] for f in design.take(rows).factors}
    d = d.iloc[rows]
    cells = d.g.astype(str) + ":" + d.a.astype(int).astype(str)
    expected = {"k": d.k, "g": d.g, "a": d.a, "I(p > 1)": d.p > 1, "g:a": cells}
    assert list(factors) == list(expected)
    for name, values in expected.items():
        assert_array_equal(factors[name], values)
    assert [f.name for f in rc.ols(X=np.c_[d.x, d.a], y=d.y).design.factors] == ["x2"]


def test_rows_that_lack_a_level_lose_its_column_on_request(d):
    design, rows = rc.ols("y ~ x + g", d).design, np.flatnonzero(d.g != "u")
    assert design.take(rows, drop_lost=True).names == ("Intercept", "x", "g[T.v]")
    with pytest.raises(rc.NoEstimateError, match=r"g\[T.u\]"):
        design.take(rows)


@pytest.mark.parametrize("twin", ["u.", "\uff55"])
def test_levels_that_look_alike_are_refused(d, twin):
    with pytest.raises(rc.DataError, match="differ only in"):
        rc.ols("y ~ v", d.assign(v=np.resize(["u", twin, "w"], len(d))))


def test_an_empty_column_is_named_as_the_cause(d):
    with pytest.raises(rc.DataError, match="'g' has no values"):
        rc.ols("y ~ I(g == 'u')", d.assign(g=np.nan))

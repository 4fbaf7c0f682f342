"""Formulas give formulaic's matrices, with its traps closed."""

import pickle

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

import pyrobcens as rc


@pytest.fixture
def df():
    rng = np.random.default_rng(1)
    n = 80
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "z": rng.lognormal(size=n),
            "k": rng.integers(1, 5, n),
            "g": rng.choice(["a", "b", "c"], n),
            "h": rng.choice(["u", "v"], n),
            "flag": rng.random(n) < 0.5,
        }
    )
    return frame.assign(y=1 + frame.x + (frame.g == "b") + rng.normal(size=n))


@pytest.mark.parametrize(
    "rhs",
    [
        "x + z",
        "0 + g + x",
        "g * h",
        "g:h + x",
        "x:g + flag",
        "g / x",
        "(x + z + h) ** 2",
        "C(k) + np.log(z) + I(x ** 2)",
        "C(g, contr.sum) * x",
        "C(g, Treatment('b')) + C(k, contr.helmert)",
        "C(g, levels=['c', 'a', 'b'])",
        "poly(x, 3) + scale(z)",
        "bs(x, df=4):h",
        "I(g == 'a') + C(flag) + {x * z}",
    ],
)
def test_matrix_and_names_are_formulaics(df, rhs):
    expected = formulaic.model_matrix(rhs, df)
    fit = rc.ols(f"y ~ {rhs}", df)
    assert list(fit.params.index) == list(expected.columns)
    assert_allclose(fit.design.X, expected.to_numpy(float), atol=1e-14)
    restored = pickle.loads(pickle.dumps(fit))
    assert_allclose(restored.predict(df.iloc[3:5]), fit.fittedvalues.iloc[3:5])


def test_caret_is_a_power_with_the_precedence_of_one(df):
    fit = rc.ols("y ~ I(k^2) + I((x + 1)^2 + 1)", df)
    assert_allclose(fit.design.X[:, 1:], np.c_[df.k**2, (df.x + 1) ** 2 + 1])


def test_small_integers_do_not_overflow(df):
    df["age"] = (df.k * 20).astype("int8")
    assert_allclose(rc.ols("y ~ I(age**2)", df).design.X[:, 1], (df.k * 20) ** 2)


def test_incomplete_rows_go_by_position_once_the_expressions_are_computed(df):
    df = df.assign(w=1.0 + df.k, c=df.k.astype(float)).set_axis([0, 1] * 40)
    for row, column in enumerate(["x", "y", "g", "w", "c"]):
        df.iloc[row, df.columns.get_loc(column)] = np.nan
    options = {"weights": "w", "weight_type": "sampling", "cluster": "c"}
    fit = rc.ols("scale(y) ~ scale(x) + g", df, **options)
    scaled = df.assign(**{k: (df[k] - df[k].mean()) / df[k].std() for k in "xy"})
    assert_allclose(fit.tidy(), rc.ols("y ~ x + g", scaled.dropna(), **options).tidy())
    assert "75 used, 5 dropped" in str(fit.summary())


def test_unused_categories_give_no_columns_and_order_is_kept(df):
    df["g"] = pd.Categorical(df.g, ["z", "c", "b", "a"])
    assert list(rc.ols("y ~ g", df).params.index) == ["Intercept", "g[T.b]", "g[T.a]"]


def test_factor_and_offset(df):
    fit = rc.ols("y ~ factor(k) + offset(log(z))", df, offset="x")
    moved = rc.ols("I(y - log(z) - x) ~ C(k)", df)
    assert_allclose(fit.params, moved.params)
    assert_allclose(fit.predict(df), moved.predict(df) + np.log(df.z) + df.x)


def test_prediction_refuses_unseen_levels_and_keeps_incomplete_rows(df):
    fit = rc.ols("y ~ x + g + C(k)", df)
    new = df.iloc[:3].set_axis(list("pqr"))
    assert fit.predict(new.assign(x=[0, np.nan, 1])).isna().tolist() == [False, True, False]
    with pytest.raises(rc.DataError, match=r"'d' in row q"):
        fit.predict(new.assign(g=["a", "d", "a"]))
    with pytest.raises(rc.DataError, match=r"C\(k\).*9"):
        fit.predict(new.assign(k=9))


@pytest.mark.parametrize("name", ["air flow", "Air.Flow", "a^b", "import os; 1/0", "class", "log"])
def test_odd_names_stay_data(df, name):
    odd = df.rename(columns={"z": name})
    fit = rc.ols(f"y ~ `{name}` + log(`{name}`)", odd)
    assert_allclose(fit.params, rc.ols("y ~ z + log(z)", df).params)


def test_dotted_names_need_no_quotes(df):
    odd = df.rename(columns={"z": "Air.Flow", "y": "Acid.Conc."})
    fit = rc.ols("Acid.Conc. ~ Air.Flow + log(Air.Flow)", odd)
    assert_allclose(fit.params, rc.ols("y ~ z + log(z)", df).params)


def test_dot_leaves_out_the_response_and_columns_named_by_options(df):
    fit = rc.ols("log(z) ~ .", df[["z", "x", "k", "g"]], weights="k", weight_type="frequency")
    assert list(fit.params.index) == ["Intercept", "x", "g[T.b]", "g[T.c]"]


def test_arrays_equal_the_formula(df):
    expected = rc.ols("y ~ x + z", df)
    fit = rc.ols(X=np.c_[df.x, df.z], y=df.y.tolist())
    assert list(fit.params.index) == ["Intercept", "x1", "x2"]
    assert_allclose(fit.tidy(), expected.tidy())
    assert_allclose(fit.predict([df.x[0], df.z[0]]), expected.fittedvalues[:1])
    assert_series_equal(rc.ols(X=df[["x", "z"]], y=df.y).params, expected.params)
    assert list(rc.ols(X=df.x, y=df.y, intercept=False).params.index) == ["x"]


def test_result_is_cut_off_from_the_callers_data(df):
    X, y = np.asfortranarray(df[["x", "z"]].to_numpy().copy()), df.y.to_numpy().copy()
    before = df.copy()
    fits = [rc.ols(X=X, y=y), rc.ols("y ~ log(z) + x", df)]
    assert_frame_equal(df, before)
    expected = [fit.resid for fit in fits]
    X[:], y[:], df.loc[:, "x"] = 0, 0, 0.0
    for fit, resid in zip(fits, expected, strict=True):
        params = fit.params
        params.iloc[0] = 99
        assert fit.params.iloc[0] != 99
        assert_series_equal(fit.resid, resid)
        with pytest.raises(AttributeError):
            fit.scale = 1


def test_collinear_and_constant_columns_are_named_and_left_out(df):
    df = df.assign(x2=2 * df.x + 1, five=5.0)
    with pytest.warns(rc.CollinearityWarning, match=r"'x2' \(a combination of 'x'\), 'five'"):
        fit = rc.ols("y ~ x + x2 + five + g", df)
    base = rc.ols("y ~ x + g", df)
    assert_frame_equal(fit.tidy(), base.tidy())
    assert_series_equal(fit.predict(df), base.predict(df))
    assert "x2" in str(fit.summary())


def test_nearly_equal_columns_are_fitted_with_a_warning(df):
    with pytest.warns(rc.CollinearityWarning, match="nearly collinear"):
        fit = rc.ols("y ~ x + I(x + 1e-6 * z)", df)
    assert_allclose(fit.fittedvalues, rc.ols("y ~ x + z", df).fittedvalues, atol=1e-8)


def test_cubic_in_the_year_keeps_its_digits(df):
    df["year"] = np.arange(80) % 31 + 1990
    fit = rc.ols("y ~ year + I(year^2) + I(year^3)", df)
    stable = rc.ols("y ~ poly(year, 3)", df)
    assert_allclose(
        fit.predict(df, interval="confidence"), stable.predict(df, interval="confidence"), rtol=1e-7
    )
    assert fit.wald_test().statistic == pytest.approx(stable.wald_test().statistic, rel=1e-7)

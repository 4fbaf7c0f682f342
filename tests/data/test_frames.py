"""Polars and Arrow frames, every dtype, Stata files and row labels: all give the plain fit."""

import datetime as dt
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal, assert_index_equal, assert_series_equal

import pyrobcens as rc

N = 60
HOLES = [3, 17]
LEVELS = ["low", "mid", "high"]
LIBRARIES = {
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "chunked arrow": lambda d: pa.concat_tables([pa.table(d).slice(0, 7), pa.table(d).slice(7)]),
    "nullable": lambda d: d.convert_dtypes(),
    "arrow-backed": lambda d: pa.table(d).to_pandas(types_mapper=pd.ArrowDtype),
    "dict": lambda d: d.to_dict("list"),
}
library = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)


@pytest.fixture
def df():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"x": rng.normal(size=N).round(2), "k": rng.integers(1, 5, N)})
    d["g"], d["b"] = rng.choice(LEVELS, N), rng.random(N) < 0.5
    d["y"] = (1 + d.x + 0.3 * d.k + (d.g == "high") + d.b + rng.normal(size=N)).round(2)
    d["limit"], d["shift"] = rng.choice([1.0, 1.5], N), rng.normal(size=N) / 10
    d["school"] = [f"s{i % 12}" for i in range(N)]
    d["flag"] = d.y <= d.limit
    d["lab"] = np.where(d.flag, "<" + d.limit.astype(str), d.y.astype(str))
    d.loc[5, "x"], d.loc[9, "g"], d.loc[11, "lab"] = np.nan, None, None
    return d


def same(fit, expected, tolerance=1e-10):
    assert_frame_equal(fit.tidy(), expected.tidy(), rtol=tolerance, atol=tolerance)
    assert_index_equal(fit.resid.index, expected.resid.index, exact=False)


@library
@pytest.mark.parametrize(
    ("estimator", "formula", "options"),
    [
        ("tobit", "y ~ x * g + C(k) + b", {"left": "limit", "offset": "shift"}),
        ("tobit", "y ~ x", {"left_censored": "flag", "cluster": "school"}),
        ("tobit", "lab ~ x + g", {"dist": "lognormal", "scale_formula": "~ b"}),
        ("mm", "y ~ poly(x, 2) + g", {"weights": "k", "weight_type": "frequency"}),
        ("lav", "y ~ x + log(k)", {}),
    ],
)
def test_fits_and_predictions(df, convert, estimator, formula, options):
    fit, expected = (getattr(rc, estimator)(formula, d, **options) for d in (convert(df), df))
    same(fit, expected)
    assert_series_equal(fit.predict(convert(df)), expected.predict(df))
    assert fit.predict(df).isna().loc[5]


@library
def test_options_given_as_columns_of_the_library(df, convert):
    def fit(d):
        options = {"left": "limit", "left_censored": "flag", "weights": "k", "cluster": "school"}
        columns = {option: d[name] for option, name in options.items()}
        return rc.tobit("y ~ x + g", d, weight_type="sampling", offset=d["shift"], **columns)

    same(fit(convert(df)), fit(df))


@library
def test_frames_as_x_and_y(df, convert):
    X, expected = convert(df[["x", "g", "b"]]), rc.m("y ~ x + g + b", df)
    for y in (convert(df)["y"], convert(df[["y"]])):
        same(rc.m(X=X, y=y), expected)
    assert_series_equal(rc.m(X=X, y=df.y).predict(X), expected.predict(df))


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table])
def test_interval_ends_as_a_frame(df, convert):
    df = df.assign(low=np.floor(df.y).where(df.y > 1), high=np.maximum(np.ceil(df.y), 1))
    expected = rc.intreg("low + high ~ x", df)
    same(rc.intreg("low + high ~ x", convert(df)), expected)
    same(rc.intreg(X=convert(df[["x"]]), y=convert(df[["low", "high"]])), expected)


@library
def test_marginal_effects_at_a_frame(df, convert):
    fit = rc.tobit("y ~ x + g + b", df, left="limit")
    for at in (df.head(20), pd.DataFrame({"g": ["mid"], "x": [0.5]})):
        assert_frame_equal(fit.marginal_effects(at=convert(at)), fit.marginal_effects(at=at))


def test_a_single_value_in_a_dict_stands_for_every_row(df):
    fit = rc.ols("y ~ x + g", df)
    assert_series_equal(
        fit.predict({"x": [0, 1], "g": "mid"}), fit.predict({"x": [0, 1], "g": ["mid"] * 2})
    )


def in_pandas(*dtypes):
    return [lambda y, v, t=t: pd.DataFrame({"y": y, "v": pd.Series(v, dtype=t)}) for t in dtypes]


def in_polars(*dtypes):
    return [lambda y, v, t=t: pl.DataFrame({"y": y, "v": pl.Series(v, dtype=t)}) for t in dtypes]


def in_arrow(*types):
    tables = [lambda y, v, t=t: pa.table({"y": y, "v": pa.array(v, t)}) for t in types]
    return tables + [
        lambda y, v, f=f: f(y, v).to_pandas(types_mapper=pd.ArrowDtype) for f in tables
    ]


DAY = 86_400
KINDS = {  # a cell from k, the number that it stands for, and the containers to try
    "integer": (
        int,
        int,
        in_pandas("Int8", "UInt64", object) + in_polars(pl.Int8, pl.Int128) + in_arrow(pa.uint8()),
    ),
    "float": (
        lambda k: k / 4,
        lambda k: k / 4,
        in_pandas("Float32", object, pd.SparseDtype(float))
        + in_polars(pl.Float32)
        + in_arrow(pa.float64()),
    ),
    "decimal": (
        lambda k: Decimal(k) / 10,
        lambda k: k / 10,
        in_pandas(object) + in_polars(pl.Decimal(8, 2)) + in_arrow(pa.decimal128(8, 2)),
    ),
    "boolean": (
        lambda k: k > 2,
        lambda k: k > 2,
        in_pandas("boolean", object) + in_polars(pl.Boolean) + in_arrow(pa.bool_()),
    ),
    "date": (
        lambda k: dt.date(1970, 1, 1 + k),
        lambda k: k * DAY,
        in_pandas(object, "datetime64[s]") + in_polars(pl.Date) + in_arrow(pa.date32()),
    ),
    "zoned time": (
        lambda k: dt.datetime(1970, 1, 1 + k, tzinfo=dt.UTC),
        lambda k: k * DAY,
        in_pandas(object, "datetime64[us, Europe/Zurich]")
        + in_polars(pl.Datetime("ms", "UTC"))
        + in_arrow(pa.timestamp("s", "Asia/Tokyo")),
    ),
    "duration": (
        dt.timedelta,
        lambda k: k * DAY,
        in_pandas(object, "timedelta64[s]")
        + in_polars(pl.Duration("ms"))
        + in_arrow(pa.duration("s")),
    ),
}


def with_holes(values):
    return [None if i in HOLES else value for i, value in enumerate(values)]


@pytest.mark.parametrize("kind", KINDS)
def test_numeric_dtypes_with_missing_values(df, kind):
    cell, number, containers = KINDS[kind]
    y, k = df.y.to_numpy(), df.k.tolist()
    plain = pd.DataFrame({"y": y, "v": np.array(with_holes(map(number, k)), float)})
    expected = rc.tobit("y ~ v", plain, left=1)
    for contain in containers:
        data = contain(y, with_holes(map(cell, k)))
        fit = rc.tobit("y ~ v", data, left=1)
        same(fit, expected)
        assert_series_equal(fit.predict(data), expected.predict(plain))


def test_text_dtypes_with_missing_values(df):
    y, cells = df.y.to_numpy(), with_holes(df.g.fillna("low"))
    expected = rc.m("y ~ v", pd.DataFrame({"y": y, "v": pd.Series(cells, dtype=object)}))
    for contain in (
        in_pandas("string[python]", "string[pyarrow]", "category")
        + in_polars(pl.String, pl.Categorical)
        + in_arrow(pa.string(), pa.large_string(), pa.string_view())
    ):
        same(rc.m("y ~ v", contain(y, cells)), expected)


def test_declared_levels_keep_their_order_and_unused_ones_go(df):
    df["g"] = pd.Categorical(df.g, ["none", *LEVELS])
    enum = pl.from_pandas(df).with_columns(pl.col("g").cast(str).cast(pl.Enum(["none", *LEVELS])))
    for data in (df, enum, pa.table(df), LIBRARIES["arrow-backed"](df)):
        assert list(rc.ols("y ~ g", data).params.index) == ["Intercept", "g[T.mid]", "g[T.high]"]


def test_integer_levels_stay_integers_beside_missing_values(df):
    for contain in KINDS["integer"][2]:
        data = contain(df.y.to_numpy(), with_holes(df.k.tolist()))
        assert rc.ols("y ~ C(v)", data).params.index[1] == "C(v)[T.2]"


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_long_integer_ids_stay_distinct(df, convert):
    df["id"] = pd.array(with_holes(10**18 + np.arange(N) % 12), "Int64")
    df.loc[HOLES, "school"] = None
    same(rc.ols("y ~ x", convert(df), cluster="id"), rc.ols("y ~ x", df, cluster="school"))


def test_decimal_response_ties_with_its_limit(df):
    df["y"] = df.y.clip(lower=1.1)
    exact = pl.from_pandas(df).with_columns(pl.col("y").cast(str).cast(pl.Decimal(8, 2)))
    for data in (exact, exact.to_arrow()):
        same(rc.tobit("y ~ x", data, left=1.1), rc.tobit("y ~ x", df, left=1.1))


def test_nested_cells_are_refused(df):
    for contain in in_pandas(object) + in_polars(pl.Array(pl.Int8, 2), pl.List(pl.Int8)):
        with pytest.raises(rc.DataError, match="one to a cell"):
            rc.ols("y ~ v", contain(df.y.to_numpy(), [[1, 2]] * N))


def test_a_pandas_index_in_arrow_is_no_predictor(df):
    data = pa.table(df[["y", "x"]].dropna().sort_values("y"))
    assert list(rc.ols("y ~ .", data).params.index) == ["Intercept", "x"]


def test_polars_needs_no_pyarrow():
    script = """
import sys
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *where: None if name == "pyarrow" else find(name, *where)
import polars as pl, pyrobcens as rc
n = pl.int_range(90, eager=True)
g = (n % 3).replace_strict({0: "a", 1: "b", 2: "c"}).scatter(4, None)
d = pl.DataFrame({"y": n.sin(), "g": g, "b": (n % 2 == 0).scatter(7, None), "t": n.cast(pl.Date)})
for dtype in (pl.String, pl.Categorical, pl.Enum(["a", "b", "c"])):
    d = d.with_columns(pl.col("g").cast(dtype), k=(n % 9).scatter(8, None))
    fit = rc.tobit("y ~ g + b + t", d, left=0, cluster=d["k"])
    print(fit.nobs, fit.predict(d).count(), *fit.marginal_effects(at=d).index)
assert "pyarrow" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == ["87 88 g[T.b] g[T.c] b t"] * 3


@pytest.fixture
def through_stata(tmp_path):
    def convert(data, value_labels=None, **options):
        data.to_stata(tmp_path / "d.dta", write_index=False, value_labels=value_labels)
        return pd.read_stata(tmp_path / "d.dta", **options)

    return convert


def test_stata_value_labels_blank_strings_and_small_types(df, through_stata):
    df["g"] = pd.Categorical(df.g, LEVELS)
    df["school"] = df.school.mask(df.index == 2, None)
    data = through_stata(df.astype({"k": "int8", "x": "float32"}))
    assert data.school[2] == ""
    options = {"left_censored": "flag", "cluster": "school"}
    formula = "y ~ x + g + I(k^4) + b"
    same(rc.tobit(formula, data, **options), rc.tobit(formula, df, **options), 1e-5)


@pytest.mark.parametrize("limit", [1.1, 1.3])  # single precision rounds one up and the other down
def test_stata_single_precision_ties_with_its_limit(df, through_stata, limit):
    df["y"] = df.y.clip(limit, limit + 2)
    data, limits = through_stata(df.astype({"y": "float32"})), {"left": limit, "right": limit + 2}
    same(rc.tobit("y ~ x", data, **limits), rc.tobit("y ~ x", df, **limits), 1e-5)


def test_a_stata_number_with_one_labelled_code_is_no_factor(df, through_stata):
    df["age"] = np.append(99, 20 + np.arange(N - 1) % 15)
    data = through_stata(df, {"age": {99: "refused"}})
    with pytest.raises(rc.DataError, match="'age' mixes 15 numbers with the labels 'refused'"):
        rc.ols("y ~ age", data)
    assert len(rc.ols("y ~ C(age)", data).params) == 16


def test_stata_missing_value_objects_are_named(df, through_stata):
    with pytest.raises(rc.DataError, match=r"'x'.*StataMissingValue in row 5"):
        rc.ols("y ~ x", through_stata(df, convert_missing=True))


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"row {i}" for i in range(N)], name="name"),
        pd.Index(np.arange(N)[::-1] // 3),
        pd.MultiIndex.from_product([range(20), list("abc")], names=["firm", "wave"]),
        pd.date_range("2020", periods=N),
    ],
    ids=["text", "duplicates", "multi", "dates"],
)
@pytest.mark.parametrize("estimator", ["m", "mm", "lav", "lts", "rreg"])
def test_row_labels_reach_residuals_and_outliers(df, index, estimator):
    df.loc[[20, 41], "y"] += 30
    plain = getattr(rc, estimator)("y ~ x + b", df, offset="shift")
    labelled = df.set_axis(index)
    fit = getattr(rc, estimator)("y ~ x + b", labelled, offset=labelled["shift"])
    for name in ("resid", "fittedvalues", "robustness_weights", "standardized_resid"):
        assert_series_equal(getattr(fit, name), getattr(plain, name).set_axis(index.delete(5)))
    assert_index_equal(fit.outliers(10), index[[20, 41]])
    assert_index_equal(fit.predict(labelled, offset=0).index, index)


def test_row_labels_reach_censored_results_and_errors(df):
    df.index = pd.MultiIndex.from_product([range(20), list("abc")])
    fit = rc.tobit("lab ~ x", df)
    for values in (fit.resid, fit.residuals("deviance"), fit.predict(kind="observed", left=1)):
        assert_index_equal(values.index, df.index.delete([5, 11]))
    with pytest.raises(rc.DataError, match=r"row \(0, 'c'\)"):
        rc.ols("y ~ x", df.assign(x=np.where(np.arange(N) == 2, np.inf, df.x)))


@pytest.mark.parametrize("convert", [np.asarray, pl.from_pandas])
def test_row_labels_come_from_y_if_x_has_none(df, convert):
    y = df.y.set_axis(df.index + 100)
    assert_index_equal(rc.ols(X=convert(df[["k"]]), y=y).resid.index, y.index)


def test_dates_beyond_the_reach_of_nanoseconds(df):
    data = pl.from_pandas(df).with_columns(day=pl.date(9999, 1, pl.col("k")))
    slope = rc.ols("y ~ day", data).params["day"] * DAY
    assert slope == pytest.approx(rc.ols("y ~ k", df).params["k"])


def test_repeated_names_in_arrow_are_refused(df):
    with pytest.raises(rc.DataError, match="share a name"):
        rc.ols("y ~ x", pa.table([df.y, df.x, df.k], names=["y", "x", "x"]))

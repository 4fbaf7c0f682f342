"""Lazy Polars frames and DuckDB relations are collected, but only the columns that a fit reads."""

import duckdb
import polars as pl
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import pyrobcens as rc


def in_polars(d):
    unreadable = (pl.col("age").cast(pl.String) + " years").cast(pl.Int64)
    return pl.from_pandas(d).lazy().with_columns(unreadable=unreadable)


def in_duckdb(d):
    return duckdb.connect().from_df(d).select("*, error('unreadable' || age) AS unreadable")


@pytest.mark.parametrize("lazy", [in_polars, in_duckdb])
def test_only_the_columns_of_the_model_are_read(lazy):
    d = rc.datasets.affairs()[["affairs", "age", "rating", "yearsmarried", "education"]]
    options = {"left": 0, "scale_formula": "~ yearsmarried", "cluster": "education"}
    eager, fit = (rc.tobit("affairs ~ age + C(rating)", data, **options) for data in (d, lazy(d)))
    assert_frame_equal(fit.tidy(), eager.tidy())
    assert_series_equal(fit.predict(lazy(d)), eager.predict(d))
    with pytest.raises(rc.DataError, match="no column 'educ'"):
        rc.ols("affairs ~ age", lazy(d), cluster="educ")

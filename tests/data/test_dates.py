"""Dates as predictors: text is never taken for a factor, and a slope's unit is stated."""

import numpy as np
import pandas as pd
import pytest

import pyrobcens as rc

DAYS = pd.Series(pd.date_range("2019-11-03 09:05", periods=60, freq="9D").repeat(3))
DATA = pd.DataFrame({"t": DAYS, "y": np.arange(180) // 3 * 4.5 + np.resize([-1, 0, 1], 180)})
FORMATS = """%Y-%m-%d|%Y-%m-%d %H:%M:%S|%Y-%m-%dT%H:%M:%S.%fZ|%Y-%m-%d %H:%M:%S+01:00|%Y/%m/%d
%Y-%m-%d %H:%M:%S UTC|%Y.%m.%d|%Y_%m_%d|%d/%m/%Y|%m/%d/%y|%m/%d/%Y %I:%M %p|%d.%m.%Y|%d. %m. %Y
%d-%m-%y|%y/%m/%d|%d-%b-%y|%d%b%Y|%d%b%Y:%H:%M:%S|%d %B %Y|%B %d, %Y|%b. %d %Y|%A, %B %d, %Y|%d-%b
%a, %d %b %Y %H:%M:%S GMT|%a %b %d %H:%M:%S %Y|%Y%m%dT%H%M%S|%Y-%b-%d|%Y-%m|%m/%Y|%b-%y|%B %Y|%b %d
%b%d|%Ym%m|%G-W%V|%YQ1|Q1 %Y|%d. März %Y|%d de enero de %Y|%Y年%m月%d日|%dth of %B %Y|  %Y-%m-%d \
"""


@pytest.mark.parametrize("form", FORMATS.replace("\n", "|").split("|"))
def test_dates_as_text_are_refused_with_both_remedies(form):
    text = DAYS.map(lambda day: day.strftime(form))
    for cells in (text, text.str.upper(), text.mask(text.index == 7, "unknown")):
        with pytest.raises(rc.DataError, match=r"'t' holds dates as text.*to_datetime.*C\(t\)"):
            rc.ols("y ~ t", DATA.assign(t=cells))


def test_dates_among_text_and_periods_are_refused():
    mixed = DAYS.astype(object).mask(DAYS.index < 9, "3/4/2020")
    with pytest.raises(rc.DataError, match="dates as text"):
        rc.ols("y ~ t", DATA.assign(t=mixed))
    with pytest.raises(rc.DataError, match="to_timestamp"):
        rc.ols("y ~ t", DATA.assign(t=DAYS.dt.to_period("M")))


@pytest.mark.parametrize(
    "levels",
    [
        "Jan,Feb,March",
        "Q1,Q2,Q3",
        "1_0-10,2_11-20,3_21-50",
        "1-5,6-10,11-20",
        "2018-19,2019-20,2020-21",
        "1990-1999,2000-2009,2010-2019",
        "1/2,1/4,1/16",
        "MW-01,MW-02,MW-2021",
        "DEC1,SEPT2,MARCH1",
        "Market 12,Mayor 10,Site 2020",
        "10-10-10 mix,5-10-5 mix,none",
        "20-20-20,15-15-15,46-00-00",
    ],
)
def test_other_labels_stay_factors(levels):
    assert len(rc.ols("y ~ t", DATA.assign(t=np.resize(levels.split(","), 180))).params) == 3


def test_dates_as_text_may_be_declared_as_groups():
    data = DATA.assign(t=DAYS.dt.strftime("%Y-%m-%d"))
    fit = rc.ols("y ~ C(t)", data, cluster="t")
    np.testing.assert_allclose(fit.predict(data[:6]), [0, 0, 0, 4.5, 4.5, 4.5], atol=1e-9)
    assert len(rc.ols("y ~ t", data.astype({"t": "category"})).params) == 60


@pytest.mark.parametrize(
    ("term", "column"), [("t", DAYS), ("t", DAYS - DAYS[0]), ("I(t - min(t))", DAYS)]
)
def test_the_summary_states_the_unit_of_a_slope_in_time(term, column):
    notes = " ".join(rc.ols(f"y ~ {term}", DATA.assign(t=column)).summary().notes)
    assert f"slope of {term!r} is per second: 0.5 a day, or 182.625 a year" in notes


def test_a_time_that_is_only_in_a_product_has_its_unit_stated_too():
    data = DATA.assign(x=np.resize([1.0, 2.0], 180))
    assert "'t' are per second" in " ".join(rc.ols("y ~ t:x", data).summary().notes)
    assert "second" not in str(rc.ols("y ~ t.dt.year", data).summary())

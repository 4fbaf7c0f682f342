"""The ways to state censoring, and the errors for data that has no estimate or makes no sense."""

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import pyrobcens as rc


def same(fit, other):
    assert fit.nobs == other.nobs
    assert_frame_equal(fit.tidy(), other.tidy(), rtol=1e-9)


def test_limits_flags_text_and_intervals_agree(sixty):
    floor = np.where(sixty.g == "a", 0.5, -0.25)
    below, above = sixty.ys <= floor, sixty.ys >= 2
    seen = sixty.ys.clip(floor, 2)
    text = np.select([below, above], ["<", ">"], "") + seen.map(repr)
    data = sixty.assign(floor=floor, below=below, above=above, seen=seen, text=text)
    fit = rc.tobit("ys ~ x", data, left="floor", right=2)
    same(fit, rc.tobit("seen ~ x", data, left=floor, right=2))
    same(fit, rc.tobit("seen ~ x", data, left_censored="below", right_censored=above.astype(int)))
    same(fit, rc.tobit("text ~ x", data))
    same(fit, rc.intreg(X=data[["x"]], y=np.c_[seen.mask(below), seen.mask(above, np.inf)]))


@pytest.mark.parametrize("mark", ["< ", "<=", "≤", "  <\xa0", "<= "])
def test_spellings_of_a_nondetect(sixty, mark):
    respelt = sixty.assign(conc=sixty.conc.str.replace("<", mark) + " ")
    same(rc.tobit("conc ~ x", respelt, dist="weibull"), rc.tobit("conc ~ x", sixty, dist="weibull"))


def test_blank_cells_are_missing_and_decimal_commas_are_read(sixty):
    data = sixty.assign(conc=sixty.conc.str.replace(".", ","))
    data.loc[[1, 2], "conc"] = ["", "  "]
    same(rc.tobit("conc ~ x", data), rc.tobit("conc ~ x", sixty.drop([1, 2])))


@pytest.mark.parametrize(
    ("cell", "advice"),
    [
        ("ND", "left="),
        ("n.d.", "left="),
        ("<LOD", "left="),
        (">ULOQ", "right="),
        ("<1,200", "ambiguous"),
        ("0.5 mg/L", "mixes the units"),
        ("trace", "neither numbers nor limits"),
    ],
)
def test_cells_without_a_clear_limit_are_named(sixty, cell, advice):
    sixty.loc[[4, 9], "conc"] = cell
    with pytest.raises(rc.DataError, match="rows 4, 9") as error:
        rc.tobit("conc ~ x", sixty, dist="lognormal")
    assert advice in str(error.value)


def test_left_supplies_the_limit_of_nondetects_and_detects_need_none(sixty):
    nondetect = sixty.conc.str.startswith("<")
    number = sixty.conc.str.lstrip("<").astype(float)
    data = sixty.assign(lod=number.where(nondetect), words=sixty.conc.mask(nondetect, "ND"))
    fit = rc.tobit("conc ~ x", data)
    same(fit, rc.tobit("words ~ x", data, left="lod"))
    blanks = data.assign(value=number.mask(nondetect))
    same(fit, rc.tobit("value ~ x", blanks, left="lod", left_censored=nondetect))
    with pytest.raises(rc.DataError, match="censored without a limit"):
        rc.tobit("value ~ x", blanks, left_censored=nondetect)


def test_there_is_no_implicit_limit(sixty):
    with pytest.raises(rc.DataError, match=r"19 values of 'y' tie at 0.*left=0"):
        rc.tobit("y ~ x", sixty)
    with pytest.warns(rc.DataWarning, match="19 values of 'y' tie at 0"):
        rc.tobit("y ~ x", sixty, left=-1)
    assert rc.tobit("y ~ x", sixty, left=-np.inf).censored_counts["exact"] == 60


@pytest.mark.parametrize("dist", ["gaussian", "logistic", "t", "extreme"])
@pytest.mark.parametrize("level", ["a", "c"])
def test_a_level_that_is_all_censored_is_named(sixty, level, dist):
    sixty.loc[sixty.g == level, "y"] = 0
    with pytest.warns(rc.DataWarning, match=f"row with g = '{level}' is censored"):
        fit = rc.tobit("y ~ x + g", sixty, left=0, dist=dist)
    assert fit.params["g[T.c]"] == (np.inf if level == "a" else -np.inf)


def test_a_level_censored_on_both_sides_has_an_estimate(sixty):
    sixty.loc[sixty.g == "c", "y"] = np.where(sixty.e[sixty.g == "c"] > 0, 3, 0)
    assert rc.tobit("y ~ x + g", sixty, left=0, right=3).bse["g[T.c]"] < 1


def test_a_separating_combination_is_named(sixty):
    data = sixty.assign(z=1e6 * (sixty.x + (sixty.y == 0) * sixty.e.abs()))
    with pytest.warns(rc.DataWarning, match="combination of 'x', 'z' separates"):
        rc.tobit("y ~ x + z + i", data, left=0)


def test_other_likelihoods_without_a_maximum(sixty):
    def one_sided(above, limit):
        return np.where(above, limit, -np.inf), np.where(above, np.inf, limit)

    X = sixty[["x"]]
    with pytest.raises(rc.NoEstimateError, match="Every row is censored"):
        rc.tobit("y ~ x", sixty.assign(y=0), left=0)
    with pytest.raises(rc.NoEstimateError, match="'x' separates"):
        rc.intreg(X=X, y=one_sided(sixty.x > 0, 0))
    with pytest.raises(rc.NoEstimateError, match="scale is not identified"):
        rc.intreg(X=X, y=one_sided(sixty.ys > 0, 0))
    with pytest.raises(rc.NoEstimateError, match="scale is not identified"):
        rc.intreg(X=X, y=(np.floor(sixty.x), np.floor(sixty.x) + 1))
    with pytest.raises(rc.NoEstimateError, match="scale grows"):
        rc.intreg(X=X, y=one_sided(sixty.ys > 0, sixty.e + np.sin(sixty.i)))
    with pytest.raises(rc.NoEstimateError, match="scale grows"):
        rc.truncreg("I(exp(2 * e)) ~ 1", sixty, left=0)


def test_a_fixed_scale_turns_one_limit_into_probit(sixty):
    above = sixty.ys > 0
    ends = np.where(above, 0, np.nan), np.where(above, np.nan, 0)
    fit = rc.intreg(X=sixty[["x"]], y=ends, scale=1)
    score = fit.residuals("generalised")
    assert [score.sum(), score @ sixty.x] == pytest.approx([0, 0], abs=1e-9)


@pytest.mark.parametrize("rows", ["one", "censored"])
def test_a_stratum_without_a_scale_is_named(sixty, rows):
    lone = sixty.i == 2 if rows == "one" else sixty.x < -1
    data = sixty.assign(lone=lone, y=sixty.y if rows == "one" else sixty.y.mask(lone, 0))
    with pytest.raises(rc.NoEstimateError, match="'lone' in scale_formula"):
        rc.tobit("y ~ x" + " + lone" * (rows == "one"), data, left=0, scale_formula="~ lone")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"left": 2, "right": 1}, "left limit must lie below"),
        ({"left": "e", "right": 1}, "does not in rows"),
        ({"left": 0, "dist": "lognormal"}, "zero or negative in rows 0, "),
        ({"left": np.zeros(59)}, "59 values, but the data has 60 rows"),
        ({"left": np.nan}, "must be a number"),
        ({"left": "lod"}, "no column 'lod'"),
        ({"left_censored": "g"}, "must be true or false"),
        ({"left": 0, "dist": "normal"}, "Choose from 'gaussian'"),
        ({"left": 0, "df": 5}, "dist='t'"),
        ({"left": 0, "scale": 1, "scale_formula": "~ g"}, "only one"),
        ({"left": 0, "scale_formula": "~ 0 + x"}, "needs its intercept"),
        ({"left": 0, "weights": "i", "weight_type": "precision"}, "not available"),
        ({"left": 0, "cluster": "g", "cov": "classical"}, "not valid with clusters"),
    ],
)
def test_bad_options(sixty, options, message):
    with pytest.raises(rc.DataError, match=message):
        rc.tobit("y ~ x", sixty, **options)


def test_reversed_intervals_and_rows_beyond_a_truncation(sixty):
    with pytest.raises(rc.DataError, match="reversed or empty in rows 0, "):
        rc.intreg("y + ys ~ x", sixty)
    with pytest.raises(rc.DataError, match="beyond the left limit in rows 0, "):
        rc.truncreg("ys ~ x", sixty, left=0)

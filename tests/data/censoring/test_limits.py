"""A limit is on the response's scale and at its pile of ties; rows that say nothing are dropped."""

import re

import numpy as np
import pandas as pd
import pytest

import pyrobcens as rc

TRANSFORMS = {
    "log(c)": np.log,
    "log10(c)": np.log10,
    "sqrt(c)": np.sqrt,
    "I(c / 1000)": lambda c: c / 1000,
    "I(1000 * c)": lambda c: 1000 * c,
}
each_transform = pytest.mark.parametrize("response", TRANSFORMS)


def recordings(wells, limit):
    """The ways to record values below one limit, with the options that each needs."""
    below = wells.true < limit
    for code in (limit, 0, limit / 2):
        yield wells.assign(c=wells.true.mask(below, code)), {}
    yield wells.assign(c=wells.true.mask(below)), {"left_censored": below}
    yield wells.assign(c=wells.true.astype(str).mask(below, "ND")), {}


def suggested(error, side):
    return float(re.search(rf"ass {side}=(-?[\d.]*\d(e-?\d+)?)", str(error.value))[1])


@each_transform
@pytest.mark.parametrize("limit", [0.4, 1.5, 3.0])
def test_a_raw_limit_is_refused_and_the_advice_works(wells, response, limit):
    transform = TRANSFORMS[response]
    plain = wells.assign(y=transform(wells.true.clip(limit)))
    expected = rc.tobit("y ~ x", plain, left=transform(limit)).params.to_numpy()
    for data, options in recordings(wells, limit):
        with pytest.raises(rc.DataError, match="seems to be a limit of 'c'") as error:
            rc.tobit(f"{response} ~ x", data, left=limit, **options)
        fit = rc.tobit(f"{response} ~ x", data, left=suggested(error, "left"), **options)
        assert fit.params.to_numpy() == pytest.approx(expected)


@each_transform
@pytest.mark.parametrize("estimator", [rc.tobit, rc.robust_tobit, rc.clad, rc.truncreg])
def test_every_estimator_refuses_a_raw_limit(wells, estimator, response):
    capped = wells[wells.c < 8] if estimator is rc.truncreg else wells
    capped = capped.assign(c=capped.c.clip(upper=8))
    for limit in ({"left": "dl"}, {"right": 8}):
        with pytest.raises(rc.DataError, match="seems to be a limit of 'c'"):
            estimator(f"{response} ~ x", capped, **limit)


def test_limits_of_unclipped_values(wells, meant):
    with pytest.raises(rc.DataError, match="seems to be a limit of 'true'"):
        rc.tobit("log(true) ~ x", wells, left="dl")
    fit = rc.tobit("log(true) ~ x", wells.assign(ldl=np.log(wells.dl)), left="ldl")
    assert fit.params.to_numpy() == meant
    new = pd.DataFrame({"x": [5.0], "ldl": [np.log(2)]})
    assert fit.predict(new, "probability").equals(fit.predict(new, "probability", left=np.log(2)))
    counts = rc.tobit("log(true) ~ x", wells, left=0.5).censored_counts
    assert counts["left"] == (np.log(wells.true) <= 0.5).sum()


def test_a_raw_limit_of_one_column_in_a_ratio(wells):
    with pytest.raises(rc.DataError, match="seems to be a limit of 'c'"):
        rc.tobit("log(c / (x + 1)) ~ x", wells, left="dl")


def test_a_column_that_was_logged_beforehand(wells):
    with pytest.raises(rc.DataError, match=re.escape("left=np.log(df['dl'])")):
        rc.tobit("y ~ x", wells.assign(y=np.log(wells.c)), left="dl")
    with pytest.raises(rc.DataError, match=re.escape("left=np.exp(")):
        rc.tobit("c ~ x", wells, left=np.log(0.5), dist="lognormal")


@each_transform
def test_an_increasing_transform_carries_the_limits_of_cells(wells, response):
    plain = wells.assign(y=TRANSFORMS[response](wells.c))
    expected = pytest.approx(rc.tobit("y ~ x", plain, left_censored="nd").params.to_numpy())
    cells = wells.assign(c=np.where(wells.nd, "<", "") + wells.c.astype(str))
    assert rc.tobit(f"{response} ~ x", cells).params.to_numpy() == expected
    assert rc.tobit(f"{response} ~ x", wells, left_censored="q").params.to_numpy() == expected


@pytest.mark.parametrize("response", ["I(-c)", "I(1 / c)", "I(x / c)", "I((c - 0.3)^2)"])
def test_a_transform_that_does_not_increase_is_refused(wells, response):
    cells = wells.assign(c=np.where(wells.nd, "<", "") + wells.c.astype(str))
    with pytest.raises(rc.DataError, match="does not increase with 'c'"):
        rc.tobit(f"{response} ~ x", cells)


def test_flags_describe_a_flipped_response_as_written(wells, meant):
    assert -rc.tobit("I(-log(c)) ~ x", wells, right_censored="nd").params.to_numpy() == meant
    with pytest.raises(rc.DataError, match="does not increase with 'c'"):
        rc.tobit("I(-log(c)) ~ x", wells, left_censored="nd")


@pytest.mark.parametrize("code", [0, -0.2])
def test_values_without_a_logarithm_are_below_a_logged_limit(wells, meant, code):
    data = wells.assign(c=wells.c.mask(wells.nd, code))
    assert rc.tobit("log(c) ~ x", data, left=np.log(data.dl)).params.to_numpy() == meant
    with pytest.raises(rc.DataError, match="keep them and pass the limit"):
        rc.tobit("log(c) ~ x", data)


def test_ends_of_intervals_under_a_logarithm(wells, meant):
    data = wells.assign(low=wells.c.mask(wells.nd, 0))
    assert rc.intreg("log(low) + log(c) ~ x", data).params.to_numpy() == meant
    with pytest.raises(rc.DataError, match="different scales"):
        rc.intreg("log(low) + c ~ x", data)


@pytest.mark.parametrize("typed", [2.07944, 2.079442, 2.0794, 2.079, 2.08, 2.07, 2.1])
@pytest.mark.parametrize(("side", "sign"), [("right", 1), ("left", -1)])
def test_a_limit_typed_to_a_few_digits(wells, typed, side, sign):
    data = wells.assign(y=sign * np.log(wells.true.clip(upper=8)))
    fit, exact = (rc.tobit("y ~ x", data, **{side: sign * v}) for v in (typed, np.log(8)))
    assert fit.params.equals(exact.params)


def test_a_column_of_limits_saved_to_five_decimals(wells, meant):
    fit = rc.tobit("log10(c) ~ x", wells, left=np.log10(wells.dl).round(5))
    assert fit.params.to_numpy() * np.log(10) == meant


@pytest.mark.parametrize("options", [{}, {"right": 2.15}])
def test_a_suggested_limit_works_when_pasted(wells, options):
    data = wells.assign(y=np.log(wells.true.clip(upper=8)))
    with pytest.raises(rc.DataError, match="tie at") as error:
        rc.tobit("y ~ x", data, **options)
    assert suggested(error, "right") == np.log(8)


def test_rows_at_a_truncation_are_dropped_and_counted(wells):
    fit = rc.truncreg("log(c) ~ x", wells, left=np.log(wells.dl))
    rest = wells[~wells.nd]
    assert fit.params.equals(rc.truncreg("log(c) ~ x", rest, left=np.log(rest.dl)).params)
    assert f"{len(rest)} used, {wells.nd.sum()} dropped" in str(fit.summary())


def test_survival_censored_at_time_zero_is_dropped_and_counted(wells):
    data = wells.assign(t=wells.c.mask(wells.index < 2, 0), alive=wells.nd | (wells.index < 2))
    data["end"] = data.t.mask(data.alive)
    expected = rc.tobit("t ~ x", data[2:], right_censored="alive", dist="lognormal").params
    for fit in (
        rc.tobit("t ~ x", data, right_censored="alive", dist="lognormal"),
        rc.tobit("log(t) ~ x", data, right_censored="alive"),
        rc.intreg("t + end ~ x", data, dist="lognormal"),
        rc.intreg("log(t) + log(end) ~ x", data),
    ):
        assert fit.params.to_numpy() == pytest.approx(expected.to_numpy())
        assert "78 used, 2 dropped" in str(fit.summary())
    assert rc.tobit("I(-log(t)) ~ x", data, left_censored=(data.t == 0) | (data.t > 8)).nobs == 78
    assert rc.tobit("t ~ x", data, right_censored="alive").nobs == 80


def test_the_response_and_options_stay_out_of_the_scale(wells):
    data = wells[["x", "c", "dl", "nd"]]
    dot, named = (
        rc.tobit("log(c) ~ x", data, left_censored="nd", offset="dl", scale_formula=scale)
        for scale in ("~ .", "~ x")
    )
    assert dot.llf == named.llf
    with pytest.raises(rc.DataError, match="names 'c', which is the response"):
        rc.tobit("c ~ x", data, left="dl", scale_formula="~ log(c)")


def test_a_rare_top_code_in_a_long_table():
    c = np.exp(np.random.default_rng(0).normal(size=50_000))
    top = np.sort(c)[-2]
    data = {"c": c.clip(max=top)}
    assert rc.tobit("log(c) ~ 1", data, right=np.log(top)).censored_counts["right"] == 2
    with pytest.raises(rc.DataError, match="seems to be a limit of 'c'"):
        rc.tobit("log(c) ~ 1", data, right=top)


def test_a_raw_limit_that_would_censor_nearly_every_row(wells):
    with pytest.raises(rc.DataError, match="seems to be a limit of 'true'"):
        rc.tobit("log(true) ~ x", wells, left=2.5)

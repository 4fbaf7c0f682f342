"""Units, origin, row order and the size of an outlier change no estimator's answer."""

import os

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import pyrobcens as rc
from tests.every_estimator import DEFAULTS, RESPONSES, VARIANTS, every, simulate

ALL = DEFAULTS + VARIANTS
seeds = st.integers(0, 2**32 - 1)
units = st.builds(lambda k, s: s * 10.0**k, st.integers(-10, 10), st.sampled_from([1, 3.7]))
origins = st.sampled_from([0, 1e9, -1e9])
# HYPOTHESIS_EXAMPLES=50 makes a deep run.
few = settings(
    max_examples=int(os.environ.get("HYPOTHESIS_EXAMPLES", 2)),
    phases=[Phase.explicit, Phase.generate],  # a seed gets no simpler by shrinking
)


def has_exact_errors(fit):
    """CLAD's come from a bootstrap, in which rounding can send a draw to another local optimum."""
    return fit.estimator != "clad" and fit.covariance.exists


def figures(fit, new, unit=1.0, origin=0.0):
    """The scale and what the fit says of new rows, where the response was ``unit (y + origin)``."""
    options = {"kind": "linear"} if hasattr(fit, "family") else {}
    if not has_exact_errors(fit):
        table = fit.predict(new, **options).to_frame("estimate")
    else:
        table = fit.predict(new, interval="confidence", **options)[["estimate", "std_error"]]
    table /= unit
    table["estimate"] -= origin
    return np.append(table, fit.scale / unit)


def assert_same(actual, expected):
    # A prediction near 1e9 is itself rounded to 1e-7.
    assert_allclose(actual, expected, rtol=2e-6, atol=2e-6)


@every(ALL)
@few
@given(seed=seeds, unit=units, origin=origins, a_unit=units, a_origin=origins, b_unit=units)
@example(seed=0, unit=1e-10, origin=0, a_unit=1e10, a_origin=0, b_unit=-1e-10)
@example(seed=1, unit=1e10, origin=0, a_unit=1, a_origin=1e9, b_unit=1e-10)
@example(seed=2, unit=1, origin=1e9, a_unit=1e-10, a_origin=0, b_unit=1e10)
def test_units_and_origins(estimator, seed, unit, origin, a_unit, a_origin, b_unit):
    # Only a power of two scales a shifted column without rounding it.
    unit, a_unit = (
        2.0 ** np.round(np.log2(u)) if o else u for u, o in ((unit, origin), (a_unit, a_origin))
    )
    plain = simulate(seed)
    moved = plain.assign(a=(plain.a + a_origin) * a_unit, b=plain.b * b_unit)
    moved[RESPONSES] = (plain[RESPONSES] + origin) * unit
    base, fit = estimator("a + b", plain), estimator("a + b", moved)
    assert_same(figures(fit, moved, unit, origin), figures(base, plain))
    assert_same(fit.resid / unit, base.resid)
    factors = np.array([a_unit, b_unit]) / unit
    assert_same(fit.params.iloc[1:] * factors, base.params.iloc[1:])
    if has_exact_errors(fit):
        assert_same(fit.bse.iloc[1:] * np.abs(factors), base.bse.iloc[1:])


@pytest.mark.parametrize("dist", ["lognormal", "loglogistic", "weibull", "exponential"])
@few
@given(seed=seeds, unit=units)
def test_units_on_the_log_scale_move_only_the_intercept(dist, seed, unit):
    plain = simulate(seed).assign(y=lambda d: np.exp(d.y))
    base = rc.tobit("y ~ a + b", plain, left=0.5, dist=dist)
    fit = rc.tobit("y ~ a + b", plain.assign(y=plain.y * unit), left=0.5 * unit, dist=dist)
    assert_same(fit.params - [np.log(unit), 0, 0], base.params)
    assert_same(fit.bse, base.bse)
    assert_same(fit.llf + fit.censored_counts["exact"] * np.log(unit), base.llf)


@every(only=["tobit", "truncreg", "robust_tobit"])
@pytest.mark.parametrize(("unit", "origin"), [(1e-10, 0), (1e10, 0), (1, 1e9)])
def test_marginal_effects_follow_the_units(estimator, unit, origin):
    plain = simulate(3)
    moved = plain.assign(a=plain.a + origin, b=plain.b / unit)
    moved[RESPONSES] = (plain[RESPONSES] + origin) * unit
    base, effects = (
        estimator("a + b + g", frame).marginal_effects()[["estimate", "std_error"]]
        for frame in (plain, moved)
    )
    assert_allclose(effects.div([unit, unit**2, unit, unit], axis=0), base, rtol=1e-5)


def test_marginal_effects_through_a_cubic_in_the_year():
    frame = simulate(1, 80).assign(year=lambda d: 2016 + d.index % 5, t=lambda d: d.year - 2018)
    base, fit = (rc.tobit(f"y ~ {v} + I({v}^2) + I({v}^3)", frame, left=0) for v in ("t", "year"))
    expected, effect = (f.marginal_effects().iloc[0] for f in (base, fit))
    assert_allclose(effect[:2], expected[:2], atol=1e-3 * expected.std_error)


@every(only=["tobit", "truncreg", "intreg", "robust_tobit", "clad"])
@pytest.mark.parametrize("huge", [1e30, np.finfo(float).max])
def test_a_huge_limit_is_no_limit(estimator, huge):
    def fit(limit):
        frame = simulate(5).assign(high=lambda d: d.high.mask(d.high > 3, limit))
        return estimator("a", frame, **({} if estimator.name == "intreg" else {"right": limit}))

    assert_same(fit(huge).tidy(), fit(np.inf).tidy())


# Mallows weights come from distances between rows, which centring a year before cubing it changes.
@every(ALL, but=["gm"])
@few
@given(seed=seeds, first=st.sampled_from([2016, 1990]))
def test_cubic_in_the_calendar_year(estimator, seed, first):
    frame = simulate(seed, 90)
    frame["year"] = np.random.default_rng(seed).integers(12 * first, 12 * 2021, len(frame)) // 3 / 4
    frame["t"] = (frame.year - 2018) / 8
    base, fit = (estimator(f"a + {v} + I({v}^2) + I({v}^3)", frame) for v in ("t", "year"))
    if estimator.name == "lms":  # about one search in ten ends at a neighbouring local optimum
        assert fit.objective == pytest.approx(base.objective, rel=0.05)
        return
    assert_same(figures(fit, frame), figures(base, frame))
    if has_exact_errors(fit):
        assert_same(fit.tvalues.iloc[-1], base.tvalues.iloc[-1])


@every(ALL)
@few
@given(seed=seeds, seconds=st.sampled_from([64, 2**22]))
def test_timestamps(estimator, seed, seconds):
    frame = simulate(seed).assign(a=lambda d: (d.a * 2**14).round() / 2**14)
    frame["epoch"] = 1.7e9 + frame.a * seconds
    frame["time"] = pd.to_datetime(1_700_000_000 * 10**9 + frame.a * seconds * 10**9)
    base = figures(estimator("a + b", frame), frame)
    assert_same(figures(estimator("epoch + b", frame), frame), base)
    assert_same(figures(estimator("time + b", frame), frame), base)


# With seven columns, the LMS search can end at another local optimum once they are recombined.
@every(but=["gm", "lms"])
def test_an_interaction_with_a_shifted_column(estimator):
    frame = simulate(6, 91)
    moved = frame.assign(a=frame.a + 1e9)
    base, fit = estimator("a * g + b", frame), estimator("a * g + b", moved)
    assert_allclose(fit.resid, base.resid, atol=1e-5)


@every(ALL, but=["ols", "tobit", "intreg", "truncreg", "rreg"])
@few
@given(seed=seeds, code=st.sampled_from([999999, 1e12, 9.97e36]))
def test_the_size_of_a_missing_value_code_does_not_matter(estimator, seed, code):
    frame = simulate(seed)
    base, fit = (
        estimator("a + b", frame.assign(y=frame.y.mask(frame.index < 3, v))) for v in (999, code)
    )
    assert_same(figures(fit, frame), figures(base, frame))


@every(ALL, only=["tobit", "intreg"])
@pytest.mark.parametrize("columns", [["a"], ["a", "b"]], ids="+".join)
@pytest.mark.parametrize("code", [-999999, -1e12, -1e15])
def test_a_code_that_makes_a_censored_row_certain_adds_nothing(estimator, columns, code):
    if "scale_formula" in estimator.options:
        estimator = type(estimator)("tobit", {"scale_formula": "~ g"})
    frame = simulate(4)
    coded = frame.copy()
    coded.loc[:2, columns], coded.loc[:2, ["y", "low"]] = code, [-0.75, np.nan]
    base, fit = estimator("a + b", frame[3:]), estimator("a + b", coded)
    assert_same(figures(fit, frame), figures(base, frame))


@every(ALL)
@few
@given(seed=seeds)
def test_row_order(estimator, seed):
    frame = simulate(seed, 41)
    base, fit = estimator("a + b", frame), estimator("a + b", frame.sample(frac=1, random_state=0))
    assert_same(figures(fit, frame), figures(base, frame))
    assert_same(fit.resid.sort_index(), base.resid)


@every(ALL)
@few
@given(seed=seeds)
def test_frequency_weights_are_repeated_rows(estimator, seed):
    frame = simulate(seed, 50)
    frame["w"] = np.random.default_rng(seed).integers(0, 4, len(frame))
    base = estimator("a + b", frame.loc[frame.index.repeat(frame.w)])
    fit = estimator("a + b", frame, weights="w", weight_type="frequency")
    assert fit.nobs == base.nobs
    assert_same(figures(fit, frame), figures(base, frame))


@every(ALL)
@few
@given(seed=seeds, slope=st.sampled_from([1, 2**20]))
def test_an_offset_is_a_known_part_of_the_response(estimator, seed, slope):
    frame = simulate(seed).assign(known=lambda d: slope * d.b[::-1].to_numpy())
    moved = frame.copy()
    moved[RESPONSES] = frame[RESPONSES].add(frame.known, axis=0)
    base, fit = estimator("a + b", frame), estimator("a + b", moved, offset="known")
    assert_same(fit.tidy(), base.tidy())


@every(ALL)
@few
@given(seed=seeds)
def test_a_very_good_fit_is_an_ordinary_one_plus_a_steep_plane(estimator, seed):
    frame = simulate(seed)
    steep = frame.copy()
    steep[RESPONSES] = frame[RESPONSES].add(2**22 * (frame.a - frame.b), axis=0)
    base, fit = estimator("a + b", frame), estimator("a + b", steep)
    assert_same(fit.params - [0, 2**22, -(2**22)], base.params)
    assert_same([fit.scale, *fit.tidy().std_error], [base.scale, *base.tidy().std_error])

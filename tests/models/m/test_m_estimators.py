"""M, GM, S, MM and rreg: published answers, awkward data, and refusals."""

import json
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import pyrobcens as rc
from tests.conftest import CASES

STACKLOSS = "stack_loss ~ air_flow + water_temp + acid_conc"
HARD = json.loads((CASES / "hard.json").read_text())
ESTIMATORS = {
    "m": rc.m,
    "m bisquare": partial(rc.m, psi="bisquare", cov="classical"),
    "m fixed": partial(rc.m, scale_rule="fixed"),
    "gm": rc.gm,
    "gm fixed": partial(rc.gm, scale_rule="fixed", cov="classical"),
    "s": rc.s,
    "mm": rc.mm,
    "mm classical": partial(rc.mm, psi="optimal", cov="classical"),
    "mm KS2014": partial(rc.mm, setting="KS2014"),
    "rreg": rc.rreg,
}
every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS.values(), ids=ESTIMATORS)


def sample(seed=0, n=80):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    return data.assign(y=1 + data.a + data.b + rng.normal(size=n) + 9 * (data.index < n // 10))


def assert_same_fit(fit, other, tolerance=1e-7):
    assert_allclose((fit.params - other.params) / other.bse, 0, atol=tolerance)
    assert_allclose([fit.scale, *fit.bse], [other.scale, *other.bse], rtol=tolerance)


def test_mm_matches_lmrob_on_the_classic_data():
    fit = rc.mm(STACKLOSS, rc.datasets.stackloss(), small_sample=False)
    assert_allclose(fit.params, [-41.5246116701, 0.9388454769, 0.5795527442, -0.112921862], 1e-9)
    assert_allclose(fit.bse, [5.2977976646, 0.1174294108, 0.2629630246, 0.069889932], 1e-9)
    assert fit.scale == fit.initial.objective == pytest.approx(1.9123519066, rel=1e-9)

    fit = rc.mm("light ~ temperature", rc.datasets.stars(), small_sample=False)
    assert_allclose([*fit.params, fit.scale], [-4.9693877315, 2.2531612918, 0.4714579032], 1e-9)
    assert_allclose(fit.bse, [3.4100347698, 0.7690606393], 1e-9)
    assert_allclose(fit.initial.params, [-9.5708343899, 3.2903621581], 1e-9)

    fit = rc.mm(
        "light ~ temperature",
        rc.datasets.stars(),
        tuning=3.443686,
        s_tuning=1.547645,
        small_sample=False,
    )
    assert_allclose([*fit.params, fit.scale], [-7.136397023, 2.741847199, 0.47145638], 1e-8)
    assert_allclose(fit.bse, [5.210293017, 1.172711587], 1e-8)


def assert_printed(values, printed):
    """Equal to the seven digits that Stata prints, give or take its single-precision data."""
    assert_allclose(values, printed, rtol=1e-6, atol=5e-8)


def test_rreg_reproduces_stata_on_stackloss():
    fit = rc.rreg(STACKLOSS, rc.datasets.stackloss(), small_sample=False)
    assert_printed(fit.params, [-41.6703, 0.8526511, 0.8733594, -0.1224349])
    assert_printed(fit.bse, [10.79559, 0.1223835, 0.3339811, 0.1418364])
    assert_printed(fit.huber_changes, [0.48402478, 0.07083248, 0.03630349])
    assert_printed(fit.biweight_changes, [0.2114744, 0.04709559, 0.01648123, 0.01050023, 0.0027233])
    assert round(fit.wald_test().statistic, 2) == 74.15


def test_rreg_reproduces_stata_on_auto(shared_data):
    fit = rc.rreg("mpg ~ weight + foreign", shared_data("stata_auto.csv"), small_sample=False)
    assert_printed(fit.params, [40.64022, -0.0063976, -3.182639])
    assert_printed(fit.bse, [1.263841, 0.0003718, 0.627964])
    assert (fit.robustness_weights > 0).sum() == 71
    assert round(fit.wald_test().statistic, 2) == 168.32


def test_rreg_reproduces_stata_on_crime(shared_data):
    formula = "crime ~ pctmetro + pcths + poverty + single"
    fit = rc.rreg(formula, shared_data("ucla_crime.csv"), tolerance=0.001, small_sample=False)
    assert_printed(fit.params, [-1071.87, 7.008278, -2.049362, 15.49762, 99.83795])
    assert_printed(fit.bse, [641.3146, 1.182934, 6.96946, 10.16624, 19.01549])
    assert (fit.nobs, len(fit.huber_changes), len(fit.biweight_changes)) == (50, 4, 4)
    assert round(fit.wald_test().statistic, 2) == 27.85


def test_intersalt_slopes_fall_as_efficiency_rises(shared_data):
    data = shared_data("daag_intersalt.csv")
    fits = [
        rc.s("bp ~ na", data),
        *(rc.mm("bp ~ na", data, efficiency=e) for e in (0.7, 0.85, 0.95)),
    ]
    assert_allclose([f.params["na"] for f in fits], [0.08373, 0.0628, 0.04739, 0.0412], atol=5e-6)


@pytest.mark.parametrize(
    "hard", [h for h in HARD if h["estimator"] in ("m", "mm")], ids=lambda h: h["name"]
)
def test_inputs_that_mislead_r(hard, case):
    fit, expect = (
        getattr(rc, hard["estimator"])(hard["formula"], case(hard["file"])),
        hard["expect"],
    )
    assert fit.params.to_dict() == pytest.approx(expect["coef"], rel=expect["rtol"])
    assert fit.scale == pytest.approx(expect["scale"], rel=expect["rtol"])


def test_mm_finds_a_cluster_of_bad_leverage_points(sixty):
    bad = sixty.index < 12
    data = sixty.assign(
        x=sixty.x.mask(bad, 8 + sixty.x / 10), ys=sixty.ys.mask(bad, sixty.e / 10 - 5)
    )
    fit = rc.mm("ys ~ x", data.set_index("i"))
    assert_allclose(fit.params, [0.5831058, 1.1558809], atol=1e-7)
    assert fit.outliers().tolist() == list(range(1, 13))
    assert (fit.robustness_weights.loc[:12] == 0).all()


def test_gm_resists_the_leverage_point_that_ruins_m():
    data = sample()
    data.loc[40, "a"] = 999_999
    assert abs(rc.m("y ~ a + b", data).params["a"]) < 0.01
    fit = rc.gm("y ~ a + b", data)
    assert_allclose(fit.params[["a", "b"]], 1, atol=0.3)
    psi = fit.loss.psi(fit.standardized_resid.to_numpy()) * fit.leverage_weights.to_numpy()
    assert_allclose(psi @ fit.design.X, 0, atol=1e-8)


def test_the_fixed_scale_comes_from_lav():
    data = sample()
    sizes = np.sort(rc.lav("y ~ a + b", data).resid.abs())
    fit = rc.m("y ~ a + b", data, scale_rule="fixed")
    assert fit.scale == pytest.approx(np.median(sizes[3:]) / 0.6744897501960817, rel=1e-12)
    assert_allclose(fit.loss.psi(fit.standardized_resid.to_numpy()) @ fit.design.X, 0, atol=1e-8)
    assert fit.objective == pytest.approx(fit.loss.rho(fit.resid / fit.scale).sum())


@every_estimator
@settings(max_examples=5)
@given(st.integers(0, 1000), st.lists(st.integers(-10, 10), min_size=3, max_size=3))
def test_units_and_row_order_do_not_matter(estimator, seed, powers):
    data, units = sample(seed), 10.0 ** np.array(powers)
    fit = estimator("y ~ a + b", data)
    moved = estimator("y ~ a + b", (data * units).sample(frac=1, random_state=seed))
    factor = units[2] / np.array([1, *units[:2]])
    assert_allclose(moved.params / factor, fit.params, rtol=1e-7)
    assert_allclose(moved.bse / factor, fit.bse, rtol=1e-7)
    assert_allclose(moved.robustness_weights.sort_index(), fit.robustness_weights, atol=1e-7)


@every_estimator
def test_location_and_a_very_good_fit_do_not_matter(estimator):
    data = sample()
    fit = estimator("y ~ a + b", data)
    shifted = estimator("y ~ a + b", data.assign(y=data.y + 1e9, a=data.a + 1e9))
    assert_allclose(shifted.tidy().iloc[1:, :2], fit.tidy().iloc[1:, :2], rtol=1e-4)
    tight = estimator("y ~ a + b", data.assign(y=data.a + 1e-9 * data.y))
    assert_allclose((tight.params - [0, 1, 0]) * 1e9, fit.params, atol=1e-5)
    assert_allclose(tight.bse * 1e9, fit.bse, rtol=1e-4)


@every_estimator
@pytest.mark.parametrize("code", [999_999, 1e12, -1e30])
def test_the_size_of_an_outlier_does_not_matter(estimator, code):
    data, rows = sample(), [20, 21, 22]
    fit, moderate = (
        estimator("y ~ a + b", data.assign(y=data.y.mask(data.index.isin(rows), value)))
        for value in (code, np.copysign(1e3, code))
    )
    # rreg stops early by definition, so its answer keeps a trace of where it started.
    assert_same_fit(fit, moderate, 0.01 if estimator is rc.rreg else 1e-7)
    assert set(rows) <= set(fit.outliers())


@every_estimator
def test_frequency_weights_are_repeated_rows(estimator):
    data = sample().assign(count=np.random.default_rng(1).integers(1, 4, 80))
    fit = estimator("y ~ a + b", data, weights="count", weight_type="frequency")
    repeated = estimator("y ~ a + b", data.loc[data.index.repeat(data["count"])])
    assert_same_fit(fit, repeated)
    for name in ("nobs", "objective", "rsquared_adj", "rsquared_w", "rsquared_rho"):
        assert getattr(fit, name) == pytest.approx(getattr(repeated, name), rel=1e-7)


@pytest.mark.parametrize("estimator", [rc.m, rc.s, rc.mm, rc.rreg])
def test_precision_weights_rescale_the_rows(estimator):
    data, root = sample(), np.random.default_rng(1).uniform(5, 20, 80)
    fit = estimator("y ~ a + b", data, weights=root**2, weight_type="precision")
    scaled = estimator("y ~ 0 + one + a + b", data.assign(one=1).mul(root, axis=0))
    assert_allclose(fit.tidy(), scaled.tidy(), rtol=1e-6)
    assert_allclose(fit.standardized_resid, scaled.standardized_resid, atol=1e-7)


@pytest.mark.parametrize("estimator", [rc.m, rc.gm, rc.s, rc.mm])
def test_equal_sampling_weights_change_nothing(estimator):
    fit = estimator("y ~ a + b", sample(), weights=np.full(80, 1e6), weight_type="sampling")
    assert_same_fit(fit, estimator("y ~ a + b", sample()))


@every_estimator
def test_offsets_refits_and_pickles(estimator):
    data = sample()
    fit = estimator("y ~ a", data, offset="b")
    other = estimator("y ~ a", data.assign(y=data.y - data.b))
    assert_same_fit(fit, other)
    assert (fit.rsquared, fit.rsquared_rho) == pytest.approx((other.rsquared, other.rsquared_rho))
    assert_same_fit(fit.refit(fit.design), fit, 1e-14)
    assert str(pickle.loads(pickle.dumps(fit)).summary()) == str(fit.summary())


@every_estimator
def test_an_exact_fit_is_reported(estimator):
    data = pd.DataFrame({"x": np.arange(1.0, 21)}, index=range(1, 21)).eval("y = 3 + 2 * x")
    data.loc[[4, 10, 16], "y"] += [40, -25, 60]
    with pytest.warns(rc.ExactFitWarning, match="17 of 20") as caught:
        fit = estimator("y ~ x", data)
    assert len(caught) == 1
    assert_allclose(fit.params, [3, 2], rtol=1e-11)
    assert (fit.scale, fit.outliers().tolist()) == (0, [4, 10, 16])
    assert fit.robustness_weights.sum() == 17
    assert fit.pvalues.isna().all()
    assert "Exact fit" in str(fit.summary())


@pytest.mark.parametrize("estimator", [rc.m, rc.gm, rc.rreg])
def test_an_exact_fit_reaches_every_level(estimator):
    """The scale vanishes once most levels are on the plane, which must not leave the others off."""
    for seed in range(25):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame({"t": rng.integers(1990, 2020, 90), "g": list("uvw") * 30})
        data["y"] = 1e6 + 0.3 * data.t + 0.7 * (data.g == "v")
        data.loc[78:, "y"] += rng.normal(0, 5, 12)
        with pytest.warns(rc.ExactFitWarning, match="78 of 90"):
            assert estimator("y ~ t + g", data).outliers().tolist() == list(range(78, 90))


def test_an_exact_fit_at_a_limit_points_to_tobit(sixty):
    with pytest.warns(rc.ExactFitWarning, match="`tobit`.*left=1"):
        rc.mm("floor ~ x", sixty.assign(floor=sixty.ys.clip(lower=1)))


def test_few_rows_never_give_a_false_exact_fit():
    refused = 0
    for seed in range(8):
        X, y = np.split(np.random.default_rng(seed).normal(size=(7, 5)), [4], axis=1)
        assert rc.mm(X=X, y=y.ravel()).scale > 0
        for estimator in (rc.m, rc.rreg):
            try:
                assert estimator(X=X, y=y.ravel()).scale > 1e-6
            except rc.NoEstimateError as error:
                refused += "scale collapses" in str(error)
    assert refused


@every_estimator
def test_a_level_that_breaks_down_is_named(estimator):
    data = sample().assign(g=["u", "v"] * 39 + ["rare"] * 2)
    data.loc[79, "y"] += 100
    with pytest.warns(rc.DataWarning, match="g = 'rare'"):
        fit = estimator("y ~ a + b + g", data)
    assert np.isfinite(fit.bse).all()
    assert_allclose(fit.params[["a", "b"]], 1, atol=0.45)


@every_estimator
def test_a_code_in_a_one_row_level_is_no_exact_fit(estimator):
    data = sample().assign(g=["u"] * 79 + ["v"])
    coded = estimator("y ~ a + b + g", data.assign(y=data.y.mask(data.g == "v", 1e15)))
    assert coded.scale == pytest.approx(estimator("y ~ a + b + g", data).scale, rel=1e-6)


@every_estimator
def test_a_one_row_level_fits_and_is_noted(estimator):
    fit = estimator("y ~ a + b + g", sample().assign(g=["u"] * 79 + ["v"]))
    assert fit.nobs >= 78
    assert fit.resid[79] == pytest.approx(0, abs=1e-8)
    assert "g = 'v'" in fit.summary().notes[0]


@pytest.mark.parametrize(
    ("estimator", "options", "message"),
    [
        (rc.m, {"scale_rule": "mad"}, "'updated', 'fixed'"),
        (rc.m, {"cov": "classical", "cluster": "g"}, "not valid with clusters"),
        (rc.gm, {"efficiency": 0.9, "tuning": 1}, "either"),
        (rc.s, {"breakdown": 0.7}, "at most 0.5"),
        (rc.s, {"seed": -1}, "seed"),
        (rc.mm, {"psi": "huber"}, "bounded"),
        (rc.mm, {"setting": "KS2020"}, "KS2014"),
        (rc.mm, {"setting": "KS2014", "efficiency": 0.8}, "calibrated"),
        (rc.rreg, {"tune": 0}, "tune"),
        (rc.rreg, {"weights": "g", "weight_type": "sampling"}, "weight_type"),
    ],
)
def test_unsupported_options_are_refused(estimator, options, message):
    with pytest.raises(rc.DataError, match=message):
        estimator("y ~ a + b", sample().assign(g=1 + np.arange(80) % 9), **options)

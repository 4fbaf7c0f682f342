"""What `glm` and `robust_glm` share: responses, invariances, results and separation."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pyrobcens as rc
from tests.models.glm.simulated import both, every_model, fitted, simulate

FRAME = simulate(n=120)
ignoring_separation = pytest.mark.filterwarnings("ignore::pyrobcens.DataWarning")


def figures(fit, new):
    table = fit.predict(new, interval="confidence")
    return np.append(table, fit.dispersion)


@both
@every_model
def test_units_origins_row_order_and_level_order_change_nothing(estimator, model):
    moved = FRAME.assign(x=FRAME.x * 1e8, z=FRAME.z + 1e5).sample(frac=1, random_state=0)
    moved["g"] = pd.Categorical(moved.g, list("rpq"))
    base, fit = (fitted(estimator, model, frame, "x * z + x * g") for frame in (FRAME, moved))
    assert_allclose(figures(fit, moved.sort_index()), figures(base, FRAME), rtol=1e-7)


@both
@every_model
@pytest.mark.parametrize("cov", ["classical", "robust"])
def test_frequency_weights_are_repeated_rows(estimator, model, cov):
    frame = FRAME.assign(w=np.arange(len(FRAME)) % 4)
    base = fitted(estimator, model, frame.loc[frame.index.repeat(frame.w)], cov=cov)
    fit = fitted(estimator, model, frame, weights="w", weight_type="frequency", cov=cov)
    assert_allclose(figures(fit, frame), figures(base, frame), rtol=1e-7)


@both
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_a_gamma_responses_unit_moves_only_the_intercept(estimator, unit):
    base, fit = (
        fitted(estimator, "amounts", FRAME.assign(amounts=FRAME.amounts * u)) for u in (1, unit)
    )
    assert_allclose(fit.params - [np.log(unit), 0, 0], base.params, rtol=1e-8)
    assert_allclose(fit.bse, base.bse, rtol=1e-7)


@both
@pytest.mark.parametrize(
    "coded",
    [
        lambda y: y == 1,
        lambda y: y.astype("boolean"),
        lambda y: y.map({0: "no", 1: "Yes"}),
        lambda y: y.map({0: " absent", 1: "present "}),
        lambda y: y.map({0: "FALSE", 1: "TRUE"}),
        lambda y: y.map({0: "0", 1: "1"}),
        lambda y: pd.Categorical(y, [1, 0]),
        lambda y: pd.Categorical(y + 1),
        lambda y: pd.Categorical(y.map({0: "well", 1: "ill"}), ["well", "unused", "ill"]),
    ],
)
def test_every_way_of_writing_two_outcomes(estimator, coded):
    outcome = pd.Series(coded(FRAME.binary))
    fit = fitted(estimator, "binary", FRAME.assign(binary=outcome.drop(3)))
    assert_allclose(fit.params, fitted(estimator, "binary", FRAME.drop(3)).params)


def test_the_summary_names_the_success():
    frame = FRAME.assign(binary=FRAME.binary.map({0: "no", 1: "yes"}))
    assert "binary == 'yes'" in str(fitted(rc.glm, "binary", frame).summary())


def test_trials_are_their_outcomes_one_by_one():
    long = FRAME.loc[FRAME.index.repeat(FRAME.m)]
    long = long.assign(binary=long.groupby(level=0).cumcount() < long.successes)
    empty = pd.concat([FRAME, FRAME[:1].assign(m=0, successes=0)])
    fit, base = fitted(rc.glm, "successes", empty), fitted(rc.glm, "binary", long)
    assert_allclose(fit.tidy(), base.tidy(), rtol=1e-8)
    assert fit.nobs == len(FRAME)


@both
@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("counts", {"family": "binomial"}, "not between 0 and 1.*trials="),
        ("g", {"family": "binomial"}, "two levels, but 'g' has 3"),
        ("cbind(successes, m - successes)", {"family": "binomial"}, "trials="),
        ("m", {"family": "binomial", "trials": "successes"}, "more than its trials"),
        ("successes / m", {"family": "binomial", "trials": "m"}, "not their share"),
        ("binary", {"family": "binomial", "trials": 1.5}, "not a count"),
        ("counts - 1", {"family": "poisson"}, "negative in rows"),
        ("amounts", {"family": "poisson"}, "not a whole number.*cov='robust'"),
        ("counts", {"family": "gamma"}, "zero in rows"),
        ("counts", {"family": "poisson", "trials": 3}, "trials= is for"),
        ("counts", {"family": "poisson", "link": "logit"}, "Choose from 'log'"),
        ("counts", {"family": "poisson", "dispersion": 2}, "dispersion= is for"),
        ("counts", {"family": "gaussian"}, "Use ols"),
        ("counts", {"family": "tweedie"}, "Choose from"),
        ("amounts", {"family": "gamma", "dispersion": 0}, "dispersion must be"),
        ("counts", {"family": "poisson", "weights": "m", "weight_type": "precision"}, "Choose"),
    ],
)
def test_bad_input_is_named(estimator, formula, options, message):
    with pytest.raises(rc.DataError, match=message):
        estimator(f"{formula} ~ x", FRAME, **options)


def test_with_robust_errors_only_the_mean_must_be_right():
    fit = rc.glm("amounts ~ x", FRAME, family="poisson", cov="robust")
    assert_allclose(fit.resid @ fit.design.X, 0, atol=1e-9)


@both
@every_model
def test_effects_are_differences_of_predictions(estimator, model):
    fit = fitted(estimator, model, FRAME, "x * g")
    kept = FRAME[fit.x_weights > 0] if estimator is rc.robust_glm else FRAME
    up, down = (fit.predict(kept.assign(x=kept.x + h)).mean() for h in (1e-5, -1e-5))
    assert fit.marginal_effects().estimate["x"] == pytest.approx((up - down) / 2e-5, rel=1e-7)


@both
@every_model
def test_a_fit_prints_pickles_plots_and_bootstraps(estimator, model):
    fit = fitted(estimator, model, FRAME, cluster="site")
    copy = pickle.loads(pickle.dumps(fit))
    assert str(copy.summary()) == str(fit.summary())
    assert len(fit.plot().axes) >= 4
    assert_allclose(rc.bootstrap(fit, draws=40).bse, fit.bse, rtol=0.5)


def test_a_table_sets_the_two_side_by_side():
    table = str(rc.compare([fitted(f, "spread", FRAME) for f in (rc.glm, rc.robust_glm)]))
    assert "Dispersion (alpha)" in table
    assert "Scale" not in table


def test_ratio_tests():
    full, small = (fitted(rc.glm, "counts", FRAME, terms) for terms in ("x + g", "x"))
    test = full.lr_test("g")
    assert test.statistic == pytest.approx(small.deviance - full.deviance)
    assert test.pvalue == pytest.approx(full.lr_test(small).pvalue)
    with pytest.raises(rc.DataError, match="special case"):
        fitted(rc.glm, "binary", FRAME).lr_test(fitted(rc.glm, "binary", FRAME, "x", link="probit"))


def test_poisson_is_on_the_boundary_of_the_negative_binomial():
    frame = simulate(n=120, dispersion=0.15)
    wide, narrow = (
        fitted(rc.glm, "spread", frame, family=f) for f in ("negative_binomial", "poisson")
    )
    halved = stats.chi2.sf(2 * (wide.llf - narrow.llf), 1) / 2
    assert wide.lr_test(narrow).pvalue == pytest.approx(halved)


@both
def test_counts_that_vary_too_little_are_poisson(estimator):
    frame = FRAME.assign(spread=FRAME.spread.clip(3, 6))
    fit, base = (
        fitted(estimator, "spread", frame),
        fitted(estimator, "spread", frame, family="poisson"),
    )
    assert fit.dispersion == 0
    assert_allclose(fit.params, base.params)


@both
def test_the_summary_tells_of_overdispersion(estimator):
    wide, right = (
        str(fitted(estimator, y, FRAME, family="poisson").summary()) for y in ("spread", "counts")
    )
    assert "negative_binomial" in wide
    assert "negative_binomial" not in right


@both
@pytest.mark.parametrize("model", ["binary", "cloglog", "successes", "counts", "spread"])
def test_a_level_of_zeros_is_named_and_leaves_the_other_rows_fit(estimator, model):
    frame = FRAME.assign(**{model: FRAME[model] * (FRAME.g != "r")})
    with pytest.warns(rc.DataWarning, match="g = 'r' are separated, with only zeros"):
        fit = fitted(estimator, model, frame, "x + g")
    base = fitted(estimator, model, frame[frame.g != "r"], "x + g")
    assert fit.params["g[T.r]"] == -np.inf
    assert_allclose(fit.tidy().loc[base.params.index], base.tidy(), rtol=1e-8)
    assert (fit.predict()[frame.g == "r"] == 0).all()
    assert "g[T.r]" in str(fit.summary())


@ignoring_separation
def test_an_infinite_estimate_is_bounded_where_its_zeros_have_a_chance_of_alpha():
    frame = FRAME.assign(counts=FRAME.counts * (FRAME.g != "r"))
    low, high = fitted(rc.glm, "counts", frame, "0 + g").conf_int().loc["g[r]"]
    assert low == -np.inf
    assert np.exp(-40 * np.exp(high)) == pytest.approx(0.05, rel=1e-5)


@both
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_complete_separation_is_refused(estimator, link):
    with pytest.raises(rc.NoEstimateError, match="'x' separates the outcomes completely"):
        estimator("x > 0.1 ~ x", FRAME[:50], family="binomial", link=link)


@both
def test_a_response_of_one_value_is_refused(estimator):
    with pytest.raises(rc.NoEstimateError, match="is 0 in every row"):
        fitted(estimator, "counts", FRAME.assign(counts=0))


@pytest.mark.parametrize("code", [999, 1e12, 1e30])
@pytest.mark.parametrize("model", ["binary", "probit", "cloglog"])
def test_a_code_that_makes_a_row_certain_adds_nothing(model, code):
    coded = FRAME.copy()
    coded.loc[0, ["x", model]] = code, 1
    base, fit = fitted(rc.glm, model, FRAME[1:]), fitted(rc.glm, model, coded)
    assert_allclose([fit.params, fit.bse], [base.params, base.bse], rtol=1e-7)


def test_an_exact_gamma_fit():
    frame = FRAME.assign(amounts=np.exp(FRAME.x))
    with pytest.warns(rc.ExactFitWarning):
        assert "none" in str(fitted(rc.glm, "amounts", frame).summary())
    with pytest.raises(rc.NoEstimateError, match="dispersion is zero"):
        fitted(rc.robust_glm, "amounts", frame)


@pytest.mark.parametrize("share", [0.5, 0.2])
def test_mm_points_here_from_a_binary_response(share):
    frame = FRAME.assign(y=FRAME.z < FRAME.z.quantile(share))
    with pytest.warns(rc.PyrobcensWarning, match="robust_glm"):
        rc.mm("y ~ x", frame)
    with pytest.raises(rc.DataError, match="robust_glm"):
        rc.mm("y ~ x", frame.assign(y=frame.y.map({False: "no", True: "yes"})))


def test_a_level_that_is_all_but_separated_is_named():
    """Its one failure lies so far from its successes that the likelihood is level to rounding."""
    frame = FRAME.assign(x=FRAME.x.mask(FRAME.g == "r", 300 * np.sign(FRAME.x)))
    frame["probit"] = frame.probit.mask(frame.g == "r", frame.x > 0).astype(float)
    with pytest.raises(rc.NoEstimateError, match=r"all but separated.*g\[T.r\]"):
        fitted(rc.glm, "probit", frame, "x + g")

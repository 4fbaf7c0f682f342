"""Censored regression quantiles, against enumeration and their identities."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import pyrobcens as rc


def simulate(n, seed=0):
    """Skewed errors of median zero, whose spread depends on a."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, n))
    e = (rng.exponential(size=n) - np.log(2)) * np.exp(0.4 * a)
    limits = {"low": rng.uniform(-1, 0.5, n), "high": rng.uniform(2, 3, n)}
    return pd.DataFrame({"a": a, "b": b, "y": 1 + a - b + e, **limits})


def powell(frame, coefs, left, right, quantile):
    y = np.clip(frame.y.to_numpy(), left, right)
    r = y - np.clip(coefs @ [np.ones(len(y)), frame.a, frame.b], left, right)
    return 2 * (r * (quantile - (r < 0))).sum(axis=-1)


@pytest.mark.parametrize("seed", range(24))
def test_the_objective_is_the_least_of_all_fits_through_three_rows(seed):
    frame, quantile = simulate(40, seed), [0.5, 0.7, 0.4][seed % 3]
    left = frame.low.to_numpy() if seed % 2 else 0.0
    right = frame.high.to_numpy() if seed % 4 > 1 else np.inf
    fit = rc.clad("y ~ a + b", frame, left=left, right=right, quantile=quantile)
    subsets = np.array(list(combinations(range(40), 3)))
    fits = np.linalg.solve(fit.design.X[subsets], fit.design.y[subsets, None])[..., 0]
    assert_allclose(fit.objective, powell(frame, fit.params.to_numpy(), left, right, quantile))
    fitted = fits @ fit.design.X.T
    fits = fits[((fitted > left) & (fitted < right)).sum(axis=1) > 12]
    assert fit.objective <= powell(frame, fits, left, right, quantile).min() * (1 + 1e-10)


def test_a_fit_that_censors_all_but_a_few_large_values_is_passed_over():
    frame = simulate(40, 7)
    fit = rc.clad("y ~ a + b", frame, left="low", right="high", quantile=0.7)
    assert fit.n_informative >= 12
    assert_allclose(fit.params[1:], [1, -1], atol=0.9)
    subsets = np.array(list(combinations(range(40), 3)))
    others = np.linalg.solve(fit.design.X[subsets], fit.design.y[subsets, None])[..., 0]
    values = powell(frame, others, frame.low.to_numpy(), frame.high.to_numpy(), 0.7)
    assert values.min() < fit.objective
    assert fit.passes_over(others[values.argmin()])
    assert not fit.passes_over(fit.params + 0.01)


def test_no_worse_than_crq(sixty):
    # crq(Curv(y, 0, ctype = "left") ~ x, method = "Powell") in quantreg 6.1
    assert rc.clad("y ~ x", sixty, left=0).objective <= 32.22988610361287 * (1 + 1e-12)


def test_seeds_agree_on_a_thousand_rows():
    frame = simulate(1000)
    objectives = [rc.clad("y ~ a + b", frame, left=0, seed=seed).objective for seed in range(3)]
    assert_allclose(objectives, objectives[0], rtol=1e-12)


def test_it_is_consistent_where_tobit_is_not():
    frame = simulate(60_000).assign(rare=lambda d: d.index % 2000 == 0)
    fit, tobit = (f("y ~ a + b + rare", frame, left="low") for f in (rc.clad, rc.tobit))
    assert_allclose(fit.params[:3], [1, 1, -1], atol=0.02)
    assert np.abs(tobit.params[:3] - [1, 1, -1]).max() > 0.1


@pytest.mark.parametrize("n", [61, 5001])
def test_without_censoring_it_is_lav(n):
    fit = rc.clad("y ~ a + b", simulate(n), left=-np.inf, quantile=0.3)
    lav = rc.lav("y ~ a + b", simulate(n), quantile=0.3)
    assert_allclose([*fit.params, fit.objective], [*lav.params, lav.objective])


def test_mirroring_offsets_flags_and_weights():
    frame = simulate(80).assign(count=np.resize([1, 2, 4], 80))
    base = rc.clad("y ~ a + b", frame, left=0, quantile=0.6)
    mirrored = rc.clad("I(-y) ~ a + b", frame, right=0, quantile=0.4)
    assert_allclose([*-mirrored.params, mirrored.scale], [*base.params, base.scale])
    shifted = rc.clad("y ~ a + b + offset(a)", frame, left=0, quantile=0.6)
    assert_allclose(shifted.params + np.array([0, 1, 0]), base.params)
    clipped = frame.assign(y=frame.y.clip(lower=0))
    flagged = rc.clad("y ~ a + b", clipped, left_censored=frame.y <= 0, quantile=0.6)
    assert_allclose(flagged.params, base.params)
    tallied = rc.clad("y ~ a + b", frame, left=0, weights="count", weight_type="frequency")
    copies = rc.clad("y ~ a + b", frame.loc[frame.index.repeat(frame["count"])], left=0)
    assert_allclose(
        *([*f.params, f.objective, f.scale, f.n_informative] for f in (tallied, copies))
    )


@pytest.mark.parametrize("code", [999_999, 1e12])
def test_missing_value_codes_do_not_buy_a_fit_through_themselves(code):
    frame = simulate(150)
    edge = (frame.a - frame.b).nlargest(3).index
    base, fit = (
        rc.clad("y ~ a + b", frame.assign(y=frame.y.mask(frame.index.isin(edge), value)), left=0)
        for value in (12, code)
    )
    assert_allclose(fit.params, base.params)
    assert set(edge) <= set(fit.outliers())


def test_standard_errors_are_the_bootstrap_on_first_use():
    fit = rc.clad("y ~ a + b", simulate(200), left=0, draws=30, seed=3)
    assert "covariance" not in vars(fit)
    assert pickle.loads(pickle.dumps(fit)).bse.equals(rc.bootstrap(fit, 30, seed=3).bse)
    assert (np.abs(fit.params - [1, 1, -1]) < 3 * fit.bse).all()
    assert fit.bse.max() < 0.2
    assert "30 draws of rows" in str(fit.summary())


@pytest.mark.parametrize("quantile", [0.3, 0.9])
def test_prediction_intervals_cover_the_latent_response(quantile):
    x, e = np.random.default_rng(0).normal(size=(2, 6000))
    frame = pd.DataFrame({"x": x, "y": 1 + x + e})
    fit = rc.clad("y ~ x", frame, left=0, quantile=quantile, draws=5)
    band = fit.predict(interval="prediction")
    tails = (frame.y < band.conf_low).mean(), (frame.y > band.conf_high).mean()
    assert_allclose(tails, 0.025, atol=0.012)


def test_unknown_limits_of_uncensored_rows_are_refused():
    frame = simulate(80)
    below = frame.y <= frame.low
    with pytest.raises(rc.DataError, match="left limit of every row"):
        rc.clad("y ~ a", frame.assign(y=frame.y.mask(below, frame.low)), left_censored=below)


def test_a_censored_median_is_refused_with_advice():
    frame = simulate(200).assign(low_group=lambda d: d.index < 30)
    with pytest.raises(rc.NoEstimateError, match="Try a higher quantile"):
        rc.clad("y ~ 1", frame, left=2)
    with pytest.raises(rc.NoEstimateError, match="could determine 'low_group"):
        rc.clad("y ~ a + b + low_group", frame.assign(y=frame.y - 20 * frame.low_group), left=0)


def test_a_fit_that_rests_on_few_rows_warns():
    with pytest.warns(rc.DataWarning, match="rests on only"):
        rc.clad("y ~ a + b", simulate(100), left=3.5)


def test_an_exact_fit_is_reported():
    frame = simulate(60).assign(y=lambda d: 1 + d.a - d.b + 3 * (d.index < 6))
    with pytest.warns(rc.ExactFitWarning):
        fit = rc.clad("y ~ a + b", frame, left=0)
    assert_allclose([*fit.params, fit.scale], [1, 1, -1, 0], atol=1e-12)

"""Late entry, and truncated samples of any distribution, against likelihoods written with SciPy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pyrobcens as rc

LAWS = {
    "gaussian": stats.norm,
    "logistic": stats.logistic,
    "t": stats.t(4),
    "extreme": stats.gumbel_l,
    "lognormal": stats.norm,
    "loglogistic": stats.logistic,
    "weibull": stats.gumbel_l,
    "exponential": stats.gumbel_l,
}
LOGARITHMIC = list(LAWS)[4:]


def cohort(dist, n=400, seed=0):
    """Rows that outlasted their entry, and are followed for a while. A fifth enter at the start."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    y = (
        1
        + 0.5 * x
        + (1 if dist == "exponential" else 0.7) * LAWS[dist].rvs(size=n, random_state=rng)
    )
    entry = np.where(rng.random(n) < 0.2, -np.inf, rng.normal(0, 0.7, n))
    end = np.maximum(entry, 0) + rng.uniform(0.5, 3, n)
    data = pd.DataFrame({"y": np.minimum(y, end), "entry": entry})
    data = np.exp(data) if dist in LOGARITHMIC else data
    return data.assign(x=x, alive=y > end, g=rng.choice(list("ab"), n))[y > entry]


def loglik(dist, low, high, window, eta, sigma):
    law = LAWS[dist]
    with np.errstate(all="ignore"):
        T = (lambda v: np.log(np.maximum(v, 0))) if dist in LOGARITHMIC else np.asarray
        a, b, start, stop = ((T(v) - eta) / sigma for v in (low, high, *window))
        density = law.pdf(a) / sigma / (low if dist in LOGARITHMIC else 1)
        mass = np.where(low == high, density, law.sf(np.maximum(a, start)) - law.sf(b))
        return np.log(mass / (law.sf(start) - law.sf(stop))).sum()


def assert_is_maximum(fit, function, params):
    """The value agrees, and the function is flat there, as the fit's covariance measures it."""
    assert_allclose(fit.llf, function(params), rtol=1e-10)
    axes = np.linalg.cholesky(fit.cov_params(full=True)).T * 1e-3
    up, down = np.array([[function(params + s * a) - fit.llf for a in axes] for s in (1, -1)])
    assert_allclose((up - down) / 2e-3, 0, atol=1e-5)
    assert_allclose((up + down) / 1e-6, -1, atol=1e-4)


@pytest.mark.parametrize("dist", LAWS)
def test_late_entry_maximises_the_conditional_likelihood(dist):
    d = cohort(dist)
    fit = rc.tobit("y ~ x", d, right_censored="alive", entry="entry", dist=dist)
    high = np.where(d.alive, np.inf, d.y)

    def function(p):
        return loglik(dist, d.y, high, (d.entry, np.inf), p[0] + p[1] * d.x, np.exp(p[2:].sum()))

    scale = [] if dist == "exponential" else [np.log(fit.scale)]
    assert_is_maximum(fit, function, np.append(fit.params, scale))
    assert "at the entry of" in str(fit.summary())


@pytest.mark.parametrize("dist", ["gaussian", "weibull"])
def test_an_interval_that_begins_before_entry_begins_at_it(dist):
    d = cohort(dist)
    d["low"] = np.where(np.arange(len(d)) % 3, np.floor(d.y), -np.inf)
    d["high"] = np.where(d.alive & (d.low > 0), np.inf, np.floor(d.y) + 1)
    d = d[(d.high < np.inf) | (d.low > d.entry)]
    fit = rc.intreg("low + high ~ x", d, entry="entry", dist=dist)

    def function(p):
        return loglik(dist, d.low, d.high, (d.entry, np.inf), p[0] + p[1] * d.x, np.exp(p[2]))

    assert_is_maximum(fit, function, np.append(fit.params, np.log(fit.scale)))


@pytest.mark.parametrize("dist", list(LAWS)[:-1])
@pytest.mark.parametrize("right", [np.inf, 6.0])
def test_truncreg_takes_any_distribution_and_a_scale_formula(dist, right):
    d = cohort(dist).query("~alive and y < @right")
    fit = rc.truncreg("y ~ x", d, left="entry", right=right, dist=dist, scale_formula="~ g")

    def function(p):
        sigma = np.exp(p[2] + p[3] * (d.g == "b"))
        return loglik(dist, d.y, d.y, (d.entry, right), p[0] + p[1] * d.x, sigma)

    assert_is_maximum(fit, function, np.append(fit.params, fit.tidy_scale().estimate))


@pytest.mark.parametrize("dist", ["gaussian", "weibull", "exponential"])
def test_entry_without_censoring_is_truncation(dist):
    d, options = cohort(dist).query("~alive"), {"dist": dist, "cov": "robust"}
    late = rc.tobit("y ~ x", d, entry="entry", left=-np.inf, **options)
    assert_allclose(late.tidy(), rc.truncreg("y ~ x", d, left="entry", **options).tidy(), rtol=1e-7)


def test_splitting_follow_up_into_episodes_changes_nothing():
    d = cohort("weibull").assign(person=lambda d: d.index)
    middle = (d.entry + d.y) / 2
    episodes = pd.concat([d.assign(y=middle, alive=True), d.assign(entry=middle)])
    options = {"right_censored": "alive", "entry": "entry", "dist": "weibull", "cluster": "person"}
    whole, split = (rc.tobit("y ~ x", e, small_sample=False, **options) for e in (d, episodes))
    assert_allclose(split.tidy(), whole.tidy(), rtol=1e-7)
    assert_allclose(split.llf, whole.llf)


def test_rows_that_leave_as_they_enter_or_lack_an_entry_are_dropped_and_earlier_ones_refused():
    d = cohort("weibull").reset_index(drop=True)
    options = {"right_censored": "alive", "entry": "entry", "dist": "weibull"}
    d.loc[[0, 1], "entry"] = d.y[0], np.nan
    fit = rc.tobit("y ~ x", d, **options)
    assert fit.design.dropped == 2
    assert_allclose(fit.params, rc.tobit("y ~ x", d[2:], **options).params)
    d.loc[5, "entry"] = d.y[5] + 1
    with pytest.raises(rc.DataError, match=r"'y' is below 'entry' in .*5"):
        rc.tobit("y ~ x", d, **options)


def test_an_entry_on_the_wrong_scale_is_refused():
    d = cohort("lognormal").query("entry > 0")
    with pytest.raises(rc.DataError, match="entry"):
        rc.tobit("log(y) ~ x", d, right_censored="alive", entry="entry")


def test_a_level_without_events_has_an_infinite_coefficient():
    d = cohort("weibull")
    d.loc[d.index[d.alive][:5], "g"] = "c"
    with pytest.warns(rc.DataWarning, match="g = 'c'"):
        fit = rc.tobit("y ~ g", d, right_censored="alive", entry="entry", dist="weibull")
    assert fit.params.iloc[-1] == np.inf
    assert np.isfinite(fit.conf_int().iloc[-1, 0])


def test_a_logistic_tail_that_has_no_centre_is_refused():
    d = pd.DataFrame({"y": np.random.default_rng(0).gamma(0.6, size=200)})
    with pytest.raises(rc.NoEstimateError, match="exponentially"):
        rc.truncreg("y ~ 1", d, left=0, dist="logistic")


def test_what_assumes_an_untruncated_sample_is_refused():
    d = cohort("gaussian")
    fit = rc.tobit("y ~ x", d, right_censored="alive", entry="entry")
    with pytest.raises(rc.DataError, match="truncation"):
        fit.normality_test()
    with pytest.raises(rc.DataError, match="same rows"):
        fit.lr_test(rc.tobit("y ~ 1", d, right_censored="alive"))


def test_the_interval_of_a_median_is_that_of_its_logarithm():
    d = cohort("lognormal", 60)
    fit = rc.tobit("y ~ x", d, right_censored="alive", entry="entry", dist="lognormal")
    ends, given = ["conf_low", "conf_high"], {"interval": "confidence"}
    median, linear = fit.predict(d, "quantile", q=0.5, **given), fit.predict(d, "linear", **given)
    assert_allclose(median[ends], np.exp(linear[ends]))


def test_a_scale_formula_has_an_estimate_if_each_of_its_groups_has():
    rng, wide = np.random.default_rng(0), np.arange(600) % 8 == 0
    d = pd.DataFrame({"y": np.abs(rng.normal(size=600)) * np.where(wide, 30, 1), "wide": wide})
    with pytest.raises(rc.NoEstimateError, match="scale grows"):
        rc.truncreg("y ~ 1", d, left=0)
    fit = rc.truncreg("y ~ 1", d, left=0, scale_formula="~ wide")
    assert_allclose(np.exp(fit.tidy_scale().estimate.iloc[1]), 30, rtol=0.2)
    d.loc[wide, "y"] = rng.lognormal(0, 2, wide.sum())
    with pytest.raises(rc.NoEstimateError, match="scale grows"):
        rc.truncreg("y ~ wide", d, left=0, scale_formula="~ wide")

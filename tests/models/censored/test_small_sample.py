"""Small-sample inference: exact without censoring, and at its level with it."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats

import pyrobcens as rc

NEW = pd.DataFrame({"x": [0.0, 1.5], "z": [0.0, -1.0]})
ENDS = ["conf_low", "conf_high"]


def sample(n=20, seed=0):
    rng = np.random.default_rng(seed)
    d = pd.DataFrame({"x": rng.normal(size=n), "z": rng.normal(size=n), "g": np.arange(n) % 10})
    return d.assign(y=0.5 + d.x + rng.normal(size=n))


@pytest.fixture
def uncensored():
    d = sample()
    return rc.tobit("y ~ x + z", d, left=-np.inf), rc.ols("y ~ x + z", d)


def test_without_censoring_tests_and_intervals_are_those_of_least_squares(uncensored):
    fit, ols = uncensored
    assert_allclose(fit.tidy()[["p_value", *ENDS]], ols.tidy()[["p_value", *ENDS]], rtol=1e-7)
    assert_allclose([fit.lr_test().pvalue, fit.wald_test().pvalue], ols.wald_test().pvalue)
    for interval in ("confidence", "prediction"):
        assert_allclose(*(f.predict(NEW, interval=interval)[ENDS] for f in uncensored), rtol=1e-7)


def test_without_censoring_sigma_has_the_chi_square_interval(uncensored):
    fit, ols = uncensored
    exact = ols.scale * np.sqrt(17 / stats.chi2.ppf([0.975, 0.025], 17))
    assert_allclose(fit.tidy_scale()[ENDS].iloc[0], exact)
    assert_allclose(fit.predict(NEW, "scale", interval="confidence")[ENDS], [exact, exact])


def test_without_censoring_tolerance_limits_are_nearly_noncentral_t(uncensored):
    fit, ols = uncensored
    mean = ols.predict(NEW, interval="confidence")
    centre, error = mean[["estimate"]].to_numpy(), mean[["std_error"]].to_numpy()
    exact = centre + error * stats.nct.ppf(
        [0.05, 0.95], 17, stats.norm.ppf(0.95) * ols.scale / error
    )
    limits = fit.predict(NEW, "quantile", q=0.95, interval="confidence", alpha=0.1)[ENDS]
    assert (abs(limits - exact) < 0.015 * np.diff(exact)).all(axis=None)


def test_without_censoring_a_lognormal_mean_has_nearly_lands_limits():
    logs = 1.5 * np.random.default_rng(1).normal(size=20)

    def conditional_cdf(theta):
        """Land's: the angle of the sample, given its distance from theta."""
        radius = np.linalg.norm(logs - theta)
        angle = (logs.mean() - theta) * 20**0.5 / radius

        def density(u):
            return (1 - u * u) ** 8.5 * np.exp(-(20**0.5) * radius * u / 2)

        return integrate.quad(density, -1, angle)[0] / integrate.quad(density, -1, 1)[0]

    land = [optimize.brentq(lambda t, q=q: conditional_cdf(t) - q, -2, 5) for q in (0.95, 0.05)]
    fit = rc.tobit("y ~ 1", pd.DataFrame({"y": np.exp(logs)}), left=0, dist="lognormal")
    limits = np.log(fit.predict(interval="confidence", alpha=0.1)[ENDS].iloc[0])
    assert_allclose(limits, land, atol=0.02 * (land[1] - land[0]))


def test_classical_errors_are_kept_and_referred_to_a_stretched_t():
    fit, plain = (rc.tobit("y ~ x + z", sample(), left=0, small_sample=s) for s in (True, False))
    assert_allclose(fit.cov_params(full=True), plain.cov_params(full=True))
    N = (20 + 1 / (2 * plain.cov_params(full=True).iloc[-1, -1])) / 2
    assert_allclose(fit.pvalues, 2 * stats.t.sf(abs(plain.tvalues) * np.sqrt(1 - 3 / N), N - 3))
    ratio = plain.lr_test().statistic
    assert fit.lr_test().statistic == ratio
    assert_allclose(fit.lr_test().pvalue, stats.f.sf(np.expm1(ratio / N) * (N - 3) / 2, 2, N - 3))


def test_the_sandwich_takes_its_leverages_from_the_curvature():
    d = sample(30)
    fit = rc.tobit("y ~ x", d, left=0, cov="robust")
    X, s, seen = np.c_[np.ones(30), d.x], fit.scale, (d.y > 0).to_numpy()
    z = (d.y.clip(lower=0).to_numpy() - X @ fit.params) / s
    mills = stats.norm.pdf(z) / stats.norm.cdf(z)
    U = np.c_[X * np.where(seen, z, -mills)[:, None] / s, np.where(seen, z**2 - 1, -z * mills)]
    weights = np.where(seen, 1, mills * (z + mills))
    h = weights * np.diag(X @ np.linalg.solve(X.T * weights @ X, X.T))
    V = rc.tobit("y ~ x", d, left=0).cov_params(full=True).to_numpy()
    assert_allclose(fit.cov_params(full=True), V @ (U.T / (1 - h)) @ U @ V, rtol=1e-7)


@pytest.mark.parametrize("options", [{}, {"cov": "robust"}, {"cluster": "g"}])
def test_what_does_not_depend_on_sigma_has_the_interval_of_the_table(options):
    d = sample(40)
    fit = rc.tobit("y ~ x + z", d.assign(y=np.exp(d.y)), left=1, dist="lognormal", **options)
    table = fit.conf_int().iloc[:1]
    assert_allclose(fit.predict(NEW[:1], "linear", interval="confidence")[ENDS], table)
    median = fit.predict(NEW[:1], "quantile", q=0.5, interval="confidence")
    assert_allclose(median[ENDS], np.exp(table))


@pytest.mark.parametrize("dist", ["gaussian", "t", "extreme", "weibull", "loglogistic"])
@pytest.mark.parametrize("kind", ["latent", "observed", "uncensored", "probability"])
def test_limits_of_many_rows_are_those_of_each(dist, kind):
    d = sample(60)
    d = d.assign(y=np.exp(d.y / 2), low=0.6 + d.g / 50)
    fit = rc.tobit("y ~ x", d, left="low", right=4, dist=dist, scale_formula="~ z")
    new = d.sample(2100, replace=True, random_state=0)
    many = fit.predict(new, kind, interval="confidence")
    assert ((many.conf_low <= many.estimate) & (many.estimate <= many.conf_high)).all()
    assert_allclose(many[-1:], fit.predict(new[-1:], kind, interval="confidence"), rtol=1e-8)


def test_a_loglogistic_mean_has_no_upper_limit_if_its_scale_may_be_one():
    d = sample()
    fit = rc.tobit("y ~ x", d.assign(y=np.exp(1.4 * d.y)), left=0.2, dist="loglogistic")
    assert fit.scale < 1 < fit.tidy_scale().conf_high.item()
    limits = fit.predict(NEW, interval="confidence")
    assert (limits.conf_high == np.inf).all()
    assert limits.conf_low.between(0, limits.estimate).all()


def test_a_truncated_fit_has_one_answer_in_its_table_tests_and_predictions():
    fit = pickle.loads(pickle.dumps(rc.truncreg("y ~ x + z", sample(80).query("y > 0"), left=0)))
    table = fit.tidy()
    assert_allclose(fit.wald_test("x").pvalue, table.p_value["x"])
    assert_allclose([fit.wald_test("x", end).pvalue for end in table.loc["x", ENDS]], 0.05)
    assert_allclose(fit.predict(NEW[:1], interval="confidence")[ENDS], table[ENDS][:1])
    assert table.conf_high["x"] - table.estimate["x"] > table.estimate["x"] - table.conf_low["x"]


def test_a_scale_that_rests_on_few_rows_has_a_wide_interval():
    d = sample(100).assign(rare=lambda d: d.index < 4)
    fit = rc.tobit("y ~ rare", d, left=-np.inf, scale_formula="~ rare")
    variances = d.groupby("rare").y.var()
    exact = np.log(variances[True] / variances[False] / stats.f.ppf([0.975, 0.025], 3, 95)) / 2
    assert_allclose(fit.tidy_scale()[ENDS].iloc[1], exact, atol=0.3 * (exact[1] - exact[0]))
    welch = stats.ttest_ind(d.y[:4], d.y[4:], equal_var=False).confidence_interval()
    assert_allclose(np.diff(fit.conf_int())[1], np.diff(welch), rtol=0.15)


def test_the_summary_tests_the_assumptions_where_it_can():
    d = sample(60)
    fit = rc.tobit("y ~ x", d, left=0)
    assert fit.normality_test().outcome in str(fit.summary())
    assert fit.heteroscedasticity_test().outcome in str(fit.summary())
    assert "Constant variance" not in str(rc.tobit("y ~ 1", d, left=0).summary())
    for options in ({"cluster": "g"}, {"dist": "logistic"}):
        assert "Normality" not in str(rc.tobit("y ~ x", d, left=0, **options).summary())


def test_the_test_of_constant_variance_holds_its_level_in_groups_of_four():
    rng, X, rejected = np.random.default_rng(0), np.eye(15)[np.arange(60) % 15][:, 1:], 0
    for _ in range(200):
        low = 1.5 * np.floor(rng.normal(size=60) / 1.5)
        rejected += rc.intreg(X=X, y=(low, low + 1.5)).heteroscedasticity_test().pvalue < 0.05
    assert rejected <= 16


def test_upper_limits_cover_with_a_quarter_as_many_columns_as_rows():
    rng, covered = np.random.default_rng(0), []
    truth = [1.5, np.exp(1.5**2 / 2), np.exp(1.5 * stats.norm.ppf(0.95))]
    for _ in range(150):
        X, y = rng.normal(size=(20, 4)), np.exp(1.5 * rng.normal(size=20))
        with warnings.catch_warnings(action="ignore", category=rc.DataWarning):
            fit = rc.tobit(X=X, y=y, left=0.45, dist="lognormal")
        options = {"new": np.zeros((1, 4)), "interval": "confidence", "alpha": 0.1}
        tables = (
            fit.tidy_scale(0.1),
            fit.predict(**options),
            fit.predict(kind="quantile", q=0.95, **options),
        )
        covered.append([table.conf_high.item() for table in tables] >= np.array(truth))
    assert (np.mean(covered, axis=0) >= 0.91).all()

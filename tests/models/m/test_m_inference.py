"""Covariances, measures of fit and tests of the M family, against plainly written formulas."""

import numpy as np
import pandas as pd
import pytest
from numpy.linalg import inv
from numpy.testing import assert_allclose
from scipy import optimize

import pyrobcens as rc

N, P, FORMULA = 120, 3, "y ~ a + b"
STACKLOSS = "stack_loss ~ air_flow + water_temp + acid_conc"


@pytest.fixture
def data():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"a": rng.normal(50, 5, N), "b": rng.exponential(size=N)})
    error = rng.exponential(size=N) + 8 * (frame.index < 10)
    return frame.assign(y=frame.a + error, g=np.arange(N) % 24, w=rng.uniform(1, 4, N))


def influences(fit, w=1.0):
    """Each row's influence, by Croux, Dhaene and Hoorelbeke's formula in the user's units."""
    X, u, loss = fit.design.X, fit.standardized_resid.to_numpy(), fit.loss
    v = w * (fit.leverage_weights.to_numpy() if fit.estimator == "gm" else 1)
    A = fit.scale * inv((X.T * v * loss.psi_prime(u)) @ X)
    rows = (X.T * v * loss.psi(u)).T @ A
    if fit.estimator not in ("s", "mm"):
        return rows, np.zeros(P)
    first = fit.initial or fit
    u0 = first.standardized_resid.to_numpy()
    a = A @ X.T @ (w * loss.psi_prime(u) * u) / (w * first.loss.chi_prime(u0) * u0).sum()
    return rows - np.outer(w * (first.loss.chi(u0) - fit.breakdown * (N - P) / N), a), a


def avar1_correction(fit, a):
    b = getattr(fit, "breakdown", 0)
    return N * b**2 * (1 - (1 - P / N) ** 2) * np.outer(a, a)


@pytest.mark.parametrize(
    ("estimator", "options"),
    [(rc.m, {}), (rc.gm, {}), (rc.s, {}), (rc.mm, {}), (rc.mm, {"breakdown": 0.3, "psi": "lqq"})],
)
def test_sandwiches(data, estimator, options):
    options = {**options, "small_sample": False}
    fit = estimator(FORMULA, data, **options)
    rows, a = influences(fit)
    assert_allclose(fit.cov_params(), rows.T @ rows - avar1_correction(fit, a), rtol=1e-7)

    sums = pd.DataFrame(rows).groupby(data.g).sum()
    clustered = estimator(FORMULA, data, cluster="g", **options)
    assert_allclose(clustered.cov_params(), 24 / 23 * sums.T @ sums, rtol=1e-7)
    assert "G/(G-1)" in str(clustered.summary())

    fit = estimator(FORMULA, data, weights="w", weight_type="sampling", **options)
    rows, a = influences(fit, data.w.to_numpy() / data.w.mean())
    assert_allclose(fit.cov_params(), rows.T @ rows - avar1_correction(fit, a), rtol=1e-7)


def test_influence_is_the_derivative_of_the_mm_estimate(data):
    """This checks the formula itself, by giving one row a little more weight."""
    fit, row, h = rc.mm(FORMULA, data), 17, 1e-5
    counts = np.where(data.index == row, 1 + h, 1) * N / (N + h)
    nudged = rc.mm(FORMULA, data, weights=counts, weight_type="sampling")
    assert_allclose((nudged.params - fit.params) / h, influences(fit)[0][row], rtol=1e-3)


def test_classical_covariances(data):
    for estimator in (rc.m, rc.s, rc.mm):
        fit = estimator(FORMULA, data, cov="classical")
        X, u, w = fit.design.X, fit.standardized_resid, fit.robustness_weights.to_numpy()
        slopes, rlm = np.asarray(fit.loss.psi_prime(u)), estimator is rc.m
        K = 1 + P / N * slopes.var(ddof=int(rlm)) / slopes.mean() ** 2
        variance = (K * fit.scale / slopes.mean()) ** 2 * (fit.loss.psi(u) ** 2).sum() / (N - P)
        shape = inv(X.T @ X) if rlm else w.mean() * inv((X.T * w) @ X)
        assert_allclose(fit.cov_params(), variance * shape, rtol=1e-8)


def test_the_sandwich_sees_unequal_variances(sixty):
    data = sixty.eval("wide = 0.5 + x + e * (0.2 + 2 * x**2)")
    assert rc.m("wide ~ x", data, small_sample=False).bse["x"] == pytest.approx(0.457, abs=0.001)
    assert rc.m("wide ~ x", data, cov="classical").bse["x"] == pytest.approx(0.25, abs=0.01)


def test_intervals_and_r2_match_lmrob(sixty):
    fit, new = rc.mm("ys ~ x", sixty, small_sample=False), pd.DataFrame({"x": [1.0]})
    mean = fit.predict(new, interval="confidence").iloc[0]
    assert_allclose(mean.drop("std_error"), [1.667069, 1.295127, 2.039011], atol=1e-6)
    single = fit.predict(new, interval="prediction").iloc[0]
    ratio = (single.conf_high - single.estimate) / (mean.conf_high - mean.estimate)
    assert ratio == pytest.approx(np.hypot(1, fit.scale / mean.std_error))
    assert fit.rsquared == pytest.approx(0.493741, abs=1e-6)


def test_robreg_r2s(data):
    fit = rc.m(FORMULA, data, scale_rule="fixed")
    weighted = rc.ols(FORMULA, data, weights=fit.robustness_weights, weight_type="precision")
    assert fit.rsquared_w == pytest.approx(weighted.rsquared, rel=1e-9)

    y, loss = data.y.to_numpy(), fit.loss
    spread = np.median(np.sort(np.abs(y - np.median(y)))[1:]) / 0.6744897501960817
    centre = optimize.brentq(lambda mu: loss.psi((y - mu) / spread).sum(), y.min(), y.max())
    expected = 1 - fit.objective / loss.rho((y - centre) / fit.scale).sum()
    assert fit.rsquared_rho == pytest.approx(expected, rel=1e-9)


def test_deviance_and_wald_tests_match_lmrob():
    fit = rc.mm(STACKLOSS, rc.datasets.stackloss(), small_sample=False)
    for terms, deviance, wald in [
        (["acid_conc"], 1.59775815, 2.6105188),
        (["water_temp", "acid_conc"], 6.48357967, 7.02808073),
    ]:
        test = fit.deviance_test(terms)
        assert (test.statistic, test.df) == (pytest.approx(deviance, rel=1e-8), len(terms))
        assert fit.wald_test(terms).statistic == pytest.approx(wald, rel=1e-8)


def test_deviance_test_takes_any_linear_hypothesis(data):
    fit = rc.mm(FORMULA, data)
    moved = rc.mm("y ~ a + c", data.eval("c = b - a"), offset="a")
    assert fit.deviance_test("a + b = 1").statistic == pytest.approx(
        moved.deviance_test("a").statistic, rel=1e-7
    )
    assert fit.deviance_test(np.eye(P), fit.params).statistic == pytest.approx(0, abs=1e-9)
    assert fit.deviance_test().pvalue < 1e-10


@pytest.mark.parametrize(
    ("estimator", "options"), [(rc.gm, {}), (rc.rreg, {}), (rc.m, {"cluster": "g"})]
)
def test_invalid_deviance_tests_are_refused(data, estimator, options):
    with pytest.raises(rc.DataError, match="wald_test"):
        estimator(FORMULA, data, **options).deviance_test("b")


def test_hausman_statistics(data):
    mm, ols = rc.mm(FORMULA, data, small_sample=False), rc.ols(FORMULA, data)
    X = ols.design.X
    plain = (X.T * ols.resid.to_numpy()).T @ inv(X.T @ X)
    for fit, other, other_rows in [
        (mm, mm.initial, influences(mm.initial)[0]),
        (mm.initial, ols, plain),
    ]:
        rows, d = (influences(fit)[0] - other_rows)[:, 1:], (fit.params - other.params).iloc[1:]
        test = fit.hausman_test()
        assert test.statistic == pytest.approx(d @ inv(N / (N - P) * rows.T @ rows) @ d, rel=1e-7)
        assert test.df == 2


def test_hausman_test_sees_the_giant_stars():
    assert rc.s("light ~ temperature", rc.datasets.stars()).hausman_test().pvalue < 0.05


@pytest.mark.parametrize("estimator", [rc.m, rc.mm])
def test_deviance_test_of_a_very_good_fit(data, estimator):
    """Under the restriction, every row lies a billion scales from the fit."""
    fit = estimator(FORMULA, data.assign(y=3 + data.b + 1e-9 * data.y))
    assert fit.deviance_test("b").pvalue < 1e-10

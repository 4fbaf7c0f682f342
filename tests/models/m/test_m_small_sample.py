"""The small-sample corrections of the robust regressions: their formulas, and their levels."""

from functools import partial

import numpy as np
import pytest
from numpy.linalg import inv
from numpy.testing import assert_allclose
from scipy import stats

import pyrobcens as rc

N, P = 40, 4
REWEIGHTED = partial(rc.lts, reweight=True)


def gaussian(seed, n=N, p=P):
    rng = np.random.default_rng(seed)
    return {"X": rng.normal(size=(n, p - 1)), "y": rng.normal(size=n)}


@pytest.fixture
def data():
    rng = np.random.default_rng(5)
    return {"X": rng.lognormal(size=(N, P - 1)), "y": rng.exponential(size=N)}


@pytest.mark.parametrize("estimator", [rc.m, rc.gm, rc.mm])
def test_the_corrected_sandwich(data, estimator):
    fit = estimator(**data)
    X, u, loss = fit.design.X, fit.standardized_resid.to_numpy(), fit.loss
    v = fit.leverage_weights.to_numpy() if estimator is rc.gm else 1
    d, slope = v * np.maximum(loss.weight(u), 0.1 * (estimator is not rc.mm)), v * loss.psi_prime(u)
    reach = np.diag(X @ inv((X.T * d) @ X) @ X.T)
    share = np.clip((np.sqrt(d) * reach - 0.03) / 0.17, 0, 1)
    assert 0 < share.mean() < 1

    def shrunk(values):
        return (1 - share) * values + share * d * values.sum() / d.sum()

    A = fit.scale * inv((X.T * shrunk(slope)) @ X)
    rows = (X.T * v * loss.psi(u)).T @ A
    if estimator is rc.mm:
        u0, chi = fit.initial.standardized_resid.to_numpy(), fit.initial.loss
        a = A @ X.T @ shrunk(slope * u) / (chi.chi_prime(u0) @ u0)
        rows -= np.outer(chi.chi(u0) - 0.5 * (1 - P / N), a)
    else:
        # The stacked equations of the coefficients and of the median, in b and log s.
        beyond = np.abs(u) / 0.6745 - 1
        kernel = v * np.clip(1 - np.abs(beyond), 0, None)
        tilt, drift = (np.sign(u) * kernel / 0.6745) @ X / fit.scale, X.T @ shrunk(slope * u)
        jacobian = np.block([[inv(A), drift[:, None]], [tilt, kernel.sum()]])
        scores = np.vstack([X.T * loss.psi(u), np.clip(beyond / 0.02, -0.5, 0.5)]) * v
        rows = np.linalg.solve(jacobian, scores)[:P].T
    assert_allclose(fit.cov_params(), (rows.T / (1 - d * reach)) @ rows, rtol=1e-7)


@pytest.mark.parametrize("options", [{}, {"cluster": np.arange(N) % 10}])
def test_s_is_anchored_on_mm(data, options):
    s, mm = rc.s(**data, **options), rc.mm(**data, **options)
    delta = s.params - mm.params
    assert_allclose(s.cov_params(), mm.cov_params() + np.outer(delta, delta), rtol=1e-4)
    assert_allclose(mm.initial.bse, s.bse)
    assert "anchored on MM" in str(s.summary())


def test_the_deviance_test_of_s_is_that_of_its_anchor(data):
    s, mm = (estimator(**data).deviance_test() for estimator in (rc.s, rc.mm))
    assert s.pvalue == pytest.approx(mm.pvalue, rel=1e-4)


@pytest.mark.parametrize("estimator", [rc.s, REWEIGHTED])
def test_ample_rows_need_no_anchor_unless_a_level_is_rare(estimator):
    data = gaussian(0, 6000, 3)
    assert "anchored" not in estimator(**data).covariance.description
    data["X"][:, 1] = np.arange(6000) >= 12
    assert "anchored" in estimator(**data).covariance.description


def test_rreg_keeps_statas_errors_and_widens_their_intervals(data):
    fit, stata = rc.rreg(**data), rc.rreg(**data, small_sample=False)
    assert_allclose(fit.bse, stata.bse)
    n = fit.nobs
    t = np.abs(fit.tvalues) * np.sqrt(1 - P / n)
    assert_allclose(fit.pvalues, 2 * stats.t.sf(t, (n - P) / 2))


def test_the_deviance_test_is_referred_to_f(data):
    fit = rc.mm(**data)
    test, slopes = fit.deviance_test(), np.asarray(fit.loss.psi_prime(fit.standardized_resid))
    assert test.statistic == rc.mm(**data, small_sample=False).deviance_test().statistic
    f = test.statistic / (P - 1) * (1 - P / N) / (1 + P / N * slopes.var() / slopes.mean() ** 2)
    assert test.pvalue == pytest.approx(stats.f.sf(f, P - 1, (N - P) / 2))


def test_the_hausman_statistic_is_at_most_that_of_gaussian_errors(data):
    fit = rc.mm(**data)
    delta, V = (fit.params - fit.initial.params).iloc[1:], fit.cov_params().iloc[1:, 1:]
    excess = fit.loss.efficiency / fit.initial.loss.efficiency - 1
    assert 0 < fit.hausman_test().statistic <= delta @ inv(excess * V) @ delta * (1 + 1e-9)


def test_a_hausman_test_needs_more_clusters_than_slopes(data):
    with pytest.raises(rc.NoEstimateError, match="more clusters than slopes"):
        rc.mm(**data, cluster=np.arange(N) % 3).hausman_test()


def test_the_prediction_interval(data):
    fit = rc.mm(**data)
    w, r = fit.robustness_weights, fit.resid
    sigma = np.sqrt(w @ r**2 / (0.82808 * (1 - P / N) * w.sum()))
    mean, new = (fit.predict(interval=kind) for kind in ("confidence", "prediction"))
    expected = np.hypot(mean.conf_high - mean.estimate, stats.t.ppf(0.975, (N - P) / 2) * sigma)
    assert_allclose(new.conf_high - new.estimate, expected, rtol=1e-4)


@pytest.mark.parametrize("estimator", [rc.m, rc.mm, rc.s, REWEIGHTED])
def test_levels_hold_with_five_rows_for_each_coefficient(estimator):
    """The asymptotic figures fail these bounds."""
    fits = [estimator(**gaussian(seed, 25, 5)) for seed in range(60)]
    assert np.mean([fit.pvalues < 0.05 for fit in fits]) < 0.08
    for name in ("wald_test", "deviance_test", "hausman_test"):
        if hasattr(fits[0], name):
            assert np.mean([getattr(fit, name)().pvalue < 0.05 for fit in fits]) <= 0.1

    found = np.mean([len(fit.outliers()) for fit in fits])
    stated = float(dict(fits[0].summary().facts)["Outliers"].split("; ")[1].split()[0])
    assert stated == pytest.approx(found, rel=0.4)


def test_the_hausman_test_finds_bad_leverage_points():
    data = gaussian(1, 100, 3)
    data["X"][:10, 0], data["y"][:10] = 3, data["y"][:10] + 8
    assert rc.s(**data).hausman_test().pvalue < 0.01


def test_the_intercept_of_m_allows_for_its_scale_when_errors_are_skewed():
    errors = np.random.default_rng(0).exponential(size=(300, 200))
    fits = [rc.m("y ~ 1", {"y": y}) for y in errors]
    spread = np.std([fit.params for fit in fits])
    assert np.mean([fit.bse for fit in fits]) == pytest.approx(spread, rel=0.12)
    assert rc.m("y ~ 1", {"y": errors[0]}, small_sample=False).bse.item() < 0.9 * fits[0].bse.item()

"""Robust Tobit in small samples: its intervals, its Hausman test and its chance outliers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import pyrobcens as rc
from pyrobcens.models.robust_tobit.solver import FINAL
from tests.models.robust_tobit.test_robust_tobit import row_scores, simulate

w = FINAL.loss.weight


def working_weight(z, censored):
    if not censored:
        return w(np.array([z]))[0]
    knots = 1.06 * np.array([-3, -2, 2, 3])
    mass = integrate.quad(
        lambda e: w(np.array([e]))[0] * stats.norm.pdf(e), -9, z, points=knots[knots < z]
    )[0]
    ratio = stats.norm.pdf(z) / stats.norm.cdf(z)
    return mass / stats.norm.cdf(z) * ratio * (ratio + z)


def test_the_corrected_covariance_and_hausman_test_are_their_formulas():
    frame, p = simulate(40), 3
    frame.loc[frame.y.nlargest(8).index[-2:], "y"] += [1.5, 30]
    fit, plain = (
        rc.robust_tobit("y ~ a + b", frame, left=0, leverage_guard=False, small_sample=small)
        for small in (True, False)
    )
    X, censored = fit.design.X, fit.design.censoring.status != 0
    z, at = fit.resid.to_numpy() / fit.scale, np.append(fit.params, np.log(fit.scale))
    d = np.array(list(map(working_weight, z, censored)))
    h = d * np.diag(X @ np.linalg.inv(X.T * d @ X) @ X.T)
    g = row_scores(fit, at) / np.sqrt(1 - h)[:, None]
    steps = 1e-6 * np.eye(p + 1)
    J = np.array([(row_scores(fit, at + s) - row_scores(fit, at - s)).sum(axis=0) for s in steps])
    bread = np.linalg.inv(J.T / 2e-6)
    m, N, z = w(z)[~censored].sum(), d.sum(), np.where(censored, np.minimum(z, 0), z)
    implosion = 1 + z**2 @ (w(z / (1 + 3 * (p + 3) / (N - p))) - w(z)) / (N - p)
    assert 1.1 < implosion < 2  # the near outlier counts, and the gross one does not
    expected = implosion * (m / (m - p)) / (N / (N - p)) * bread @ g.T @ g @ bread.T
    assert_allclose(fit.cov_params(full=True), expected, rtol=1e-5)
    assert fit.covariance.df == pytest.approx(m - p)

    test, statistic = fit.hausman_test(), plain.hausman_test().statistic
    assert plain.hausman_test().pvalue == pytest.approx(stats.chi2.sf(statistic, p))
    assert_allclose([test.statistic, test.as_f], [statistic, statistic / p / implosion], 1e-6)
    assert test.pvalue == pytest.approx(stats.f.sf(test.as_f, p, m - p))
    assert "Gaussian with one variance" in test.null


@pytest.mark.parametrize("small_sample", [True, False])
def test_levels_hold_on_twenty_rows_only_with_the_correction(small_sample):
    rng, results = np.random.default_rng(0), []
    for _ in range(100):
        X = rng.normal(size=(20, 4))
        fit = rc.robust_tobit(X=X, y=rng.normal(size=20), left=-1.3, small_sample=small_sample)
        low, high = fit.tidy_scale().iloc[0][["conf_low", "conf_high"]]
        rejected = (fit.tidy().p_value < 0.05).mean(), not low < 1 < high
        results.append([*rejected, fit.hausman_test().pvalue < 0.05])
    assert ((np.mean(results, axis=0) <= 0.08) == small_sample).all()


def test_too_few_uncensored_rows_leave_no_hausman_test():
    frame = simulate(40)
    fit = rc.robust_tobit("y ~ a + b", frame, left=frame.y.nlargest(6).iloc[-1])
    with pytest.raises(rc.NoEstimateError, match="5 uncensored rows for 3 coefficients"):
        fit.hausman_test()


def test_there_is_no_hausman_test_where_tobit_cannot_be_fitted():
    frame = simulate(120).assign(y=lambda d: d.y.clip(0))
    frame.loc[frame.index[frame.y > 0][:4], ["a", "b", "y"]] = 9.97e36
    with pytest.raises(rc.NoEstimateError, match="Tobit itself cannot be fitted"):
        rc.robust_tobit("y ~ a + b", frame, left=0).hausman_test()


@pytest.mark.parametrize(("shifted", "rejects"), [(0.0, False), (0.1, True)])
def test_the_hausman_test_with_two_way_clusters(shifted, rejects):
    frame = simulate(shifted=shifted).assign(g=lambda d: d.index % 12, h=lambda d: d.index % 25)
    clustered, independent = (
        rc.robust_tobit("y ~ a + b", frame, left=0, cluster=ways).hausman_test()
        for ways in (["g", "h"], None)
    )
    assert clustered.df_denom == 11
    assert clustered.statistic <= independent.statistic
    assert (clustered.pvalue < 0.05) == rejects


@pytest.mark.parametrize("case", ["none", "left", "right", "both", "flags", "false"])
def test_as_many_outliers_are_found_as_are_expected_by_chance(case):
    frame = simulate(50_000)
    options = {
        "none": {"left": -np.inf},
        "left": {"left": 3.0},
        "right": {"right": 0.5},
        "both": {"left": "low", "right": "high"},
        "flags": {"left_censored": frame.y < frame.low},
        "false": {"left": 0.0, "false_censoring": True},
    }[case]
    if case == "flags":
        frame["y"] = frame.y.clip(frame.low)
    if case == "false":
        frame.loc[:5000, "y"] = 0.0
    fit = rc.robust_tobit("y ~ a + b", frame, **options)
    expected = fit._outlier_chances().sum()
    assert abs(len(fit.outliers()) - expected) < 3 * expected**0.5
    assert f"{expected:,.0f} expected by chance" in " ".join(str(fit.summary()).split())

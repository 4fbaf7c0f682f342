"""HC2, CR2 and their degrees of freedom, against the papers' formulas with n-by-n matrices."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pyrobcens as rc
from pyrobcens.inference import satterthwaite
from tests.every_estimator import every, simulate


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    columns = {name: np.exp(rng.normal(size=40)) for name in "abc"}
    return pd.DataFrame(columns).assign(
        y=rng.normal(size=40), row=range(40), firm=rng.integers(9, size=40), year=np.arange(40) % 5
    )


def by_the_papers(X, y, units, R):
    """Bell and McCaffrey's covariance of R b, and Pustejovsky and Tipton's degrees of freedom."""
    L = R @ np.linalg.pinv(X)
    M, rows = np.eye(len(X)) - X @ np.linalg.pinv(X), []
    white = np.linalg.inv(np.linalg.cholesky(L @ L.T))
    for unit in np.unique(units):
        own = units == unit
        values, vectors = np.linalg.eigh(M[own][:, own])
        rows.append(L[:, own] @ (vectors / np.sqrt(values)) @ vectors.T @ M[own])
    gammas = [white @ g @ h.T @ white.T for g in rows for h in rows]
    noise = sum(np.trace(gamma @ gamma) + np.trace(gamma) ** 2 for gamma in gammas)
    return sum(np.outer(g @ y, g @ y) for g in rows), len(R) * (len(R) + 1) / noise


@pytest.mark.parametrize("unit", ["row", "firm"])
def test_errors_intervals_and_joint_tests(frame, unit):
    options = {"cov": "robust"} if unit == "row" else {"cluster": unit}
    fit = rc.ols("y ~ a + b + c", frame, **options)
    papers = [fit.design.X, frame.y.to_numpy(), frame[unit].to_numpy()]
    for row, R in zip(fit.tidy().itertuples(), np.eye(4)[:, None], strict=True):
        variance, df = by_the_papers(*papers, R)
        assert_allclose(row.std_error**2, variance.item())
        assert_allclose(row.conf_high - row.estimate, stats.t.ppf(0.975, df) * row.std_error)
    V, eta = by_the_papers(*papers, np.eye(4)[2:])
    b = fit.params.to_numpy()[2:]
    f = b @ np.linalg.solve(V, b) * (eta - 1) / (2 * eta)
    assert_allclose(fit.wald_test(["b", "c"]).pvalue, stats.f.sf(f, 2, eta - 1))


def test_the_bound_is_safe_and_is_exact_for_groups(frame, monkeypatch):
    def widths():
        fits = (rc.ols(f"y ~ {terms}", frame, cov="robust") for terms in ("a + b", "C(year)"))
        return [np.diff(fit.conf_int()) for fit in fits]

    slopes, groups = widths()
    monkeypatch.setattr(satterthwaite, "_MOST_PRODUCTS", 0)
    assert (widths()[0] >= slopes).all()
    assert_allclose(widths()[1], groups)


def test_frequency_weights_are_repeated_rows(frame):
    counts = frame.year + 1
    for options in ({"cov": "robust"}, {"cluster": "firm"}, {"cluster": ["firm", "year"]}):
        tallied = rc.ols("y ~ a + b", frame, weights=counts, weight_type="frequency", **options)
        repeated = rc.ols("y ~ a + b", frame.loc[frame.index.repeat(counts)], **options)
        assert_allclose(tallied.tidy(), repeated.tidy())
        assert_allclose(tallied.wald_test().pvalue, repeated.wald_test().pvalue)


def test_a_level_of_one_row_gets_the_variance_of_the_others(frame):
    model = "y ~ a + I(row == 3)"
    robust, classical = rc.ols(model, frame, cov="robust"), rc.ols(model, frame)
    assert robust.bse.iloc[-1] == pytest.approx(classical.bse.iloc[-1], rel=0.3)


def test_two_ways_in_any_order_or_container(frame):
    named = rc.ols("y ~ a", frame, cluster=["firm", "year"])
    assert "5 by 9 clusters" in named.covariance.description
    both = frame[["year", "firm"]]
    for cluster in (("year", "firm"), both, both.to_numpy(), [frame.firm, frame.year.to_numpy()]):
        assert_allclose(rc.ols("y ~ a", frame, cluster=cluster).tidy(), named.tidy())
    with pytest.raises(rc.DataError, match="one or two ways"):
        rc.ols("y ~ a", frame, cluster=["firm", "year", "row"])


@pytest.mark.parametrize("small_sample", [True, False])
def test_a_second_way_within_the_first_adds_nothing_but_caution(frame, small_sample):
    one, two = (
        rc.ols("y ~ a", frame, cluster=cluster, small_sample=small_sample).bse
        for cluster in ("firm", ["firm", "row"])
    )
    assert (two >= one * (1 - 1e-9)).all() if small_sample else np.allclose(two, one)


@every(but=["lms", "lts"])
@pytest.mark.parametrize("cluster", [None, "firm", ["firm", "year"]], ids=str)
def test_one_covariance_drives_the_table_and_the_tests(estimator, cluster):
    frame = simulate(1, 120).assign(firm=np.arange(120) // 10, year=np.arange(120) % 9)
    fit = estimator("a + b", frame, cluster=cluster)
    assert fit.wald_test("a").pvalue == pytest.approx(fit.pvalues["a"], rel=1e-9)
    assert fit.wald_test("a", fit.conf_int().conf_high["a"]).pvalue == pytest.approx(0.05)
    kind = {"kind": "linear"} if hasattr(fit, "tidy_scale") else {}
    origin = fit.predict({"a": 0.0, "b": 0.0}, interval="confidence", **kind)
    assert_allclose(origin[["conf_low", "conf_high"]], fit.conf_int()[:1])
    asymptotic = estimator("a + b", frame, cluster=cluster, small_sample=False)
    assert asymptotic.params.equals(fit.params)
    assert "Small sample" in str(fit.summary())
    assert "Small sample" not in str(asymptotic.summary())


@pytest.mark.parametrize("small_sample", [True, False])
def test_two_ways_ignore_the_rounding_error_of_levels_without_variance(small_sample):
    rng = np.random.default_rng(0)
    d = pd.DataFrame({name: rng.integers(0, k, 120) for name, k in [("g", 5), ("a", 8), ("b", 9)]})
    d["y"] = np.where(d.g > 1, d.g / 7, rng.normal(size=120))
    first, *others = (
        rc.ols(
            "y ~ C(g)",
            d.sample(frac=1, random_state=seed),
            cluster=["a", "b"],
            small_sample=small_sample,
        ).bse
        for seed in range(4)
    )
    assert_allclose(others, [first] * 3, rtol=1e-8)

"""The bootstrap of any fit."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pyrobcens as rc
from pyrobcens.data.build import RowOptions, build_design
from pyrobcens.results.resampling import resample
from tests.every_estimator import every, simulate


@every(but=["lms"])
def test_every_estimator_keeps_its_estimates_and_gains_errors(estimator):
    fit = estimator("a + b", simulate(0, 80), small_sample=False)
    drawn = pickle.loads(pickle.dumps(rc.bootstrap(fit, 8)))
    assert type(drawn) is type(fit)
    assert drawn.params.equals(fit.params)
    assert_allclose(drawn.cov_params(), drawn.covariance.draws.cov(), atol=1e-12)
    assert (drawn.bse > 0).all()
    assert "bootstrap (8 draws of rows; 0 failed)" in str(drawn.summary())


@pytest.mark.parametrize("options", [{}, {"scale_formula": "~ b"}, {"scale": 1.0}], ids=str)
def test_it_agrees_with_the_sandwich_through_the_scale_and_the_margins(options):
    fit = rc.tobit("y ~ a + b", simulate(1, 600), left=0, cov="robust", **options)
    drawn = rc.bootstrap(fit, 150)
    assert_allclose(*(np.diag(f.cov_params(full=True)) ** 0.5 for f in (drawn, fit)), rtol=0.2)
    assert_allclose(*(f.marginal_effects().std_error for f in (drawn, fit)), rtol=0.2)


def test_the_seed_alone_decides_the_draws(sixty):
    fit = rc.ols("ys ~ x", sixty)
    first, again, other = (rc.bootstrap(fit, 10, seed=seed).bse for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)
    assert fit.covariance.description == "classical"


def test_clusters_are_drawn_whole():
    frame = simulate(2, 100).assign(id=range(100))
    copies = pd.concat([frame] * 5, ignore_index=True)
    copies.loc[0, "y"] = np.nan
    clustered = rc.ols("y ~ a + b", copies, cluster="id")
    drawn = rc.bootstrap(clustered, 300)
    assert_allclose(drawn.bse, clustered.bse, rtol=0.15)
    assert "100 clusters" in drawn.covariance.description
    for cluster in (copies.id, copies.id.to_numpy()[1:]):
        assert_allclose(
            rc.bootstrap(rc.ols("y ~ a + b", copies), 300, cluster=cluster).bse, drawn.bse
        )


@pytest.mark.parametrize("weight_type", ["frequency", "sampling", "precision"])
def test_weights_keep_their_meaning(weight_type):
    weights = np.resize([3, 9], 300)
    fit = rc.ols("y ~ a", simulate(3, 300), weights=weights, weight_type=weight_type, cov="robust")
    assert_allclose(rc.bootstrap(fit, 300).bse, fit.bse, rtol=0.15)


def with_rare_levels(sizes):
    levels = np.repeat(np.arange(len(sizes) + 1), [60 - sum(sizes), *sizes])
    return rc.ols("y ~ a + C(level)", simulate(4).assign(level=levels))


def test_failed_draws_are_counted_and_reported():
    covariance = rc.bootstrap(with_rare_levels([3])).covariance
    assert 0 < covariance.failed == 200 - len(covariance.draws)
    assert f"{covariance.failed} failed" in covariance.description
    assert list(covariance.failures.values()) == [covariance.failed]
    with pytest.warns(rc.DataWarning, match="of 200 bootstrap draws had no estimate.*level"):
        rc.bootstrap(with_rare_levels([1]))
    with pytest.raises(rc.NoEstimateError, match="no standard errors"):
        rc.bootstrap(with_rare_levels([1, 1, 1, 1]))


def test_draws_do_not_repeat_warnings(sixty):
    wild = np.r_[30 * np.arange(1, 13), np.zeros(48)]
    with pytest.warns(rc.DataWarning, match="Half or more"):
        fit = rc.mm("ys ~ x + g", sixty.assign(ys=sixty.ys + wild, g=wild != 0))
    assert rc.bootstrap(fit, 10).covariance.exists  # any warning would be an error


def test_percentile_intervals(sixty):
    drawn = rc.bootstrap(rc.ols("ys ~ x", sixty), 400)
    assert_allclose(drawn.covariance.percentile_interval(0.1), drawn.conf_int(0.1), atol=0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"draws": 1}, "draws"),
        ({"draws": 2.5}, "draws"),
        ({"seed": None}, "seed"),
        ({"cluster": "g"}, r"data\['g'\]"),
        ({"cluster": [1, 2]}, "2 values"),
        ({"cluster": np.ones(60)}, "one cluster"),
        ({"cluster": pd.Series(range(59))}, "missing in row 59"),
    ],
)
def test_bad_options_are_refused(sixty, options, message):
    with pytest.raises(rc.DataError, match=message):
        rc.bootstrap(rc.ols("ys ~ x", sixty), **options)


def test_lms_is_refused(sixty):
    with pytest.raises(rc.DataError, match="bootstrap"):
        rc.bootstrap(rc.lms("ys ~ x", sixty))


@every(only=["ols", "tobit", "mm", "clad"])
def test_cluster_dummies_lose_their_errors_and_the_slopes_keep_theirs(estimator):
    frame = simulate(5, 240).assign(unit=np.arange(240) // 16)
    drawn = rc.bootstrap(estimator("a + b + C(unit)", frame, cluster="unit"), 30)
    assert drawn.covariance.failed == 0
    assert drawn.bse.dropna().index.tolist() == ["a", "b"]
    assert_allclose(drawn.bse.dropna(), drawn.covariance.draws[["a", "b"]].std() * (15 / 14) ** 0.5)
    assert drawn.wald_test(["a", "b"]).pvalue < 0.01


def test_cluster_dummies_give_the_errors_of_the_within_estimator():
    frame = simulate(5, 240).assign(unit=np.arange(240) // 8)
    within = frame[["y", "a"]] - frame.groupby("unit")[["y", "a"]].transform("mean")
    fits = rc.ols("y ~ a + C(unit)", frame), rc.ols("y ~ 0 + a", within)
    assert_allclose(*(rc.bootstrap(fit, 20, cluster=frame.unit).bse["a"] for fit in fits))


def test_a_cluster_bootstrap_withdraws_what_needs_independent_rows(sixty):
    drawn = rc.bootstrap(rc.tobit("y ~ x", sixty, left=0), 10, cluster=np.arange(60) // 3)
    for invalid in (drawn.lr_test, drawn.normality_test, lambda: drawn.aic):
        with pytest.raises(rc.DataError, match="cluster"):
            invalid()
    assert "AIC" not in str(drawn.summary())


def test_draws_that_never_leave_a_tie_give_no_errors():
    rng = np.random.default_rng(0)
    ratings = {"x": rng.normal(size=900), "y": rng.choice(5, 900, p=[0.1, 0.2, 0.4, 0.2, 0.1])}
    with pytest.raises(rc.NoEstimateError, match="tied responses"):
        rc.bootstrap(rc.lav("y ~ x", ratings), 20)


def test_the_option_changes_the_intervals_and_not_the_draws():
    frame = simulate(6, 40).assign(rare=np.arange(40) < 4)
    small, plain = (
        rc.bootstrap(rc.ols("y ~ a + rare", frame, small_sample=option), 60)
        for option in (True, False)
    )
    assert small.covariance.draws.equals(plain.covariance.draws)
    assert_allclose(small.bse, plain.bse)
    sandwich = rc.ols("y ~ a + rare", frame, cov="robust")
    reach = [(f.conf_int().conf_high - f.params) / f.bse for f in (small, sandwich, plain)]
    assert_allclose(reach[0], reach[1])
    assert_allclose(reach[2], stats.t.isf(0.025, 37))


@pytest.mark.filterwarnings("ignore:The standard errors may be too small")
def test_a_cell_of_three_rows_is_covered():
    rng, X = np.random.default_rng(0), (np.arange(30) < 3)[:, None] * 1.0
    pvalues = [
        rc.bootstrap(rc.ols(X=X, y=rng.normal(size=30)), 20, seed=k).pvalues.iloc[1]
        for k in range(80)
    ]
    assert np.mean(np.less(pvalues, 0.05)) <= 0.08


def test_a_level_of_one_row_gets_no_error():
    with pytest.warns(rc.DataWarning, match="had no estimate"):
        errors = rc.bootstrap(with_rare_levels([1]), 50).bse
    assert errors.isna().tolist() == [False, False, True]


def test_draws_that_break_down_do_not_set_the_errors():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 2)), rng.normal(size=30) + 1000 * (np.arange(30) < 10)
    drawn = rc.bootstrap(rc.mm(X=X, y=y), 60)
    assert drawn.covariance.draws.std().min() > 10
    assert (drawn.bse / rc.ols(X=X[10:], y=y[10:]).bse).between(0.7, 3).all()


def test_both_ways_of_clustering_are_drawn():
    rng = np.random.default_rng(0)
    firm, year = np.divmod(np.arange(600), 20)
    frame = pd.DataFrame({"firm": firm, "year": year})
    frame["y"] = 3 * rng.normal(size=30)[firm] + rng.normal(size=20)[year] + rng.normal(size=600)
    clustered = rc.ols("y ~ 1", frame, cluster=["firm", "year"])
    drawn = rc.bootstrap(clustered, 300)
    assert "20 by 30 clusters" in drawn.covariance.description
    assert_allclose(drawn.bse, clustered.bse, rtol=0.15)
    for ways in (frame[["firm", "year"]], [frame.year, firm]):
        assert rc.bootstrap(rc.ols("y ~ 1", frame), 300, cluster=ways).bse.equals(drawn.bse)
    assert "of 30 clusters" in rc.bootstrap(clustered, 9, cluster=firm).covariance.description


@every(only=["ols", "tobit", "mm", "lav"])
@pytest.mark.parametrize("options", [{}, {"cluster": "unit"}], ids=str)
def test_coefficients_as_a_statistic_get_their_own_table(estimator, options):
    fit = estimator("a + b", simulate(6, 90).assign(unit=np.arange(90) // 6), **options)
    table = rc.bootstrap(fit, 25, statistic=lambda f: f.params, alpha=0.1)
    drawn = rc.bootstrap(fit, 25)
    assert_allclose(table, drawn.tidy(0.1), rtol=1e-6)
    assert_allclose(table.attrs["draws"], drawn.covariance.draws)


def test_a_statistic_has_the_spread_of_its_draws(sixty):
    fit = rc.ols("ys ~ x", sixty)
    table = rc.bootstrap(fit, 40, statistic=lambda f: {"r2": f.rsquared, "n": f.nobs, "no": np.nan})
    assert table.estimate.tolist()[:2] == [fit.rsquared, 60]
    assert table.std_error["r2"] == pytest.approx(np.std(table.attrs["draws"], 0, ddof=1)[0])
    assert table.iloc[1:, 1:].isna().all(axis=None)
    one = rc.bootstrap(fit, 40, statistic=lambda f: f.rsquared)
    assert_allclose(one.loc["statistic"], table.loc["r2"])


def test_a_tidy_frame_is_a_statistic():
    fit = rc.tobit("y ~ a + b", simulate(1, 300), left=0)
    table = rc.bootstrap(fit, 40, statistic=lambda f: f.marginal_effects())
    pd.testing.assert_frame_equal(table, rc.bootstrap(fit, 40).marginal_effects(), rtol=0.1)


def test_draws_in_which_the_statistic_is_lost_fail(sixty):
    fit = rc.ols("ys ~ x", sixty)
    with pytest.raises(rc.NoEstimateError, match="no finite value for 'statistic'"):
        rc.bootstrap(fit, 10, statistic=lambda f: 1.0 if f is fit else np.nan)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"statistic": "x"}, "function of a fit"),
        ({"statistic": lambda f: "text"}, "returned a str"),
        ({"statistic": lambda f: f.cov_params()}, "returned a DataFrame"),
        ({"statistic": lambda f: None}, "no finite value"),
        ({"alpha": 0.1}, "goes with statistic"),
    ],
)
def test_bad_statistics_are_refused(sixty, options, message):
    with pytest.raises(rc.DataError, match=message):
        rc.bootstrap(rc.ols("ys ~ x", sixty), **options)


def test_a_cluster_drawn_twice_is_two_units():
    frame = simulate(7, 60).assign(unit=np.arange(60) // 4, year=np.arange(60) % 4)
    options = RowOptions(forms=("absorbed",), cluster="unit")
    design = build_design("y ~ a | unit + year", frame, None, None, options=options)
    units, years = resample(design, np.random.default_rng(0)).absorbed
    assert np.bincount(units.codes).tolist() == [4] * 15
    assert units.levels.is_unique
    assert years.levels.tolist() == [0, 1, 2, 3]

"""Censored fits against published answers and against each other."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import optimize, stats

import pyrobcens as rc
from pyrobcens.core.distributions import FAMILIES
from tests.conftest import CASES

HARD = json.loads((CASES / "hard.json").read_text())


def figures(fit):
    return [*fit.params, fit.scale, fit.llf]


def assert_printed(values, printed):
    """Each value rounds to the printed figure."""
    digits = [len(figure.partition(".")[2]) for figure in printed.split()]
    assert [f"{v:.{d}f}" for v, d in zip(values, digits, strict=True)] == printed.split()


@pytest.mark.parametrize(
    ("response", "limits", "printed"),
    [
        ("apt", {"right": 800}, "209.566 2.698 5.914 -12.715 -46.144 65.677 -1041.063"),
        (
            "apt",
            {"right": 800},
            "209.5659711 2.6979393 5.9144849 -12.7147633 -46.1439037 65.6767218 -1041.062873",
        ),
        (
            "apt",
            {"left": 500},  # R at rel.tolerance=1e-13; its default stops 6e-9 short, at 251.2539773
            "251.2539758 2.4387870 5.3307540 -12.8221770 -45.2727490 60.2847172 -1034.705432",
        ),
        (
            "apt",
            {"left": 500, "right": 800},
            "216.2828313 2.5934870 5.8843108 -11.9917026 -43.3958585 64.9237814 -968.490282",
        ),
    ],
)
def test_academic_aptitude(shared_data, response, limits, printed):
    fit = rc.tobit(f"{response} ~ read + math + prog", shared_data("ucla_tobit.csv"), **limits)
    assert_printed(figures(fit), printed)


def test_a_limit_that_censors_nothing_gives_least_squares_and_a_warning(shared_data):
    data = shared_data("ucla_tobit.csv").eval("apt = apt.clip(500)")
    with pytest.warns(rc.DataWarning, match="No row is censored, yet 15 .* tie at 500"):
        fit = rc.tobit("apt ~ read + math + prog", data, left=400)
    assert_printed(figures(fit), "270.409 2.328 5.085 -11.331 -38.606 57.024 -1092.483")
    assert_allclose(fit.params, rc.ols("apt ~ read + math + prog", data).params, rtol=1e-12)


def test_stata_manual_cars(shared_data):
    fit = rc.tobit("mpg ~ I(weight / 1000)", shared_data("stata_auto.csv"), left=17)
    assert_printed(figures(fit), "41.498557 -6.873050 3.845701 -164.25438")


def test_affairs():
    formula = "affairs ~ age + yearsmarried + religiousness + occupation + rating"
    fit = rc.tobit(formula, rc.datasets.affairs(), left=0)
    coefficients = [8.1741974326, -0.1793325837, 0.5541418129, -1.6862204936, 0.3260532488]
    others = [-2.2849727206, 8.2470803284, -705.5762226227, -744.7375090773, 67.7073796278]
    ours = [*figures(fit), fit.llnull, fit.wald_test().statistic]
    assert_allclose(ours, coefficients + others, rtol=1e-9)


@pytest.mark.parametrize("stated_by", ["flags", "text"])
def test_wells(shared_data, stated_by):
    wells, options = shared_data("nada_tcereg.csv"), {"left_censored": "TCECen"}
    if stated_by == "text":
        wells["TCEConc"], options = np.where(wells.TCECen, "< ", "") + wells.TCEConc.map(str), {}
    fit = rc.tobit("TCEConc ~ PopDensity + Depth + PctIndLU", wells, dist="lognormal", **options)
    assert_printed(figures(fit), "-2.8802674 0.2509036 -0.0043726 0.0406455 2.8116659 -302.931586")


def test_sixty_rows(sixty):
    fit = rc.tobit("y ~ x", sixty, left=0)
    expected = "0.5649942 1.1464156 0.9434708 -65.2670027 0.1437018 0.1755014"
    assert_printed([*figures(fit), *fit.bse], expected)
    kinds = ("latent", "probability", "uncensored", "observed")
    predictions = [fit.predict({"x": [-1]}, kind) for kind in kinds]
    assert tuple(p.name for p in predictions) == kinds
    assert_printed([p[0] for p in predictions], "-0.581421 0.268862 0.576401 0.154972")
    effects = [fit.marginal_effects(at=at).estimate["x"] for at in ("average", "mean")]
    assert_printed(effects, "0.753949 0.843073")
    assert "41 uncensored, 19 left-censored at 0" in str(fit.summary())


def test_lab_text_equals_intervals_from_zero(sixty):
    fit = rc.tobit("conc ~ x", sixty, dist="lognormal")
    assert_printed(figures(fit), "0.5127228 1.0931973 1.0826217 -120.9286628")
    centres = [fit.predict({"x": 0}, "quantile", q=0.5)[0], fit.predict({"x": 0})[0]]
    assert_printed(centres, "1.669832 3.000436")
    high = sixty.conc.str.lstrip("<").astype(float)
    data = sixty.assign(high=high, low=high.mask(sixty.conc.str.startswith("<"), 0))
    assert_frame_equal(rc.intreg("low + high ~ x", data, dist="lognormal").tidy(), fit.tidy())


def test_unit_intervals(sixty):
    low = np.floor(sixty.ys)
    fit = rc.intreg(X=sixty[["x"]], y=(low, low + 1))
    assert_printed(figures(fit)[:3], "0.5383469 1.1380427 0.9696071")


def test_kinds_of_weight(sixty):
    fits = [
        rc.tobit(
            "y ~ x", sixty, left=0, weights=np.full(60, 5), weight_type=kind, small_sample=False
        )
        for kind in ("frequency", "sampling")
    ]
    assert_printed([fit.bse["x"] for fit in fits], "0.0784866 0.1529563")


def test_collinear_column_leaves_the_fit_as_it_was(sixty):
    with pytest.warns(rc.CollinearityWarning, match="x2"):
        fit = rc.tobit("y ~ x + x2", sixty.assign(x2=2 * sixty.x), left=0)
    base = rc.tobit("y ~ x", sixty, left=0)
    assert_frame_equal(fit.summary().table, base.summary().table)
    assert_frame_equal(fit.marginal_effects(), base.marginal_effects())
    assert fit.aic == pytest.approx(base.aic)


@pytest.mark.parametrize(
    "hard", [c for c in HARD if c["estimator"] == "tobit"], ids=lambda c: c["name"]
)
def test_cases_on_which_r_fails(case, hard):
    data, expect = case(hard["file"]), hard["expect"]
    if "dummy" in hard["name"]:
        with pytest.warns(rc.DataWarning, match="d = 1 .* -inf for 'd'"):
            assert rc.tobit(hard["formula"], data, left=0).params["d"] == -np.inf
        return
    if "outcome" in expect:
        with pytest.raises(rc.NoEstimateError, match="perfect fit"):
            rc.tobit(hard["formula"], data, left=0)
        return
    fit = rc.tobit(hard["formula"], data, left=0)
    right = [*expect["coef"].values(), expect["scale"], expect["loglik"]]
    assert_allclose(figures(fit), right, rtol=expect["rtol"])


@pytest.fixture
def positive(sixty):
    return sixty.assign(v=np.exp(sixty.ys / 2), w=1 + sixty.i % 3)


@pytest.mark.parametrize("dist", FAMILIES)
def test_frequency_weights_are_repeated_rows(positive, dist):
    options = {"left": 0.9, "right": 2.5, "dist": dist, "cov": "robust", "offset": "e"}
    fit = rc.tobit("v ~ x + g", positive, weights="w", weight_type="frequency", **options)
    repeated = rc.tobit("v ~ x + g", positive.loc[positive.index.repeat(positive.w)], **options)
    assert_frame_equal(fit.summary().table, repeated.summary().table, rtol=1e-8)
    assert_frame_equal(fit.marginal_effects(), repeated.marginal_effects(), rtol=1e-6)
    assert_allclose([fit.bic, fit.llnull], [repeated.bic, repeated.llnull])


@pytest.mark.parametrize("dist", ["gaussian", "t", "weibull"])
def test_strata_with_their_own_lines_are_separate_fits(positive, dist):
    fit = rc.tobit("v ~ 0 + g + g:x", positive, left=0.9, dist=dist, scale_formula="~ g")
    apart = [rc.tobit("v ~ x", part, left=0.9, dist=dist) for _, part in positive.groupby("g")]
    assert fit.llf == pytest.approx(sum(f.llf for f in apart), rel=1e-12)
    assert_allclose(fit.bse[3:], [f.bse["x"] for f in apart], rtol=1e-8)
    scales = fit.predict({"g": list("abc"), "x": [0, 0, 0]}, "scale")
    assert_allclose(scales, [f.scale for f in apart], rtol=1e-8)
    assert fit.tidy_scale().estimate["Intercept"] == pytest.approx(np.log(apart[0].scale))


@pytest.mark.parametrize("dist", FAMILIES)
def test_vanishing_intervals_are_exact_values(positive, dist):
    exact = rc.tobit("v ~ x", positive, dist=dist, cov="robust")
    high = positive.v + 1e-12
    fit = rc.intreg(X=positive[["x"]], y=(positive.v, high), dist=dist, cov="robust")
    assert_frame_equal(fit.tidy(), exact.tidy(), rtol=1e-8)
    assert fit.llf == pytest.approx(exact.llf + np.log(high - positive.v).sum(), rel=1e-11)


def test_a_huge_end_is_as_good_as_an_open_one(sixty):
    low = sixty.y.mask(sixty.y == 0, -1e15)
    fit = rc.intreg(X=sixty[["x"]], y=(low, sixty.y))
    assert_frame_equal(fit.tidy(), rc.tobit("y ~ x", sixty, left=0).tidy(), rtol=1e-9)


def test_scale_fixed_at_its_estimate_changes_no_coefficient(sixty):
    free = rc.tobit("y ~ x", sixty, left=0)
    fixed = rc.tobit("y ~ x", sixty, left=0, scale=free.scale)
    assert_allclose(figures(fixed), figures(free), rtol=1e-10)
    assert (fixed.n_params, free.n_params) == (2, 3)


@pytest.mark.parametrize("dist", ["gaussian", "logistic", "extreme", "t"])
def test_large_fit_with_a_wild_row_that_the_pilot_sample_misses(dist):
    rng = np.random.default_rng(0)
    x = rng.normal(size=12_000)
    y = np.maximum(1 + x + rng.normal(size=12_000), 0)
    y[np.flatnonzero(y > 0)[1]] = 999_999
    fit = rc.tobit(X=x, y=y, left=0, dist=dist)
    score = fit.residuals("generalised") / fit.scale
    assert_allclose([score.sum(), score @ x], 0, atol=1e-5)


def test_truncated_fit_maximises_the_truncated_likelihood(sixty):
    data = sixty.query("-0.5 < ys < 2.5")
    fit = rc.truncreg("ys ~ x", data, left=-0.5, right=2.5)

    def loss(v):
        eta, sigma = v[0] + v[1] * data.x, np.exp(v[2])
        law = stats.truncnorm((-0.5 - eta) / sigma, (2.5 - eta) / sigma, eta, sigma)
        return -law.logpdf(data.ys).sum()

    ours = np.array([*fit.params, np.log(fit.scale)])
    assert -loss(ours) == pytest.approx(fit.llf, rel=1e-12)
    assert optimize.minimize(loss, np.zeros(3)).fun >= -fit.llf - 1e-10
    steps = 1e-4 * np.eye(3)
    hessian = [
        [sum(a * b * loss(ours + a * s + b * t) for a in (1, -1) for b in (1, -1)) for s in steps]
        for t in steps
    ]
    assert_allclose(fit.cov_params(full=True), np.linalg.inv(np.array(hessian) / 4e-8), rtol=1e-4)


def test_likelihood_ratio_tests(sixty):
    full, small = (rc.tobit(f, sixty, left=0) for f in ("y ~ x + g", "y ~ x"))
    for test in (full.lr_test(small), full.lr_test("g")):
        assert (test.statistic, test.df) == (pytest.approx(2 * (full.llf - small.llf)), 2)
    assert full.llnull == pytest.approx(rc.tobit("y ~ 1", sixty, left=0).llf)
    with pytest.raises(rc.DataError, match="special case"):
        full.lr_test(rc.tobit("y ~ i", sixty, left=0))
    with pytest.raises(rc.DataError, match="same rows"):
        full.lr_test(rc.tobit("y ~ x", sixty[1:], left=0))
    with pytest.raises(rc.DataError, match="wald_test"):
        rc.tobit("y ~ x", sixty, left=0, cluster="g").lr_test()


def test_wald_hypotheses_can_be_written_several_ways(sixty):
    fit = rc.tobit("y ~ x + g", sixty, left=0)
    ways = ["g", ["g[T.b]", "g[T.c]"], "g[T.b] = 0, `g[T.c]` = g[T.b]", np.eye(4)[2:]]
    assert_allclose([fit.wald_test(way).statistic for way in ways], fit.wald_test("g").statistic)
    assert fit.wald_test("x = 1").statistic == pytest.approx(((fit.params.x - 1) / fit.bse.x) ** 2)
    with pytest.raises(rc.DataError, match="no coefficient 'xx'"):
        fit.wald_test("xx = 1")


def test_residuals_of_a_gaussian_fit(sixty):
    fit = rc.tobit("y ~ x", sixty, left=0)
    z, censored = fit.resid / fit.scale, sixty.y == 0
    expected_error = np.where(censored, -stats.norm.pdf(z) / stats.norm.cdf(z), z) * fit.scale
    assert_allclose(fit.residuals("generalised"), expected_error)
    assert_allclose(
        fit.residuals("deviance"), np.where(censored, -np.sqrt(-2 * stats.norm.logcdf(z)), z)
    )


def test_moment_tests_find_what_they_look_for():
    rng = np.random.default_rng(0)
    x, e = rng.normal(size=(2, 1500))

    def p_values(errors):
        fit = rc.tobit(X=x, y=np.maximum(0.5 + x + errors, 0), left=0)
        return fit.normality_test().pvalue, fit.heteroscedasticity_test().pvalue

    assert min(p_values(e)) > 0.05
    assert p_values(rng.exponential(size=1500))[0] < 1e-6
    assert p_values(e * np.exp(0.3 * x))[1] < 1e-6


def test_without_censoring_the_normality_test_is_jarque_and_beras(sixty):
    fit = rc.tobit("ys ~ x", sixty)
    assert fit.normality_test().statistic == pytest.approx(stats.jarque_bera(fit.resid).statistic)


def test_result_survives_pickling(sixty):
    fit = rc.tobit("conc ~ scale(x) + g", sixty, dist="weibull", scale_formula="~ x")
    again = pickle.loads(pickle.dumps(fit))
    assert str(again.summary()) == str(fit.summary())
    pd.testing.assert_series_equal(again.predict(sixty), fit.predict())

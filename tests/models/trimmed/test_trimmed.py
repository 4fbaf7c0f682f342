"""Least trimmed squares and least median of squares."""

import json
import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import pyrobcens as rc
from pyrobcens.models.trimmed.chebyshev import chebyshev_moves
from tests.conftest import CASES

HARD = {case["name"]: case for case in json.loads((CASES / "hard.json").read_text())}
STACKLOSS = "stack_loss ~ air_flow + water_temp + acid_conc"
BOTH = pytest.mark.parametrize("estimator", [rc.lts, rc.lms])


def contaminated(seed, n, slopes=2, share=0.2):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, slopes))
    y = 1 + X.sum(axis=1) + rng.normal(size=n)
    y[: int(share * n)] += 12
    return X, y


def with_constant(X):
    return np.column_stack([np.ones(len(X)), X])


def minimax(X, y):
    ones = np.ones((len(y), 1))
    cost = np.append(np.zeros(X.shape[1]), 1)
    return linprog(cost, np.block([[X, -ones], [-X, -ones]]), [*y, *-y], bounds=(None, None)).fun


def test_stack_loss_gives_the_proved_optimum():
    fit = rc.lts(STACKLOSS, rc.datasets.stackloss())
    expected = [-37.3233264709, 0.7409210642, 0.3915267228, 0.0111345398]
    np.testing.assert_allclose(fit.params, expected, atol=1e-9)
    assert fit.objective == pytest.approx(2.9323912461, abs=1e-9)
    assert fit.robustness_weights.sum() == fit.options["h"] == 13


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("h", [5, 8, 11, 13])
def test_lts_is_the_best_of_all_subsets(seed, h):
    X, y = contaminated(seed, 13)
    if seed % 2:
        X[:, 1] = np.arange(13) % 5 == 0
    subsets = np.array(list(combinations(range(13), h)))
    A, b = with_constant(X)[subsets], y[subsets, None]
    best = np.square(b - A @ np.linalg.pinv(A) @ b).sum(axis=(1, 2)).min()
    assert rc.lts(X=X, y=y, h=h).objective == pytest.approx(best, rel=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_lms_is_the_best_of_all_chebyshev_fits(seed):
    """The exact algorithm of Stromberg (1993): the optimum is the minimax fit to p + 1 rows."""
    X, y = contaminated(seed, 18)
    subsets = np.array(list(combinations(range(18), 4)))
    A, b = with_constant(X)[subsets], y[subsets, None]
    e = b - A @ np.linalg.pinv(A) @ b
    level = np.square(e).sum(axis=1, keepdims=True) / np.abs(e).sum(axis=1, keepdims=True)
    coefs = (np.linalg.pinv(A) @ (b - level * np.sign(e)))[..., 0]
    best = np.sort(np.square(y - coefs @ with_constant(X).T))[:, 8].min()
    assert rc.lms(X=X, y=y).objective == pytest.approx(best, rel=1e-9)


@pytest.mark.parametrize("dummies", [0, 3])
def test_chebyshev_fits_solve_their_linear_programmes(dummies):
    rng = np.random.default_rng(dummies)
    X = with_constant(rng.normal(size=(60, 5)))
    X[:, 1 : 1 + dummies] = rng.integers(4, size=(60, 1)) == np.arange(dummies)
    residuals, kept = rng.normal(size=(5, 60)).round(1), rng.random((5, 60)) < 0.6
    with np.errstate(divide="ignore", invalid="ignore"):
        moves = chebyshev_moves(X, residuals, kept, np.full(5, 50.0))
    for move, r, rows in zip(moves, residuals, kept, strict=True):
        assert np.abs(r - X @ move)[rows].max() == pytest.approx(minimax(X[rows], r[rows]))


@pytest.mark.parametrize("n", [45, 700, 30_000])
@pytest.mark.parametrize("intercept", [True, False])
def test_objectives_are_what_the_residuals_give(n, intercept):
    X, y = contaminated(n, n)
    y -= not intercept
    lts, lms = rc.lts(X=X, y=y, intercept=intercept), rc.lms(X=X, y=y, intercept=intercept)
    h = (n + 2 + intercept + 1) // 2
    assert lts.objective == pytest.approx(np.sort(lts.resid**2)[:h].sum(), rel=1e-9)
    assert lms.objective == pytest.approx(np.sort(lms.resid**2)[(n - 1) // 2], rel=1e-9)
    # LTS is least squares on its own best rows, and each estimate wins by its own measure.
    kept = lts.robustness_weights.to_numpy() == 1
    again = rc.ols(X=X[kept], y=y[kept], intercept=intercept)
    np.testing.assert_allclose(lts.params, again.params, atol=1e-9)
    assert lts.objective < np.sort(lms.resid**2)[:h].sum()
    assert lms.objective < np.sort(lts.resid**2)[(n - 1) // 2]


def test_all_rows_give_least_squares_and_the_minimax_fit():
    X, y = contaminated(0, 40)
    np.testing.assert_allclose(rc.lts(X=X, y=y, h=40).params, rc.ols(X=X, y=y).params)
    fit = rc.lms(X=X, y=y, h=40)
    assert fit.objective == pytest.approx(minimax(with_constant(X), y) ** 2)
    assert 0 < fit.scale < np.inf


@pytest.mark.parametrize("options", [{}, {"reweight": True}, {"h": 15_000}, None])
def test_scales_estimate_sigma(options):
    X, y = contaminated(1, 20_000, share=0)
    fit = rc.lms(X=X, y=y) if options is None else rc.lts(X=X, y=y, **options)
    assert fit.scale == pytest.approx(1, abs=0.03)


def test_reweighting_matches_ltsreg():
    """The values are those of robustbase 0.99-7."""
    fit = rc.lts(STACKLOSS, rc.datasets.stackloss(), reweight=True, cov="classical")
    np.testing.assert_allclose(
        fit.params, [-37.652458901, 0.79768556007, 0.57734045739, -0.067060176898], rtol=1e-9
    )
    np.testing.assert_allclose(
        fit.bse, [4.7320508614, 0.067439063392, 0.16596894089, 0.061603137883], rtol=1e-9
    )
    assert (fit.initial.scale, fit.scale) == pytest.approx((1.863145862, 1.921876925), rel=1e-9)
    assert fit.objective == fit.initial.objective
    assert list(np.flatnonzero(fit.robustness_weights == 0)) == [0, 2, 3, 20]


def test_reweighted_errors_allow_for_the_choice_of_rows():
    """At Gaussian errors the variance is 1.49 times that of least squares."""
    X, y = contaminated(2, 40_000, share=0)
    fit = rc.lts(X=X, y=y, reweight=True)
    np.testing.assert_allclose((fit.bse / rc.ols(X=X, y=y).bse) ** 2, 1.49, rtol=0.05)


def test_clusters_of_copies_add_no_precision():
    X, y = contaminated(3, 2000, share=0)
    rows = np.arange(2000).repeat(4)
    options = {"reweight": True, "small_sample": False}
    copies = rc.lts(X=X[rows], y=y[rows], cluster=rows, **options)
    np.testing.assert_allclose(copies.bse, rc.lts(X=X, y=y, **options).bse, rtol=0.05)


def test_thirty_percent_of_bad_leverage_in_twenty_columns(case):
    hard = HARD["lts_leverage_p20"]
    data = case(hard["file"])
    fit = rc.lts(hard["formula"], data)
    assert fit.objective < 14.2824 * 1.01
    assert (fit.robustness_weights[data.y > 50] == 0).all()
    assert set(data.index[data.y > 50]) <= set(rc.lms(hard["formula"], data).outliers())


def test_tiny_units(case):
    hard = HARD["lts_tiny_units"]
    fit = rc.lts(hard["formula"], case(hard["file"]))
    assert fit.params.to_dict() == pytest.approx(hard["expect"]["coef"], rel=1e-6, abs=0)
    assert fit.objective == pytest.approx(hard["expect"]["objective"], rel=1e-6, abs=0)


@BOTH
@pytest.mark.parametrize("n", [60, 8000])
def test_rare_levels_and_missing_value_codes(estimator, n):
    X, y = contaminated(4, n)
    y[:3], X[3, 0] = 1e12, 1e12
    level = np.array(["common"] * (n - 6) + list("aaabbc"))
    y[-6:] += 40
    fit = estimator(
        "y ~ u + v + level", pd.DataFrame(X, columns=["u", "v"]).assign(y=y, level=level)
    )
    assert np.abs(fit.params[["u", "v"]] - 1).max() < 0.8
    assert set(range(4)) <= set(fit.outliers())
    assert (fit.resid.abs().groupby(level).min() < 3).all()


@pytest.mark.parametrize(
    ("estimator", "options"), [(rc.lts, {}), (rc.lts, {"reweight": True}), (rc.lms, {})]
)
def test_frequency_weights_equal_repeated_rows(estimator, options):
    X, y = contaminated(5, 30)
    counts = np.random.default_rng(5).integers(0, 4, 30)
    weighted = estimator(X=X, y=y, weights=counts, weight_type="frequency", **options)
    repeated = estimator(X=X.repeat(counts, axis=0), y=y.repeat(counts), **options)
    pd.testing.assert_frame_equal(weighted.tidy(), repeated.tidy(), rtol=1e-8)
    assert (weighted.scale, weighted.objective) == pytest.approx(
        (repeated.scale, repeated.objective)
    )


def test_precision_weights_rescale_the_rows():
    X, y = contaminated(6, 40)
    root = np.random.default_rng(6).uniform(1, 3, 40)
    weighted = rc.lts(X=X, y=y, weights=root**2, weight_type="precision")
    rescaled = rc.lts(X=with_constant(X) * root[:, None], y=y * root, intercept=False)
    np.testing.assert_allclose(weighted.params, rescaled.params)
    assert weighted.objective == pytest.approx(rescaled.objective)


@pytest.mark.parametrize(
    ("estimator", "options", "h"),
    [(rc.lts, {}, 42), (rc.lts, {"reweight": True}, 42), (rc.lms, {}, 40)],
)
def test_a_fit_is_exact_just_when_h_rows_lie_on_a_plane(estimator, options, h):
    X = np.random.default_rng(7).integers(1, 6, (80, 2)).astype(float)
    y = X.sum(axis=1) + (np.arange(80) >= h - 1) * np.resize([1, -1, 2, -2], 80)
    assert estimator(X=X, y=y, **options).scale > 0.01
    y[h - 1] = X[h - 1].sum()
    with pytest.warns(rc.ExactFitWarning, match=f"{h} of 80"):
        fit = estimator(X=X, y=y, **options)
    assert fit.scale == fit.objective == 0
    assert list(fit.outliers()) == list(range(h, 80))


@pytest.mark.parametrize("n", [7, 9, 12])
def test_fewer_than_two_rows_for_each_column(n):
    X, y = contaminated(n, n, slopes=5, share=0)
    assert 0 < rc.lts(X=X, y=y, reweight=True).scale < np.inf
    with pytest.raises(rc.DataError, match="Give h from 7"):
        rc.lms(X=X, y=y)
    assert rc.lms(X=X, y=y, h=7).scale > 0


@BOTH
def test_without_standard_errors_the_fit_says_why_and_what_to_use(estimator):
    fit = estimator(STACKLOSS, rc.datasets.stackloss())
    assert "`mm`" in str(fit.summary())
    with pytest.warns(rc.PyrobcensWarning, match="standard errors"):
        assert fit.bse.isna().all()
    with pytest.raises(rc.NoEstimateError, match="standard errors"):
        fit.wald_test()


@BOTH
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"h": 3}, "from 4 to 30"),
        ({"h": 31}, "from 4 to 30"),
        ({"h": 0.75}, "whole number"),
        ({"seed": -1}, "seed"),
        ({"cov": "robust"}, "Leave out cov"),
        ({"cluster": np.arange(30) % 6}, "Leave out cluster"),
        ({"weights": np.full(30, 2), "weight_type": "sampling"}, "weight_type"),
        ({"weights": np.full(30, 1.5), "weight_type": "frequency"}, "whole numbers"),
        ({"weights": np.full(30, 1e9), "weight_type": "frequency"}, "at most"),
    ],
)
def test_unsupported_options_are_refused(estimator, options, message):
    X, y = contaminated(8, 30)
    with pytest.raises(rc.DataError, match=message):
        estimator(X=X, y=y, **options)


@BOTH
def test_a_refit_trims_the_same_share(estimator):
    X, y = contaminated(9, 103)
    fit = pickle.loads(pickle.dumps(estimator(X=X, y=y, h=78)))
    assert fit.refit(fit.design).objective == fit.objective
    assert fit.refit(fit.design.take(np.arange(40, 83))).options["h"] == 33

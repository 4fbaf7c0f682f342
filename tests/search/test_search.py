"""The search's parts, and the S-estimates that it finds."""

import io
import sys
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import pyrobcens as rc
from pyrobcens.core import progress
from pyrobcens.core.losses.options import s_loss
from pyrobcens.core.rows import ArrayRows, Rows
from pyrobcens.core.scales import m_scale
from pyrobcens.models.high_breakdown.s_solver import SCriterion, fit_s
from pyrobcens.search.batch import Batch
from pyrobcens.search.far_rows import far_axes
from pyrobcens.search.levels import level_directions, levels_along
from pyrobcens.search.starts import all_elemental_starts, elemental_starts
from tests.conftest import conditioned_rows

LOSS, B = s_loss()


def conditioned(X, y, weights=None):
    X = np.asfortranarray(X)
    return conditioned_rows(X, y, weights, robust=True)


def regression(rng, n, p, noise=1.0):
    X = np.column_stack([np.ones(n), rng.normal(size=(n, p - 1))])
    return X, X.sum(axis=1) + noise * rng.normal(size=n)


def with_factor(rng, sizes, slopes=2):
    """Every coefficient is 1, and the rows are in order of level."""
    level = np.repeat(np.arange(len(sizes)), sizes)
    X = regression(rng, len(level), slopes + 1)[0]
    X = np.column_stack([X, level[:, None] == np.arange(1, len(sizes))])
    return X, X.sum(axis=1) + rng.normal(size=len(level)), level


def s_estimate(X, y, weights=None, seed=0):
    rows = conditioned(X, y, weights)
    fit = fit_s(rows, LOSS, B, seed)
    return rows.basis.coefficients(fit.coef), fit.scale * rows.basis.y_unit


def scale_at(X, y, coef):
    n, p = X.shape
    return m_scale(y - X @ coef, LOSS, B * (n - p) / n)


def test_batched_steps_are_weighted_least_squares():
    rng = np.random.default_rng(0)
    for n, p, k in [(40, 3, 6), (4000, 4, 2)]:
        rows = conditioned(*regression(rng, n, p), rng.uniform(1, 3, n))
        weights = rng.random((k, n))
        steps = Batch(rows).steps(weights, weights * rows.y)
        for step, root in zip(steps, np.sqrt(weights * rows.weights), strict=True):
            expected = np.linalg.lstsq(rows.X * root[:, None], rows.y * root)[0]
            np.testing.assert_allclose(step, expected, atol=1e-9)


def test_a_level_without_weight_stays_where_it_is():
    X, y, level = with_factor(np.random.default_rng(0), [20, 20, 3])
    rows, weights = conditioned(X, y), (level < 2)[None] * 1.0
    assert Batch(rows).steps(weights, weights * rows.y)[0, -1] == 0


def test_random_subsets_are_never_singular_and_reach_every_row():
    rng = np.random.default_rng(1)
    X, y, _ = with_factor(rng, [1, 50, 30, 2, 1, 1, 2, 3])
    rows = conditioned(X, y)
    fitted = np.abs(Batch(rows).residuals(elemental_starts(rows, 400, rng))) < 1e-8
    assert all(np.linalg.matrix_rank(X[rows]) == X.shape[1] for rows in fitted)
    assert fitted.any(axis=0).all()


def test_enumeration_leaves_out_just_the_singular_subsets():
    X, y, _ = with_factor(np.random.default_rng(2), [5, 3], slopes=1)
    regular = sum(np.linalg.matrix_rank(X[list(rows)]) == 3 for rows in combinations(range(8), 3))
    assert len(all_elemental_starts(conditioned(X, y))) == regular


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ x * C(g, Sum)", "y ~ 0 + g + x"])
@pytest.mark.parametrize("weights", [{}, {"weights": "w", "weight_type": "precision"}])
def test_each_level_has_a_direction_whatever_the_coding(formula, weights):
    rng = np.random.default_rng(3)
    X, y, level = with_factor(rng, [4, 60, 90, 5, 2, 3, 9])
    data = pd.DataFrame({"x": X[:, 1], "y": y, "g": pd.Categorical(level), "w": 1 + X[:, 2] ** 2})
    rows = rc.ols(formula, data, **weights).design.rows()
    found = {
        tuple(at) for same in levels_along(level_directions(rows), rows) for at in same.positions
    }
    assert found == {tuple(np.flatnonzero(level == k)) for k in (0, 1, 3, 4, 5, 6)}


def test_a_column_that_every_sample_misses_is_still_fitted():
    X, y = regression(np.random.default_rng(4), 60_000, 5)
    y -= X[:, 3:].sum(axis=1)
    X[:, 3:] = 0.0
    X[:5, 3], X[5:10, 4] = np.linspace(1, 2, 5), np.linspace(2, 3, 5)
    y += X[:, 3:] @ [200, -300] + 50 * (np.arange(len(y)) % 5 == 0)
    np.testing.assert_allclose(s_estimate(X, y)[0], [1, 1, 1, 200, -300], atol=1.5)


def test_far_rows_end_up_on_an_axis():
    X, y = regression(np.random.default_rng(5), 30, 4)
    assert far_axes(ArrayRows(X, y)) is None
    X[0, 1:3] = 1e9, -3e9
    assert (np.abs(X[0] @ far_axes(ArrayRows(X, y))) > 100).sum() == 1


@pytest.mark.parametrize("psi", ["bisquare", "optimal", "hampel", "lqq", "welsh"])
@pytest.mark.parametrize(("n", "breakdown"), [(40, 0.5), (300, 0.25), (20_000, 0.5)])
def test_the_estimate_solves_its_equations(psi, n, breakdown):
    rng = np.random.default_rng(n)
    X, y = regression(rng, n, 4)
    y[: n // 10] += 8
    weights = rng.uniform(0.5, 4, n)
    rows, (loss, b) = conditioned(X, y, weights), s_loss(psi, breakdown)
    fit = fit_s(rows, loss, b, 0)
    u = (rows.y - rows.X @ fit.coef) / fit.scale
    assert weights @ loss.chi(u) == pytest.approx(b * (weights.sum() - 4), rel=1e-11)
    np.testing.assert_allclose((weights * loss.psi(u)) @ rows.X / n, 0, atol=1e-10)


@pytest.mark.parametrize("seed", range(12))
def test_no_subset_of_a_small_problem_leads_to_a_smaller_scale(seed):
    rng = np.random.default_rng(seed)
    X, y, _ = with_factor(rng, [8, 6, 3], slopes=2)
    y[rng.choice(17, 4, replace=False)] += rng.normal(0, 8, 4)
    rows = conditioned(X, y)
    criterion = SCriterion(rows, LOSS, B * 12 / 17)
    with np.errstate(all="ignore"):
        coefs = criterion.on(rows).refine(all_elemental_starts(rows), 12)[0]
    best = m_scale(Batch(rows).residuals(coefs), LOSS, criterion.target).min()
    assert fit_s(rows, LOSS, B, seed).scale <= best * (1 + 1e-9)


@pytest.mark.parametrize(("n", "p"), [(150, 20), (300, 50), (3000, 50)])
@pytest.mark.parametrize("is_orthogonal", [True, False])
def test_leverage_points_in_correlated_and_mixed_columns_are_not_followed(n, p, is_orthogonal):
    rng = np.random.default_rng(p)
    Z = 0.6 * rng.normal(size=(n, p - 1)) + 0.8 * rng.normal(size=(n, 1))
    y = 1 + Z.sum(axis=1) + rng.normal(size=n)
    bad = np.arange(n) < 0.35 * n
    Z[bad, 0] += 10
    y[bad] += 110
    mixing = rng.normal(size=(p - 1, p - 1))
    X = np.column_stack([np.ones(n), Z @ (np.linalg.qr(mixing)[0] if is_orthogonal else mixing)])
    residuals = y - X @ s_estimate(X, y)[0]
    assert residuals[bad].min() > 50
    assert np.abs(residuals[~bad]).max() < 15


@pytest.mark.parametrize("sizes", [[40] * 50, [400] * 30, [20_000, 9000, 3, 5, 12, 60]])
def test_no_level_follows_its_own_outliers(sizes):
    X, y, level = with_factor(np.random.default_rng(6), sizes)
    position = np.arange(len(y)) - np.searchsorted(level, level)
    y = X.sum(axis=1) + 0.2 * (y - X.sum(axis=1))
    y[position < np.array(sizes)[level] // 3] += 10
    assert np.abs(rc.s(X=X[:, 1:], y=y).params - 1).max() < 1


def test_outliers_that_are_the_majority_of_a_sample_do_not_win():
    X, y = regression(np.random.default_rng(7), 6000, 3)
    y[:2820] += 30
    for seed in range(40):
        assert np.abs(s_estimate(X, y, seed=seed)[0] - 1).max() < 0.2


@pytest.mark.parametrize("n", [60, 3000])
@pytest.mark.parametrize("column", [None, 1])
def test_the_size_of_an_outlier_does_not_matter(n, column):
    X, y = regression(np.random.default_rng(8), n, 3)
    y += 10 * X[:, 1]
    fits = []
    for size in (1e3, 1e12, 1e60):
        (y if column is None else X[:, column])[: n // 5] = size * (-1) ** np.arange(n // 5)
        fits.append(np.append(*s_estimate(X, y)))
    np.testing.assert_allclose(fits[1:], [fits[0]] * 2, rtol=1e-8)


@pytest.mark.parametrize("size", [1e5, 1e9])
def test_a_good_leverage_point_in_several_columns_is_used(size):
    X, y = regression(np.random.default_rng(9), 60, 3)
    X[0, 1:], y[0] = size, 2 * size
    coef, scale = s_estimate(X, y)
    assert scale < scale_at(X, y, np.ones(3))
    assert scale == pytest.approx(scale_at(X, y, coef), rel=1e-6)


def test_a_very_good_fit_keeps_its_digits():
    X, y = regression(np.random.default_rng(10), 500, 4)
    errors = y - X.sum(axis=1)
    scale = s_estimate(X, X.sum(axis=1) + 1e-9 * errors)[1]
    assert scale == pytest.approx(1e-9 * s_estimate(X, errors)[1], rel=1e-5)


@pytest.mark.parametrize("n", [60, 8000])
def test_the_scale_is_zero_just_when_enough_rows_are_fitted_exactly(n):
    X, y = regression(np.random.default_rng(11), n, 4, noise=3)
    needed = (n + 4) // 2
    y[: needed - 1] = X[: needed - 1].sum(axis=1)
    assert s_estimate(X, y)[1] > 0
    y[needed - 1] = X[needed - 1].sum()
    coef, scale = s_estimate(X, y)
    assert scale == 0
    np.testing.assert_allclose(coef, 1, rtol=1e-10)


@pytest.mark.parametrize("n", [13, 701])
def test_as_many_gross_outliers_as_the_scale_can_bear(n):
    rng = np.random.default_rng(n)
    X, y = regression(rng, n, 1)
    y[: n // 2] += 1e12 * rng.choice([-1, 1], n // 2) * rng.uniform(1, 2, n // 2)
    coef, scale = s_estimate(X, y)
    assert LOSS.chi((y - X @ coef) / scale).sum() == pytest.approx(B * (n - 1), rel=1e-10)


def test_a_missing_value_code_in_a_level_of_its_own_is_no_exact_fit():
    X, y, _ = with_factor(np.random.default_rng(12), [30, 30, 1])
    expected = s_estimate(X, y)[1]
    y[-1] = 1e15
    assert s_estimate(X, y)[1] == pytest.approx(expected, rel=1e-2)


@pytest.mark.parametrize("n", [7, 8, 11])
def test_few_rows_give_a_positive_scale(n):
    X, y = regression(np.random.default_rng(n), n, 6)
    coef, scale = s_estimate(X, y)
    assert scale == pytest.approx(scale_at(X, y, coef), rel=1e-9)
    assert scale > 1e-4


@pytest.mark.parametrize("n", [50, 3000])
def test_case_weights_count_as_repeated_rows(n):
    rng = np.random.default_rng(13)
    X, y = regression(rng, n, 3)
    counts = rng.integers(1, 4, n)
    # Most rows are outliers, but most of the weight is on the others.
    y[: 2 * n // 3] += 20
    counts[2 * n // 3 :] *= 6
    weighted = s_estimate(X, y, counts.astype(float))
    repeated = s_estimate(X.repeat(counts, axis=0), y.repeat(counts))
    np.testing.assert_allclose(np.append(*weighted), np.append(*repeated), rtol=1e-8)


def test_a_seed_fixes_the_answer_and_global_random_state_is_untouched():
    X, y = regression(np.random.default_rng(14), 900, 6)
    state = np.random.get_bit_generator().state["state"]
    assert (s_estimate(X, y)[0] == s_estimate(X, y)[0]).all()
    after = np.random.get_bit_generator().state["state"]
    assert after["pos"] == state["pos"]
    assert (after["key"] == state["key"]).all()


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "is_slow", "is_shown"),
    [(Terminal, True, True), (Terminal, False, False), (io.StringIO, True, False)],
)
def test_progress_shows_only_for_slow_work_in_a_terminal(monkeypatch, stream, is_slow, is_shown):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.0 if is_slow else 1e6)
    monkeypatch.setattr(sys, "stderr", stream())
    s_estimate(*regression(np.random.default_rng(15), 200, 3))
    assert ("Searching" in sys.stderr.getvalue()) == is_shown


class Opaque:
    """`Rows` that offer their protocol and no arrays, as partitions would."""

    def __init__(self, rows):
        self._rows = rows

    def __getattr__(self, name):
        assert name in vars(Rows), f"{name} is not in the protocol"
        if name in ("assign", "transformed"):
            return lambda *a, **k: Opaque(getattr(self._rows, name)(*a, **k))
        return getattr(self._rows, name)


@pytest.mark.parametrize("sizes", [[30, 30, 3], [9000, 4000, 3, 12]])
def test_the_s_search_needs_only_the_rows_protocol(sizes):
    X, y, _ = with_factor(np.random.default_rng(16), sizes)
    X[0, 1:3] = 1e9
    rows = rc.s(X=X[:, 1:], y=y).design.rows()
    assert fit_s(Opaque(rows), LOSS, B, 0).scale == fit_s(rows, LOSS, B, 0).scale

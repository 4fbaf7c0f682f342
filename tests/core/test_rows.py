"""`Rows` in memory, and the solvers on rows that are held in another way."""

from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pyrobcens as rc
from pyrobcens.core.arrays import BLOCK_ROWS
from pyrobcens.core.least_squares import fit_least_squares
from pyrobcens.core.partitioned_rows import PartitionedRows
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.sampling import Sampling
from pyrobcens.models.high_breakdown.s_solver import fit_s
from pyrobcens.models.m.covariance import influence
from pyrobcens.models.m.solver import fit_m

N = 2 * BLOCK_ROWS + 100


def partitioned(rows):
    parts = [rows.take(slice(a, b)) for a, b in [(0, 7), (7, 9000), (9000, N)]]

    def fold(term, combine):
        return reduce(combine, map(term, parts))

    return PartitionedRows(fold, rows.shape, None, rows.take(slice(0)), None)


@pytest.fixture(scope="module", params=["plain", "weighted"])
def rows(request):
    rng = np.random.default_rng(0)
    X = np.column_stack([np.ones(N), rng.normal(size=(N, 2))])
    y = X @ [0.2, 1, -1] + rng.normal(size=N) + 12 * (rng.random(N) < 0.1)
    weights = rng.integers(1, 4, N).astype(float) if request.param == "weighted" else None
    return ArrayRows(X, y, weights, np.eye(3)[0], columns={"cluster": np.arange(N) % 40})


def test_weights_count_as_repeated_rows_in_every_operation(rows):
    repeats = np.ones(N, int) if rows.weights is None else rows.weights.astype(int)
    X, y, codes = (np.repeat(v, repeats, axis=0) for v in (rows.X, rows.y, rows["cluster"]))
    total, cross, gram = rows.sum(lambda b: (b.total(b.y), b.cross(b.y), b.gram()))
    assert_allclose([rows.count, total], [len(y), y.sum()])
    assert_allclose(np.vstack([cross, gram]), np.vstack([y @ X, X.T @ X]))
    assert rows.median(lambda b: b.y) == np.median(y)
    assert rows.assign(twice=lambda b: 2 * b.y).max(lambda b: b["twice"]) == 2 * y.max()
    assert_allclose(rows.sum_by("cluster", 40, lambda b: b.y[:, None])[:, 0], np.bincount(codes, y))


def test_a_later_sum_shares_the_next_pass(rows):
    whole, passes = partitioned(rows), []
    whole = replace(whole, fold=lambda *job, fold=whole.fold: passes.append(1) or fold(*job))
    doubled = whole.assign(y=lambda b: 2 * b.y).later(lambda b: b.total(b.y))
    assert not passes
    assert 2 * whole.sum(lambda b: b.total(b.y)) == pytest.approx(doubled())
    assert doubled() == pytest.approx(2 * rows.total(rows.y))
    assert len(passes) == 1


def test_a_sample_keeps_a_rare_level_and_stands_for_all_rows(rows):
    level = (np.arange(N) % 4000 == 7).astype(int)
    sample = replace(rows, factors=(level,)).sample(500, np.random.default_rng(0))
    assert sample.factors[0].sum() == level.sum()
    assert len(sample.y) < 520
    assert sample.count == pytest.approx(rows.count, rel=0.01)


def test_least_squares_needs_only_the_interface(rows):
    assert_allclose(fit_least_squares(partitioned(rows)).coef, fit_least_squares(rows).coef)


def test_m_and_its_cluster_covariance_need_only_the_interface(rows):
    sampling = Sampling(
        N, rows.weights, None if rows.weights is None else "frequency", rows["cluster"]
    )
    whole, split = (fit_m(held, rc.Huber(), np.zeros(3)) for held in (rows, partitioned(rows)))
    assert_allclose([*split.coef, split.scale], [*whole.coef, whole.scale], rtol=1e-9)
    for each in (replace(sampling, small_sample=flag) for flag in (False, True)):
        assert_allclose(*(influence(e, each).covariance(each).conditioned for e in (whole, split)))


def test_s_needs_only_the_interface(rows):
    whole, split = (fit_s(held, rc.Bisquare(1.54764), 0.5, 0) for held in (rows, partitioned(rows)))
    assert_allclose([*split.coef, split.scale], [*whole.coef, whole.scale], rtol=1e-8)

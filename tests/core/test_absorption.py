"""The projection off factors, against least squares on their dummies."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from pyrobcens.core import absorption
from pyrobcens.core.absorption import Dummies, Projection

ROW = np.arange(240)
A, B = np.random.default_rng(0).integers([[12], [7]], size=(2, 240))
LAYOUTS = {
    "one": [A],
    "crossed": [B, A],
    "nested": [A, A // 3, B],
    "disconnected": [A, B + 7 * (A % 3)],
    "age, period and cohort": [A, B, A + B],
    "chain": [ROW // 4, (ROW + 2) // 4],
}


def dummies_of(*factors):
    codes = tuple(np.unique(factor, return_inverse=True)[1] for factor in factors)
    return Dummies(codes, tuple(int(own.max()) + 1 for own in codes))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_residuals_rank_and_leverages_are_those_of_the_dummies(layout):
    dummies, rng = dummies_of(*LAYOUTS[layout]), np.random.default_rng(1)
    D, w, V = (
        dummies.matrix(ROW >= 0).toarray(),
        rng.uniform(0.1, 3, 240),
        rng.normal(size=(240, 2)),
    )
    hat = D @ np.linalg.pinv((D.T * w) @ D, 1e-10) @ (D.T * w)
    projection = Projection(dummies, w)
    assert_allclose(projection.residuals(V), V - hat @ V, atol=1e-9)
    assert_allclose(w * projection.variances(dummies), hat.diagonal(), atol=1e-9)
    assert dummies.rank == np.linalg.matrix_rank(D)
    effects = projection.effects(V[:, 0])
    assert_allclose(dummies.expand(dummies.normalised(effects)), hat @ V[:, 0], atol=1e-9)


def test_a_long_chain_of_workers_and_firms_takes_few_steps(monkeypatch):
    monkeypatch.setattr(absorption, "_MOST_STEPS", 600)
    row = np.arange(40_000)
    dummies = dummies_of(row // 4, (row + 2) // 4, row % 3)
    spanned = dummies.expand(np.random.default_rng(0).normal(size=sum(dummies.sizes)))
    assert np.abs(Projection(dummies).residuals(spanned)).max() < 1e-8


def test_approximate_leverages_sum_to_the_rank_and_are_close(monkeypatch):
    dummies = dummies_of(*np.random.default_rng(0).integers([[300], [40]], size=(2, 2000)))
    exact = Projection(dummies).variances(dummies)
    monkeypatch.setattr(absorption, "_DENSE_ORDER", 0)
    approximate = Projection(dummies).variances(dummies)
    assert approximate.sum() == pytest.approx(dummies.rank)
    assert_allclose(approximate, exact, atol=0.005)


def test_few_movers_between_neighbouring_firms_with_years_and_a_trend():
    rng, (worker, year) = np.random.default_rng(0), np.divmod(np.arange(300_000), 6)
    moves = (rng.random(50_000) < 0.15) * rng.integers(1, 3, 50_000)
    firm = (rng.integers(5000, size=50_000)[worker] + moves[worker] * (year > 2)) % 5000
    kept = rng.random(300_000) < 0.8
    dummies = dummies_of(worker[kept], firm[kept], year[kept])
    noise = rng.normal(size=(kept.sum(), 1))
    left = Projection(dummies).residuals(noise + [0, 1] * (firm / 500 + year)[kept, None])
    assert_allclose(left[:, 0], left[:, 1], atol=1e-8)
    assert np.abs(dummies.sums(left[:, 1]) / dummies.sums()).max() < 1e-9

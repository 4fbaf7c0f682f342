"""Samples of rows."""

import numpy as np
import pytest

from pyrobcens.core.subsampling import draw_rows

SIZES = [1, 3000, 2000, 2, 7, 40]
LEVEL = np.repeat(np.arange(len(SIZES)), SIZES)
N = len(LEVEL)
WEIGHTS = {
    "none": None,
    "skewed": np.random.default_rng(0).pareto(0.7, N) + 0.1,
    "some zero": (np.arange(N) % 3 != 2) * 2.0,
}


@pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)
def test_samples_keep_rare_levels_and_stand_for_all_rows(weights):
    rng, own = np.random.default_rng(1), np.ones(N) if weights is None else weights
    crossed = (np.arange(N) % 1000 == 0).astype(np.intp)
    totals = np.zeros(N)
    for _ in range(200):
        index, stands_for = draw_rows(N, weights, (LEVEL, crossed), 300, 8, rng)
        assert 250 < len(index) < 350
        assert (np.diff(index) > 0).all()
        assert (own[index] > 0).all()
        assert (np.bincount(LEVEL[index]) >= [1, 8, 8, 1, 4, 5]).all()
        totals[index] += stands_for / 200
    np.testing.assert_allclose(np.bincount(LEVEL, totals), np.bincount(LEVEL, own), rtol=0.03)


@pytest.mark.parametrize("weights", WEIGHTS.values(), ids=WEIGHTS)
def test_a_sample_with_room_for_all_rows_is_those_that_have_weight(weights):
    own = np.ones(N) if weights is None else weights
    size = np.count_nonzero(own)
    index, stands_for = draw_rows(N, weights, (LEVEL,), size, 8, np.random.default_rng(2))
    np.testing.assert_array_equal(index, np.flatnonzero(own))
    np.testing.assert_array_equal(stands_for, own[index])

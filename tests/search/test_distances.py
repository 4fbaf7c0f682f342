"""Robust distances of discrete columns, and of clusters that mask themselves."""

from itertools import product

import numpy as np
import pytest

from pyrobcens.search.distances import robust_distances


def test_neither_order_nor_units_nor_tallying_matter():
    rng = np.random.default_rng(0)
    X = np.round(3 * rng.normal(size=(3000, 3)) @ np.triu(np.ones((3, 3))))
    counts = rng.choice([1, 2, 6], len(X))
    tallied = robust_distances(X, counts.astype(float)).squared
    copies = rng.permutation(np.repeat(np.arange(len(X)), counts))
    repeated = robust_distances(X[copies] * [0.1, 7.0, 1e3] + 5).squared
    np.testing.assert_allclose(repeated, tallied[copies], rtol=1e-8)


def test_a_balanced_design_has_the_same_distances_in_any_order_and_sign():
    X = np.array(list(product(range(4), range(4), range(5))), float)
    order = np.random.default_rng(0).permutation(len(X))
    moved = robust_distances(X[order] * [-0.1, 3, 1e5] + 7).squared
    np.testing.assert_allclose(moved, robust_distances(X).squared[order], rtol=1e-8)


@pytest.mark.parametrize("seed", range(5))
def test_a_cluster_on_a_minor_axis_of_many_columns_is_unmasked(seed):
    rng = np.random.default_rng(seed)
    X = 0.3 * rng.normal(size=(200, 20)) + rng.normal(size=(200, 1))
    X[:40, :2] += [3, -3]
    assert not robust_distances(X).tapered_weights()[:40].any()


@pytest.mark.parametrize("seed", range(5))
def test_a_tight_cluster_is_not_adopted_for_its_small_determinant(seed):
    X = np.random.default_rng(seed).normal(size=(100, 11))
    X[:30] = 3 + 0.3 * X[:30]
    assert not robust_distances(X).tapered_weights()[:30].any()


@pytest.mark.parametrize("share", [0.3, 0.4, 0.49])
def test_a_pile_amid_a_column_makes_no_other_row_far_but_a_fill_code_is_far(share):
    X = np.random.default_rng(0).normal(size=(1000, 3))
    piled = np.arange(len(X)) < share * len(X)
    for column in (X[:, 2] * ~piled, np.maximum(X[:, 2], np.quantile(X[:, 2], share))):
        found = robust_distances(np.column_stack([X[:, :2], column]))
        assert np.mean(found.squared > found.cutoff()) < 0.07
    found = robust_distances(np.column_stack([X[:, :2], np.where(piled, 999, X[:, 2])]))
    assert np.array_equal(found.squared > 10 * found.cutoff(), piled)

"""Robust distances of discrete columns, on enough rows to be found from a sample."""

import numpy as np

from pyrobcens.search.distances import robust_distances


def test_neither_order_nor_units_nor_tallying_matter():
    rng = np.random.default_rng(0)
    X = np.round(3 * rng.normal(size=(3000, 3)) @ np.triu(np.ones((3, 3))))
    counts = rng.choice([1, 2, 6], len(X))
    tallied = robust_distances(X, counts.astype(float)).squared
    copies = rng.permutation(np.repeat(np.arange(len(X)), counts))
    repeated = robust_distances(X[copies] * [0.1, 7.0, 1e3] + 5).squared
    np.testing.assert_allclose(repeated, tallied[copies], rtol=1e-8)

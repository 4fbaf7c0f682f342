"""The ranks behind the censored Q-Q plot, against SciPy and against the likelihood."""

import numpy as np
import pytest
from scipy import optimize, stats

from pyrobcens.plots.product_limit import plotting_positions


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(("n", "tolerance"), [(80, 1e-12), (20_000, 2e-3)])
def test_one_sided_ranks_are_the_middles_of_kaplan_meier_steps(side, n, tolerance):
    z, limit = np.random.default_rng(0).normal(size=(2, n))
    seen, censored = np.minimum(z, limit), z > limit
    cdf = stats.ecdf(stats.CensoredData.right_censored(seen, censored)).cdf
    expected = (cdf.evaluate(seen) + cdf.evaluate(seen - 1e-12)) / 2
    low, high = np.sort(side * np.array([seen, np.where(censored, np.inf, seen)]), axis=0)
    values, shares = plotting_positions(low, high, None)
    np.testing.assert_array_equal(values, side * seen)
    shares = shares if side == 1 else 1 - shares
    np.testing.assert_allclose(shares[~censored], expected[~censored], atol=tolerance)


def test_interval_ranks_maximise_the_likelihood():
    rng = np.random.default_rng(0)
    low = rng.integers(0, 5, 60).astype(float)
    high = low + rng.integers(1, 3, 60)
    ends = np.arange(1, 7)
    covers = (low[:, None] < ends) & (ends <= high[:, None])
    # The maximum of this Lagrangian has masses that add up to one.
    best = optimize.minimize(
        lambda mass: mass.sum() - np.log(covers @ mass).mean(),
        np.full(6, 1 / 6),
        bounds=[(1e-9, 1)] * 6,
        tol=1e-13,
    ).x
    _, shares = plotting_positions(low, high, None)
    np.testing.assert_allclose(shares, best.cumsum()[high.astype(int) - 1], atol=1e-3)


def test_a_weighted_row_stands_in_the_middle_of_its_copies():
    rng = np.random.default_rng(0)
    z, shift = rng.normal(size=(2, 60))
    low = np.where(z < shift - 1, -np.inf, np.minimum(z, shift + 1))
    high = np.where(z > shift + 1, np.inf, np.maximum(z, shift - 1))
    counts = rng.integers(1, 4, 60)
    copies = np.repeat(np.arange(60), counts)
    repeated = plotting_positions(low[copies], high[copies], None)[1]
    weighted = plotting_positions(low, high, counts.astype(float))[1]
    np.testing.assert_allclose(weighted, np.bincount(copies, repeated) / counts, atol=1e-4)

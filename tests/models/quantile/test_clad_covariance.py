"""A large CLAD fit takes Powell's sandwich in place of a bootstrap."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

import pyrobcens as rc
from pyrobcens.models.quantile.clad_covariance import powell_covariance
from pyrobcens.models.quantile.clad_design import objective_of


def sample(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    return pd.DataFrame({"x": x, "y": np.maximum(x + rng.normal(size=n), 0), "rare": x > 2.9})


def test_it_estimates_the_asymptotic_covariance():
    fits = [rc.clad("y ~ x", sample(10_000, seed), left=0) for seed in range(4)]
    assert {fit.covariance.kind for fit in fits} == {"nid"}
    # The rows with x > 0 are informative, and a median's variance is 1 / (4 f(0)^2).
    moments = 10_000 * np.array([[0.5, norm.pdf(0)], [norm.pdf(0), 0.5]])
    expected = np.sqrt(np.linalg.inv(moments).diagonal()) / (2 * norm.pdf(0))
    assert_allclose(np.mean([fit.bse for fit in fits], axis=0), expected, rtol=0.1)


@pytest.mark.parametrize(("formula", "n"), [("y ~ x", 3000), ("y ~ x + rare", 10_000)])
def test_few_rows_or_a_rare_level_leave_it_to_the_bootstrap(formula, n):
    fit = rc.clad(formula, sample(n), left=0)
    assert powell_covariance(objective_of(fit.design, 0.5), fit._coef, fit.design.sampling) is None


def test_draws_ask_for_the_bootstrap():
    assert rc.clad("y ~ x", sample(10_000), left=0, draws=8).covariance.kind == "bootstrap"

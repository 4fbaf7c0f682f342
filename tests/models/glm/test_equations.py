"""Each family's scores, expectations and derivatives, against sums and differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from pyrobcens.models.glm.bounded import BoundedEquations
from pyrobcens.models.glm.equations import GLMEquations
from pyrobcens.models.glm.families import choose_family

SMALL, LOGS = np.linspace(-3, 1.5, 9), np.linspace(-4, 9, 12)
# The family, its link and dispersion, the trials, and the linear predictors to try.
LAWS = [
    *(
        ("binomial", link, None, m, SMALL)
        for link in ("logit", "probit", "cloglog")
        for m in (1, 7, 3000)
    ),
    ("poisson", None, None, 1, LOGS),
    ("negative_binomial", None, 0.3, 1, LOGS[:9]),
    ("gamma", None, 0.3, 1, LOGS),
    ("gamma", None, 2.0, 1, LOGS),
]
every_law = pytest.mark.parametrize("law", LAWS, ids=lambda law: str(law[:4]))
every_tuning = pytest.mark.parametrize("c", [0.6, 1.345])


def prepared(law):
    """The family, SciPy's law of each row, and a draw from it with eta and the trials."""
    name, link, dispersion, m, eta = law
    family = choose_family(name, link, dispersion)
    mean = family.mean(eta)[0]
    scipys = {
        "binomial": lambda mu: stats.binom(m, mu),
        "poisson": stats.poisson,
        "negative_binomial": lambda mu: stats.nbinom(1 / dispersion, 1 / (1 + dispersion * mu)),
        "gamma": lambda mu: stats.gamma(1 / dispersion, scale=dispersion * mu),
    }[name]
    y = scipys(mean).rvs(random_state=0).astype(float)
    return family, scipys, (y, eta, np.full(len(y), float(m)) if m > 1 else 1.0)


@every_law
def test_the_density_is_scipys(law):
    family, scipys, (y, eta, m) = prepared(law)
    theirs = scipys(family.mean(eta)[0])
    expected = theirs.logpdf(y) if family.name == "gamma" else theirs.logpmf(y)
    assert_allclose(family.log_density(y, eta, m), expected, atol=1e-9)


@every_law
@every_tuning
def test_expectations_are_sums_over_the_law(law, c):
    family, scipys, (y, eta, m) = prepared(law)
    found = BoundedEquations(family, c).moments(y, eta, m)[1]
    for row, mean in enumerate(family.mean(eta)[0]):
        own = scipys(mean)
        if family.name == "gamma":
            values = own.ppf((np.arange(20_000) + 0.5) / 20_000) if row == 0 else None
            chances, tolerance = 1 / 20_000, 1e-4
        else:
            values = np.arange(own.isf(1e-15) + 2)
            chances, tolerance = own.pmf(values), 1e-10
        if values is not None:
            r = (values - own.mean()) / own.std()
            psi, inside = r.clip(-c, c), np.abs(r) <= c
            expected = [np.sum(chances * v) for v in (psi, psi * r, inside, r * inside, psi**2)]
            ours = [np.broadcast_to(each, y.shape)[row] for each in found]
            assert_allclose(ours, expected, atol=tolerance)


@every_law
@pytest.mark.parametrize("c", [None, 0.6, 1.345])
def test_the_weight_is_minus_the_derivative_of_the_score(law, c):
    family, _, (y, eta, m) = prepared(law)
    equations, h = GLMEquations(family) if c is None else BoundedEquations(family, c), 1e-7
    up, down = (equations.score(y, eta + step, m).value for step in (h, -h))
    assert_allclose(equations.score(y, eta, m).weight, (down - up) / (2 * h), rtol=1e-5, atol=1e-5)


@every_law
def test_without_bounds_the_equations_are_the_likelihoods(law):
    family, _, arguments = prepared(law)
    bounded = BoundedEquations(family, 1e6).score(*arguments)
    assert_allclose(bounded, GLMEquations(family).score(*arguments), rtol=1e-7, atol=1e-6)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@every_tuning
def test_the_short_form_for_one_trial_is_the_general_one(link, c):
    equations = BoundedEquations(choose_family("binomial", link, None), c)
    y, eta = np.tile([0.0, 1.0], len(SMALL)), SMALL.repeat(2)
    assert_allclose(
        equations.score(y, eta, 1.0), equations.score(y, eta, np.ones(len(y))), atol=1e-12
    )

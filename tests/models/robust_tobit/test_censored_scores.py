"""The robust scores of censored rows, against quadrature and their defining identities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.special import ndtr

from pyrobcens.core.losses.families import Optimal
from pyrobcens.models.robust_tobit.censored_s import S_SCORES
from pyrobcens.models.robust_tobit.scores import LikelihoodScores, Scores, discounted
from pyrobcens.models.robust_tobit.solver import FINAL, JUDGE, OUTSIDE_CORE, TIGHT

every_family = pytest.mark.parametrize(
    "scores", [FINAL, OUTSIDE_CORE, TIGHT, S_SCORES], ids=["final", "outside", "tight", "S"]
)
Z = np.linspace(-4.01, 6, 91)


def integral(scores, j, low, high):
    """The integral of an observed row's score j against the normal density."""
    knots = [k for k in scores.rejection * np.array([-1, -2 / 3, 2 / 3, 1]) if low < k < high]

    def integrand(e):
        return scores.observed(np.array([e]))[j][0] * np.exp(-e * e / 2) / np.sqrt(2 * np.pi)

    return quad(integrand, low, high, points=knots or None, epsabs=1e-13, epsrel=1e-13)[0]


def test_constants():
    kappas = [scores.kappa for scores in (FINAL, OUTSIDE_CORE, TIGHT)]
    assert_allclose(kappas, [0.935453, 0.808757, 0.632407], atol=5e-7)
    costs = JUDGE.censored_cost(np.array([0, -np.inf, 4.685, np.inf]))
    assert_allclose(costs, [0.1464, 1.1876, 0, 0], atol=5e-5)


def test_left_censored_values():
    terms = FINAL.censored(np.array([-2.5, -1, 0, 1]))
    assert_allclose(terms.u1, [-1.063301, -1.446080, -0.772800, -0.272692], atol=5e-7)
    assert_allclose(terms.u2, [2.445184, 1.386263, 0, -0.261412], atol=5e-7)


@every_family
@pytest.mark.parametrize("j", [0, 1])
def test_a_row_has_mean_score_zero_whatever_its_limit(scores, j):
    for limit in (-5.0, -3.0, -2.3, -1.234, 0.0, 0.77, 2.2, 3.1, 6.0):
        censored = ndtr(limit) * scores.censored(np.array([limit]))[j][0]
        assert abs(integral(scores, j, limit, 12) + censored) < 1e-10


@every_family
@pytest.mark.parametrize("kind", ["observed", "censored", "discounted"])
def test_derivatives_match_differences(scores, kind):
    def terms(z):
        if kind == "discounted":
            return np.array(discounted(scores.censored(z), z, 0.1))
        return np.array(getattr(scores, kind)(z))

    assert_allclose(terms(Z)[2:4], (terms(Z + 1e-6) - terms(Z - 1e-6))[:2] / 2e-6, atol=2e-8)


@every_family
def test_the_tabulated_derivative_is_the_closed_form(scores):
    terms, ratio = scores.censored(Z), np.exp(-Z * Z / 2) / np.sqrt(2 * np.pi) / ndtr(Z)
    assert_allclose(terms.d1, ratio * (scores.observed(Z).u1 - terms.u1), atol=2e-6)
    assert_allclose(terms.d2, ratio * (scores.observed(Z).u2 - terms.u2), atol=2e-6)


def test_rows_beyond_the_rejection_point_score_exactly_zero():
    far = np.array([-np.inf, -1e300, -40, -3.19])
    assert not np.any(FINAL.censored(far))
    assert not np.any(FINAL.censored_weight(far))
    assert not np.any(FINAL.observed(np.append(far, -far)))
    assert not np.any(FINAL.censored(-far[:3]))


def test_a_distant_rejection_point_gives_tobit():
    z, wide = np.linspace(-3, 4, 15), Scores(Optimal(4.0), rejection=12.0)
    for kind in ("observed", "censored"):
        expected = getattr(LikelihoodScores(9), kind)(z)
        assert_allclose(getattr(wide, kind)(z)[:4], expected[:4], atol=1e-6)

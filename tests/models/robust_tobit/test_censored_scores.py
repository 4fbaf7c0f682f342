"""The robust scores of censored rows, against quadrature and their defining identities."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.special import ndtr
from scipy.stats import norm

from pyrobcens.core.losses.families import Optimal
from pyrobcens.core.rows import ArrayRows
from pyrobcens.data.censoring.response import Status
from pyrobcens.models.robust_tobit.censored_s import S_SCORES
from pyrobcens.models.robust_tobit.equations import STATUS, Estimate, row_terms
from pyrobcens.models.robust_tobit.hausman import tobit_terms
from pyrobcens.models.robust_tobit.scores import Scores
from pyrobcens.models.robust_tobit.solver import DEVIANCE, FINAL, TIGHT

every_family = pytest.mark.parametrize(
    "scores", [FINAL, TIGHT, S_SCORES], ids=["final", "tight", "S"]
)
every_status = pytest.mark.parametrize("status", [Status.LEFT, Status.EXACT, Status.RIGHT])
Z = np.linspace(-4.01, 6, 91)


def rows(z, status):
    return np.array(z, float), np.full(len(z), status, np.int8)


def test_constants():
    assert_allclose([FINAL.kappa, TIGHT.kappa], [0.935453, 0.632407], atol=5e-7)
    losses = DEVIANCE.rho(*rows([0, -np.inf, 4.685, np.inf], Status.LEFT))
    assert_allclose(losses / DEVIANCE.loss.rho_max, [0.1464, 1.1876, 0, 0], atol=5e-5)


def test_left_censored_values():
    terms = FINAL.terms(*rows([-2.5, -1, 0, 1], Status.LEFT))
    assert_allclose(terms.u1, [-1.063301, -1.446080, -0.772800, -0.272692], atol=5e-7)
    assert_allclose(terms.u2, [2.445184, 1.386263, 0, -0.261412], atol=5e-7)


@every_family
def test_an_uncensored_row_has_the_scores_of_its_loss(scores):
    terms = scores.terms(*rows(Z, Status.EXACT))
    assert_allclose([terms.u1, terms.u2], [scores.loss.psi(Z), scores.h2(Z)], atol=1e-9)


@every_family
@pytest.mark.parametrize("status", [Status.LEFT, Status.RIGHT])
def test_a_row_has_mean_score_zero_whatever_its_limit(scores, status):
    for limit in (-5.0, -3.0, -2.3, -1.234, 0.0, 0.77, 2.2, 3.1, 6.0):
        low, high = sorted([limit, -12.0 * status])
        knots = [k for k in scores.rejection * np.array([-1, -2 / 3, 2 / 3, 1]) if low < k < high]
        terms = scores.terms(*rows([limit], status))
        for h, u in ((scores.loss.psi, terms.u1), (scores.h2, terms.u2)):
            seen = quad(
                lambda e, h=h: h(np.array(e)) * np.exp(-e * e / 2) / np.sqrt(2 * np.pi),
                low,
                high,
                points=knots or None,
                epsabs=1e-13,
                epsrel=1e-13,
            )[0]
            assert abs(seen + ndtr(-status * limit) * u[0]) < 1e-10


@every_family
@every_status
@pytest.mark.parametrize("false_share", [0.0, 0.1])
def test_derivatives_match_differences(scores, status, false_share):
    def terms(z):
        block = ArrayRows(np.ones((len(z), 1)), z, columns={STATUS: rows(z, status)[1]})
        return np.array(row_terms(scores, block, Estimate(np.zeros(1), 1.0, false_share))[1:])

    assert_allclose(terms(Z)[2:], (terms(Z + 1e-6) - terms(Z - 1e-6))[:2] / 2e-6, atol=2e-8)


@every_family
def test_the_tabulated_derivative_is_the_closed_form(scores):
    terms, ratio = scores.terms(*rows(Z, Status.LEFT)), norm.pdf(Z) / ndtr(Z)
    assert_allclose(terms.d1, ratio * (scores.loss.psi(Z) - terms.u1), atol=2e-6)
    assert_allclose(terms.d2, ratio * (scores.h2(Z) - terms.u2), atol=2e-6)


@every_status
def test_distant_rows_score_exactly_zero(status):
    far = np.array([np.inf, 1e300, 40, 8.6])
    assert not np.any(FINAL.terms(*rows(np.append(far, -far), status))[1:])
    rejected = rows([3.19 * (status or 1)], status)
    assert not np.any([*FINAL.terms(*rejected)[1:], FINAL.weight(*rejected)])


@every_status
def test_a_distant_rejection_point_gives_tobit(status):
    at, wide = rows(np.linspace(-3, 4, 15), status), Scores(Optimal(4.0), rejection=12.0)
    assert_allclose(wide.terms(*at), tobit_terms(*at, clip=9), atol=1e-6)

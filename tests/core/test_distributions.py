"""One battery over every error law, against mpmath at 60 digits."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad

from pyrobcens.core.distributions import FAMILIES, Extreme, Gaussian, Logistic, StudentT
from pyrobcens.data.censoring.response import Status
from pyrobcens.models.censored.contributions import Span, contributions
from pyrobcens.results import outcomes


def t_law(df):
    def tail(z):
        return mp.betainc(df / 2, 0.5, 0, df / (df + z * z), regularized=True) / 2

    return (
        lambda z: (1 + z * z / df) ** (-(df + 1) / 2) / mp.sqrt(df) / mp.beta(0.5, df / 2),
        lambda z: tail(z) if z < 0 else 1 - tail(z),
        lambda z: tail(z) if z > 0 else 1 - tail(z),
    )


# Density, lower tail and upper tail.
EXACT = {
    Gaussian(): (mp.npdf, mp.ncdf, lambda z: mp.ncdf(-z)),
    Logistic(): (lambda z: mp.sech(z / 2) ** 2 / 4, mp.sigmoid, lambda z: mp.sigmoid(-z)),
    Extreme(): (
        lambda z: mp.exp(z - mp.exp(z)),
        lambda z: -mp.expm1(-mp.exp(z)),
        lambda z: mp.exp(-mp.exp(z)),
    ),
    StudentT(4.0): t_law(mp.mpf(4)),
    StudentT(300.0): t_law(mp.mpf(300)),
}


def exact_terms(law, status, z, width):
    density, lower, upper = EXACT[law]

    def log_likelihood(e, t):
        a, b = ((mp.mpf(z) + shift - e) * mp.exp(-t) for shift in (0, mp.mpf(width)))
        if status is Status.EXACT:
            return mp.log(density(a)) - t
        if status is Status.INTERVAL:
            return mp.log(upper(a) - upper(b) if z > 0 else lower(b) - lower(a))
        return mp.log(lower(a) if status is Status.LEFT else upper(a))

    orders = [(0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2)]
    with mp.workdps(60):
        return [float(mp.diff(log_likelihood, (0, 0), order, h=mp.mpf(1e-15))) for order in orders]


@pytest.mark.parametrize("law", EXACT, ids=repr)
@pytest.mark.parametrize("z", [-900.0, -43.0, -2.5, 0.3, 4.0, 12.0])
@pytest.mark.parametrize(
    ("status", "width"),
    [(Status.EXACT, 0), (Status.LEFT, 0), (Status.RIGHT, 0)]
    + [(Status.INTERVAL, width) for width in (1e-12, 1e-3, 0.02, 1.5)],
)
def test_row_terms_in_the_tails_and_on_narrow_intervals(law, z, status, width):
    span = Span(np.array([z + width]), np.array([float(width)]))
    ours = np.ravel(contributions(law, status, np.array([z]), span))
    expected = np.array(exact_terms(law, status, z, width))
    # A derivative in log sigma sums terms that are z and z^2 times those in eta.
    size = np.abs(expected[[1, 3]]).max() * np.array([1, 1, abs(z), 1, abs(z), z * z])
    assert (np.abs(ours - expected) <= 1e-10 * (np.abs(expected) + size) + 1e-13).all()


@pytest.mark.parametrize("law", EXACT, ids=repr)
def test_quantiles_and_moments(law):
    density, lower, _ = EXACT[law]
    assert float(lower(mp.mpf(law.quantile(0.9)))) == pytest.approx(0.9, rel=1e-12)
    pieces = [-mp.inf, -5, 0, 3, 6 if law == Extreme() else mp.inf]
    assert float(mp.quad(lambda z: z * density(z), pieces)) == pytest.approx(law.mean, abs=1e-10)
    variance = mp.quad(lambda z: (z - law.mean) ** 2 * density(z), pieces)
    assert float(variance) == pytest.approx(law.variance, rel=1e-10)


LIMITS = [(0.8, np.inf), (-np.inf, 2.0), (0.8, 2.0), (3.0, 9.0), (-np.inf, np.inf)]


def outcome(kind, family, left, right, eta=0.3, sigma=0.6):
    with np.errstate(all="ignore"):
        found = kind(family, *(np.atleast_1d(v) for v in (eta, sigma, left, right)), 0.8)
        return np.array([found.value, found.d_eta, found.d_t, found.d_eta_eta]).squeeze()


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
@pytest.mark.parametrize(("left", "right"), LIMITS)
def test_predictions_are_the_integrals_that_define_them(family, left, right):
    def integral(function, low, high):
        def integrand(e):
            density = np.exp(family.distribution.log_density(np.array([e])).value[0])
            return function(family.inverse(0.3 + 0.6 * e)) * density if density else 0

        a, b = (family.transform(np.array([low, high])) - 0.3) / 0.6
        return quad(integrand, a, b, epsabs=0, epsrel=1e-11)[0] if a < b else 0

    mass, mean = integral(lambda y: 1, left, right), integral(lambda y: y, left, right)
    beyond = integral(lambda y: left, -np.inf, left) + integral(lambda y: right, right, np.inf)
    kinds = (outcomes.Probability, outcomes.Uncensored, outcomes.Observed)
    ours = [outcome(kind, family, left, right)[0] for kind in kinds]
    assert_allclose(ours, [mass, mean / mass, mean + beyond], rtol=1e-9)


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
@pytest.mark.parametrize(
    "kind", [k for k in outcomes.Outcome.__subclasses__() if k is not outcomes.Limiting]
)
def test_prediction_derivatives_with_each_row_its_own_limits(family, kind):
    left, right = np.array(LIMITS).T
    eta, h = np.full(len(left), 0.3), 1e-5

    def value(shift, stretch):
        return outcome(kind, family, left, right, eta + shift, 0.6 * np.exp(stretch))

    in_eta, in_t = (value(h, 0) - value(-h, 0)) / (2 * h), (value(0, h) - value(0, -h)) / (2 * h)
    slopes = [in_eta[0], in_t[0], in_eta[1]]
    together = outcome(kind, family, left, right, eta)
    assert_allclose(together[1:], slopes, rtol=1e-6, atol=1e-8)
    assert_allclose(together[0], [outcome(kind, family, *ends)[0] for ends in LIMITS], rtol=1e-12)


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
def test_uncensored_mean_stays_near_a_limit_that_is_far_in_the_tail(family):
    mean = outcome(outcomes.Uncensored, family, 1.0, np.inf, eta=-30.0)[0]
    assert 1 <= mean < 12


def test_loglogistic_mean_under_a_ceiling_exists_at_any_scale():
    family = FAMILIES["loglogistic"]
    expected = quad(lambda y: 1 / (1 + np.exp((np.log(y) - 0.3) / 1.7)), 0.8, 9)[0] + 0.8
    assert outcome(outcomes.Observed, family, 0.8, 9.0, sigma=1.7)[0] == pytest.approx(expected)


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
@pytest.mark.parametrize(
    "kind", [k for k in outcomes.Outcome.__subclasses__() if k is not outcomes.Limiting]
)
def test_first_derivatives_in_a_window_too_far_out_for_quadrature(family, kind):
    def value(shift, stretch):
        return outcome(kind, family, 6.0, 9.0, 0.3 + shift, 0.6 * np.exp(stretch))[0]

    h = 1e-5
    slopes = [(value(h, 0) - value(-h, 0)) / (2 * h), (value(0, h) - value(0, -h)) / (2 * h)]
    assert_allclose(outcome(kind, family, 6.0, 9.0)[1:3], slopes, rtol=1e-6, atol=1e-8)

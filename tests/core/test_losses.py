"""One battery for every loss, and the robust scales."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import pyrobcens as rc
from pyrobcens.core.losses.options import m_loss, mm_loss, s_loss
from pyrobcens.core.scales import m_scale, mad, median, upper_median

FAMILIES = ["bisquare", "optimal", "hampel", "lqq", "welsh"]
BOUNDED = [mm_loss(name) for name in FAMILIES] + [s_loss(name)[0] for name in FAMILIES]
BOUNDED += [rc.Hampel.from_constants(2, 2, 5), rc.LQQ.from_constants(1, 2, 1.2)]
LOSSES = [rc.Huber(), rc.Huber(0.2), *BOUNDED]
# The shift keeps the grid off every knot.
U = np.linspace(-12, 12, 961) + 1e-3 * np.pi

every_loss = pytest.mark.parametrize("loss", LOSSES, ids=repr)
every_bounded_loss = pytest.mark.parametrize("loss", BOUNDED, ids=repr)


def derivative(f, h=1e-6):
    return (f(U + h) - f(U - h)) / (2 * h)


@every_loss
def test_each_function_is_the_derivative_of_the_last(loss):
    assert_allclose(derivative(loss.rho), loss.psi(U), atol=1e-8)
    assert_allclose(derivative(loss.psi), loss.psi_prime(U), atol=1e-8)
    assert_allclose(loss.weight(U) * U, loss.psi(U), atol=1e-14)
    assert_array_equal(loss.terms(U), [loss.rho(U), loss.weight(U), loss.psi_prime(U)])


@every_loss
def test_shape_at_zero_and_beyond(loss):
    assert (loss.rho(0), loss.psi(0), loss.psi_prime(0), loss.weight(0)) == (0, 0, 1, 1)
    assert loss.rho(1e-9) == pytest.approx(5e-19, rel=1e-12, abs=0)
    assert_array_equal(loss.psi(-U), -loss.psi(U))
    assert (np.diff(loss.weight(np.sort(np.abs(U)))) <= 1e-15).all()
    assert loss.weight(np.inf) == loss.psi_prime(np.inf) == 0


@every_loss
def test_shape_and_precision_are_kept(loss):
    u = np.append(U[:959], 1e30).reshape(4, 2, -1)
    for method in (loss.rho, loss.psi, loss.psi_prime, loss.weight):
        single = method(u.astype(np.float32))
        assert (single.dtype, single.shape) == (np.float32, u.shape)
        assert_allclose(single, method(u), rtol=1e-5, atol=1e-5)


@every_bounded_loss
def test_chi_rises_from_zero_to_one(loss):
    assert_allclose(loss.chi([0, -1e300, np.inf]), [0, 1, 1], atol=1e-15)
    assert loss.psi(np.inf) == 0
    assert_allclose(loss.chi(U) * loss.rho_max, loss.rho(U), atol=1e-14)
    assert_allclose(derivative(loss.chi), loss.chi_prime(U), atol=1e-8)
    assert_allclose(loss.chi_terms(U), [loss.chi(U), U * loss.chi_prime(U)], atol=1e-14)


@every_loss
def test_efficiency_agrees_with_adaptive_quadrature(loss):
    def mean(f):
        knots = [loss.tuning * knot for knot in loss._knots if loss.tuning * knot < 9]
        return 2 * integrate.quad(lambda z: f(z) * stats.norm.pdf(z), 0, 9, points=knots)[0]

    expected = mean(loss.psi_prime) ** 2 / mean(lambda z: loss.psi(z) ** 2)
    assert loss.efficiency == pytest.approx(expected, rel=1e-8)


def test_published_constants():
    targets = [0.7, 0.75, 0.8, 0.85, 0.9, 0.95]
    expected = [2.697220552, 2.897166086, 3.136908663, 3.443689785, 3.882661576, 4.685064949]
    assert_allclose([rc.Bisquare.from_efficiency(e).tuning for e in targets], expected, rtol=1e-9)
    assert rc.Huber.from_efficiency(0.95).tuning == pytest.approx(1.3449975085, rel=1e-9)
    half = rc.Bisquare.from_breakdown(0.5)
    assert half.tuning == pytest.approx(1.5476449809, rel=1e-9)
    assert half.efficiency == pytest.approx(0.28683, abs=5e-6)


@pytest.mark.parametrize("name", FAMILIES)
def test_targets_are_met(name):
    assert mm_loss(name).efficiency == pytest.approx(0.95, abs=1e-4)
    assert s_loss(name)[0].breakdown == pytest.approx(0.5, abs=1e-4)
    assert mm_loss(name, 0.95) == mm_loss(name)
    assert mm_loss(name, 0.8).efficiency == pytest.approx(0.8, abs=1e-12)
    assert m_loss(name, 0.95).efficiency == pytest.approx(0.95, abs=1e-4)
    loss, b = s_loss(name, 0.2)
    assert (b, loss.breakdown) == (0.2, pytest.approx(0.2, abs=1e-12))
    assert s_loss(name, tuning=loss.tuning)[1] == pytest.approx(0.2, abs=1e-12)
    assert pickle.loads(pickle.dumps(loss)) == loss


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rc.Huber(0), "positive"),
        (lambda: rc.Bisquare(np.nan), "positive"),
        (lambda: rc.Huber.from_efficiency(0.5), "between 0.637 and 1"),
        (lambda: rc.Bisquare.from_efficiency(95), "fraction"),
        (lambda: rc.Bisquare.from_efficiency(1), "fraction"),
        (lambda: rc.Bisquare.from_breakdown(0.6), "at most 0.5"),
        (lambda: rc.Hampel.from_constants(3, 2, 8), "a <= b < c"),
        (lambda: rc.LQQ.from_constants(1, 1, 5), "s < 2"),
        (lambda: m_loss("tukey"), "'bisquare'"),
        (lambda: mm_loss("huber"), "bounded"),
        (lambda: mm_loss(rc.Huber()), "bounded"),
        (lambda: m_loss("huber", 0.9, 1.2), "either"),
        (lambda: m_loss(rc.Huber(), 0.9), "already tuned"),
        (lambda: m_loss("hampel", tuning=(1, 2)), "three"),
        (lambda: s_loss(tuning=1.0), "smallest useful"),
    ],
)
def test_impossible_options_are_refused(call, message):
    with pytest.raises(rc.DataError, match=message):
        call()


@given(st.integers(0, 2**32), st.sampled_from([1, 2, 7, 50, 3000, 20_000]), st.integers(0, 4))
def test_weighted_medians_are_those_of_repeated_rows(seed, n, digits):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n).round(digits)
    counts = rng.integers(1, 4, n) + (x > 0.5) * rng.integers(0, 20)
    repeated, weights = np.repeat(x, counts), counts.astype(float)
    assert median(x, weights) == median(repeated) == np.median(repeated)
    assert median(x, weights / 7) == np.median(repeated)
    assert mad(x, weights) == mad(repeated) == stats.median_abs_deviation(repeated)
    skipped = len(repeated) // 3
    expected = np.median(np.sort(repeated)[skipped:])
    assert upper_median(x, skipped, weights) == upper_median(repeated, skipped) == expected


@every_bounded_loss
@pytest.mark.parametrize("start", [None, 1e-30, 1e30])
def test_m_scale_solves_its_equation_from_any_start(loss, start):
    resid = np.random.default_rng(1).standard_cauchy((2, 3, 41))
    resid[0, :, :15] = 1e12
    scales = m_scale(resid, loss, 0.45, start=start)
    assert_allclose(loss.chi(resid / scales[..., None]).mean(axis=-1), 0.45, rtol=1e-12)
    assert_allclose(m_scale(resid.astype(np.float32), loss, 0.45, start=start), scales, rtol=1e-4)


def test_m_scale_weights_and_zeros():
    loss, resid, counts = rc.Bisquare(1.5), np.array([0.0, 1, -3, 0.2]), np.array([2, 1, 3, 2])
    repeated = m_scale(np.repeat(resid, counts), loss, 0.5)
    assert m_scale(resid, loss, 0.5, counts.astype(float)) == pytest.approx(repeated, rel=1e-12)
    assert_array_equal(m_scale(np.array([[0.0, 0, 1, 2], [0, 1, 2, 3]]), loss, 0.5) > 0, [0, 1])

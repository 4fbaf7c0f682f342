"""The suite has teeth: each fault planted around a public estimator turns it red."""

from dataclasses import replace

import numpy as np
import pytest

import pyrobcens as rc
from conformance import suite
from conformance.forgery import with_covariance, with_params
from pyrobcens.inference import leverage

NEAR_MISS = 1e-4


@pytest.fixture
def assert_red(monkeypatch):
    """Run the suite with `fault(estimator, formula, data, **options)` for the estimator."""

    def assert_red(name, fault, symptom):
        estimator = getattr(rc, name)
        monkeypatch.setattr(rc, name, lambda *a, **k: fault(estimator, *a, **k))
        with pytest.raises(AssertionError, match=symptom):
            suite.run(name)

    return assert_red


def least_squares(X, y):
    return np.linalg.lstsq(X, y)[0]


def is_plain(fit):
    return fit.design.sampling.weights is None and fit.design.offset is None


def test_n_for_n_less_p_in_a_scale(assert_red):
    def fault(estimator, *arguments, **options):
        fit = estimator(*arguments, **options)
        return replace(fit, scale=fit.scale * fit.df_resid / fit.nobs)

    assert_red("mm", fault, r"\nscale .* differs")


def test_n_for_n_less_p_in_the_degrees_of_freedom(assert_red):
    def fault(estimator, *arguments, **options):
        fit = estimator(*arguments, **options)
        return with_covariance(fit, df=fit.nobs)

    assert_red("m", fault, r"limit \(worst\) .* differs")


@pytest.mark.parametrize("name", ["ols", "tobit", "mm"])
def test_no_inflation_for_leverage(monkeypatch, name):
    monkeypatch.setattr(leverage, "_inflation", lambda h, saturated: np.ones_like(h))
    with pytest.raises(AssertionError, match=r"corrected standard error.* differs"):
        suite.run(name)


@pytest.mark.parametrize("name", ["ols", "tobit", "m", "lav"])
def test_residual_degrees_of_freedom_for_satterthwaites(assert_red, name):
    def fault(estimator, *arguments, **options):
        fit = estimator(*arguments, **options)
        return with_covariance(fit, satterthwaite=()) if fit.covariance.exists else fit

    assert_red(name, fault, r"corrected degrees of freedom .* differs")


def test_a_likelihood_fit_whose_t_is_not_stretched(assert_red):
    def fault(tobit, *arguments, **options):
        return with_covariance(tobit(*arguments, **options), stretch=1.0)

    assert_red("tobit", fault, r"corrected lower 95% limit .* differs")


@pytest.mark.parametrize("name", ["m", "gm", "mm"])
def test_a_mistyped_constant(assert_red, name):
    def fault(estimator, *arguments, **options):
        fit = estimator(*arguments, **options)
        if options.keys() & {"efficiency", "setting"} or len(fit.loss.constants) > 1:
            return fit
        mistyped = estimator(*arguments, **options, tuning=fit.loss.constants[0] + NEAR_MISS)
        return replace(mistyped, loss=fit.loss)

    assert_red(name, fault, r"FAILED \(differs\)")


def test_a_swapped_limit(assert_red):
    def fault(tobit, *arguments, left_censored=None, right_censored=None, **rest):
        return tobit(*arguments, left_censored=right_censored, right_censored=left_censored, **rest)

    assert_red("tobit", fault, "Arrays are not equal")


def test_sides_swapped_inside_the_likelihood(assert_red):
    def fault(tobit, *arguments, **options):
        fit = tobit(*arguments, **options)
        if "left_censored" not in options:
            return fit
        left, right = options.pop("left_censored"), options.pop("right_censored")
        swapped = tobit(*arguments, left_censored=right, right_censored=left, **options)
        return with_params(fit, swapped.params)

    assert_red("tobit", fault, r"FAILED \(differs\)")


def test_a_dropped_jacobian(assert_red):
    def fault(tobit, *arguments, **options):
        fit = tobit(*arguments, **options)
        if options.get("dist") != "lognormal":
            return fit
        exact = fit.design.censoring.lower == fit.design.censoring.upper
        return replace(fit, llf=fit.llf + np.log(fit.design.y[exact]).sum())

    assert_red("tobit", fault, r"log-likelihood .* differs")


def test_an_lts_search_that_returns_a_worse_optimum(assert_red):
    def fault(lts, *arguments, **options):
        """A true local optimum, truly reported: concentration steps from least squares."""
        fit = lts(*arguments, **options)
        if fit.initial or not is_plain(fit):
            return fit
        X, y, rows = fit.design.X, fit.design.y, slice(None)
        for _ in range(50):
            coef = least_squares(X[rows], y[rows])
            rows = np.argsort(np.abs(y - X @ coef))[: fit.options["h"]]
        objective = np.sum((y - X @ coef)[rows] ** 2)
        scale = fit.scale * np.sqrt(objective / fit.objective)
        return with_params(fit, coef, objective=objective, scale=scale)

    assert_red("lts", fault, "R's answer has a better objective")


def test_an_s_search_that_returns_least_squares(assert_red):
    def fault(s, *arguments, **options):
        fit = s(*arguments, **options)
        return with_params(fit, least_squares(fit.design.X, fit.design.y))

    assert_red("s", fault, "R's answer has a better objective")


@pytest.mark.parametrize("name", ["ols", "tobit", "intreg", "truncreg"])
def test_an_estimator_that_refuses_instead_of_fitting(assert_red, name):
    def fault(estimator, *arguments, **options):
        estimator(*arguments, **options)
        raise rc.NoEstimateError

    assert_red(name, fault, "an estimate exists")

"""The suite has teeth: each fault planted in the library turns it red."""

from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest

import pyrobcens as rc
from conformance import suite
from pyrobcens.core.losses import options as loss_options
from pyrobcens.core.scales import m_scale
from pyrobcens.data.censoring.response import Status
from pyrobcens.models.high_breakdown.design_scale import TAU_CONSTANTS


@pytest.fixture
def plant(monkeypatch):
    """Replace a function of an estimator's module by `fault(original, *its arguments)`."""

    def plant(module, name, fault):
        module = import_module(module)
        original = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, **k: fault(original, *a, **k))

    return plant


def assert_red(estimator, symptom):
    with pytest.raises(AssertionError, match=symptom):
        suite.run(estimator)


def least_squares(X, y):
    return np.linalg.lstsq(X, y)[0]


def test_n_for_n_less_p_in_the_scale_equation(plant):
    def fault(fit_s, problem, loss, b, seed):
        n, p = problem.X.shape
        return fit_s(problem, loss, b * n / (n - p), seed)

    plant("pyrobcens.models.high_breakdown.mm", "fit_s", fault)
    assert_red("mm", r"objective as reported .* differs")


def test_n_for_n_less_p_in_the_degrees_of_freedom(plant):
    def fault(residual_df, observations, p, clusters):
        return residual_df(observations, 0, clusters)

    plant("pyrobcens.inference.equations", "residual_df", fault)
    assert_red("m", r"p-value .* differs")


@pytest.mark.parametrize(
    ("estimator", "defaults", "name"),
    [("mm", "_MM", "bisquare"), ("s", "_S", "bisquare"), ("m", "_M", "huber")],
)
def test_a_constant_off_by_1e_4(monkeypatch, estimator, defaults, name):
    table = getattr(loss_options, defaults)
    mistyped = replace(table[name], tuning=table[name].tuning + 1e-4)
    monkeypatch.setitem(table, name, mistyped)
    # Otherwise setting="KS2014" would refuse the loss, and the suite be red for that reason.
    monkeypatch.setitem(TAU_CONSTANTS, mistyped, TAU_CONSTANTS[rc.Bisquare()])
    assert_red(estimator, r"FAILED \(differs\)")


def test_a_swapped_limit(plant):
    def fault(tobit, *arguments, left_censored=None, right_censored=None, **rest):
        return tobit(*arguments, left_censored=right_censored, right_censored=left_censored, **rest)

    plant("pyrobcens", "tobit", fault)
    assert_red("tobit", "Arrays are not equal")


def test_sides_swapped_inside_the_likelihood(plant):
    def fault(contributions, law, status, z, span=None):
        swapped = {Status.LEFT: Status.RIGHT, Status.RIGHT: Status.LEFT}.get(status, status)
        return contributions(law, swapped, z, span)

    plant("pyrobcens.models.censored.likelihood", "contributions", fault)
    assert_red("tobit", r"FAILED \(differs\)")


def test_a_dropped_jacobian(plant):
    def fault(in_user_units, loglik, design, family):
        return in_user_units(loglik, design, replace(family, log=False))

    plant("pyrobcens.models.censored.fitting", "in_user_units", fault)
    assert_red("tobit", r"log-likelihood .* differs")


def test_an_lts_search_that_returns_a_worse_optimum(plant):
    def fault(fit_lts, problem, h, seed):
        """A true local optimum, truly reported: concentration steps from least squares."""
        X, y, rows = problem.X, problem.y, slice(None)
        for _ in range(50):
            coef = least_squares(X[rows], y[rows])
            rows = np.argsort(np.abs(y - X @ coef))[:h]
        size = np.sqrt(np.mean((y - X @ coef)[rows] ** 2))
        return replace(fit_lts(problem, h, seed), coef=coef, size=size)

    plant("pyrobcens.models.trimmed.lts", "fit_lts", fault)
    assert_red("lts", "R's answer has a better objective")


def test_an_s_search_that_returns_a_worse_optimum(plant):
    def fault(fit_s, problem, loss, b, seed):
        """Reweighting from least squares, wherever that ends clearly above the best scale."""
        best, X, y = fit_s(problem, loss, b, seed), problem.X, problem.y
        if problem.weights is not None:
            return best
        root = np.ones(len(y))
        for _ in range(100):
            coef = least_squares(X * root[:, None], y * root)
            scale = float(m_scale(y - X @ coef, loss, b * (1 - len(coef) / len(y))))
            root = np.sqrt(loss.weight((y - X @ coef) / scale))
        return replace(best, coef=coef, scale=scale) if scale > 1.01 * best.scale else best

    plant("pyrobcens.models.high_breakdown.s", "fit_s", fault)
    assert_red("s", "R's answer has a better objective")


def test_an_estimator_that_refuses_instead_of_fitting(plant):
    def fault(ols, formula, data, **options):
        if len(data) % 2:
            raise rc.NoEstimateError
        return ols(formula, data, **options)

    plant("pyrobcens", "ols", fault)
    assert_red("ols", "too few compared")

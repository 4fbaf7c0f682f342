"""A matrix that holds its dummies as codes does all that a dense one does."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import pyrobcens as rc
from pyrobcens.core import matrix
from pyrobcens.core.matrix import DummyMatrix, Matrix, matrix_of
from pyrobcens.search import starts
from pyrobcens.search.candidates import Effort

ROWS, LEVELS = 300, 40


@pytest.fixture
def X():
    rng = np.random.default_rng(0)
    dummies = np.eye(LEVELS)[rng.permutation(ROWS) % LEVELS, 1:] * rng.normal(size=(ROWS, 1))
    return np.asfortranarray(np.c_[np.ones(ROWS), dummies, rng.normal(size=(ROWS, 3))])


def test_products_and_solutions(X):
    rng, coded, dense = np.random.default_rng(1), matrix_of(X), Matrix(X)
    assert isinstance(coded, DummyMatrix)
    assert len(coded.dummies) == LEVELS - 1
    coefs, values = rng.normal(size=(3, X.shape[1])), rng.normal(size=(3, ROWS))
    for use in (
        lambda m: m.times(coefs),
        lambda m: m.cross(values),
        lambda m: m.cross(values[0]),
        lambda m: m.gram(values[0]),
        lambda m: m.leverages(coefs.T),
        lambda m: m.solver(values[0] ** 2)(coefs[0]),
        lambda m: m.sizes().times(coefs[0]),
        lambda m: m.inverse(coded.pivot_rows(np.abs(values[0]))),
    ):
        assert_allclose(use(coded), use(dense), rtol=1e-8, atol=1e-9)


def test_rows_that_miss_a_level_have_no_inverse(X):
    lacking = X[:, 1] == 0
    assert matrix_of(X).inverse(np.flatnonzero(lacking)[: X.shape[1]]) is None
    assert matrix_of(X).solver(1.0 * lacking) is None


TERMS = ["x + C(g)", "0 + C(g) + x + C(h)", "C(g) + C(g):x"]


def both_ways(name, terms, monkeypatch, **options):
    rng = np.random.default_rng(2)
    d = pd.DataFrame({"g": rng.permutation(900) % 45, "h": rng.integers(0, 4, 900)})
    d["x"] = rng.lognormal(0, 2, 900) if ":" not in terms else rng.normal(size=900)
    d["y"] = d.x / 50 + d.g % 3 + rng.standard_t(5, 900)
    coded = getattr(rc, name)(f"y ~ {terms}", d, **options)
    table = coded.tidy()
    monkeypatch.setattr(matrix, "_MANY_DUMMIES", 10**6)
    return coded, table, getattr(rc, name)(f"y ~ {terms}", d, **options)


@pytest.mark.parametrize("name", ["ols", "tobit", "m", "lav"])
@pytest.mark.parametrize("terms", TERMS)
def test_fits_do_not_depend_on_it(name, terms, monkeypatch):
    options = {"left": -0.5} if name == "tobit" else {}
    _, table, dense = both_ways(name, terms, monkeypatch, **options)
    assert_frame_equal(table, dense.tidy(), rtol=1e-7)


@pytest.mark.parametrize("terms", TERMS)
def test_a_search_from_starts_within_levels_does_as_well(terms, monkeypatch):
    monkeypatch.setattr(starts, "_MOST_LEVELS", 0)
    coded, table, dense = both_ways("mm", terms, monkeypatch)
    if ":" in terms:  # a line for each level gives many optima, which differ in a level or two
        assert coded.scale < dense.scale * (1 + Effort().tolerance / 10)
    else:
        assert_frame_equal(table, dense.tidy(), rtol=1e-7)

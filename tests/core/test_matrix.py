"""A matrix that holds its dummies as codes, or defers its conditioning, acts as a dense one."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import pyrobcens as rc
from pyrobcens.core import matrix
from pyrobcens.core.arrays import BLOCK_ROWS
from pyrobcens.core.basis import DeferredMatrix
from pyrobcens.core.conditioning import condition
from pyrobcens.core.matrix import DummyMatrix, Matrix, matrix_of
from pyrobcens.core.rows import ArrayRows
from pyrobcens.data import design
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
        lambda m: m.X,
        lambda m: m.take(np.array([7, 7, 2])).X,
        lambda m: m.largest_entries(),
        lambda m: m.row_lengths(),
        lambda m: m.sum_of_squares(),
        lambda m: Matrix(m.root(values[0])).gram(),
        lambda m: m.with_totals(np.arange(5), values[0]).X[5:].sum(axis=0),
        lambda m: m.sizes().times(coefs[0]),
        lambda m: m.inverse(coded.pivot_rows(np.abs(values[0]))),
    ):
        assert_allclose(use(coded), use(dense), rtol=1e-8, atol=1e-9)


def test_rows_that_miss_a_level_have_no_inverse(X):
    lacking = X[:, 1] == 0
    assert matrix_of(X).inverse(np.flatnonzero(lacking)[: X.shape[1]]) is None
    assert matrix_of(X).solver(1.0 * lacking) is None


def test_the_null_space_has_empty_levels_and_what_is_constant_within_the_others(X):
    X[:, -1] = X[:, 1:-3] @ np.arange(LEVELS - 1)
    rows = np.flatnonzero(X[:, 5] == 0)
    coded, dense = (
        m.take(rows).null_space(np.ones(len(rows)), 1e-11) for m in (matrix_of(X), Matrix(X))
    )
    assert coded.shape[1] == 2
    assert_allclose(coded @ coded.T, dense @ dense.T, atol=1e-10)


def test_deferred_rows_are_the_stored_ones():
    rng, n = np.random.default_rng(3), 3 * BLOCK_ROWS + 5
    year = rng.uniform(1990, 2020, n)
    X = np.asfortranarray(np.c_[np.ones(n), year, year**2, rng.normal(size=n)])
    basis, index = condition(X).basis, np.flatnonzero(rng.random(n) < 0.8)
    coefs, values = rng.normal(size=(2, 4)), rng.normal(size=len(index))
    for use in (
        lambda m: m.X,
        lambda m: m.take(np.array([9000, 3])).X,
        lambda m: m.times(coefs),
        lambda m: m.cross(values),
        lambda m: m.gram(values),
        lambda m: m.leverages(coefs.T),
        lambda m: ArrayRows(m, values).sum(lambda block: block.cross(block.y)),
    ):
        deferred = basis.matrix(X, deferred=True).subset(index)
        assert isinstance(deferred, DeferredMatrix)
        assert_allclose(use(deferred), use(basis.matrix(X).take(index)), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", ["ols", "m", "mm", "lav", "lts", "tobit"])
def test_fits_do_not_depend_on_the_room_for_a_copy(name, monkeypatch):
    rng = np.random.default_rng(4)
    d = pd.DataFrame(rng.lognormal(size=(2 * BLOCK_ROWS + 9, 4)), columns=["x", "z", "w", "y"])
    fits, options = [], {"weights": "w", "weight_type": "precision"}
    if name == "tobit":
        options |= {"weight_type": "sampling", "left": 1.5, "dist": "logistic"}
    for cells in (np.inf, 0):
        monkeypatch.setattr(design, "_FEW_CELLS", cells)
        fits.append(getattr(rc, name)("y ~ x + z", d, **options))
    assert_allclose(fits[1].params, fits[0].params, rtol=1e-9)
    assert fits[1].scale == pytest.approx(fits[0].scale, rel=1e-9)


TERMS = ["x + C(g)", "0 + C(g) + x + C(h)", "C(g) + C(g):x"]


def both_ways(name, terms, monkeypatch, n=900, change=lambda d: d.y, **options):
    rng = np.random.default_rng(2)
    d = pd.DataFrame({"g": rng.permutation(n) % 45, "h": rng.integers(0, 4, n)})
    d["x"] = rng.lognormal(0, 2, n) if ":" not in terms else rng.normal(size=n)
    d["y"] = change(d.assign(y=d.x / 50 + d.g % 3 + rng.standard_t(5, n)))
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


@pytest.mark.parametrize("n", [900, 27_000])
@pytest.mark.parametrize("change", [lambda d: d.y, lambda d: d.y.round()], ids=["untied", "tied"])
def test_a_quantile_fit_by_levels_is_the_same_vertex(n, change, monkeypatch):
    coded, _, dense = both_ways("lav", TERMS[0], monkeypatch, n, change, small_sample=False)
    assert_allclose(coded.params, dense.params, atol=1e-9)
    assert coded.unique == dense.unique


@pytest.mark.parametrize("levels", [[7, 30], [0]])
def test_wholly_censored_levels_are_found_alike(levels, monkeypatch):
    with pytest.warns(rc.DataWarning, match=f"Every row with g = {levels[0]}|A combination"):
        _, table, dense = both_ways(
            "tobit", TERMS[0], monkeypatch, change=lambda d: d.y.mask(d.g.isin(levels), -1), left=-1
        )
    assert np.isinf(table.estimate).sum() >= len(levels)
    assert_frame_equal(table, dense.tidy(), rtol=1e-6)


@pytest.mark.parametrize(
    ("terms", "left_out"), [("C(g) + x + sin(g)", "sin(g)"), ("sin(g) + x + C(g)", "C(g)[T.44]")]
)
def test_the_later_of_two_collinear_columns_is_left_out(terms, left_out, monkeypatch):
    with pytest.warns(rc.CollinearityWarning):
        coded, table, dense = both_ways("ols", terms, monkeypatch)
    assert coded.design.collinear == (left_out,)
    assert_frame_equal(table, dense.tidy(), rtol=1e-7)


@pytest.mark.parametrize("terms", TERMS)
def test_a_search_from_starts_within_levels_does_as_well(terms, monkeypatch):
    monkeypatch.setattr(starts, "_MOST_LEVELS", 0)
    coded, table, dense = both_ways("mm", terms, monkeypatch)
    if ":" in terms:  # a line for each level gives many optima, which differ in a level or two
        assert coded.scale < dense.scale * (1 + Effort().tolerance / 10)
    else:
        assert_frame_equal(table, dense.tidy(), rtol=1e-7)

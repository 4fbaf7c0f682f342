"""Designs past the limits are refused before they are built, and large fits stay lean."""

import tracemalloc
from contextlib import contextmanager
from string import ascii_uppercase

import numpy as np
import pandas as pd
import pytest

import pyrobcens as rc
from pyrobcens.data import size
from studies.memory import CALLS, extra_memory
from tests.every_estimator import every, simulate


@contextmanager
def at_most(megabytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < megabytes * 1e6
    finally:
        tracemalloc.stop()


@every()
def test_an_id_used_as_a_factor_is_refused_before_allocating(estimator):
    frame = simulate(0, 2500).assign(number=range(2500), name=[f"id{k}" for k in range(2500)])
    for term in ("name", "C(number % 60):C(number % 71)"):
        with at_most(5), pytest.raises(rc.DataError, match=r"limit is 2,000.* an ID used as"):
            estimator(f"a + {term}", frame)


@pytest.mark.parametrize("terms", [" * ".join(ascii_uppercase), ".^9"])
def test_a_formula_of_millions_of_terms_is_refused_before_it_is_expanded(terms):
    frame = dict.fromkeys([*ascii_uppercase, "y"], np.arange(5.0))
    with at_most(5), pytest.raises(rc.DataError, match=r"terms, and the limit is 2,000"):
        rc.ols(f"y ~ {terms}", frame)


def test_too_many_cells_are_refused_before_allocating():
    frame = simulate(0, 600_000).assign(number=np.arange(600_000) % 1900)
    with at_most(100), pytest.raises(rc.DataError, match=r"600,000 rows by 1,900 columns.*limit"):
        rc.ols("y ~ C(number)", frame)


def test_too_wide_an_array_is_refused_before_it_is_copied():
    X = np.broadcast_to(np.arange(3000.0), (5000, 3000))
    with at_most(5), pytest.raises(rc.DataError, match=r"3,00\d columns.* limit is 2,000"):
        rc.ols(X=X, y=np.arange(5000.0))


@pytest.mark.parametrize("interface", ["formula", "arrays"])
@pytest.mark.parametrize("name", CALLS)
def test_peak_memory_is_under_three_design_matrices(name, interface):
    assert extra_memory(name, interface, rows=500_000) < 3


@pytest.mark.parametrize("name", [*CALLS, "lav"])
@pytest.mark.parametrize(
    "options",
    [{"weights": "w", "weight_type": "sampling"}, {"cluster": "site"}, {"offset": "gap"}],
    ids=["weights", "clusters", "a dropped row"],
)
def test_further_values_for_each_row_leave_it_under_two_and_a_half(name, options):
    rows = np.arange(n := 300_000)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(n, 10)), columns=[*"abcdefghiy"])
    frame = frame.assign(w=1.0 + rows % 3, site=rows // 100, gap=np.where(rows, 0, np.nan))
    with at_most(2.5 * n * 10 * 8 / 1e6):
        getattr(rc, name)(
            f"y ~ {' + '.join('abcdefghi')}", frame, **CALLS.get(name, {}), **options
        ).tidy()


def test_a_design_too_big_for_the_memory_is_refused_before_allocating(monkeypatch):
    monkeypatch.setattr(size, "free_memory", lambda: 1e9)
    frame = simulate(0, 100_000).assign(number=np.arange(100_000) % 1500)
    with at_most(20), pytest.raises(rc.DataError, match=r"needs about 3.6 GB.* 1.0 GB is free"):
        rc.ols("y ~ C(number)", frame)

"""Absorbed effects, random intercepts and instruments, from the formula to the design."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import pyrobcens as rc
from pyrobcens.data.build import RowOptions, build_design
from pyrobcens.data.table import from_frame


@pytest.fixture
def d():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(24, 4)), columns=["y", "x", "w", "z"])
    return frame.assign(firm=list("abcd") * 6, year=np.repeat([1, 2, 3], 8), g=list("uuv") * 8)


def design(formula, data):
    options = RowOptions(forms=("absorbed", "random", "instruments"))
    return build_design(formula, data, None, None, options=options)


@pytest.mark.parametrize(
    "formula", ["y ~ x + g | firm + year", "y~0+x+g|C(firm)+factor(year)+firm"]
)
def test_absorbed_effects_take_the_place_of_the_intercept(d, formula):
    found = design(formula, d)
    assert found.names == ("x", "g[T.v]")
    assert [list(grouping.levels) for grouping in found.absorbed] == [list("abcd"), [1, 2, 3]]


def test_cells_of_two_columns_are_found_in_new_rows(d):
    (cells,) = design("y ~ x | firm^year", d).absorbed
    new = pd.DataFrame({"firm": [" b", "b", "e", None], "year": [2.0, 4, 1, 1]})
    assert_array_equal(cells.codes_in(from_frame(new)), [4, -1, -1, -1])
    assert_array_equal(cells.codes_in(from_frame(d)), cells.codes)


def test_a_unit_is_found_whether_its_number_arrives_as_text_or_not(d):
    numbers, text = [2, 3, 7], ["2", " 3", "n/a"]
    for fitted, new in [(d, text), (d.astype({"year": str}), numbers)]:
        (years,) = design("y ~ x | year", fitted).absorbed
        assert_array_equal(years.codes_in(from_frame({"year": new})), [1, 2, -1])


def test_units_in_the_index_are_pointed_out(d):
    panel = d.set_index(["firm", "year"])
    with pytest.raises(rc.DataError, match=r"'firm', 'year' in its index.*reset_index"):
        design("y ~ x | firm + year", panel)
    with pytest.raises(rc.DataError, match="no column 'v'"):
        design("y ~ v", panel)


def test_a_row_without_its_unit_is_dropped_and_a_dot_leaves_the_unit_out(d):
    d.loc[3, "firm"] = None
    found = design("y ~ . + (1 | firm)", d)
    assert found.names == ("Intercept", "x", "w", "z", "year", "g[T.v]")
    assert (found.dropped, found.group.name, len(found.group.codes)) == (1, "firm", 23)


def test_instruments_have_a_design_of_their_own(d):
    d.loc[0, "z"] = np.nan
    found = design("y ~ w * [x ~ z] + g", d)
    assert found.instruments.names == ("Intercept", "w", "g[T.v]", "z", "w:z")
    assert [found.names[j] for j in found.endogenous] == ["x", "w:x"]
    assert set(found.variables) == {"w", "x", "g"}
    assert len(found.X) == len(found.instruments.X) == 23


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ I(x^2) + [x ~ z]", "'x' is endogenous"),
        ("y ~ x + [x ~ z]", "is endogenous"),
        ("y ~ log([x ~ z])", "a term of its own"),
        ("y ~ w | firm | x ~ z", "square brackets"),
        ("y ~ x | firm | year", "two bars"),
        ("y ~ x | firm[w]", "columns that group the rows"),
        ("y ~ x | frim", "no column 'frim'"),
        ("y ~ x | y", "also groups the rows"),
        ("y ~ x + (x | firm)", "only random effect is one intercept"),
        ("y ~ (x | firm)", "only random effect is one intercept"),
        ("y ~ x + (1 | firm) + (1 | year)", "only random effect is one intercept"),
        ("y ~ x + (1 | firm) | year", "cannot be combined"),
    ],
)
def test_refusals_name_their_cause(d, formula, cause):
    with pytest.raises(rc.DataError, match=cause):
        design(formula, d)


@pytest.mark.parametrize(
    ("formula", "able"),
    [
        ("y ~ x | firm", "tobit, intreg, ols, m, mm"),
        ("y ~ x + (1 | firm)", "tobit, intreg"),
        ("y ~ [x ~ z]", "tobit, ols, m, mm"),
    ],
)
def test_an_estimator_without_a_form_names_those_that_have_it(d, formula, able):
    with pytest.raises(rc.DataError, match=rf"Those that can are {able}\."):
        rc.lts(formula, d)

"""Our design matrices against R's model.matrix, for formulas drawn from a common vocabulary."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pyrobcens as rc
from pyrobcens.data.build import RowOptions, choose_rows
from pyrobcens.data.columns import require_finite
from pyrobcens.data.formula.encoding import learn_encoder
from pyrobcens.data.source import open_source
from reference_r.bridge import R
from tests.data import generated

# Each is written the same way in both languages.
TERMS = [
    *["x", "z", "k", "flag", "g", "h", "factor(code)"],
    *["log(positive)", "sqrt(positive)", "exp(z)", "I(k^2)", "I(x * z^3)", "offset(u)"],
    *["x:z", "x:g", "z:flag", "g:h", "g*h", "x*g", "z*h*flag", "g/x", "(x + z + h)^2"],
    *["x %in% g", "h + z %in% h", "(x + z + k)^3 - x:z", "scale(x)", "poly(positive, 3)"],
]


def frame(seed, gaps):
    rng, n = np.random.default_rng(seed), 150
    data = pd.DataFrame({name: rng.normal(size=n) for name in ("y", "x", "z", "u")}).assign(
        positive=rng.lognormal(size=n),
        k=rng.integers(0, 9, n),
        flag=rng.random(n) < 0.5,
        code=rng.choice([2, 10, 33], n),
        g=pd.Categorical(rng.choice(["c", "a", "b"], n), ["unused", "c", "a", "b"]),
        h=rng.choice(["no", "yes"], n),
    )
    for name in gaps:
        data.loc[rng.choice(n, 4), name] = np.nan
    return data.set_axis(rng.integers(0, 50, n))


def as_r_names(name):
    """A column's name without what only spelling changes: ``g[T.b]:x`` and ``x:gb`` are equal."""
    name = re.sub(r"\[(?:T\.)?(.*?)\]", r"\1", name.replace("(Intercept)", "Intercept"))
    name = name.replace("**", "^").replace(" ", "")
    return frozenset(name.split(":"))


def both_designs(terms, intercept, data):
    formula = "y ~ " + " + ".join(terms) + ("" if intercept else " - 1")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rc.CollinearityWarning)
        ours = rc.ols(formula, data).design
    # A deliberate difference: a boolean is the number 0 or 1 here, and a factor in R.
    values = {"formula": formula, "data": data.astype({"h": "category", "flag": float})}
    return ours, R.run("design_matrix(formula, data)", values).value


def spans(A, B):
    return np.abs(A @ np.linalg.lstsq(A, B)[0] - B).max() < 1e-9


formulas = st.lists(st.sampled_from(TERMS), min_size=1, max_size=4, unique=True).filter(
    lambda terms: terms != ["offset(u)"]
)


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(formulas, st.booleans(), st.sets(st.sampled_from(["y", "x", "g", "h", "u"])), st.integers(0))
def test_the_design_is_that_of_model_matrix(terms, intercept, gaps, seed):
    data = frame(seed, sorted(gaps))
    ours, theirs = both_designs(terms, intercept, data)
    rows = theirs["rows"].astype(int)
    np.testing.assert_array_equal(ours.y, data["y"].to_numpy()[rows])
    np.testing.assert_array_equal(ours.offset, theirs["offset"])

    # The same model...
    assert spans(ours.X, theirs["X"])
    if not spans(theirs["X"], ours.X):
        # In x:z + x:g, R takes x to be present and drops a level's slope. Its model then depends
        # on which level comes first, and ours must hold each version.
        backwards = {k: pd.Categorical(data[k]) for k in "gh"}
        backwards = {k: v.reorder_categories(v.categories[::-1]) for k, v in backwards.items()}
        other = both_designs(terms, intercept, data.assign(**backwards))[1]["X"]
        assert not spans(theirs["X"], other)
        assert spans(ours.X, other)
        return
    # ...and the same meaning for each name that the two share.
    columns = dict(zip(map(as_r_names, theirs["names"]), theirs["X"].T, strict=True))
    names = [as_r_names(name) for name in ours.names]
    for name, column in zip(names, ours.X.T, strict=True):
        if name in columns:
            np.testing.assert_allclose(column, columns[name], rtol=1e-12, atol=1e-14)
    # Where R's coding has no redundant column and there is a baseline, all names are shared.
    if intercept and len(names) == len(columns):
        assert set(names) == set(columns)


def assert_same_as_r(formula, data):
    """The same rows, response and columns; or a refusal, if R's have an undefined value.

    The columns are compared before any is left out as collinear.
    """
    sent = data.drop(columns="o").assign(**{k: data[k].astype(float) for k in "ab"})
    sent["o"] = data.o.cat.codes.where(data.o.notna()) + 1.0
    theirs = R.run("typed_design(formula, data)", {"formula": formula, "data": sent}).value
    source = open_source(formula, data, None, None, intercept=True, options=())
    response = source.response()
    try:
        sample = choose_rows(source, RowOptions(), {"y": response.missing()})
        parts = sample.transforms, sample.values, sample.variables, sample.index
        encoder, values = learn_encoder(source.formula, *parts)
        y = response.values(sample.rows, sample.index)
        require_finite(y, "y", sample.index)
    except rc.DataError:
        assert np.all(theirs["undefined"])
        return None
    np.testing.assert_array_equal(sample.index, theirs["rows"])
    np.testing.assert_allclose(y, theirs["y"], rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(encoder.matrix(values, len(y)), theirs["X"], rtol=1e-9, atol=1e-12)
    return encoder.names, theirs["names"]


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(generated.expressions, generated.expressions, st.booleans())
def test_expressions_are_those_of_model_frame(response, predictor, gaps):
    assert_same_as_r(f"{response} ~ as.numeric({predictor})", generated.frame(gaps))


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("term", generated.R_TERMS)
def test_everyday_terms_are_those_of_r(term, gaps):
    ours, theirs = assert_same_as_r(f"y ~ {term}", generated.frame(gaps))
    if "[T." in ours[1]:
        assert [name.partition("[T.")[2][:-1] for name in ours[1:]] == [
            name.replace(" ", "").removeprefix(term.replace(" ", "")) for name in theirs[1:]
        ]

"""Every estimator refuses bad input by name, and copes with input that is merely untidy."""

import inspect
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal, assert_series_equal

import pyrobcens as rc
from tests.every_estimator import DEFAULTS, RESPONSES, every, simulate

FREQUENCY = {"weight_type": "frequency"}


@pytest.fixture(scope="module")
def frame():
    """No row is below the limit, and the labels are not positions."""
    data = simulate(0).query("y > limit").head(48).assign(w=1.0, k=np.arange(48) % 6)
    return data.set_axis(range(100, 148))


def cell(column, value):
    return lambda frame: frame.assign(**{column: frame[column].mask(frame.index == 107, value)})


def as_text(frame):
    return frame.assign(a=frame.a.astype(str))


def same(frame):
    return frame


def global_random_state():
    return pickle.dumps(np.random.get_state())  # noqa: NPY002


BAD = {
    "infinite predictor": ("a", cell("a", np.inf), {}, "'a' is infinite in row 107"),
    "overflowing predictor": ("a", cell("a", 1.8e300), {}, "'a' is beyond .* row 107"),
    "logarithm of zero": ("log(w)", cell("w", 0), {}, r"'log\(w\)' is infinite in row 107"),
    "root of a negative": ("sqrt(w)", cell("w", -1), {}, "undefined in row 107"),
    "no rows": ("a", lambda d: d.head(0), {}, "no rows"),
    "no complete rows": ("a", lambda d: d.assign(a=np.nan), {}, "no complete rows.* a: 48"),
    "more columns than rows": ("a * b + I(a^2) + I(b^2)", lambda d: d.head(4), {}, "6 col.* 4 "),
    "no columns": ("0", same, {}, "no columns"),
    "misspelt column": ("a + limt", same, {}, "'limt'.*Did you mean 'limit'"),
    "misspelt option column": ("a", same, {"offset": "lmit"}, "Did you mean 'limit'"),
    "two columns of one name": ("a", lambda d: d.rename(columns={"b": "a"}), {}, "2 columns"),
    "broken formula": ("a + (b", same, {}, "formula"),
    "numbers as text": ("a", as_text, {}, "'a' holds numbers as text"),
    "a word among numbers": ("a", lambda d: cell("a", "none?")(as_text(d)), {}, "'a'.* row 107"),
    "complex numbers": ("a", lambda d: d.assign(a=d.a * 1j), {}, "'a' must hold real"),
    "negative weight": ("a", cell("w", -1), {"weights": "w"} | FREQUENCY, "'w'.* row 107"),
    "infinite weight": ("a", cell("w", np.inf), {"weights": "w"} | FREQUENCY, "'w'.* row 107"),
    "no weight at all": ("a", lambda d: d.assign(w=0), {"weights": "w"} | FREQUENCY, "zero"),
    "weights of no type": ("a", same, {"weights": "w"}, "weight_type="),
    "a type without weights": ("a", same, FREQUENCY, "without weights"),
    "short weights": ("a", same, {"weights": np.ones(5)} | FREQUENCY, "5 values.* 48 rows"),
    "offset with other labels": ("a", same, {"offset": pd.Series(np.ones(48))}, "index of offset"),
    "infinite offset": ("a", cell("b", -np.inf), {"offset": "b"}, "'b' is infinite in row 107"),
    "one cluster": ("a", same, {"cluster": "w"}, "cluster"),
    "a formula and arrays": ("a", same, {"X": np.ones(48)}, "either a formula"),
}


@every()
@pytest.mark.parametrize("fault", BAD)
def test_bad_input_is_named(estimator, fault, frame):
    terms, spoil, options, message = BAD[fault]
    with pytest.raises(rc.DataError, match=message):
        estimator(terms, spoil(frame), **options)


@every()
@pytest.mark.parametrize("value", [np.inf, 1.8e300, "twelve"])
def test_a_bad_response_is_named(estimator, value, frame):
    name = "low" if estimator.name == "intreg" else "y"
    spoilt = cell(name, value)(frame.astype({name: type(value) if value != "twelve" else object}))
    limit = {"left": -1} if "left" in inspect.signature(estimator.function).parameters else {}
    with pytest.raises(rc.DataError, match=f"'{name}.* row 107"):
        estimator.function(f"{estimator.response} ~ a", spoilt, **limit)


@every(only=["tobit", "truncreg", "robust_tobit", "clad"])
def test_crossed_limits_are_named(estimator, frame):
    with pytest.raises(rc.DataError, match=r"left limit must lie below .*\(3 and 2\)"):
        estimator("a", frame, left=3, right=2)
    with pytest.raises(rc.DataError, match=r"left limit must lie below .* row 107"):
        estimator("a", cell("top", -2)(frame.assign(top=99)), right="top")


@every(only=["tobit", "robust_tobit"])
def test_a_response_without_a_logarithm_is_named(estimator, frame):
    with pytest.raises(rc.DataError, match=r"'y'.* zero or negative in row 107"):
        estimator("a", cell("y", 0)(frame.assign(y=np.exp(frame.y))), dist="lognormal")


@every(but=["intreg"])
def test_arrays_that_do_not_match_are_refused(estimator, frame):
    limit = {"left": -1} if estimator.censored else {}
    for X, y, message in [
        (frame[["a"]].to_numpy(), frame.y.to_numpy()[1:], "47 values.* 48 rows"),
        (frame[["a"]], frame.y[::-1], "index of y"),
        (np.ones((48, 2, 2)), frame.y, "shape"),
        (frame[["a"]], frame[["y", "b"]], "one value for each row"),
    ]:
        with pytest.raises(rc.DataError, match=message):
            estimator.function(X=X, y=y, **limit)


@every()
@pytest.mark.parametrize("value", ["wrong", ["wrong"], np.ones((2, 2)), 1j], ids=repr)
def test_an_option_of_the_wrong_type_is_refused(estimator, value, frame):
    for option in inspect.signature(estimator.function).parameters.keys() - {"formula", "data"}:
        with pytest.raises(rc.DataError):
            estimator("a", frame, **{option: value})


@pytest.mark.parametrize("value", ["wrong", [1, "a"], np.ones((2, 2, 2)), 1j, np.nan], ids=repr)
def test_an_argument_of_the_wrong_type_is_refused_by_a_fit(value, frame):
    fit = rc.ols("y ~ a + b", frame)
    for call in (fit.summary, fit.predict, fit.wald_test, lambda v: fit.wald_test("a", v)):
        with pytest.raises(rc.DataError):
            call(value)


@every()
def test_rows_of_zero_weight_or_with_a_gap_are_dropped(estimator):
    frame = simulate(1).assign(w=1.0)
    base = estimator("a + g", frame[3:])
    frame.loc[0, ["w", "g", "a"]] = 0, "only here", np.inf
    frame.loc[1, "a"], frame.loc[2, RESPONSES] = np.nan, np.nan
    fit = estimator("a + g", frame, weights="w", **FREQUENCY)
    assert_series_equal(fit.params, base.params, rtol=1e-6)
    assert fit.nobs == base.nobs
    assert_array_equal(fit.resid.index, base.resid.index)


@every()
def test_collinear_and_constant_columns_are_named_and_left_out(estimator):
    frame = simulate(2).assign(c=lambda d: 0.1 * d.a - 3 * d.b + 7, one=5.0, nothing=0.0)
    base = estimator("a + b", frame)
    with pytest.warns(rc.CollinearityWarning, match=r"'one' .*'c' .*'a', 'b'.*'nothing'"):
        fit = estimator("a + one + b + c + nothing", frame)
    assert_frame_equal(fit.tidy(), base.tidy(), rtol=1e-6)
    assert_series_equal(fit.predict(frame[:5]), base.predict(frame[:5]), rtol=1e-6)
    assert "Left out as collinear: 'one', 'c', 'nothing'" in " ".join(str(fit.summary()).split())


@every()
@pytest.mark.parametrize("terms", ["1", "0 + a", "0 + g + a"])
def test_models_without_slopes_or_without_an_intercept(estimator, terms):
    frame = simulate(3)
    fit = estimator(terms, frame)
    assert fit.params.index[0] in str(fit.summary())
    assert_allclose(fit.predict(estimator.rows(frame)), fit.predict())


@every()
def test_a_fit_and_the_callers_data_leave_each_other_alone(estimator):
    frame = estimator.rows(simulate(4)).copy()
    weights, before, state = np.ones(len(frame)), frame.copy(), global_random_state()
    fit = estimator("a + g", frame, weights=weights, offset="b", **FREQUENCY)
    assert_frame_equal(frame, before)
    assert global_random_state() == state
    assert weights.flags.writeable
    assert (weights == 1).all()
    twin = estimator("a + g", before, weights=weights.copy(), offset="b", **FREQUENCY)
    frame.loc[:, ["a", "b", *RESPONSES]], weights[:] = 0.0, 9
    assert str(fit.summary()) == str(twin.summary())
    assert_series_equal(fit.resid, twin.resid)


def test_fits_survive_pickling_between_processes():
    frame = simulate(5)
    fits = [estimator("scale(a) + g + exp(b / 9)", frame) for estimator in DEFAULTS]
    code = (
        "import pickle, sys; fits, new = pickle.load(sys.stdin.buffer); "
        "pickle.dump([(str(f.summary()), f.predict(new)) for f in fits], sys.stdout.buffer)"
    )
    sent = pickle.dumps((fits, frame[:5]))
    done = subprocess.run([sys.executable, "-c", code], input=sent, capture_output=True, check=True)
    for fit, (summary, predicted) in zip(fits, pickle.loads(done.stdout), strict=True):
        assert summary == str(fit.summary())
        assert_series_equal(predicted, fit.predict(frame[:5]))


def test_threads_get_the_answers_of_one_thread():
    def figures(job):
        return job[0]("scale(a) + b + g", job[1]).tidy()

    jobs = [(estimator, simulate(seed)) for estimator in DEFAULTS for seed in range(2)]
    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(figures, jobs))
    for job, table in zip(jobs, together, strict=True):
        assert_frame_equal(table, figures(job), check_exact=True)

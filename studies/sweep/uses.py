"""Use a fit as a newcomer would, and name whatever is wrong with it."""

import contextlib
import pickle
import warnings
from collections.abc import Iterator
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd

import pyrobcens as rc
from studies.sweep.calls import Call
from studies.sweep.models import is_number

REFUSALS = (rc.DataError, rc.NoEstimateError)
# Two routes to one figure agree to this, on the figure's own scale.
CLOSE = 1e-8
# A term's test and its coefficient's find their degrees of freedom apart.
CLOSE_P = 1e-4
# Tests and intervals that only some models have.
OWN_TESTS = (
    "endogeneity_test",
    "overidentification_test",
    "weak_instrument_interval",
    "selection_test",
    "tobit_test",
    "pooled_test",
)


def faults_of(fit: Any, call: Call) -> Iterator[str]:
    """The faults found by each use. One that is refused with a cause does not stop the others."""
    str(pickle.loads(pickle.dumps(fit)).summary())
    uses = (_table, _predictions, _margins, _terms) if call.formula else (_distances,)
    for use in uses:
        with contextlib.suppress(*REFUSALS):
            yield from use(fit, call.frame)
    for name in OWN_TESTS:
        with contextlib.suppress(*REFUSALS):
            if hasattr(fit, name):
                str(getattr(fit, name)())


def _table(fit: Any, frame: pd.DataFrame) -> Iterator[str]:
    table = fit.tidy()
    if (table.std_error == 0).any():
        yield "a standard error is zero"
    if np.isinf(table.std_error).any() or not np.isfinite(fit.scale):
        yield "a standard error or the scale is not finite"
    if ((table.estimate < table.conf_low) | (table.estimate > table.conf_high)).any():
        yield "an interval leaves out its estimate"
    rc.compare([fit]).to_latex()


def _predictions(fit: Any, frame: pd.DataFrame) -> Iterator[str]:
    kind = {"kind": "linear"} if "kind" in signature(fit.predict).parameters else {}
    every = fit.predict(**kind) if kind else fit.fittedvalues
    fitted, size = every.iloc[:5], np.abs(every[np.isfinite(every)]).mean()
    again = fit.predict(frame.loc[fitted.index], **kind)
    if not np.allclose(again, fitted, 0, CLOSE * np.fmax(size, fit.scale), equal_nan=True):
        yield "predictions differ from fitted values"
    fit.predict(frame.loc[fitted.index], interval="confidence")


def _margins(fit: Any, frame: pd.DataFrame) -> Iterator[str]:
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always", rc.PyrobcensWarning)
        effects = fit.marginal_effects()
    lacking = np.isfinite(effects.estimate) & effects.std_error.isna()
    is_determined = getattr(fit, "participation", fit).params.notna().all()
    # A lone factor that has lost a level as collinear may leave nothing to estimate.
    is_determined &= not (fit.design.collinear and len(fit.design.encoder.terms) == 1)
    if effects.estimate.isna().all() and len(fit.params) > 1 and is_determined:
        yield "no marginal effect has a value"
    elif lacking.any() and fit.bse.notna().all() and not said:
        yield "a marginal effect has no standard error, and no warning says why"
    fit.average_predictions()


def _terms(fit: Any, frame: pd.DataFrame) -> Iterator[str]:
    """The sweep's terms are plain columns, so a number's test is that of its coefficient."""
    tests = fit.anova()
    for name in frame.columns.intersection(tests.index):
        if not is_number(frame[name]):
            fit.contrasts(name)
        elif abs(tests.p_value[name] - fit.pvalues.get(name, np.nan)) > CLOSE_P:
            yield f"anova and the table test {name!r} differently"


def _distances(spread: Any, frame: pd.DataFrame) -> Iterator[str]:
    if not np.isfinite(spread.covariance).all(axis=None):
        yield "the covariance is not finite"
    again = spread.distances_of(frame.loc[spread.distances.index])
    if not np.allclose(again, spread.distances, CLOSE, CLOSE):
        yield "the distances of the same rows differ"
    spread.outliers()
    spread.pca(1)

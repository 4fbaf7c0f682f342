"""The library and R, each at its default settings."""

import warnings

import numpy as np
import pandas as pd

import pyrobcens as rc
from reference_r.bridge import R, RError, RProcessError
from studies.hard_cases.case import Answer, Case

R_NAMES = {"m": "rlm", "mm": "lmrob", "lav": "rq", "lts": "ltsReg", "lms": "lqs"}
R_SECONDS = 3

_R_CALLS = {
    "tobit": "f <- AER::tobit(y ~ X, left = left, right = right, weights = w); s <- f$scale",
    "intreg": """f <- survival::survreg(
        survival::Surv(y, top, type = "interval2") ~ X, dist = "gaussian"); s <- f$scale""",
    "m": "f <- MASS::rlm(y ~ X); s <- f$s",
    "mm": "f <- robustbase::lmrob(y ~ X); s <- f$scale; initial <- f$init.S$coefficients",
    "lav": "f <- quantreg::rq(y ~ X); s <- NaN",
    "lts": """g <- robustbase::ltsReg(y ~ X)
        f <- list(coefficients = g$raw.coefficients); s <- g$raw.scale""",
    "lms": 'f <- MASS::lqs(y ~ X, method = "lms"); s <- f$scale[1]',
}
_R_FRAME = """set.seed(1); initial <- NULL; {call}
    b <- as.numeric(f$coefficients)
    list(coef = b, scale = as.numeric(s), initial = if (is.null(initial)) b else unname(initial))"""


def ours(name: str, case: Case) -> Answer:
    """Fit, and print the summary, so that standard errors and diagnostics are computed too."""
    frame = pd.DataFrame(case.X).rename(columns=lambda j: f"x{j + 1}").assign(y=case.y)
    formula, options = "y ~ .", {}
    if case.top is not None:
        name, formula, frame = "intreg", "y + top ~ .", frame.assign(top=case.top)
    elif name == "tobit":
        options = {"left": case.left, "right": case.right}
    if case.weights is not None:
        options |= {"weights": case.weights, "weight_type": "sampling"}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            fit = getattr(rc, name)(formula, frame, **options)
            str(fit.summary())
        except Exception as error:
            return Answer(messages=(str(error),), raw=not isinstance(error, rc.PyrobcensError))
    return Answer(
        fit.params.to_numpy(),
        fit.scale,
        (fit.initial if name == "mm" else fit).params.to_numpy(),
        tuple(str(warning.message) for warning in caught),
        raw=not all(issubclass(warning.category, rc.PyrobcensWarning) for warning in caught),
    )


def in_r(name: str, case: Case) -> Answer:
    values = {"X": case.X, "y": case.y, "left": case.left, "right": case.right}
    values["w"] = np.ones(len(case.y)) if case.weights is None else case.weights
    if case.top is not None:
        name, values["top"] = "intreg", case.top
    R.run(
        'for (p in c("AER", "MASS", "robustbase", "quantreg")) loadNamespace(p); library(survival)'
    )
    try:
        reply = R.run(_R_FRAME.format(call=_R_CALLS[name]), values, timeout=R_SECONDS)
    except (RError, RProcessError) as error:
        return Answer(messages=(str(error),))
    coef, initial = (reply.value[key] for key in ("coef", "initial"))
    if case.redundant and np.isnan(coef[-1]):  # NA is R's way to leave a column out
        coef, initial = coef[:-1], initial[: len(coef) - 1]
    # That a median regression may not be unique is true, and no complaint.
    messages = tuple(text for text in reply.warnings if "nonunique" not in text)
    if len(coef) != case.X.shape[1] + 1 - case.redundant or not np.isfinite(coef).all():
        return Answer(messages=messages)
    return Answer(coef, reply.value["scale"].item(), initial, messages)

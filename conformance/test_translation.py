"""Each row of the manual's tables for R users, run as it is printed, in R and in Python."""

import re
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import pyrobcens
from reference_r.bridge import SUITE_R, R
from tests.every_estimator import DEFAULTS

# As the page says, R's inference needs `small_sample=False` in every fit.
rc = SimpleNamespace(**vars(pyrobcens))
for name in (*(estimator.name for estimator in DEFAULTS), "glm", "robust_glm"):
    setattr(rc, name, partial(getattr(rc, name), small_sample=False))

PAGE = (Path(__file__).parents[1] / "docs" / "translation.md").read_text(encoding="utf-8")
# The calls are at R's default controls, of which rlm's stop this many standard errors short.
TOLERANCE = 2e-3
PRELUDE = """
suppressPackageStartupMessages({library(survival); library(AER); library(MASS); library(robustbase)
                                library(quantreg)})
set.seed(1); d <- list2DF(d); new <- d[1:5, ]; f <- y ~ x
# The truncreg package is not pinned, so its likelihood stands in for it.
truncreg <- function(f, d, point, direction) {
  stopifnot(direction == "left")
  X <- model.matrix(f, d)
  loss <- function(b) sum(pnorm(point, X %*% b[1:2], exp(b[3]), lower.tail = FALSE, log.p = TRUE) -
                          dnorm(d$y, X %*% b[1:2], exp(b[3]), log = TRUE))
  fit <- optim(c(coef(lm(f, d)), 0), loss, method = "BFGS", control = list(reltol = 1e-14))
  list(coefficients = fit$par[1:2])
}
"""
ESTIMATES = """
fit <- {}
se <- (if (inherits(fit, "survreg")) sqrt(diag(vcov(fit)))[1:2]
  else if (inherits(fit, c("lm", "lmrob", "lts"))) coef(summary(fit))[, 2]
  else if (inherits(fit, "summary.rq")) coef(fit)[, 2])
list(coef = drop(as.matrix(coef(fit))[, 1]), se = se)
"""
# What `fit`, `small` and `large` are in the table of what follows a fit.
FITTERS = {
    "survreg": (
        'survreg(Surv(y, event) ~ {}, d, dist = "weibull")',
        lambda terms, d: rc.tobit(f"y ~ {terms}", d, right_censored=d.event == 0, dist="weibull"),
    ),
    "lmrob": ("lmrob(y ~ {}, d)", lambda terms, d: rc.mm(f"y ~ {terms}", d)),
    "lm": ("lm(y ~ {}, d)", lambda terms, d: rc.ols(f"y ~ {terms}", d)),
}
NUMBERS = """
fit <- large <- {}; small <- {}; value <- {}
(if (inherits(value, "anova") || "Pr(>Chi)" %in% names(value))
  value[2, startsWith(names(value), "P")]
else if (inherits(value, "lmrob.S")) coef(value)
else if (inherits(value, "summary.lmrob")) coef(value)
else if (is.data.frame(value)) as.matrix(value[-1])
else value)
"""


def rows(heading):
    """The code in each cell of the table under a heading."""
    table = PAGE.split(f"### {heading}\n")[1].split("\n#")[0]
    lines = [line for line in table.splitlines() if line.startswith("| `")]
    assert lines
    return [tuple(re.findall("`([^`]+)`", line.replace("\\|", "|"))) for line in lines]


def frame(call=""):
    """Data that suit the call: beyond no limit that it states, and positive for a log scale."""
    rng, n = np.random.default_rng(3), 80
    x, a, b = rng.normal(size=(3, n))
    g = rng.integers(1, 4, n)
    y = 500 + 150 * x + 20 * a + 40 * g * rng.normal(size=n)
    limit = rng.uniform(250, 400, n)
    if "crq" in call:
        y = np.maximum(y, limit)
    elif "AER::tobit" in call:
        y = np.minimum(y, 800) if "800" in call else np.maximum(y - 400, 0)
    elif "truncreg" in call:
        y = np.abs(y / 100 - 3)
    event = (rng.random(n) < 0.7).astype(int)
    columns = {"y": np.abs(y), "x": x, "a": a, "b": b, "g": g, "limit": limit, "event": event}
    low = 50 * np.floor(y / 50)
    return pd.DataFrame(columns).assign(status=event + 1, nd=event == 0, lo=low, hi=low + 50)


@pytest.mark.parametrize(("r_call", "call"), rows("Fits"))
def test_a_fit(r_call, call):
    d = frame(r_call)
    fit = eval(call, {"rc": rc, "d": d, "f": "y ~ x"})
    theirs = R.run(PRELUDE + ESTIMATES.format(r_call), {"d": d}).value
    if fit.estimator == "lms":  # lqs tries only fits through p rows, so it can stop short
        squares = np.sort((d.y - fit.design.X @ theirs["coef"]) ** 2)
        assert fit.objective == pytest.approx(squares[fit.options["h"] - 1], rel=1e-9)
        return
    assert (np.abs(fit.params - theirs["coef"]) / fit.bse).max() < TOLERANCE
    if theirs["se"] is not None:
        np.testing.assert_allclose(fit.bse, theirs["se"], rtol=TOLERANCE)


@pytest.mark.parametrize(("r_call", "call"), rows("Further models"))
def test_a_further_model(r_call, call):
    d, rng = frame(), np.random.default_rng(4)
    d = d.assign(x=d.x + d.a + d.b, id=d.index % 16, k=rng.negative_binomial(2, 0.3, len(d)), m=40)
    fit = eval(call, {"rc": rc, "d": d, "f": "y ~ x"})
    code = f"{PRELUDE}fit <- {r_call}; list(coef = coef(fit), se = sqrt(diag(vcov(fit))))"
    theirs = SUITE_R.run(code, {"d": d}).value
    assert (np.abs(fit.params - theirs["coef"]) / fit.bse).max() < TOLERANCE
    np.testing.assert_allclose(fit.bse, theirs["se"], rtol=TOLERANCE)


@pytest.mark.parametrize(("fitter", "r_call", "call"), rows("After a fit"))
def test_what_follows_a_fit(fitter, r_call, call):
    d, (in_r, in_python) = frame(), FITTERS[fitter]
    fit, small = in_python("x + a + b", d), in_python("x + a", d)
    scope = {"rc": rc, "d": d, "new": d.head(), "fit": fit, "large": fit, "small": small}
    value = eval(call, scope)
    if "_test(" in call:
        value = value.pvalue
    elif "summary" in call or "tidy" in call:
        assert str(int(fit.params["x"])) in str(value)
        value = fit.tidy().iloc[:, :4]
    code = NUMBERS.format(in_r.format("x + a + b"), in_r.format("x + a"), r_call)
    theirs = R.run(PRELUDE + code, {"d": d}).value
    np.testing.assert_allclose(getattr(value, "params", value), theirs, rtol=TOLERANCE, atol=1e-9)

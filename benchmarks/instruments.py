"""Fits with instruments beside R, with standard errors, and as multiples of the plain fit.

R has no Tobit with instruments. Its reference is the joint likelihood, given to optim with its
gradient and started from the control function. That start alone is timed too.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

import pyrobcens as rc
from benchmarks.measure import ms, seconds, seconds_in_r
from reference_r.bridge import R

HEADER = ["estimator", "size", "ours, ms", "R", "R, ms", "R / ours", "answers"]
HEADER += ["ours from Polars, ms", "ours / plain fit", "statsmodels / ours"]

SIZES = ((200, 5), (2_000, 10), (100_000, 10))
BAD_SHARE = 0.1

_IVREG = "fit <- AER::ivreg(as.formula(two_parts), data = d); sqrt(diag(vcov(fit))); coef(fit)"
_CONTROL_FUNCTION = """
first <- lm(as.formula(first_stage), d)
second <- AER::tobit(as.formula(paste(plain, "+ v")), data = cbind(d, v = resid(first)))
sqrt(diag(vcov(second)))
head(coef(second), -1)
"""
_JOINT = """
A <- model.matrix(as.formula(plain), d); Z <- model.matrix(first); seen <- d$censored > 0
p <- ncol(A)
terms <- function(theta) {
  v <- drop(d$x - Z %*% theta[-(1:(p + 3))])
  s <- exp(theta[p + 2:3])
  z <- drop(d$censored - A %*% theta[1:p] - theta[p + 1] * v) / s[1]
  list(v = v, s = s, z = z, tail = pnorm(z[!seen], log.p = TRUE))
}
value <- function(theta) with(terms(theta),
  -mean(dnorm(v, sd = s[2], log = TRUE)) -
    (sum(dnorm(z[seen], log = TRUE) - log(s[1])) + sum(tail)) / length(z))
gradient <- function(theta) with(terms(theta), {
  e <- replace(z, !seen, -exp(dnorm(z[!seen], log = TRUE) - tail))
  -c(crossprod(A, e) / s[1], sum(e * v) / s[1], sum(e * z - seen), sum(v^2 / s[2]^2 - 1),
     crossprod(Z, v / s[2]^2 - theta[p + 1] * e / s[1])) / length(z)
})
start <- c(coef(second), log(c(second$scale, sigma(first))), coef(first))
fit <- optim(start, value, gradient, method = "BFGS", hessian = TRUE)
sqrt(diag(solve(fit$hessian)))
fit$par[1:p]
"""
# Each estimator with its response, and the code that stands beside it in R.
CONTESTS: list[tuple[Any, str, str, str | None]] = [
    (rc.ols, "y", "AER::ivreg", _IVREG),
    (partial(rc.tobit, left=0), "censored", "optim", _CONTROL_FUNCTION + _JOINT),
    (partial(rc.tobit, left=0), "censored", "lm, AER::tobit", _CONTROL_FUNCTION),
    (rc.m, "contaminated", "", None),
    (rc.mm, "contaminated", "", None),
]


def simulate(n: int, p: int, seed: int) -> pd.DataFrame:
    """p columns, of which one is the intercept and one is endogenous, with two instruments."""
    rng = np.random.default_rng([seed, n, p])
    W, (z1, z2, v, e) = rng.normal(size=(p - 2, n)), rng.normal(size=(4, n))
    x = 0.5 * (W[0] + z1 + z2) + v
    y = rng.normal(size=p - 2) @ W / np.sqrt(p - 2) + x + 0.6 * v + 0.8 * e
    frame = pd.DataFrame({f"w{j + 1}": w for j, w in enumerate(W)})
    wild = y + 10 * (rng.random(n) < BAD_SHARE)
    return frame.assign(x=x, z1=z1, z2=z2, y=y, censored=y.clip(min=0), contaminated=wild)


def rows(most_rows: int, seed: int) -> Iterator[list[str]]:
    for n, p in (size for size in SIZES if size[0] <= most_rows):
        frame = simulate(n, p, seed)
        R.run("d <<- list2DF(frame); NULL", {"frame": frame})
        for contest in CONTESTS:
            yield _row(frame, p, *contest)


def _row(
    frame: pd.DataFrame, p: int, estimator: Any, response: str, in_r: str, code: str | None
) -> list[str]:
    def run(formula: str, data: Any) -> Any:
        fit = estimator(formula, data)
        return fit, fit.bse

    exogenous = " + ".join(frame.filter(regex=r"w\d"))
    formula, plain = (f"{response} ~ {exogenous} + {last}" for last in ("[x ~ z1 + z2]", "x"))
    ours, (fit, errors) = seconds(partial(run, formula, frame))
    from_polars = seconds(partial(run, formula, pl.DataFrame(frame.to_dict("list"))))[0]
    beside = ["", "", ""]
    if code:
        every = f"{exogenous} + z1 + z2"
        formulas = {
            "plain": plain,
            "two_parts": f"{plain} | {every}",
            "first_stage": f"x ~ {every}",
        }
        theirs, answer = seconds_in_r(code, **formulas)
        same = "same" if (np.abs(answer - fit.params) < 0.1 * errors).all() else "DIFFERS"
        beside = [ms(theirs), f"{theirs / ours:.1f}", "" if code == _CONTROL_FUNCTION else same]
    peer = f"{_statsmodels(frame) / ours:.1f}" if estimator is rc.ols else ""
    multiple = ours / seconds(partial(run, plain, frame))[0]
    size = f"{len(frame):,} x {p}"
    return [fit.estimator, size, ms(ours), in_r, *beside, ms(from_polars), f"{multiple:.1f}", peer]


def _statsmodels(frame: pd.DataFrame) -> float:
    from statsmodels.sandbox.regression.gmm import IV2SLS

    W = frame.filter(regex=r"w\d").assign(one=1.0)
    X, Z = W.join(frame["x"]), W.join(frame[["z1", "z2"]])
    return seconds(lambda: IV2SLS(frame["y"], X, Z).fit().bse)[0]

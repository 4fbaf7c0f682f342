"""Generalised linear models beside R's glm and glmrob, and statsmodels, with standard errors.

R runs at its defaults, at which glmrob stops at a relative change of 1e-4.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import pyrobcens as rc
from benchmarks.measure import ms, seconds, seconds_in_r
from reference_r.bridge import R

HEADER = ["estimator", "family", "size", "ours, ms", "R, ms", "R / ours", "answers"]
HEADER += ["ours from arrays, ms", "ours at its default, ms", "statsmodels / ours"]

SIZES = ((200, 5), (2_000, 10), (100_000, 10))
TRIALS, MANY_TRIALS, BAD_SHARE = 10, 1000, 0.05
AS_R = {"x_weights": None, "cov": "classical", "small_sample": False}
# Each response, with our options, and R's left-hand side and family.
FAMILIES: dict[str, tuple[dict[str, Any], str, str]] = {
    "binary": ({"family": "binomial"}, "binary", "binomial"),
    "successes": (
        {"family": "binomial", "trials": TRIALS},
        f"cbind(successes, {TRIALS} - successes)",
        "binomial",
    ),
    "many_successes": (
        {"family": "binomial", "trials": MANY_TRIALS},
        f"cbind(many_successes, {MANY_TRIALS} - many_successes)",
        "binomial",
    ),
    "counts": ({"family": "poisson"}, "counts", "poisson"),
    "large_counts": ({"family": "poisson"}, "large_counts", "poisson"),
    "amounts": ({"family": "gamma"}, "amounts", "Gamma('log')"),
}


def simulate(n: int, p: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng([seed, n, p])
    X, bad = rng.normal(size=(p - 1, n)), rng.random(n) < BAD_SHARE
    eta = rng.normal(size=p - 1) @ X / np.sqrt(p - 1) / 2
    chance = special.expit(2 * np.where(bad, -eta, eta))
    mean = np.exp(1 + eta) * np.where(bad, 5, 1)
    responses = {
        "binary": rng.binomial(1, chance),
        "successes": rng.binomial(TRIALS, chance),
        "many_successes": rng.binomial(MANY_TRIALS, chance),
        "counts": rng.poisson(mean),
        "large_counts": rng.poisson(100 * mean),
        "amounts": mean * rng.gamma(4, 1 / 4, n),
    }
    return pd.DataFrame({f"x{j + 1}": x for j, x in enumerate(X)} | responses).astype(float)


def rows(most_rows: int, seed: int) -> Iterator[list[str]]:
    for n, p in (size for size in SIZES if size[0] <= most_rows):
        frame = simulate(n, p, seed)
        R.run("d <<- list2DF(frame); NULL", {"frame": frame})
        for response in FAMILIES:
            yield _row(rc.robust_glm, "robustbase::glmrob", AS_R, frame, p, response)
        for response in ("binary", "counts"):
            yield _row(rc.glm, "glm", {}, frame, p, response)


def _row(
    estimator: Any, in_r: str, as_r: dict[str, Any], frame: pd.DataFrame, p: int, response: str
) -> list[str]:
    (options, left, family), X = FAMILIES[response], frame.iloc[:, : p - 1]
    formula = f"{response} ~ {' + '.join(X)}"

    def run(*given: Any, **more: Any) -> Any:
        fit = estimator(*given, **options | more)
        return fit.params, fit.bse

    ours, (params, errors) = seconds(partial(run, formula, frame, **as_r))
    arrays = seconds(partial(run, X=X.to_numpy(), y=frame[response].to_numpy(), **as_r))[0]
    default = seconds(partial(run, formula, frame))[0] if as_r else ours
    code = f"fit <- {in_r}(as.formula(text), {family}, d); sqrt(diag(vcov(fit))); coef(fit)"
    theirs, answer = seconds_in_r(code, text=formula.replace(response, left, 1))
    same = (np.abs(answer - params) < 0.1 * errors).all()
    peer = "" if as_r else f"{_statsmodels(formula, frame, options['family']) / ours:.1f}"
    return [
        *(estimator.__name__, response.replace("_", " "), f"{len(frame):,} x {p}"),
        *(ms(ours), ms(theirs), f"{theirs / ours:.1f}", "same" if same else "DIFFERS"),
        *(ms(arrays), ms(default), peer),
    ]


def _statsmodels(formula: str, frame: pd.DataFrame, family: str) -> float:
    import statsmodels.api as sm

    law = getattr(sm.families, family.capitalize())()
    return seconds(lambda: sm.GLM.from_formula(formula, frame, family=law).fit().bse)[0]

"""Marginal effects with their errors, beside the fit and beside R's marginaleffects."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import pyrobcens as rc
from benchmarks.measure import ms, seconds, seconds_in_r
from reference_r.bridge import SUITE_R

HEADER = ["fit", "terms", "fit, ms", "effects, ms", "effects / fit", "marginaleffects, ms"]

NUMBERS, LEVELS = [f"x{j}" for j in range(10)], 50
# It takes a prediction for each level and coefficient, so it is timed on the numbers alone.
_SLOPES = "marginaleffects::avg_slopes(fit, newdata = d)$std.error"


def simulate(n: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    frame, g = pd.DataFrame(rng.normal(size=(n, 10)), columns=NUMBERS), rng.integers(0, LEVELS, n)
    y = 0.3 * frame.sum(axis=1) + rng.normal(0, 0.5, LEVELS)[g] + rng.normal(size=n)
    return frame.assign(g=pd.Categorical(g), y=y, positive=np.exp(y / 2))


def rows(n: int, seed: int) -> Iterator[list[str]]:
    frame, numbers = simulate(n, seed), " + ".join(NUMBERS)
    half, rare = frame["y"].quantile([0.5, 0.01])
    fits = {
        "ols": ("y", rc.ols),
        "tobit, 50% censored": ("y", partial(rc.tobit, left=half)),
        "tobit, 1% censored": ("y", partial(rc.tobit, left=rare)),
        **{
            f"{dist}, 1% censored": (
                "positive",
                partial(rc.tobit, left=np.exp(rare / 2), dist=dist),
            )
            for dist in ("lognormal", "weibull")
        },
    }
    designs = {"10 numbers": numbers, "10 numbers, 50 levels": f"{numbers} + g"}
    for label, terms in (designs | {"1 number, 50 levels": "x0 + g"}).items():
        for name, (response, estimator) in fits.items():
            call, theirs = partial(estimator, f"{response} ~ {terms}", frame), ""
            fitting = seconds(lambda call=call: call().bse)[0]
            effects = seconds(call().marginal_effects)[0]
            if name == "ols" and terms == numbers:
                values = {"frame": frame[["y", *NUMBERS]]}
                SUITE_R.run("d <<- list2DF(frame); fit <<- lm(y ~ ., d); NULL", values)
                theirs = ms(seconds_in_r(_SLOPES, SUITE_R)[0])
            yield [name, label, ms(fitting), ms(effects), f"{effects / fitting:.1f}", theirs]

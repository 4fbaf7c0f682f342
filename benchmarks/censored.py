"""Each distribution, and intervals, beside ``survreg``."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import pyrobcens as rc
from benchmarks.data import simulate
from benchmarks.measure import ms, seconds, seconds_in_r
from pyrobcens.core.distributions import FAMILIES
from reference_r.bridge import R

HEADER = [
    "distribution",
    "response",
    "ours, ms",
    "survreg, ms",
    "R / ours",
    "marginal effects / fit",
]

_SURVREG = """
fit <- survival::survreg(as.formula(text), d, dist = dist); sqrt(diag(vcov(fit))); coef(fit)
"""
_INTERVAL = "survival::Surv(low, high, type = 'interval2')"


def rows(n: int, seed: int) -> Iterator[list[str]]:
    case = simulate("plain", n, 10, seed)
    y = np.exp(case.frame.censored / 4)
    frame = case.frame.assign(y=y, low=np.floor(10 * y) / 10, high=np.floor(10 * y + 1) / 10)
    R.run("d <<- list2DF(frame); NULL", {"frame": frame})
    fits = []
    for dist, family in FAMILIES.items():
        name, limit = ("y", 1) if family.log else ("censored", 0)
        response = f"survival::Surv({name}, {name} > {limit}, type = 'left')"
        fits.append((dist, partial(rc.tobit, case.formula(name), left=limit), response))
    intervals = partial(rc.intreg, case.formula("low + high"))
    fits += [(dist, intervals, _INTERVAL) for dist in ("gaussian", "weibull")]
    for dist, estimator, response in fits:
        call = partial(estimator, frame, dist=dist)
        ours, errors = seconds(lambda call=call: call().bse)
        theirs, answer = seconds_in_r(_SURVREG, text=case.formula(response), dist=dist)
        fit = call()
        agree = (np.abs(answer - fit.params) < 0.1 * errors).all()
        yield [
            *(
                dist,
                "intervals" if response == _INTERVAL else "left-censored",
                ms(ours),
                ms(theirs),
            ),
            f"{theirs / ours:.1f}" if agree else "DIFFERS",
            f"{seconds(fit.marginal_effects)[0] / ours:.1f}",
        ]

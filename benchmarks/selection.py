"""Selection, hurdles and truncation beside R, with standard errors.

R has no function for these among the pinned packages. Its side is the audit's, from one start.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import pyrobcens as rc
from benchmarks.measure import ms, seconds, seconds_in_r
from pyrobcens.auditing.reference import reference_for

HEADER = ["model", "size", "ours, ms", "R, ms", "R / ours", "answers", "ours at its default, ms"]

SIZES = ((500, 5), (100_000, 10))


def simulate(n: int, p: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng([seed, n, p])
    X, (z, u, v) = rng.normal(size=(p - 1, n)), rng.normal(size=(3, n))
    mean, index = rng.normal(size=(2, p - 1)) @ X / np.sqrt(p - 1)
    latent, seen = 1 + mean + u, 0.3 + index + z + 0.5 * u + 0.75**0.5 * v > 0
    entry = np.exp(z / 2)
    time = np.exp(1.5 + mean / 2 + 0.6 * np.log(rng.exponential(size=n)))
    return pd.DataFrame({f"x{j + 1}": x for j, x in enumerate(X)}).assign(
        z=z,
        seen=seen,
        wage=np.where(seen, latent, np.nan),
        hours=np.maximum(latent, 0) * (0.8 + index + v > 0),
        entry=np.where(time > entry, entry, 0),
        time=np.minimum(time, 7),
    )


def rows(most_rows: int, seed: int) -> Iterator[list[str]]:
    for n, p in (size for size in SIZES if size[0] <= most_rows):
        frame, terms = simulate(n, p, seed), " + ".join(f"x{j + 1}" for j in range(p - 1))
        heckman = partial(rc.heckman, f"wage ~ {terms}", frame, selection=f"seen ~ {terms} + z")
        hurdle = partial(rc.hurdle, f"hours ~ {terms}", frame)
        times = f"time ~ {terms}"
        late = frame[frame["entry"] < frame["time"]]
        models: dict[str, Any] = {
            "heckman": heckman,
            "heckman, two steps": partial(heckman, method="two-step"),
            "hurdle": hurdle,
            "hurdle, lognormal": partial(hurdle, dist="lognormal"),
            "tobit, Weibull with entry": partial(
                rc.tobit, times, late, right=7, entry="entry", dist="weibull"
            ),
            "truncreg, Weibull": partial(
                rc.truncreg, times, late[late["time"] < 7], left="entry", right=7, dist="weibull"
            ),
            "truncreg, scale formula": partial(
                rc.truncreg, f"hours ~ {terms}", frame, left=0, scale_formula="~ x1 + x2"
            ),
        }
        for name, model in models.items():
            yield [name, f"{n:,} x {p}", *_contest(model)]


def _contest(model: Any) -> list[str]:
    ours = seconds(lambda: model(small_sample=False).bse)[0]
    default = seconds(lambda: model().bse)[0]
    fit = model(small_sample=False)
    reference = reference_for(fit)
    options = {**reference.options, "starts": np.zeros(1)}
    theirs, coef = seconds_in_r(f"{reference.fit}(d, o)$coef", d=reference.data, o=options)
    answers = "same" if np.allclose(coef, fit.params, rtol=1e-6, atol=1e-8) else "differ"
    return [ms(ours), ms(theirs), f"{theirs / ours:.1f}", answers, ms(default)]

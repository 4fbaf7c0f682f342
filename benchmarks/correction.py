"""What the small-sample correction adds to the time of a fit and its table."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import pyrobcens as rc
from benchmarks.data import simulate
from benchmarks.measure import seconds

SIZES = ((100_000, 10), (100_000, 50), (1_000_000, 10))
HEADER = ["fit", *(f"{n:,} x {p}" for n, p in SIZES)]
# Each fit's estimator, response and options.
_FITS: dict[str, tuple[Any, str, dict[str, Any]]] = {
    "tobit": (rc.tobit, "censored", {"left": 0}),
    "mm": (rc.mm, "contaminated", {}),
    "m": (rc.m, "contaminated", {}),
    "lav": (rc.lav, "contaminated", {}),
    "mm, 1,000 clusters": (rc.mm, "contaminated", {"cluster": "site"}),
    "tobit, 1,000 clusters": (rc.tobit, "censored", {"left": 0, "cluster": "site"}),
    "ols, robust": (rc.ols, "contaminated", {"cov": "robust"}),
}


def _table(estimator: Any, *arguments: Any, **options: Any) -> Any:
    return estimator(*arguments, **options).tidy()


def rows(seed: int) -> Iterator[list[str]]:
    added: dict[str, list[str]] = {name: [] for name in _FITS}
    for n, p in SIZES:
        case = simulate("plain", n, p, seed)
        frame = case.frame.assign(site=np.arange(n) % 1000)
        for name, (estimator, response, options) in _FITS.items():
            call = partial(_table, estimator, case.formula(response), frame, **options)
            off, on = (seconds(partial(call, small_sample=flag))[0] for flag in (False, True))
            added[name].append(f"{on / off - 1:.0%}")
    yield from ([name, *cells] for name, cells in added.items())

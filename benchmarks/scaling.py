"""How time and memory grow with the rows, against the floor of one ``X'X`` product."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.contenders import CONTESTS
from benchmarks.data import simulate
from benchmarks.measure import ms, peak_bytes, seconds

HEADER = ["estimator", "rows", "ms", "ns a row", "X'X products", "peak memory / X"]


def rows(most_rows: int, seed: int) -> Iterator[list[str]]:
    for n in (n for n in (100_000, 1_000_000, 10_000_000) if n <= most_rows):
        case = simulate("plain", n, 10, seed)
        X = np.ones((n, 10), order="F")
        floor = seconds(partial(np.matmul, X.T, X))[0]
        for name in ("tobit", "m", "mm", "lav", "lts"):
            call = partial(CONTESTS[name].run, case)
            peak = peak_bytes(call)  # first, so that the timed run is not the first to touch memory
            time = seconds(call)[0]
            figures = (1e9 * time / n, time / floor)
            yield [
                name,
                f"{n:,}",
                ms(time),
                *(f"{v:.0f}" for v in figures),
                f"{peak / X.nbytes:.1f}",
            ]

"""Everything around a fit, and the other interfaces, as multiples of the plain fit's time."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from matplotlib import pyplot as plt

import pyrobcens as rc
from benchmarks.data import simulate
from benchmarks.measure import ms, seconds
from pyrobcens.sklearn import MMRegressor, TobitRegressor

SIZES = ((200, 5), (100_000, 10))
HEADER = ["task", "beside"] + [f"{n:,} x {p}: {what}" for n, p in SIZES for what in ("ms", "fits")]


def _tasks(n: int, p: int, seed: int) -> dict[tuple[str, str], Callable[[], Any]]:
    case = simulate("plain", n, p, seed)
    frame, censored, dirty = case.frame, case.formula("censored"), case.formula("contaminated")
    X = np.ascontiguousarray(frame.filter(regex=r"x\d"))
    y, wild = frame.censored.to_numpy(), frame.contaminated.to_numpy()
    polars = pl.DataFrame(frame.to_dict("list"))
    cells = np.where(y == 0, "<1", np.exp(y).round(2).astype(str))
    frame = frame.assign(cell=cells, site=np.arange(n) // 10, both=np.maximum(wild, 0))
    truncated, both = frame[y > 0], case.formula("both")
    tobit, mm = rc.tobit(censored, frame, left=0), rc.mm(dirty, frame)

    def draw(fit: Any) -> None:
        figure = fit.plot()
        figure.canvas.draw()
        plt.close(figure)

    # replace() gives the same fit without what it has cached.
    return {
        ("formula", "tobit"): lambda: rc.tobit(censored, frame, left=0).bse,
        ("arrays", "tobit"): lambda: rc.tobit(X=X, y=y, left=0).bse,
        ("Polars", "tobit"): lambda: rc.tobit(censored, polars, left=0).bse,
        ("scikit-learn", "tobit"): lambda: TobitRegressor(left=0).fit(X, y),
        ("lab text", "tobit"): lambda: rc.tobit(case.formula("cell"), frame, dist="lognormal").bse,
        ("cluster errors", "tobit"): lambda: rc.tobit(censored, frame, left=0, cluster="site").bse,
        ("scale formula", "tobit"): lambda: (
            rc.tobit(censored, frame, left=0, scale_formula="~ x1").bse
        ),
        ("truncreg", "tobit"): lambda: rc.truncreg(censored, truncated, left=0).bse,
        ("predict, observed", "tobit"): lambda: tobit.predict(frame, "observed"),
        ("marginal effects", "tobit"): tobit.marginal_effects,
        ("summary", "tobit"): lambda: str(replace(tobit).summary()),
        ("bootstrap, 20 draws", "tobit"): lambda: rc.bootstrap(tobit, draws=20),
        ("plot", "tobit"): lambda: draw(tobit),
        ("formula", "mm"): lambda: rc.mm(dirty, frame).bse,
        ("arrays", "mm"): lambda: rc.mm(X=X, y=wild).bse,
        ("Polars", "mm"): lambda: rc.mm(dirty, polars).bse,
        ("scikit-learn", "mm"): lambda: MMRegressor().fit(X, wild),
        ("cluster errors", "mm"): lambda: rc.mm(dirty, frame, cluster="site").bse,
        ("predict", "mm"): lambda: mm.predict(frame),
        ("summary", "mm"): lambda: str(replace(mm).summary()),
        ("plot", "mm"): lambda: draw(mm),
        ("gm", "mm"): lambda: rc.gm(dirty, frame).bse,
        ("rreg", "mm"): lambda: rc.rreg(dirty, frame).bse,
        ("robust_tobit", "mm"): lambda: rc.robust_tobit(both, frame, left=0).bse,
        ("clad, coefficients", "mm"): lambda: rc.clad(both, frame, left=0).params,
    }


def rows(seed: int) -> Iterator[list[str]]:
    plt.switch_backend("agg")
    timings = [
        {key: seconds(task)[0] for key, task in _tasks(n, p, seed).items()} for n, p in SIZES
    ]
    for task, beside in timings[0]:
        pairs = ((times[task, beside], times["formula", beside]) for times in timings)
        yield [task, beside, *(cell for t, base in pairs for cell in (ms(t), f"{t / base:.1f}"))]
    for modules in ("pyrobcens", "pandas, scipy.linalg, scipy.special, formulaic"):
        command = [sys.executable, "-c", f"import {modules}"]
        time = min(seconds(lambda c=command: subprocess.run(c, check=True))[0] for _ in range(3))
        yield [f"start Python, import {modules}", "", ms(time), "", "", ""]

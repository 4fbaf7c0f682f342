"""The errors of robust Tobit and its rivals, on clean and contaminated data.

It takes a few minutes. Name some of the parts to run only those:
``python -m studies.robust_tobit clean failures``.
"""

import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any
from zlib import crc32

import numpy as np
from scipy.special import ndtri
from tabulate import tabulate

import pyrobcens as rc
from pyrobcens.core.arrays import Floats


@dataclass(frozen=True)
class Outliers:
    """A share of rows gets an error near `shift`, predictors near `position`, or is `censored`."""

    name: str
    share: float = 0.0
    shift: float | None = None
    position: float | None = None
    censored: bool = False

    def __str__(self) -> str:
        return f"{self.name} {self.share:.0%}" if self.share else self.name

    @property
    def description(self) -> str:
        if not self.share:
            return "none"
        what = "recorded as censored" if self.censored else f"shifted by {self.shift:g}"
        return f"{self.share:.0%} {what}" + f", at distance {self.position}" * bool(self.position)


CLEAN = Outliers("clean")
V4, V6, V15 = Outliers("V(4)", 0.1, 4), Outliers("V(6)", 0.2, 6), Outliers("V(15)", 0.3, 15)
L35, L55 = Outliers("L(3,5)", 0.1, 5, 3), Outliers("L(5,-5)", 0.2, -5, 5)
L1020 = Outliers("L(10,20)", 0.3, 20, 10)
C, CL = Outliers("C", 0.2, censored=True), Outliers("CL", 0.2, position=4, censored=True)


@dataclass(frozen=True)
class Model:
    """n rows, p columns, and a share r left-censored at zero. `twist` changes one thing."""

    n: int
    p: int
    r: float
    twist: str = ""

    def __str__(self) -> str:
        return f"{self.n}, {self.p}, {self.r}" + f", {self.twist}" * bool(self.twist)

    def samples(self, outliers: Outliers, count: int) -> Iterator[tuple[dict[str, Any], Floats]]:
        """The arguments of each fit, and the true coefficients."""
        rng = np.random.default_rng(crc32(f"{self} {outliers}".encode()))
        for _ in range(count):
            yield self._sample(outliers, rng)

    def _sample(self, bad: Outliers, rng: np.random.Generator) -> tuple[dict[str, Any], Floats]:
        n, q, m = self.n, self.p - 1, round(bad.share * self.n)
        v, X, e = np.full(q, q**-0.5), rng.normal(size=(n, q)), rng.normal(size=n)
        options: dict[str, Any] = {"left": 0.0}
        if self.twist == "t3 errors":
            e = rng.standard_t(3, n)
        elif self.twist == "lognormal predictors":
            X = (np.exp(X) - np.e**0.5) / (np.e**2 - np.e) ** 0.5
        elif self.twist == "uneven variance":
            e *= np.exp(0.3 * X @ v)
        if bad.shift is not None:
            e[:m] = bad.shift + 0.5 * rng.normal(size=m)
        if bad.position is not None:
            X[:m] = bad.position * v + 0.3 * rng.normal(size=(m, q))
        truth = np.append(-(3.25**0.5) * ndtri(self.r), 1.5 * v)
        if self.twist == "plus a 5-level factor":
            levels = rng.choice(5, n, p=[0.4, 0.25, 0.15, 0.1, 0.1])
            X = np.column_stack([X, levels[:, None] == np.arange(1, 5)])
            truth = np.append(truth, [0.5, -0.5, 1.0, 0.0])
        elif self.twist == "two row limits":
            options = {"left": rng.uniform(-1.5, 0, n), "right": rng.uniform(2, 3.5, n)}
        y = np.clip(truth[0] + X @ truth[1:] + e, options["left"], options.get("right"))
        if bad.censored:
            y[:m] = 0.0
        return {"X": X, "y": y, **options}, truth


@dataclass(frozen=True)
class Record:
    """One estimator's squared errors. A sample without an estimate is NaN."""

    squares: Floats
    fits: list[Any]

    @property
    def error(self) -> str:
        missing = int(np.isnan(self.squares).sum())
        return f"{np.nanmean(self.squares) ** 0.5:.2f}" + f" ({missing} refused)" * bool(missing)


def run(
    estimator: Callable[..., Any], model: Model, outliers: Outliers, count: int, **options: Any
) -> Record:
    squares, fits = np.full(count, np.nan), []
    for i, (arguments, truth) in enumerate(model.samples(outliers, count)):
        try:
            fit = estimator(**arguments, **options)
        except rc.NoEstimateError:
            continue
        fits.append(fit)
        squares[i] = np.square(fit.params - truth).sum()
    return Record(squares, fits)


MAIN = Model(200, 3, 0.4)
SAMPLES, CLEAN_SAMPLES = 100, 1000


def outliers() -> Iterator[list[Any]]:
    yield ["Outliers", "Tobit", "Tobit with t errors", "CLAD", "Robust"]
    for bad in (CLEAN, V4, V6, V15, L35, L55, L1020, CL):
        yield [
            bad.description,
            run(rc.tobit, MAIN, bad, SAMPLES).error,
            run(rc.tobit, MAIN, bad, SAMPLES, dist="t").error,
            run(rc.clad, MAIN, bad, SAMPLES).error,
            run(rc.robust_tobit, MAIN, bad, SAMPLES).error,
        ]


def clean() -> Iterator[list[Any]]:
    yield ["Rows", "Coefficients", "Censored", "Design", "Efficiency"]
    for model in (
        Model(50, 3, 0.4),
        MAIN,
        Model(200, 6, 0.6),
        Model(1000, 6, 0.4),
        Model(200, 3, 0.4, "lognormal predictors"),
        Model(400, 3, 0.4, "plus a 5-level factor"),
    ):
        robust, tobit = (run(f, model, CLEAN, CLEAN_SAMPLES) for f in (rc.robust_tobit, rc.tobit))
        design = [model.n, model.p, f"{model.r:.0%}", model.twist]
        efficiency = f"{np.nanmean(tobit.squares) / np.nanmean(robust.squares):.2f}"
        yield [*design, efficiency]


def failures() -> Iterator[list[Any]]:
    yield ["Case", "Tobit", "CLAD", "Robust"]
    thin = Model(200, 6, 0.6)
    for model, bad, remark in (
        (MAIN, replace(L35, share=0.2), ""),
        (thin, L35, "; 6 coefficients, 60% censored"),
        (thin, V15, "; 6 coefficients, 60% censored"),
        (Model(400, 3, 0.4, "two row limits"), V6, "; two limits, 400 rows"),
        (Model(1000, 3, 0.4, "uneven variance"), CLEAN, "uneven variance; 1,000 rows"),
        (Model(1000, 3, 0.4, "t3 errors"), CLEAN, "t errors on 3 degrees of freedom; 1,000 rows"),
    ):
        tobit, robust = (run(f, model, bad, SAMPLES) for f in (rc.tobit, rc.robust_tobit))
        clad = "" if model.twist == "two row limits" else run(rc.clad, model, bad, SAMPLES).error
        case = bad.description * bool(bad.share) + remark
        yield [case, tobit.error, clad, robust.error]


def false_censoring() -> Iterator[list[Any]]:
    yield ["Outliers", "Tobit", "Robust", "With the option", "Mean share found"]
    for bad in (CLEAN, replace(C, share=0.1), C, CL):
        tobit, default = (run(f, MAIN, bad, SAMPLES).error for f in (rc.tobit, rc.robust_tobit))
        option = run(rc.robust_tobit, MAIN, bad, SAMPLES, false_censoring=True)
        share = np.mean([fit.false_share for fit in option.fits])
        yield [bad.description, tobit, default, option.error, f"{share:.2f}"]


PARTS = (outliers, clean, failures, false_censoring)

if __name__ == "__main__":
    # Fits that have broken down draw warnings.
    warnings.simplefilter("ignore", rc.PyrobcensWarning)
    for part in PARTS:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            header, *rows = ([str(cell) for cell in row] for row in part())
            table = tabulate(rows, header, "github", disable_numparse=True)
            print(f"## {part.__name__}\n\n{table}\n", flush=True)

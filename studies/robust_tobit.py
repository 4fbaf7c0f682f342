"""Robust Tobit beside its rivals, on clean and contaminated data. It takes about eight minutes.

Name some of the parts to run only those: ``python -m studies.robust_tobit clean hausman``.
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


CLEAN = Outliers("clean")
V6, L35 = Outliers("V(6)", 0.2, 6), Outliers("L(3,5)", 0.2, 5, 3)
L55, L1020 = Outliers("L(5,-5)", 0.2, -5, 5), Outliers("L(10,20)", 0.3, 20, 10)
V15, CL = Outliers("V(15)", 0.3, 15), Outliers("CL", 0.2, position=4, censored=True)
C = Outliers("C", 0.2, censored=True)
SCENARIOS = [
    CLEAN, Outliers("V(4)", 0.1, 4), V6, V15, replace(L35, share=0.1), L35, L55, L1020, CL,
    replace(C, share=0.1), C,
]  # fmt: skip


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
        elif self.twist == "clusters of 10":
            options["cluster"] = groups = rng.permutation(n) // 10
            X[:, 0] = rng.normal(size=n // 10)[groups]
            e = 0.7**0.5 * e + 0.3**0.5 * rng.normal(size=n // 10)[groups]
        if bad.shift is not None:
            e[:m] = bad.shift + 0.5 * rng.normal(size=m)
        if bad.position is not None:
            X[:m] = bad.position * v + 0.3 * rng.normal(size=(m, q))
        truth = np.append(-(3.25**0.5) * ndtri(self.r), 1.5 * v)
        if self.twist == "correlation 0.7":
            root = np.linalg.cholesky(0.3 * np.eye(q) + 0.7).T
            X, truth[1:] = X @ root, np.linalg.solve(root, truth[1:])
        elif self.twist == "plus a 5-level factor":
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
    """One estimator's squared errors and coverage. A sample without an estimate is NaN."""

    squares: Floats
    covered: Floats
    fits: list[Any]

    @property
    def error(self) -> str:
        missing = int(np.isnan(self.squares).sum())
        return f"{np.nanmean(self.squares) ** 0.5:.2f}" + f" ({missing} refused)" * bool(missing)

    @property
    def coverage(self) -> str:
        return f"{np.nanmean(self.covered):.3f}"

    def rejections(self, level: float) -> str:
        return f"{np.mean([fit.hausman_test().pvalue < level for fit in self.fits]):.3f}"


def run(
    estimator: Callable[..., Any], model: Model, outliers: Outliers, count: int, **options: Any
) -> Record:
    squares, covered, fits = np.full(count, np.nan), np.full(count, np.nan), []
    for i, (arguments, truth) in enumerate(model.samples(outliers, count)):
        try:
            fit = estimator(**arguments, **options)
        except rc.NoEstimateError:
            continue
        fits.append(fit)
        squares[i] = np.square(fit.params - truth).sum()
        if estimator is rc.robust_tobit or "draws" in options:
            low, high = fit.conf_int().to_numpy().T
            covered[i] = np.mean((low < truth) & (truth < high))
    return Record(squares, covered, fits)


def efficiency(robust: Record, model: Model) -> str:
    """Tobit's mean squared error over the robust fit's, with its Monte Carlo error."""
    a, b = run(rc.tobit, model, CLEAN, len(robust.squares)).squares, robust.squares
    ratio = a.mean() / b.mean()
    return f"{ratio:.3f} ({np.std(a - ratio * b) / b.mean() / len(a) ** 0.5:.3f})"


def mm_ignoring_limits(X: Floats, y: Floats, left: float) -> Any:
    return rc.mm(X=X, y=y)


def rivals() -> Iterator[list[Any]]:
    main = Model(200, 3, 0.4)
    others = [Model(200, 6, 0.2), Model(200, 6, 0.6), Model(1000, 6, 0.4), Model(1000, 3, 0.6)]
    yield ["Scenario", "Tobit", "t4", "CLAD", "MM", "Robust", "Coverage", *others]
    for outliers in SCENARIOS:
        robust = run(rc.robust_tobit, main, outliers, 100)
        yield [
            outliers,
            run(rc.tobit, main, outliers, 100).error,
            run(rc.tobit, main, outliers, 100, dist="t").error,
            run(rc.clad, main, outliers, 40).error,
            run(mm_ignoring_limits, main, outliers, 20).error,
            robust.error,
            robust.coverage,
            *(run(rc.robust_tobit, model, outliers, 40).error for model in others),
        ]


def clean() -> Iterator[list[Any]]:
    yield ["n, p, r", "Efficiency", "Coverage", "Guarded", "Hausman at 5%", "at 1%"]
    for model in (Model(n, p, r) for n in (200, 1000) for p in (3, 6) for r in (0.2, 0.4, 0.6)):
        # Few uncensored rows make the efficiency noisy, and so need more samples.
        count = 300 if model.n == 1000 else 1200 if model.r == 0.6 else 400
        robust = run(rc.robust_tobit, model, CLEAN, count)
        guarded = sum(fit.guarded for fit in robust.fits)
        sizes = robust.rejections(0.05), robust.rejections(0.01)
        yield [model, efficiency(robust, model), robust.coverage, guarded, *sizes]


def designs() -> Iterator[list[Any]]:
    scenarios = (V6, L55, L1020)
    yield ["n, p, r", "Efficiency", "Coverage", "Hausman at 5%", "clean", *scenarios]
    for model in (
        Model(400, 6, 0.4, "correlation 0.7"),
        Model(400, 3, 0.4, "plus a 5-level factor"),
        Model(1000, 15, 0.4),
        Model(400, 3, 0.4, "two row limits"),
        Model(1500, 3, 0.4, "two row limits"),
        Model(600, 3, 0.4, "clusters of 10"),
    ):
        robust = run(rc.robust_tobit, model, CLEAN, 250)
        pairs = (
            [run(estimator, model, outliers, 30).error for estimator in (rc.robust_tobit, rc.tobit)]
            for outliers in scenarios
        )
        summary = [efficiency(robust, model), robust.coverage, robust.rejections(0.05)]
        yield [model, *summary, robust.error, *map(" / ".join, pairs)]


def false_censoring() -> Iterator[list[Any]]:
    yield ["Scenario", "Default", "With the option", "Its coverage", "Mean share found"]
    model = Model(200, 3, 0.4)
    for outliers in (CLEAN, replace(C, share=0.1), C, replace(C, share=0.3), CL):
        default = run(rc.robust_tobit, model, outliers, 80)
        option = run(rc.robust_tobit, model, outliers, 80, false_censoring=True)
        share = np.mean([fit.false_share for fit in option.fits])
        yield [outliers, default.error, option.error, option.coverage, f"{share:.3f}"]


def hausman() -> Iterator[list[Any]]:
    yield ["Scenario", "Rejections at 5%"]
    single, few = Outliers("one row of V(30)", 0.005, 30), replace(V6, share=0.05)
    for outliers in (single, few, V6, replace(L35, share=0.1)):
        record = run(rc.robust_tobit, Model(200, 3, 0.4), outliers, 60)
        yield [outliers.name if outliers is single else outliers, record.rejections(0.05)]


def assumptions() -> Iterator[list[Any]]:
    yield ["n, p, r", "Tobit", "t4", "CLAD", "Robust", "Coverage"]
    for model in (Model(1000, 3, 0.4, twist) for twist in ("t3 errors", "uneven variance")):
        robust = run(rc.robust_tobit, model, CLEAN, 40)
        others = ((rc.tobit, {}), (rc.tobit, {"dist": "t"}), (rc.clad, {}))
        errors = [
            run(estimator, model, CLEAN, 40, **options).error for estimator, options in others
        ]
        yield [model, *errors, robust.error, robust.coverage]


def thin() -> Iterator[list[Any]]:
    yield ["n, p, r", "Efficiency", "Coverage", "Hausman at 5%"]
    for model in (Model(50, 3, 0.4), Model(200, 3, 0.4, "lognormal predictors")):
        robust = run(rc.robust_tobit, model, CLEAN, 300)
        yield [model, efficiency(robust, model), robust.coverage, robust.rejections(0.05)]


def clad() -> Iterator[list[Any]]:
    yield ["n, p, r", "Error", "Coverage of CLAD's intervals"]
    for model in (Model(200, 3, 0.4), Model(200, 3, 0.4, "uneven variance")):
        record = run(rc.clad, model, CLEAN, 80, draws=50)
        yield [model, record.error, record.coverage]


PARTS = (rivals, clean, designs, false_censoring, hausman, assumptions, thin, clad)

if __name__ == "__main__":
    # MM finds the censored rows an exact fit, and fits that have broken down draw warnings.
    warnings.simplefilter("ignore", rc.PyrobcensWarning)
    for part in PARTS:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            header, *rows = ([str(cell) for cell in row] for row in part())
            table = tabulate(rows, header, "github", disable_numparse=True)
            print(f"## {part.__name__}\n\n{table}\n", flush=True)

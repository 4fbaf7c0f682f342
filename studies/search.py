"""How often the search finds the best known optimum, and whether it follows bad leverage points.

The classic data sets are read from R's packages, so this study needs the R environment.
"""

import json
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from tabulate import tabulate

import pyrobcens as rc
from reference_r.bridge import R

SEEDS = 100
BEST_KNOWN = Path(__file__).parents[1] / "tests" / "cases" / "best_known.json"
SIZES = [(100, 5), (100, 10), (150, 20), (200, 30), (300, 50), (3000, 20), (3000, 50)]
SHARES = [0.2, 0.3, 0.35]
COLUMNS = ["plain", "rotated", "correlated and rotated", "mixed"]
REPLICATIONS = 2
MOST_ROWS_FOR_R = 300

_LMROB = "set.seed(seed); unname(residuals(robustbase::lmrob(y ~ X)))"
_READ = """
found <- new.env()
data(list = name, package = package, envir = found)
frame <- model.frame(as.formula(formula), as.data.frame(found[[name]]))
list(y = unname(model.response(frame)), X = unname(as.matrix(frame[-1])))
"""


def classic_row(name: str, known: dict) -> list[str]:
    inputs = {"name": name, "package": known["package"], "formula": known["formula"]}
    data = R.run(_READ, inputs).value
    X, y = data["X"].reshape(known["n"], -1), data["y"]
    row = [name, f"{known['n']} x {known['p']}"]
    for estimator, best, reference in [
        (rc.s, known["s_scale"], known["lmrob_share"]),
        (rc.lts, known["lts_objective"], known["ltsreg_share"]),
    ]:
        objectives = np.array([estimator(X=X, y=y, seed=seed).objective for seed in range(SEEDS)])
        row += [f"{np.mean(objectives <= best * (1 + 1e-6)):.0%}", f"{reference:.0%}"]
    return row


def leverage_data(
    rng: np.random.Generator, n: int, p: int, share: float, columns: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Gaussian rows, of which the bad ones have 10 added to the first column and 110 to y."""
    X = rng.normal(size=(n, p - 1))
    if "correlated" in columns:
        lags = np.abs(np.subtract.outer(np.arange(p - 1), np.arange(p - 1)))
        X = X @ np.linalg.cholesky(0.8**lags).T
    if columns == "mixed":
        X = 0.45 * X + 0.9 * rng.normal(size=(n, 1))
    y = 1 + X.sum(axis=1) + rng.normal(size=n)
    bad = rng.permutation(n) < share * n
    X[bad, 0] += 10
    y[bad] += 110
    if "rotated" in columns:
        X = X @ np.linalg.qr(rng.normal(size=(p - 1, p - 1)))[0]
    if columns == "mixed":
        X = X @ rng.normal(size=(p - 1, p - 1))
    return X, y, bad


def follows(residuals: pd.Series | np.ndarray, bad: np.ndarray) -> bool:
    """The bad rows lie 100 above the true plane."""
    return bool(np.median(np.asarray(residuals)[bad]) < 50)


def leverage_row(n: int, p: int) -> list[str]:
    rng, failures = np.random.default_rng([n, p]), []
    for share, columns, seed in product(SHARES, COLUMNS, range(REPLICATIONS)):
        X, y, bad = leverage_data(rng, n, p, share, columns)
        residuals = [estimator(X=X, y=y, seed=seed).resid for estimator in (rc.mm, rc.lts)]
        if n <= MOST_ROWS_FOR_R:
            residuals.append(R.run(_LMROB, {"X": X, "y": y, "seed": seed}).value)
        failures.append([follows(r, bad) for r in residuals])
    return [f"{n:,} x {p}", str(len(failures)), *map(str, np.sum(failures, axis=0))]


def main() -> None:
    warnings.simplefilter("error", rc.PyrobcensWarning)
    known = json.loads(BEST_KNOWN.read_text())
    headers = ["Data", "Size", "`s`", "`lmrob`", "`lts`", "`ltsReg`"]
    print(tabulate([classic_row(*item) for item in known.items()], headers, "github"), end="\n\n")
    headers = ["Size", "Samples", "`mm`", "`lts`", "`lmrob`"]
    print(tabulate([leverage_row(n, p) for n, p in SIZES], headers, "github", missingval="not run"))


if __name__ == "__main__":
    main()

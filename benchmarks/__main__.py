"""Print the speed tables as Markdown. Run them while the machine is otherwise idle."""

import argparse
import os
import platform
import sys
from importlib.metadata import version

from tabulate import tabulate

from benchmarks import censored, correction, features, fits, multivariate, scaling
from benchmarks.contenders import CONTESTS
from benchmarks.data import KINDS
from benchmarks.digest import digest
from reference_r.bridge import R


def main() -> None:
    parts = ("fits", "censored", "features", "correction", "scaling", "multivariate")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--estimators", nargs="+", choices=CONTESTS, default=list(CONTESTS))
    parser.add_argument("--data", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--most-rows", type=int, default=10_000_000)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    tables = {
        "fits": (fits.HEADER, fits.rows(given.estimators, given.data, given.most_rows, given.seed)),
        "censored": (censored.HEADER, censored.rows(min(100_000, given.most_rows), given.seed)),
        "features": (features.HEADER, features.rows(given.seed)),
        "correction": (correction.HEADER, correction.rows(given.seed)),
        "multivariate": (multivariate.HEADER, multivariate.rows(given.seed)),
        "scaling": (scaling.HEADER, scaling.rows(given.most_rows, given.seed)),
    }
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "pandas"))
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(f"{packages}, {R.run('R.version.string').value[0]}")
    for part in given.parts:
        header, rows = tables[part]
        done = []
        for row in rows:
            print(*row, sep=" | ", file=sys.stderr, flush=True)
            done.append(row)
        if part in ("fits", "scaling"):
            done.sort(key=lambda row: list(CONTESTS).index(row[0]))
        print("\n" + tabulate(done, header, "github", disable_numparse=True), flush=True)
        if part == "fits":
            print("\n" + tabulate(digest(done), "keys", "github"), flush=True)


if __name__ == "__main__":
    main()

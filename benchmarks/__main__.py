"""Print the speed tables as Markdown. Run them while the machine is otherwise idle."""

import argparse
import os
import platform
import sys
from importlib import import_module
from importlib.metadata import version

from tabulate import tabulate

from benchmarks.contenders import CONTESTS
from benchmarks.data import KINDS
from benchmarks.digest import digest
from reference_r.bridge import R

# The modules whose tables take the most rows and the seed, and those that take only the seed.
_SIZED = (
    *("scaling", "absorbed", "random_intercept", "instruments", "selection"),
    *("glm", "partitions"),
)
_FIXED = ("features", "correction", "multivariate", "corners")


def main() -> None:
    parts = ("fits", "censored", "margins", *_FIXED, *_SIZED)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--estimators", nargs="+", choices=CONTESTS, default=list(CONTESTS))
    parser.add_argument("--data", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--most-rows", type=int, default=10_000_000)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    arguments = {
        "fits": (given.estimators, given.data, given.most_rows),
        **dict.fromkeys(("censored", "margins"), (min(100_000, given.most_rows),)),
        **dict.fromkeys(_SIZED, (given.most_rows,)),
    }
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scipy", "pandas"))
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(f"{packages}, {R.run('R.version.string').value[0]}")
    for part in given.parts:
        module, done = import_module(f"benchmarks.{part}"), []
        for row in module.rows(*arguments.get(part, ()), given.seed):
            print(*row, sep=" | ", file=sys.stderr, flush=True)
            done.append(row)
        if part in ("fits", "scaling"):
            done.sort(key=lambda row: list(CONTESTS).index(row[0]))
        print("\n" + tabulate(done, module.HEADER, "github", disable_numparse=True), flush=True)
        if part == "fits":
            print("\n" + tabulate(digest(done), "keys", "github"), flush=True)


if __name__ == "__main__":
    main()

"""Print, for each estimator and quantity, the range of the results over the scenarios.

Each cell that falls short by more than two Monte Carlo errors is then named.
"""

import argparse
import warnings
import zlib
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from importlib import import_module
from pkgutil import iter_modules

import numpy as np
import pandas as pd
from tabulate import tabulate

import pyrobcens as rc
from studies.inference import families
from studies.inference.scenarios import Scenario

LEAST_COVERAGE, LARGEST_SIZE = 0.92, 0.08
POWER_AT = ("20 x 5", "100 x 4", "100 x 25")
SUBJECTS = {
    subject.name: subject
    for module in iter_modules(families.__path__, f"{families.__name__}.")
    for subject in import_module(module.name).SUBJECTS
}


def cells(name: str, scenario: Scenario, samples: int, seed: int = 0) -> pd.DataFrame:
    """The mean of each record of one subject in one scenario, and the share of samples it has."""
    subject, records = SUBJECTS[name], []
    samples = round(samples * subject.share)
    with warnings.catch_warnings(action="ignore", category=rc.PyrobcensWarning):
        for k in range(samples):
            rng = np.random.default_rng([seed, k, zlib.crc32(str(scenario).encode())])
            with suppress(rc.NoEstimateError):
                records += subject.records(scenario, scenario.draw(rng))
    frame = pd.DataFrame(records, columns=["quantity", "measure", "value"]).astype({"value": float})
    table = frame.groupby(["quantity", "measure"], sort=False).value.agg(["mean", "count"])
    return table.reset_index().assign(
        subject=name, scenario=str(scenario), given=lambda t: t["count"] / samples
    )


def shortfalls(table: pd.DataFrame) -> pd.DataFrame:
    allowance = 2 * np.sqrt(LARGEST_SIZE * (1 - LARGEST_SIZE) / table["count"])
    low = (table.measure == "coverage") & (table["mean"] < LEAST_COVERAGE - allowance)
    high = (table.measure == "size") & (table["mean"] > LARGEST_SIZE + allowance)
    return table[low | high]


def digest(table: pd.DataFrame) -> pd.DataFrame:
    """A row for each estimator, over all its options, scenarios and quantities."""

    def row(own: pd.DataFrame) -> pd.Series:
        coverage, size = (100 * own["mean"][own.measure == m] for m in ("coverage", "size"))
        is_default = (own.subject == own.name) & (own.quantity == "Wald test")
        power = own[is_default & (own.measure == "power")].set_index("scenario")["mean"]
        return pd.Series(
            {
                "cells": str(len(coverage) + len(size)),
                "short": str(len(shortfalls(own))),
                "coverage: median, least": f"{coverage.median():.0f}, {coverage.min():.0f}",
                "size: median, largest": f"{size.median():.0f}, {size.max():.0f}",
            }
            | {f"power, {s}": f"{100 * power[s]:.0f}" if s in power else "" for s in POWER_AT}
        )

    names = table.subject.str.extract(r"(\w+)")[0].rename("estimator")
    rows = table.groupby(names, sort=False).apply(row)
    return rows[rows.cells != "0"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", nargs="*", help=f"any of: {', '.join(SUBJECTS)}")
    parser.add_argument("--scenario", default="", help="only those whose name holds this text")
    parser.add_argument("--samples", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--cells", help="a CSV file to write every cell to")
    given = parser.parse_args()
    tasks = [
        (name, scenario, given.samples, given.seed)
        for name in given.subjects or SUBJECTS
        for scenario in SUBJECTS[name].scenarios
        if given.scenario in str(scenario)
    ]
    with ProcessPoolExecutor(given.workers) as pool:
        table = pd.concat(pool.map(cells, *zip(*tasks, strict=True)), ignore_index=True)
    if given.cells:
        table.to_csv(given.cells, index=False)
    groups = table.groupby(["subject", "quantity", "measure"], sort=False)["mean"]
    ranges = (100 * groups.agg(["min", "median", "max"])).reset_index()
    print(tabulate(ranges, "keys", "github", floatfmt=".1f", showindex=False))
    print("\n" + tabulate(digest(table), "keys", "github", disable_numparse=True))
    print(f"\n{len(shortfalls(table))} cells fall short\n")
    print(tabulate(shortfalls(table), "keys", "github", floatfmt=".3f", showindex=False))


if __name__ == "__main__":
    main()

"""Sweep the estimators over real data sets. Print each fault, and then count the outcomes."""

import argparse
import sys
from collections import Counter

import pandas as pd
from tabulate import tabulate

from studies.sweep import AUDITED, FAULT, data_sets, sweep


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=1200, help="how many data sets to try")
    parser.add_argument("--audited", type=int, default=100, help="how many of them to audit in R")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=2)
    given = parser.parse_args()
    outcomes = []
    for outcome in sweep(
        data_sets(given.seed)[: given.sets], given.seed, given.audited, given.workers
    ):
        outcomes.append(outcome)
        if outcome.result == FAULT:
            print(outcome.data_set, outcome.estimator, outcome.detail, sep=": ", flush=True)
    frame = pd.DataFrame(outcomes)
    print(f"\n{frame.data_set.nunique():,} data sets\n")
    fits = frame[frame.result != AUDITED]
    print(tabulate(pd.crosstab(fits.estimator, fits.result, margins=True), "keys", "github"))
    audits = Counter(frame.detail[frame.result == AUDITED])
    print("\n" + tabulate(audits.most_common(), ["audit", "fits"], "github"))
    return int((frame.result == FAULT).any())


if __name__ == "__main__":
    sys.exit(main())

"""The deep run: `python -m conformance.deep [ESTIMATOR ...]` prints the table of verdicts.

Each estimator's tally is kept in build/deep, so one can be run again without the others.
"""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path

from tabulate import tabulate

from conformance import suite
from pyrobcens.auditing import Verdict

FOLDER = Path(__file__).parents[1] / "build" / "deep"
# Fewer where R's searches are slow.
CASES = {
    "tobit": 2000,
    "intreg": 1000,
    "truncreg": 700,
    "ols": 800,
    "m": 1000,
    "gm": 600,
    "s": 500,
    "mm": 800,
    "lav": 1200,
    "lts": 600,
    "lms": 400,
    "clad": 600,
}
OUTCOMES = [
    *(verdict for verdict in Verdict if verdict not in (Verdict.NO_REFERENCE, Verdict.DIFFERS)),
    *(suite.NO_ESTIMATE, suite.FAILED),
]


def load(path):
    fields = json.loads(path.read_text(encoding="utf-8"))
    return suite.Tally(**fields | {"outcomes": Counter(fields["outcomes"])})


def table(tallies):
    rows = [
        [
            f"`{tally.estimator}`",
            "; ".join(sorted(tally.references)),
            tally.outcomes.total(),
            *(tally.outcomes[outcome] for outcome in OUTCOMES),
            f"{tally.largest_difference:.0e} ({tally.largest_share_of_tolerance:.0%})",
        ]
        for tally in tallies
    ]
    total = sum((tally.outcomes for tally in tallies), Counter())
    rows.append(["All", "", total.total(), *(total[outcome] for outcome in OUTCOMES), ""])
    headers = ["Estimator", "Reference", "Cases", *map(str, OUTCOMES), "Largest difference"]
    return tabulate(rows, headers, "github", disable_numparse=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m conformance.deep", description=__doc__)
    parser.add_argument("estimators", nargs="*", help=f"any of {', '.join(CASES)}; all by default")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if unknown := set(options.estimators) - CASES.keys():
        parser.error(f"no such estimator: {', '.join(unknown)}")
    FOLDER.mkdir(parents=True, exist_ok=True)
    for estimator in options.estimators or CASES:
        tally = suite.run_deep(estimator, CASES[estimator], options.seed)
        (FOLDER / f"{estimator}.json").write_text(json.dumps(vars(tally)), encoding="utf-8")
        print(estimator, dict(tally.outcomes), *tally.failures, sep="\n", file=sys.stderr)

    tallies = [load(path) for name in CASES if (path := FOLDER / f"{name}.json").exists()]
    print(table(tallies))
    for tally in tallies:
        tally.assert_enough_compared()
    return any(tally.failures for tally in tallies)


if __name__ == "__main__":
    sys.exit(main())

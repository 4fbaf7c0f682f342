"""Print the tables of the manual's page on hard cases."""

import sys
from argparse import ArgumentParser
from collections import Counter, defaultdict

from studies.hard_cases.contestants import R_NAMES, in_r, ours
from studies.hard_cases.marking import FAMILIES, Mark, contest


def phrase(marks: Counter) -> str:
    counts = ((m, f"{marks[m]:,} {m.value}") for m in Mark if marks[m])
    return ", ".join(f"**{text}**" if m in (Mark.SILENT, Mark.RAW) else text for m, text in counts)


def cell(marks: dict[str, Counter], names: dict[str, str]) -> str:
    """The right answers of all estimators together, then each one's other marks."""
    if len(marks) == 1:
        return phrase(*marks.values())
    right = Counter({Mark.RIGHT: sum(own.pop(Mark.RIGHT, 0) for own in marks.values())})
    rest = [f"`{names.get(name, name)}` {phrase(own)}" for name, own in marks.items() if own]
    return "; ".join(filter(None, [phrase(right), *rest]))


def table(family: str, cases: int, others: list) -> bool:
    """Print one family's table, and say whether all our answers were right."""
    totals, worst = defaultdict(Counter), 0.0
    print("\n| Data | pyrobcens | R |\n|---|---|---|")
    for kind in FAMILIES[family][0]:
        marks = defaultdict(lambda: defaultdict(Counter))
        for contestant, name, mark, error in contest(family, kind, cases, ours, others):
            marks[contestant][name][mark] += 1
            totals[contestant][mark] += 1
            worst = max(worst, error if contestant is ours and mark is Mark.RIGHT else 0)
        print(f"| {kind} | {cell(marks[ours], {})} | {cell(marks[in_r], R_NAMES)} |", flush=True)
    print(f"| **All** | {phrase(totals[ours])} | {phrase(totals[in_r])} |")
    print(f"\nThe largest error in an answer of ours is {worst:.1g}.")
    return set(totals[ours]) <= {Mark.RIGHT, Mark.REFUSED}


parser = ArgumentParser(prog="python -m studies.hard_cases", description=__doc__)
parser.add_argument("--tobit", type=int, default=100, help="cases of each censored kind")
parser.add_argument("--robust", type=int, default=20, help="cases of each robust kind")
parser.add_argument("--without-r", action="store_true", help="leave R's column empty")
options = parser.parse_args()
counts = {family: count for family in FAMILIES if (count := getattr(options, family))}
passed = [table(*pair, [] if options.without_r else [in_r]) for pair in counts.items()]
sys.exit(not all(passed))

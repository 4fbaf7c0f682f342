"""From an answer and the judge's finding to one of six marks."""

import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from enum import Enum

import numpy as np

from studies.hard_cases.case import TOLERANCE, Answer, Case, Finding
from studies.hard_cases.kinds import ROBUST, TOBIT
from studies.hard_cases.robust_judge import RobustJudge
from studies.hard_cases.tobit_judge import TobitJudge

FAMILIES = {"tobit": (TOBIT, ["tobit"]), "robust": (ROBUST, ["m", "mm", "lav", "lts", "lms"])}

Contestant = Callable[[str, Case], Answer]


class Mark(Enum):
    RIGHT = "right"
    REFUSED = "rightly refused"
    NEEDLESS = "right but warned"
    FAILED = "failed"
    SILENT = "silently wrong"
    RAW = "raw exceptions"


def mark(case: Case, answer: Answer, finding: Finding, *, must_name_cause: bool) -> Mark:
    said = " ".join(answer.messages)
    if answer.raw:
        return Mark.RAW
    if not said and not (finding.exists and finding.error <= TOLERANCE and not finding.exact):
        return Mark.SILENT
    named = not must_name_cause or case.cause is None or re.search(case.cause, said)
    if not finding.exists:
        return Mark.REFUSED if named else Mark.FAILED
    if not finding.error <= TOLERANCE:
        return Mark.FAILED
    called_for = (
        finding.exact or finding.warned or (case.cause is not None and "collinear" in case.cause)
    )
    if called_for:
        return Mark.RIGHT if named else Mark.SILENT
    fair = all(case.cause and re.search(case.cause, text) for text in answer.messages)
    return Mark.RIGHT if fair else Mark.NEEDLESS


def contest(
    family: str, kind: str, cases: int, ours: Contestant, others: Sequence[Contestant] = ()
) -> Iterator[tuple[Contestant, str, Mark, float]]:
    """Each contestant's mark and error, for each estimator on seeded cases of one kind."""
    kinds, estimators = FAMILIES[family]
    for seed in range(cases):
        case = kinds[kind](np.random.default_rng([zlib.crc32(kind.encode()), seed]))
        judge = TobitJudge(case) if family == "tobit" else RobustJudge(case)
        for name in estimators:
            for contestant in (ours, *others):
                answer = contestant(name, case)
                finding = judge(answer) if family == "tobit" else getattr(judge, name)(answer)
                verdict = mark(case, answer, finding, must_name_cause=contestant is ours)
                yield contestant, name, verdict, finding.error

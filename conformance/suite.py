"""Audit the cases that Hypothesis draws, and count the verdicts."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from random import Random

import numpy as np
from hypothesis import HealthCheck, Phase, given, seed, settings

import pyrobcens as rc
from conformance.existence import has_no_estimate
from conformance.strategies import STRATEGIES
from pyrobcens.auditing import Verdict

NO_ESTIMATE = "no estimate exists"
FAILED = "failed"
# Below these shares of all cases, the suite would be passing by discarding. R cannot be expected
# to reach our optimum where it merely samples, so those estimators have no least agreement.
LEAST_COMPARED = 0.85
LEAST_AGREEING = {"lav": 0.5, "lts": 0.2, "lms": 0.0, "clad": 0.1, "s": 0.6, "mm": 0.6}
LEAST_AGREEING_ELSEWHERE = 0.8

_DRAWING = settings(
    database=None, deadline=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck)
)
# The same cases on every run.
CI = settings(_DRAWING, derandomize=True)
# Other cases for each seed.
DEEP = settings(_DRAWING, derandomize=False)


@dataclass
class Tally:
    """What became of one estimator's cases."""

    estimator: str
    outcomes: Counter = field(default_factory=Counter)
    references: list[str] = field(default_factory=list)
    largest_difference: float = 0.0
    largest_share_of_tolerance: float = 0.0
    failures: list[str] = field(default_factory=list)

    def audit(self, case):
        """Fit and audit one case. Raises AssertionError if it differs from R."""
        try:
            fit = case.fit()
        except rc.NoEstimateError as refusal:
            verified = has_no_estimate(case)
            # A search can fail to find Powell's optimum, so for clad a miss disproves nothing.
            if not verified and case.estimator != "clad":
                raise AssertionError(f"an estimate exists, yet: {refusal}") from None
            self.outcomes[NO_ESTIMATE if verified else str(Verdict.UNCONFIRMED)] += 1
            return
        assert np.isfinite(fit.params).all() or has_no_estimate(case), "no rows are separated"
        report = rc.audit(fit, timeout=120)
        assert report.verdict != Verdict.DIFFERS, report
        self.outcomes[str(report.verdict)] += 1
        if report.reference and report.reference.title not in self.references:
            self.references.append(report.reference.title)
        for check in report.checks:
            if check.verdict == Verdict.AGREES:
                self.largest_difference = max(self.largest_difference, check.difference)
                share = check.difference / check.tolerance
                self.largest_share_of_tolerance = max(self.largest_share_of_tolerance, share)

    def assert_enough_compared(self):
        cases = self.outcomes.total()
        compared = sum(self.outcomes[verdict] for verdict in Verdict if verdict.passes)
        least = LEAST_AGREEING.get(self.estimator, LEAST_AGREEING_ELSEWHERE)
        assert compared >= LEAST_COMPARED * cases > 0, f"too few compared: {self.outcomes}"
        assert self.outcomes[Verdict.AGREES] >= least * cases, f"too few agree: {self.outcomes}"


@cache
def draw_cases(estimator, count, start=None):
    """`count` distinct cases: those of CI or, given the seed `start`, those of a deep run."""
    cases = {}

    @settings(CI if start is None else DEEP, max_examples=max(2 * count, 300))
    @given(STRATEGIES[estimator])
    def draw(case):
        cases[repr(case)] = case

    (draw if start is None else seed(start)(draw))()
    # Hypothesis draws runs of near copies, so a sample of many is more varied than the first few.
    return Random(start or 0).sample(list(cases.values()), count)


def run(estimator):
    """Raise at the first case that differs from R, or if too few were compared."""
    tally = Tally(estimator)
    for case in draw_cases(estimator, 100):
        try:
            tally.audit(case)
        except Exception as error:
            error.add_note(f"To repeat it, with the names in conformance.cases: {case!r}.fit()")
            raise
    tally.assert_enough_compared()
    return tally


def run_deep(estimator, count, start):
    """Audit many cases, and record the failures without stopping."""
    tally = Tally(estimator)
    for case in draw_cases(estimator, count, start):
        try:
            tally.audit(case)
        except Exception as error:
            tally.outcomes[FAILED] += 1
            tally.failures.append(f"{case!r}\n{type(error).__name__}: {error}")
    return tally

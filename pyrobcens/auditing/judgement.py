"""Run R, and decide what a difference from it means.

R first fits on its own. If that does not agree with us it fits again on rescaled data. If the two
still differ, R evaluates the objective at both answers. Only if ours is no worse is R restarted
from our answer, and everything is then compared with the fit that it settles on.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from pyrobcens.auditing.comparison import Comparison, Row, Verdict
from pyrobcens.auditing.reference import Answer, Reference
from reference_r.bridge import R, RError

_REPORTED = "objective as reported"
_REACHED = "objective at each answer"


@dataclass(frozen=True)
class Run:
    """One fit in R: its code, and its answer or its error."""

    code: str
    answer: Answer
    warnings: tuple[str, ...]
    error: str = ""

    @property
    def has_estimates(self) -> bool:
        return "coef" in self.answer and bool(np.isfinite(self.answer["coef"]).all())

    @property
    def failure(self) -> str:
        """How R itself showed that it failed, if it did."""
        if self.error:
            return f"stopped with the error {self.error.strip()!r}"
        if not self.has_estimates:
            return "gave missing coefficients"
        return "" if self.answer["converged"][0] else "did not converge"

    @property
    def objective(self) -> float:
        """The objective at R's answer, which is infinite if there is none."""
        value = float(self.answer.get("objective", [np.nan])[0])
        return np.inf if np.isnan(value) else value


@dataclass(frozen=True)
class Findings:
    """`confirmed` says that R has really supported our answer, not merely failed to refute it."""

    verdict: Verdict
    rows: list[Row]
    confirmed: bool
    notes: list[str]
    runs: list[Run]


@dataclass
class Judge:
    """The audit of one fit."""

    reference: Reference
    timeout: float | None
    runs: list[Run] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def findings(self) -> Findings:
        run = self._fit_alone()
        if not run.failure and _all_agree(rows := self._compare(run)):
            return self._conclude(Verdict.AGREES, rows)
        if run.failure:
            self.notes.append(f"R {run.failure}.")
        if self.reference.objective is None or not run.has_estimates:
            if not run.failure:
                return self._conclude(Verdict.AGREES, rows)
            return self._restart(Verdict.R_FAILED, [])

        comparison = Comparison(self.reference, run.answer)
        reached = comparison.objective_row(_REACHED, self._objective(run), run.objective)
        tie = reached.verdict == Verdict.AGREES
        if not tie and not reached.ours < reached.r:
            self.notes.append("R's answer has a better objective than ours.")
            return self._conclude(Verdict.DIFFERS, self._compare(run))
        if run.failure:
            verdict = Verdict.R_FAILED
        elif not tie:
            verdict = Verdict.R_WORSE
        elif not self.reference.may_tie:
            self.notes.append("R reached our objective, but not to the accuracy of our estimates.")
            verdict = Verdict.R_FAILED
        elif comparison.same_coefficients():
            return self._conclude(Verdict.AGREES, rows)
        else:
            verdict = Verdict.EQUALLY_GOOD
        return self._restart(verdict, [replace(reached, verdict=verdict)], run)

    def _fit_alone(self) -> Run:
        """R's own fit: on the data as given unless rescaling helps it."""
        plain = self._run(f"{self.reference.fit}(d, o)")
        if self._settles(plain):
            return plain
        rescaled = self._run(f"rescaled({self.reference.fit}, d, o)")
        if self._settles(rescaled) or (plain.failure and not rescaled.failure):
            self.notes.append(
                f"On the data as given R {plain.failure or 'gave another answer'}, so it was run "
                "again on centred and rescaled data, and its answer was converted back."
            )
            return rescaled
        return plain

    def _restart(self, verdict: Verdict, rows: list[Row], alone: Run | None = None) -> Findings:
        """Check that our answer is an optimum, and that all that follows from it is right."""
        run = None
        if self.reference.restart:
            run = self._run(f"rescaled({self.reference.restart}, d, o, ours)")
        if run and not run.failure:
            self.notes.append("R was then started from our answer, and the table shows that fit.")
            checked = [row for row in self._compare(run) if row.quantity != _REACHED]
            return self._conclude(verdict, checked + rows)
        reason = f"started from our answer, R {run.failure}" if run else "R has another answer"
        rows = [Row.unchecked("estimates", reason), *rows]
        if alone:
            rows += self._reported(alone)
        # A tie in a smooth objective is too blunt to stand for the estimates.
        decisive = any(row.difference > row.tolerance for row in rows)
        sharp = self.reference.may_tie or self.reference.exact or decisive
        return self._conclude(verdict, rows, confirmed=alone is not None and sharp)

    def _conclude(self, verdict: Verdict, rows: list[Row], confirmed: bool = True) -> Findings:
        if any(row.verdict == Verdict.DIFFERS for row in rows):
            verdict = Verdict.DIFFERS
        rows = rows + [Row.unchecked(*item) for item in self.reference.unchecked.items()]
        return Findings(verdict, rows, confirmed, self.notes, self.runs)

    def _settles(self, run: Run) -> bool:
        return not run.failure and _all_agree(self._compare(run))

    def _compare(self, run: Run) -> list[Row]:
        comparison = Comparison(self.reference, run.answer)
        if self.reference.objective is None:
            return comparison.rows()
        reached = comparison.objective_row(_REACHED, self._objective(run), run.objective)
        return [*comparison.rows(), *self._reported(run), reached]

    def _reported(self, run: Run) -> list[Row]:
        """The objective that the fit states, against R's evaluation at the fit's coefficients."""
        if "objective" not in self.reference.ours:
            return []
        comparison = Comparison(self.reference, run.answer)
        stated = self.reference.ours["objective"]
        return [comparison.objective_row(_REPORTED, stated, self._objective(run))]

    @staticmethod
    def _objective(run: Run) -> float:
        """The objective at our answer, as R evaluates it."""
        return float(run.answer["our_objective"][0])

    def _run(self, fit: str) -> Run:
        reference = self.reference
        code = f"assessed({fit}, {reference.objective or 'NULL'}, d, o, ours)"
        values = {"d": reference.data, "o": reference.options, "ours": reference.ours}
        try:
            reply = R.run(code, values, timeout=self.timeout)
            run = Run(code, reply.value, reply.warnings)
        except RError as error:
            run = Run(code, {}, error.warnings, str(error))
        self.runs.append(run)
        return run


def _all_agree(rows: list[Row]) -> bool:
    return all(row.verdict == Verdict.AGREES for row in rows)

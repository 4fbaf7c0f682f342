"""Run R, and decide what a difference from it means.

R first fits on its own. If that does not agree with us it fits again on rescaled data. If the two
still differ, R evaluates the objective at both answers. Only if ours is no worse is R restarted
from our answer, and everything is then compared with the fit that it settles on.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from pyrobcens.auditing.comparison import AnswerComparison, Row, Verdict
from pyrobcens.auditing.reference import Answer, Reference
from pyrobcens.errors import RUnavailableError
from reference_r.bridge import R, RError, RProcessError
from reference_r.environment import INSTALL_COMMAND

_REPORTED = "objective as reported"
_REACHED = "objective at each answer"


@dataclass(frozen=True)
class Run:
    """One fit in R: its code, and its answer or its error."""

    code: str
    answer: Answer
    error: str = ""
    warnings: tuple[str, ...] = ()
    lost: bool = False  # whether it cost the R process

    @property
    def has_estimates(self) -> bool:
        return "coef" in self.answer and bool(np.isfinite(self.answer["coef"]).all())

    @property
    def failure(self) -> str:
        """How R itself showed that it failed, if it did."""
        if self.error:
            return self.error
        if not self.has_estimates:
            return "gave missing coefficients"
        return "" if self.answer["converged"][0] else "did not converge"

    @property
    def objective(self) -> float:
        """The objective at R's answer, which is infinite if there is none."""
        value = float(self.answer.get("objective", [np.nan])[0])
        return np.inf if np.isnan(value) else value

    @property
    def our_objective(self) -> float:
        return float(self.answer["our_objective"][0])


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
        if self._settles(run):
            return self._conclude(Verdict.AGREES, self._compare(run))
        if run.failure:
            self.notes.append(f"On its own R {run.failure}.")
        if not run.has_estimates or (run.failure and self.reference.objective is None):
            return self._restart(Verdict.R_FAILED, None)
        verdict = self._explanation(run)
        if verdict is None:
            return self._conclude(Verdict.AGREES, self._compare(run))
        return self._restart(verdict, run if self.reference.objective else None)

    def _explanation(self, run: Run) -> Verdict | None:
        """What the objective shows about a difference. None leaves the rows to speak."""
        same = AnswerComparison(self.reference, run.answer).same_coefficients()
        if self.reference.objective is None:
            if same or not self.reference.may_tie:
                return None
            self.notes.append(
                "These estimating equations can have several roots, and no objective ranks them. "
                f"On its own R reached another, with coefficients {run.answer['coef'].tolist()}."
            )
            return Verdict.EQUALLY_GOOD
        reached = self._reached(run)
        tie = reached.verdict == Verdict.AGREES
        if not tie and not reached.ours < reached.r:
            self.notes.append("R's answer has a better objective than ours.")
            return None
        if run.failure:
            return Verdict.R_FAILED
        if not tie:
            return Verdict.R_WORSE
        if self.reference.may_tie:
            return None if same else Verdict.EQUALLY_GOOD
        self.notes.append("R reached our objective, but not all of our digits.")
        return Verdict.R_FAILED

    def _fit_alone(self) -> Run:
        """R's own fit: on the data as given unless rescaling helps it."""
        plain = self._run(f"{self.reference.fit}(d, o)", fragile=True)
        if self._settles(plain) or plain.lost:
            return plain
        rescaled = self._run(f"rescaled({self.reference.fit}, d, o)", fragile=True)
        if self._settles(rescaled) or (plain.failure and not rescaled.failure):
            self.notes.append(
                f"On the data as given R {plain.failure or 'gave another answer'}, so it was run "
                "again on centred and rescaled data, and its answer was converted back."
            )
            return rescaled
        return plain

    def _restart(self, verdict: Verdict, alone: Run | None) -> Findings:
        """Check that our answer is an optimum, and that all that follows from it is right."""
        proof = [replace(self._reached(alone), verdict=verdict)] if alone else []
        if self.reference.restart:
            run = self._run(f"rescaled({self.reference.restart}, d, o, ours)")
            if not run.failure:
                self.notes.append("R was then started from our answer; the table shows that fit.")
                rows = [
                    row for row in self._compare(run) if not (proof and row.quantity == _REACHED)
                ]
                return self._conclude(verdict, rows + proof)
            self.notes.append(f"Started from our answer, R {run.failure}.")
        if alone is None:
            return self._conclude(
                verdict, [Row.unchecked("estimates", "R could not confirm them.")], False
            )

        rows = [
            replace(row, verdict=verdict)
            if row.quantity.startswith("coefficient") and row.verdict == Verdict.DIFFERS
            else Row.unchecked(row.quantity, "R's value belongs to another fit.", row.ours)
            for row in AnswerComparison(self.reference, alone.answer).rows()
            if row.verdict != Verdict.AGREES
        ]
        # A tie in a smooth objective is too blunt to vouch for the estimates.
        confirmed = self.reference.may_tie or proof[0].difference > proof[0].tolerance
        return self._conclude(verdict, rows + self._reported(alone) + proof, confirmed)

    def _conclude(self, verdict: Verdict, rows: list[Row], confirmed: bool = True) -> Findings:
        if any(row.verdict == Verdict.DIFFERS for row in rows):
            verdict = Verdict.DIFFERS
        rows = rows + [Row.unchecked(*item) for item in self.reference.unchecked.items()]
        return Findings(verdict, rows, confirmed, self.notes, self.runs)

    def _settles(self, run: Run) -> bool:
        """Whether this run agrees with us in everything."""
        if run.failure or not AnswerComparison(self.reference, run.answer).agrees():
            return False
        return all(row.verdict == Verdict.AGREES for row in self._objectives(run))

    def _compare(self, run: Run) -> list[Row]:
        return AnswerComparison(self.reference, run.answer).rows() + self._objectives(run)

    def _objectives(self, run: Run) -> list[Row]:
        return [*self._reported(run), self._reached(run)] if self.reference.objective else []

    def _reached(self, run: Run) -> Row:
        """The objective at our answer against that at R's, both evaluated in R."""
        comparison = AnswerComparison(self.reference, run.answer)
        return comparison.objective_row(_REACHED, run.our_objective, run.objective)

    def _reported(self, run: Run) -> list[Row]:
        """The objective that the fit states, against R's evaluation at the fit's coefficients."""
        if "objective" not in self.reference.ours:
            return []
        comparison, stated = (
            AnswerComparison(self.reference, run.answer),
            self.reference.ours["objective"],
        )
        return [comparison.objective_row(_REPORTED, stated, run.our_objective)]

    def _run(self, fit: str, *, fragile: bool = False) -> Run:
        reference = self.reference
        code = f"assessed({fit}, {reference.objective or 'NULL'}, d, o, ours)"
        values = {"d": reference.data, "o": reference.options, "ours": reference.ours}
        limit = reference.hangs_after if fragile else None
        impatient = limit is not None and (self.timeout is None or limit < self.timeout)
        try:
            reply = R.run(code, values, timeout=limit if impatient else self.timeout)
            run = Run(code, reply.value, warnings=reply.warnings)
        except RError as error:
            if "there is no package called" in str(error):
                raise RUnavailableError(
                    f"In your R, {error}. Install it there, or run `{INSTALL_COMMAND}`."
                ) from None
            run = Run(code, {}, f"stopped with the error {str(error).strip()!r}", error.warnings)
        except RProcessError:
            if not impatient:
                raise
            run = Run(code, {}, error=f"crashed, or gave no answer in {limit:g} s", lost=True)
        self.runs.append(run)
        return run

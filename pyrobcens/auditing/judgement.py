"""Decide what a difference from R means.

R first fits on its own. If that does not agree with us it fits again on rescaled data. If the two
still differ, R evaluates the objective at both answers. Only if ours is no worse is R restarted
from our answer, where it must stay and reproduce everything else that we report.
"""

from dataclasses import dataclass, field, replace

from pyrobcens.auditing.comparison import AnswerComparison
from pyrobcens.auditing.reference import Reference
from pyrobcens.auditing.runs import Run, run_in_r
from pyrobcens.auditing.verdicts import Check, Verdict

_REPORTED = "objective as reported"
_REACHED = "objective at each answer"


@dataclass
class Judge:
    """The audit of one fit. It keeps R's runs, and notes on how the verdict was reached."""

    reference: Reference
    timeout: float | None
    runs: list[Run] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def decide(self) -> tuple[Verdict, list[Check]]:
        """The verdict on the fit, which is never better than that on any of its quantities."""
        own = self._fit_alone()
        if own.failure:
            self.notes.append(f"On its own R {own.failure}.")
        verdict = None if self._settles(own) else self._explanation(own)
        checks = self._checks(own) if verdict is None else self._restart(own, verdict)
        found = {check.verdict for check in checks}
        worst = [bad for bad in (Verdict.DIFFERS, Verdict.UNCONFIRMED) if bad in found]
        checks += [Check(name, note=reason) for name, reason in self.reference.unchecked.items()]
        return worst[0] if worst else verdict or Verdict.AGREES, checks

    def _fit_alone(self) -> Run:
        """R's own fit: on the data as given unless rescaling helps it."""
        plain = self._run(f"{self.reference.fit}(d, o)")
        if self._settles(plain) or plain.ended_r:
            return plain
        rescaled = self._run(f"{self.reference.rescaling}({self.reference.fit}, d, o)")
        cured = plain.failure and not rescaled.failure
        better = self._beats_ours(rescaled) and rescaled.objective < plain.objective
        if self._settles(rescaled) or cured or (better and "refused" not in rescaled.answer):
            self.notes.append(
                f"On the data as given R {plain.failure or 'gave another answer'}, so it was run "
                "again on centred and rescaled data, and its answer was converted back."
            )
            return rescaled
        return plain

    def _explanation(self, own: Run) -> Verdict | None:
        """The verdict that a restart can confirm. None leaves the differences to speak."""
        if self.reference.objective is None:
            return self._explanation_among_roots(own)
        if not own.has_estimates:
            return Verdict.R_FAILED
        if self._beats_ours(own):
            self.notes.append("R's answer has a better objective than ours.")
            self.notes += own.answer.get("refused", [])
            return Verdict.PASSED_OVER if "refused" in own.answer else None
        if own.failure:
            return Verdict.R_FAILED
        if self._reached(own).verdict != Verdict.AGREES:
            return Verdict.R_WORSE
        comparison = self._comparison(own)
        if not self.reference.may_tie:
            if comparison.far_apart():
                return Verdict.EQUALLY_GOOD
            self.notes.append("R reached our objective, but not all of our digits.")
            return Verdict.R_FAILED
        if not comparison.agrees_on("coef", "initial_coef"):
            return Verdict.EQUALLY_GOOD
        self.notes += own.answer.get("doubt", [])
        return Verdict.EQUALLY_GOOD if "doubt" in own.answer else None

    def _explanation_among_roots(self, own: Run) -> Verdict | None:
        """Without an objective, the estimate is the root that R's iteration reaches."""
        if own.failure:
            # A restart would show that ours is a root, but not that it is that one.
            return Verdict.UNCONFIRMED if self.reference.several_roots else Verdict.R_FAILED
        comparison = self._comparison(own)
        if self.reference.restart is None:
            return None
        if comparison.agrees_on("coef"):
            # Reweighting only approaches an exact fit, and can stop just short of it.
            return Verdict.R_FAILED if self.reference.exact else None
        tie = comparison.agrees_on("scale", "rho")
        return Verdict.EQUALLY_GOOD if tie else Verdict.ANOTHER_ROOT

    def _restart(self, own: Run, verdict: Verdict) -> list[Check]:
        """Check that our answer is a solution, and that all that follows from it is right."""
        ranked = self.reference.objective and own.has_estimates
        proof = [replace(self._reached(own), verdict=verdict)] if ranked else []
        if self.reference.restart:
            call = f"{self.reference.rescaling}({self.reference.restart}, d, o, ours)"
            run = self._run(call, restarted=True)
            if not run.failure:
                self.notes.append(
                    "R was then started from our answer. The column 'restart' shows that fit, and "
                    "the column 'R' its own."
                )
                checks = self._comparison(run).as_restart_of(self._comparison(own), verdict)
                return checks + self._reported(run) + proof
            self.notes.append(f"Started from our answer, R {run.failure}.")
        reason = "R did not confirm it from our answer."
        checks = [
            check
            if check.verdict == Verdict.AGREES and not own.failure
            else replace(check, verdict=Verdict.UNCONFIRMED, note=reason)
            for check in self._comparison(own).checks()
        ]
        return checks + (self._reported(own) if own.answer else []) + proof

    def _settles(self, run: Run) -> bool:
        """Whether this run agrees with us in everything."""
        return not run.failure and all(c.verdict == Verdict.AGREES for c in self._checks(run))

    def _beats_ours(self, run: Run) -> bool:
        if not (self.reference.objective and run.has_estimates):
            return False
        reached = self._reached(run)
        return reached.verdict != Verdict.AGREES and not reached.ours < reached.r

    def _comparison(self, run: Run) -> AnswerComparison:
        return (self.reference.comparison or AnswerComparison)(self.reference, run.answer)

    def _checks(self, run: Run) -> list[Check]:
        objectives = [*self._reported(run), self._reached(run)] if self.reference.objective else []
        return self._comparison(run).checks() + objectives

    def _reached(self, run: Run) -> Check:
        """The objective at our answer against that at R's, both evaluated in R."""
        return self._comparison(run).objective_check(_REACHED, run.our_objective, run.objective)

    def _reported(self, run: Run) -> list[Check]:
        """The objective that the fit states, against R's evaluation at the fit's coefficients."""
        if (stated := self.reference.ours.get("objective")) is None:
            return []
        return [self._comparison(run).objective_check(_REPORTED, stated, run.our_objective)]

    def _run(self, call: str, *, restarted: bool = False) -> Run:
        self.runs.append(run_in_r(self.reference, call, self.timeout, restarted=restarted))
        return self.runs[-1]

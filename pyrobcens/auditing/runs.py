"""One fit in R, and what became of it."""

from dataclasses import dataclass

import numpy as np

from pyrobcens.auditing.reference import Answer, Reference
from pyrobcens.errors import RUnavailableError
from reference_r.bridge import R, RError, RProcessError
from reference_r.environment import INSTALL_COMMAND


@dataclass(frozen=True)
class Run:
    """The code of a fit in R, and its answer or its error."""

    code: str
    restarted: bool  # whether R was given our answer to start from
    answer: Answer
    error: str = ""
    warnings: tuple[str, ...] = ()
    ended_r: bool = False

    @property
    def has_estimates(self) -> bool:
        return "coef" in self.answer and not np.isnan(self.answer["coef"]).any()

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


def run_in_r(
    reference: Reference, call: str, timeout: float | None, *, restarted: bool = False
) -> Run:
    """Evaluate `call`, such as ``fit_lm(d, o)``, and assess its answer."""
    refusal = f", {reference.refusal}" if reference.refusal else ""
    code = f"assessed({call}, {reference.objective or 'NULL'}, d, o, ours{refusal})"
    if reference.within:
        code = f"{reference.within}(function(d) {code}, d, o)"
    values = {"d": reference.data, "o": reference.options, "ours": reference.ours}
    limit = None if restarted else reference.hangs_after
    may_hang = limit is not None and (timeout is None or limit < timeout)
    try:
        reply = R.run(code, values, timeout=limit if may_hang else timeout)
    except RError as error:
        if "there is no package called" in str(error):
            raise RUnavailableError(
                f"In your R, {error}. Install it there, or run `{INSTALL_COMMAND}`."
            ) from None
        message = f"stopped with the error {str(error).strip()!r}"
        return Run(code, restarted, {}, message, error.warnings)
    except RProcessError:
        if not may_hang:
            raise
        return Run(code, restarted, {}, f"crashed, or gave no answer in {limit:g} s", ended_r=True)
    return Run(code, restarted, reply.value, warnings=reply.warnings)

"""What an audit can find, for one quantity and for a whole fit."""

from dataclasses import dataclass
from enum import StrEnum
from math import nan


class Verdict(StrEnum):
    """The first four pass, and the last is a failure. The others say why nothing was shown."""

    AGREES = "agrees"
    EQUALLY_GOOD = "equally good"
    R_WORSE = "R found a worse optimum"
    R_FAILED = "R failed"
    NO_REFERENCE = "no reference"
    UNCONFIRMED = "not confirmed"
    ANOTHER_ROOT = "another root"
    PASSED_OVER = "passed over"
    DIFFERS = "differs"

    @property
    def passes(self) -> bool:
        """Whether R has supported the fit, and not merely failed to refute it."""
        return self in (Verdict.AGREES, Verdict.EQUALLY_GOOD, Verdict.R_WORSE, Verdict.R_FAILED)


@dataclass(frozen=True)
class Check:
    """One quantity: our value, that of R's own fit, and that of R when started from our answer.

    Each difference is from our value, and relative in the sense that its tolerance states.
    """

    quantity: str
    ours: float = nan
    r: float = nan
    difference: float = nan
    tolerance: float = nan
    verdict: Verdict = Verdict.NO_REFERENCE
    note: str = ""
    restart: float = nan
    restart_difference: float = nan

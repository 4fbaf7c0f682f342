"""Set our answer beside one of R's, a row for each quantity."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np

from pyrobcens.auditing.reference import ERROR_KEYS, Answer, Reference
from pyrobcens.auditing.tolerances import LARGEST_ALLOWANCE, ROUNDING_ERRORS, TOLERANCES
from pyrobcens.core.arrays import Floats


class Verdict(StrEnum):
    """What an audit found, for one quantity or for the whole fit."""

    AGREES = "agrees"
    EQUALLY_GOOD = "equally good"
    R_WORSE = "R found a worse optimum"
    R_FAILED = "R failed"
    NO_REFERENCE = "no reference"
    DIFFERS = "differs"


@dataclass(frozen=True)
class Row:
    """One quantity. `difference` is relative, in the sense that its tolerance states."""

    quantity: str
    ours: float
    r: float
    difference: float
    tolerance: float
    verdict: Verdict
    note: str = ""

    @classmethod
    def unchecked(cls, quantity: str, reason: str, ours: float = np.nan) -> "Row":
        return cls(quantity, ours, np.nan, np.nan, np.nan, Verdict.NO_REFERENCE, reason)


# Each key of an answer: its label and its tolerance. "{}" makes a row for each coefficient; any
# other array is shown by its worst entry.
QUANTITIES = {
    "coef": ("coefficient: {}", "coefficient"),
    "scale": ("scale", "scale"),
    "scale_coef": ("log scale: {}", "coefficient"),
    "se": ("standard error: {}", "standard error"),
    "scale_se": ("standard error of log scale: {}", "standard error"),
    "cov": ("covariance (worst entry)", "covariance"),
    "p": ("p-value (worst)", "fraction"),
    "loglik": ("log-likelihood", "log-likelihood"),
    "initial_coef": ("initial fit's coefficient (worst)", "coefficient"),
    "initial_scale": ("initial fit's scale", "scale"),
    "weights": ("robustness weight (worst)", "fraction"),
    "rho": ("sum of rho", "scale"),
    "rsquared": ("R2", "fraction"),
}


@dataclass(frozen=True, eq=False)
class AnswerComparison:
    """Our answer against `theirs`. Every yardstick comes from the data or from R, not from us."""

    reference: Reference
    theirs: Answer

    def rows(self) -> list[Row]:
        keys = [key for key in QUANTITIES if key in self.reference.ours]
        if self._doubted():
            others = [row for key in keys if key not in ERROR_KEYS for row in self._rows(key)]
            return [*others, Row.unchecked("standard errors", self.theirs["doubt"][0])]
        return [row for key in keys for row in self._rows(key)]

    def agrees(self) -> bool:
        """Whether R gave every quantity that it can be relied on for, and none differs."""
        keys = self.reference.ours.keys() & QUANTITIES.keys()
        return self._agree_on(keys - set(ERROR_KEYS) if self._doubted() else keys)

    def same_coefficients(self) -> bool:
        return self._agree_on(self.reference.ours.keys() & {"coef", "initial_coef"})

    def objective_row(self, quantity: str, ours: float, theirs: float) -> Row:
        if "loglik" in self.reference.ours:
            unit = max(abs(theirs), self._observations)
        elif self.reference.exact:
            unit = self._spread ** self.reference.options.get("power", 1)
        else:
            unit = abs(theirs)
        with np.errstate(all="ignore"):
            difference = np.abs(np.float64(ours) - theirs) / unit if ours != theirs else 0.0
        return self._row(quantity, ours, theirs, difference, "objective")

    def _agree_on(self, keys: Iterable[str]) -> bool:
        return all(row.verdict == Verdict.AGREES for key in keys for row in self._rows(key))

    def _doubted(self) -> bool:
        """Whether the standard errors differ, and R says that its own are arbitrary."""
        return "doubt" in self.theirs and not self._agree_on(
            self.reference.ours.keys() & ERROR_KEYS
        )

    def _rows(self, key: str) -> Iterator[Row]:
        label, kind = QUANTITIES[key]
        ours = np.atleast_1d(self.reference.ours[key])
        theirs = self.theirs.get(key)
        if theirs is None or not np.isfinite(theirs).all():
            yield Row.unchecked(label.replace(": {}", ""), "R gave no value.")
            return
        with np.errstate(all="ignore"):
            difference = np.where(ours == theirs, 0.0, self._difference(key, kind, ours, theirs))
        if "{}" in label:
            names = self.reference.scale_names if "scale" in key else self.reference.names
            for j, name in enumerate(names):
                yield self._row(label.format(name), ours[j], theirs[j], difference[j], kind)
        else:
            j = int(np.argmax(difference))
            yield self._row(label, ours.flat[j], theirs.flat[j], difference.flat[j], kind)

    def _row(self, quantity: str, ours: float, theirs: float, difference: float, kind: str) -> Row:
        limit = TOLERANCES[kind].limit + self.allowance
        verdict = Verdict.AGREES if difference <= limit else Verdict.DIFFERS
        return Row(quantity, float(ours), float(theirs), float(difference), limit, verdict)

    def _difference(self, key: str, kind: str, ours: Floats, theirs: Floats) -> Floats:
        gap = np.abs(ours - theirs)
        match kind:
            case "coefficient":
                return gap / np.maximum(np.abs(theirs), self._errors(key))
            case "standard error":
                # In variances, because the root magnifies the rounding of one that is zero.
                return gap * np.abs(ours + theirs) / (2 * self._errors(key) ** 2)
            case "covariance":
                errors = np.append(self._errors(key), self.theirs["scale_se"])
                return gap / np.outer(errors, errors)
            case "log-likelihood":
                return gap / np.maximum(np.abs(theirs), self._observations)
            case "scale":
                if self.reference.exact:
                    return gap / self._spread
                return gap / np.abs(theirs) / np.max(self.theirs.get("scale_se", 1.0), initial=1.0)
        return gap

    def _errors(self, key: str) -> Floats:
        """R's standard errors; where it has none, about those of least squares."""
        if key.startswith("scale"):
            return self.theirs["scale_se"]
        simple = self._spread / np.linalg.norm(self.reference.data["X"], axis=0)
        errors = self.theirs.get("se")
        return simple if errors is None or self.reference.exact else np.fmax(errors, 1e-3 * simple)

    @cached_property
    def _observations(self) -> float:
        data = self.reference.data
        return float(data["w"].sum()) if "w" in data else len(data["X"])

    @cached_property
    def _spread(self) -> float:
        """The size of a residual in R's fit or, for an exact fit, the spread of the response."""
        data = self.reference.data
        if "spread" in self.theirs and not self.reference.exact:
            return float(self.theirs["spread"][0])
        distance = np.abs(data["y"] - np.median(data["y"]))
        return float(np.median(distance[distance > 0])) if distance.any() else 1.0

    @cached_property
    def allowance(self) -> float:
        """What rounding in the residuals adds to every tolerance."""
        data = self.reference.data
        size = np.abs(data["X"]) @ np.abs(self.theirs["coef"]) + np.abs(data.get("offset", 0.0))
        rounding = ROUNDING_ERRORS * np.finfo(float).eps * float(np.median(size))
        return min(float(rounding) / self._spread, LARGEST_ALLOWANCE) if self._spread > 0 else 0.0

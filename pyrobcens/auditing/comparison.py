"""Set our answer beside one of R's, with a check for each quantity."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pyrobcens.auditing.reference import (
    CORRECTED,
    COVARIANCE_KEYS,
    Answer,
    Reference,
    rounding_error,
)
from pyrobcens.auditing.tolerances import (
    DISTINCT_OPTIMA,
    LARGEST_ALLOWANCE,
    NEGLIGIBLE_ERROR,
    ROUNDING_REACH,
    SMALLEST_YARDSTICK,
    TOLERANCES,
)
from pyrobcens.auditing.verdicts import Check, Verdict
from pyrobcens.core.arrays import Bools, Floats

# Each key of an answer: its label and its tolerance. "{}" makes a check for each coefficient; any
# other array is shown by its worst entry.
QUANTITIES = {
    "coef": ("coefficient: {}", "coefficient"),
    "scale": ("scale", "scale"),
    "dispersion": ("dispersion", "scale"),
    "scale_coef": ("log scale: {}", "coefficient"),
    "further": ("{}", "coefficient"),
    "se": ("standard error: {}", "standard error"),
    "scale_se": ("standard error of log scale: {}", "standard error"),
    "further_se": ("standard error: {}", "standard error"),
    "cov": ("covariance (worst entry)", "covariance"),
    "p": ("p-value (worst)", "fraction"),
    "conf_low": ("lower 95% limit (worst)", "confidence limit"),
    "conf_high": ("upper 95% limit (worst)", "confidence limit"),
    "loglik": ("log-likelihood", "log-likelihood"),
    "far_loglik": ("log-likelihood, separated rows included", "log-likelihood"),
    "initial_coef": ("initial fit's coefficient (worst)", "coefficient"),
    "initial_scale": ("initial fit's scale", "scale"),
    "weights": ("robustness weight (worst)", "fraction"),
    "rho": ("sum of rho", "scale"),
    "intraclass": ("intraclass correlation", "fraction"),
    "rsquared": ("R2", "fraction"),
    "df": ("degrees of freedom (worst)", "degrees of freedom"),
}
QUANTITIES |= {
    CORRECTED + key: (f"corrected {QUANTITIES[key][0]}", QUANTITIES[key][1])
    for key in COVARIANCE_KEYS
}


@dataclass(frozen=True, eq=False)
class AnswerComparison:
    """Our answer against `theirs`. Every yardstick comes from the data or from R, not from us."""

    reference: Reference
    theirs: Answer

    def checks(self) -> list[Check]:
        return [check for key in self._keys for check in self._checks(key)]

    def agrees_on(self, *keys: str) -> bool:
        """Whether R gave each of these quantities that we report, and none differs."""
        checks = (check for key in keys if key in self._keys for check in self._checks(key))
        return all(check.verdict == Verdict.AGREES for check in checks)

    def far_apart(self) -> bool:
        """Whether the coefficients differ by more than an early stop could explain."""
        return bool(self._differences("coef").max() > DISTINCT_OPTIMA)

    def as_restart_of(self, own: "AnswerComparison", verdict: Verdict) -> list[Check]:
        """The checks of R's `own` fit, in which `verdict` explains what this restart confirms."""
        checks = []
        for key in self._keys:
            confirmed = self.agrees_on(key)
            worst = (own if confirmed and key in own.theirs else self)._worst(key)
            for first, again in zip(own._checks(key, worst), self._checks(key, worst), strict=True):
                explained = again.verdict == Verdict.AGREES != first.verdict
                merged = replace(again, restart=again.r, restart_difference=again.difference)
                merged = replace(merged, r=first.r, difference=first.difference)
                is_noise = abs(first.r - again.r) > abs(again.ours - again.r)
                if again.verdict == Verdict.DIFFERS and is_noise and own.agrees_on("coef"):
                    note = "At the same estimates, R's two fits differ more from each other."
                    merged = replace(merged, verdict=Verdict.UNCONFIRMED, note=note)
                checks.append(replace(merged, verdict=verdict) if explained else merged)
        return checks

    def objective_check(self, quantity: str, value: float, r_value: float) -> Check:
        if "loglik" in self.reference.ours:
            unit = max(abs(r_value), self._observations)
        elif self.reference.exact:
            unit = self._spread ** self.reference.options.get("power", 1)
        else:
            unit = abs(r_value)
        with np.errstate(all="ignore"):
            difference = np.abs(np.float64(value) - r_value) / unit if value != r_value else 0.0
        limit = TOLERANCES["objective"].limit + self._allowance
        return _check(quantity, value, r_value, difference, limit)

    @cached_property
    def _keys(self) -> list[str]:
        return [key for key in QUANTITIES if key in self.reference.ours]

    def _checks(self, key: str, entry: int | None = None) -> Iterator[Check]:
        label = QUANTITIES[key][0]
        if key in COVARIANCE_KEYS and self.reference.refitted:
            label = f"asymptotic {label}"
        (values, r_values), differences = self._values(key), self._differences(key)
        if "{}" in label:
            names = self.reference.scale_names if "scale" in key else self.reference.names
            names = self.reference.further_names if "further" in key else names
            labels = dict(enumerate(map(label.format, names)))
        else:
            labels = {self._worst(key) if entry is None else entry: label}
        limits = self._limits(key)
        for j, text in labels.items():
            check = _check(text, *(x.flat[j] for x in (values, r_values, differences, limits)))
            if key == _beside(key, "se") and self._only_rounding(key)[j]:
                check = replace(check, note="The fit gives none, and R's is only rounding error.")
            elif check.verdict == Verdict.DIFFERS and np.isnan(check.r):
                check = replace(check, verdict=Verdict.UNCONFIRMED, note="R gave no value.")
            elif check.verdict == Verdict.DIFFERS and self._doubted(key):
                check = replace(check, verdict=Verdict.UNCONFIRMED, note=self.theirs["doubt"][0])
            yield check

    def _doubted(self, key: str) -> bool:
        """Whether R says that its own value of this quantity cannot be relied on."""
        return key.removeprefix(CORRECTED) in COVARIANCE_KEYS and "doubt" in self.theirs

    def _limits(self, key: str) -> Floats:
        """Each entry's tolerance, with the allowance for rounding."""
        kind, (values, _) = QUANTITIES[key][1], self._values(key)
        allowances = np.full(values.shape, self._allowance)
        if kind in ("coefficient", "confidence limit") and key in self.theirs:
            reach = ROUNDING_REACH * self._yardsticks(key)
            allowances *= reach / np.fmax(np.abs(self.theirs[key]), reach)
        return TOLERANCES[kind].limit + np.nan_to_num(allowances)

    def _values(self, key: str) -> tuple[Floats, Floats]:
        """Our values and R's, which are NaN if it gave none."""
        values = np.atleast_1d(self.reference.ours[key])
        return values, self.theirs.get(key, np.full(values.shape, np.nan))

    def _worst(self, key: str) -> int:
        return int(np.argmax(self._differences(key) / self._limits(key)))

    def _differences(self, key: str) -> Floats:
        values, r_values = self._values(key)
        if key not in self.theirs:
            return r_values
        with np.errstate(all="ignore"):
            unit = self._unit(key, values, r_values)
            same = (values == r_values) | (np.isnan(values) & np.isnan(r_values))
            # With a variance of zero, the statistic is rounding error's to decide.
            if key == _beside(key, "p"):
                same |= self.theirs[_beside(key, "se")] == 0
            if key == _beside(key, "scale_se"):
                same |= np.isnan(values) & (r_values <= NEGLIGIBLE_ERROR / self._observations**0.5)
            elif key.removeprefix(CORRECTED) in COVARIANCE_KEYS and "further" not in key:
                void = np.pad(
                    self._only_rounding(key), (0, len(values) - len(self.reference.names))
                )
                same |= void if values.ndim == 1 else void | void[:, None]
            return np.where(same, 0.0, np.abs(values - r_values) / unit)

    def _only_rounding(self, key: str) -> Bools:
        """The coefficients for which we give no standard error, and R finds a variance of zero."""
        ours, theirs = self._values(_beside(key, "se"))
        missing = np.isnan(ours)
        if not (missing.any() and "coef" in self.theirs):
            return np.zeros(len(ours), bool)
        inverse = np.linalg.inv(np.linalg.qr(self.reference.data["X"], "r"))
        return missing & (
            theirs <= NEGLIGIBLE_ERROR * self._spread * np.linalg.norm(inverse, axis=1)
        )

    def _unit(self, key: str, values: Floats, r_values: Floats) -> Floats | float:
        """What a difference is relative to: see `TOLERANCES`."""
        match QUANTITIES[key][1]:
            case "coefficient":
                return np.maximum(np.abs(r_values), self._yardsticks(key))
            case "standard error":
                # In variances, because the root magnifies the rounding of one that is zero.
                return 2 * self._yardsticks(key) ** 2 / (np.abs(values) + r_values)
            case "covariance":
                yardsticks = np.append(self._yardsticks(key), self.theirs[_beside(key, "scale_se")])
                return np.outer(yardsticks, yardsticks)
            case "confidence limit":
                coef, yardsticks = self.theirs["coef"], self._yardsticks(key)
                reach = np.fmax(np.abs(r_values - coef), yardsticks) * self._rounding_of_se(key)
                return np.maximum(np.abs(coef), yardsticks) + reach
            case "degrees of freedom":
                return r_values
            case "log-likelihood":
                return np.maximum(np.abs(r_values), self._observations)
            case "scale" if self.reference.exact:
                return self._spread
            case "scale":
                return np.abs(r_values) * np.nanmax(self.theirs.get("scale_se", 1.0), initial=1.0)
        return self._rounding_of_se(key) if key == _beside(key, "p") else 1.0

    def _yardsticks(self, key: str) -> Floats:
        """R's standard errors; where it has none, about those of least squares."""
        for kind in (kind for kind in ("scale", "further") if kind in key):
            return self.theirs.get(_beside(key, f"{kind}_se"), np.ones(1))
        X = self.reference.data["X"]
        simple = self._spread / (lengths := np.linalg.norm(X, axis=0))
        if self.reference.exact:  # nearly collinear columns magnify its rounding
            return simple * np.linalg.norm(np.linalg.pinv(X / lengths), axis=1)
        if (se := _beside(key, "se")) not in self.theirs:
            return simple
        return np.fmax(self.theirs[se], SMALLEST_YARDSTICK * simple)

    def _rounding_of_se(self, key: str) -> Floats:
        """By what factor a standard error far below its yardstick is less precise than others."""
        return np.fmax((self._yardsticks(key) / self.theirs[_beside(key, "se")]) ** 2, 1.0)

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
        if distance.any():
            return float(np.median(distance[distance > 0]))
        return abs(float(data["y"][0])) or 1.0

    @cached_property
    def _allowance(self) -> float:
        """What rounding in the residuals adds to every tolerance."""
        data, coef = self.reference.data, self.theirs.get("coef")
        if coef is None or not self._spread > 0:
            return 0.0
        rounding = rounding_error(data["X"], coef, data.get("offset"))
        return min(rounding / self._spread, LARGEST_ALLOWANCE)


def _beside(key: str, other: str) -> str:
    """The key of the `other` figure from the same covariance, corrected or not, as `key`."""
    return CORRECTED + other if key.startswith(CORRECTED) else other


def _check(label: str, value: float, r_value: float, difference: float, limit: float) -> Check:
    verdict = Verdict.AGREES if difference <= limit else Verdict.DIFFERS
    return Check(label, float(value), float(r_value), float(difference), float(limit), verdict)

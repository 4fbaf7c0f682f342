"""The comparison of a robust covariance with R."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from pyrobcens.auditing.comparison import AnswerComparison
from pyrobcens.auditing.reference import NoReference, Reference
from pyrobcens.auditing.tolerances import LARGEST_ALLOWANCE, ROUNDING_ERRORS, TOLERANCES
from pyrobcens.auditing.verdicts import Check, Verdict
from pyrobcens.core.arrays import EPS, Floats
from pyrobcens.models.multivariate.results import CovarianceResults
from pyrobcens.search.mcd.factors import FACTOR_OFF_THE_CURVES, small_sample_factor

# Each key of an answer: its label and its tolerance. "{}" makes a check for each column.
_QUANTITIES = {
    "coef": ("location: {}", "coefficient"),
    "sd": ("scale: {}", "scale"),
    "scatter": ("covariance (worst entry)", "covariance"),
    "initial_coef": ("raw MCD's location (worst)", "coefficient"),
    "s": ("S-scale", "scale"),
    "distances": ("distance (worst)", "scale"),
    "row_p": ("p-value of a row (worst)", "fraction"),
}
# Up to so many rows, and three for each column, covMcd has small-sample factors of its own.
_TABULATED_ROWS = 20
_MM_NOTE = (
    "robustbase has no MM-estimate of covariance, so R iterates its equations from covMcd's "
    "answer. The objective is that of the MCD."
)


def reference(fit: CovarianceResults) -> Reference:
    if fit.hyperplanes:
        raise NoReference("Most rows lie in a hyperplane, where robustbase::covMcd stops.")
    estimate, variables, X = fit._estimate, fit._variables, fit._variables.written_out()
    (n, p), alpha, is_mm = X.shape, 1 - fit.options["breakdown"], fit.options["method"] == "mm"
    subset = np.zeros(n)
    subset[np.argsort(estimate.distances(X, estimate.raw))[: fit.h]] = 1.0
    counts = 1 if variables.counts is None else variables.counts.astype(np.intp)
    covariance = fit.covariance.to_numpy()
    ours = {
        "coef": fit.location.to_numpy(),
        "sd": np.sqrt(covariance.diagonal()),
        "scatter": covariance,
        "initial_coef": fit._location(estimate.raw),
        "s" if is_mm else "objective": fit.objective,
        "distances": fit.distances.to_numpy().repeat(counts),
        "row_p": fit.pvalues.to_numpy().repeat(counts),
    }
    options = {"alpha": alpha, "exact": False}
    options |= {name: fit.options[name] for name in ("efficiency", "small_sample")}
    factors = [small_sample_factor(n, p, alpha, reweighted=stage) for stage in (False, True)]
    is_tabulated = alpha == 0.5 and p > 1 and 2 * p <= n <= min(3 * p + 1, _TABULATED_ROWS)
    unchecked = {}
    if is_tabulated or FACTOR_OFF_THE_CURVES in factors:
        options["factors"] = factors
        unchecked["small-sample factors"] = (
            "With so few rows covMcd's are not the published curves, or are negative, so R is "
            "given ours."
        )
    return Reference(
        title="robustbase::covMcd",
        fit="fit_covmcd",
        restart="restart_covmcd",
        objective="objective_covmcd",
        rescaling="standardised_columns",
        comparison=ScatterComparison,
        may_tie=True,
        data={"X": X, "subset": subset},
        options=options,
        ours=ours,
        names=variables.names,
        notes=(_MM_NOTE,) * is_mm,
        unchecked=unchecked,
    )


class ScatterComparison(AnswerComparison):
    """Locations and covariances are measured in R's scales, and distances in no less than one."""

    def objective_check(self, quantity: str, value: float, r_value: float) -> Check:
        """A change of units shifts a log determinant, and can bring it near zero."""
        unit = max(abs(value), len(self.reference.names))
        limit = TOLERANCES["objective"].limit + self._allowance
        return _check(quantity, value, r_value, abs(value - r_value) / unit, limit)

    @cached_property
    def _keys(self) -> list[str]:
        return [key for key in _QUANTITIES if key in self.reference.ours]

    def _checks(self, key: str, entry: int | None = None) -> Iterator[Check]:
        label = _QUANTITIES[key][0]
        if "{}" in label:
            labels = dict(enumerate(map(label.format, self.reference.names)))
        else:
            labels = {self._worst(key) if entry is None else entry: label}
        figures = (*self._values(key), self._differences(key), self._limits(key))
        return (_check(text, *(x.flat[j] for x in figures)) for j, text in labels.items())

    def _limits(self, key: str) -> Floats:
        limit = TOLERANCES[_QUANTITIES[key][1]].limit + self._allowance
        return np.full(self._values(key)[0].shape, limit)

    def _differences(self, key: str) -> Floats:
        values, r_values = self._values(key)
        if key not in self.theirs:
            return r_values
        sd = self.theirs["sd"]
        units = {"scatter": np.outer(sd, sd), "distances": np.maximum(r_values, 1), "s": r_values}
        with np.errstate(all="ignore"):
            return np.abs(values - r_values) / (units | {"row_p": 1.0}).get(key, sd)

    @cached_property
    def _allowance(self) -> float:
        """The rounding error of the location and the scatter, which a thin scatter magnifies."""
        if "scatter" not in self.theirs:
            return 0.0
        sd = self.theirs["sd"]
        least = np.linalg.eigvalsh(self.theirs["scatter"] / np.outer(sd, sd))[0]
        shift = np.abs(self.theirs["coef"] / sd).max()
        rounding = ROUNDING_ERRORS * EPS * (shift * abs(least) ** 0.5 + 1) / max(least, EPS)
        return float(min(rounding, LARGEST_ALLOWANCE))


def _check(label: str, value: float, r_value: float, difference: float, limit: float) -> Check:
    verdict = Verdict.AGREES if difference <= limit else Verdict.DIFFERS
    return Check(label, float(value), float(r_value), float(difference), float(limit), verdict)

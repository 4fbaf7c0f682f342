"""All of a fit's parameters under the names that users type, and inference on functions of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import optimize, special

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.inference.covariance import Covariance
from pyrobcens.results.pivots import contour_limits
from pyrobcens.results.prediction import Estimates

if TYPE_CHECKING:
    from pyrobcens.results.base import Results

#: A quantity's values, at each row of changes in the parameters of the covariance.
Quantity = Callable[[Floats], Floats]

LOG_SIGMA = "log(sigma)"
# The normal scores between which a pivot's p-value is sought. Beyond, its quantiles lose digits.
_LEAST_SCORE, _MOST_SCORE = 1e-6, 7.0


def stacked(gradients: Sequence[Floats], width: int = 0) -> Floats:
    """The rows of some gradients, with their trailing zeros written out."""
    width = max(width, *(part.shape[1] for part in gradients))
    whole, start = np.zeros((sum(map(len, gradients)), width)), 0
    for part in gradients:
        whole[start : (start := start + len(part)), : part.shape[1]] = part
    return whole


def chained(outer: Floats, inner: Floats) -> Floats:
    """The chain rule, in which an unknown gradient matters only to what depends on it."""
    unknown = np.isnan(inner).any(axis=1)
    gradients = outer[:, ~unknown] @ inner[~unknown]
    gradients[outer[:, unknown].any(axis=1)] = np.nan
    return gradients


@dataclass(frozen=True)
class Parameters:
    """The coefficients, those of further equations, as in "selection: x", and the others.

    `terms` has the positions of each term's coefficients, and of each further equation's slopes.
    """

    fit: Results
    names: list[str]
    terms: dict[str, list[int]]
    values: Floats
    gradients: Floats
    equations: dict[str, slice]

    @classmethod
    def of(cls, fit: Results) -> Parameters:
        given, design = fit._named_parameters, fit.design
        names, terms, parts = list(design.names), design.encoder.terms, [given["location"]]
        places = {"location": slice(0, len(names))}
        for name, equation in fit._population.further.items():
            if name not in given:
                continue
            prefix, start = LOG_SIGMA if name == "scale" else name, len(names)
            own = {k: [start + j for j in js] for k, js in equation.encoder.terms.items()}
            terms |= {f"{prefix}: {term}": positions for term, positions in own.items()}
            slopes = [j for term, js in own.items() if term != "Intercept" for j in js]
            terms = dict.fromkeys((name, prefix), slopes) | terms
            names += [f"{prefix}: {column}" for column in equation.names]
            places[name] = slice(start, len(names))
            parts.append(given[name])
        others = {k: e for k, e in given.items() if k not in places and not k.startswith("_")}
        if (sigma := others.get("sigma")) and sigma.values[0] > 0:
            others[LOG_SIGMA] = Estimates(np.log(sigma.values), sigma.gradients / sigma.values)
        names += others
        parts += others.values()
        values = np.concatenate([part.values for part in parts])
        return cls(fit, names, terms, values, stacked([part.gradients for part in parts]), places)

    @property
    def covariance(self) -> Covariance:
        scale = self.fit._estimated_scale
        return scale.covariance if scale else self.fit.covariance

    def limiting(self, functions: Floats) -> Floats:
        """For linear `functions` of the parameters: 0 where finite, and otherwise their value."""
        limits = np.zeros(len(functions))
        for k, place in enumerate(self.equations.values()):
            limits = self.fit._at_limits(limits, functions[:, place], k)
        return limits

    def corrected(self, gradients: Floats) -> tuple[Floats, Covariance]:
        """What removes the bias of quantities in a scale formula, and the covariance for them."""
        p, has_formula = len(self.fit._coef), "scale" in self.equations
        if has_formula and gradients[:, p:].any() and (scale := self.fit._estimated_scale):
            return scale.bias_of(gradients), scale.formula_covariance
        return np.zeros(len(gradients)), self.covariance

    def has_pivot(self, gradients: Floats) -> Bools:
        """Which quantities depend on a common sigma whose small-sample distribution is known."""
        p = len(self.fit._coef)
        uses = np.nan_to_num(gradients[:, p:]).any(axis=1)
        if not uses.any() or "scale" in self.equations or not self.fit._estimated_scale:
            return np.zeros(len(gradients), bool)
        return np.asarray(uses & (np.size(np.asarray(self.covariance.conditioned)) == (p + 1) ** 2))

    def moved(self, changes: Floats) -> Floats:
        """The values, as columns, after each row of `changes`. Sigma's is a share of itself."""
        values = self.values[:, None] + np.nan_to_num(self.gradients) @ changes.T
        if self.names[-1] == LOG_SIGMA:
            values[-1] = self.values[-1] + np.log1p(changes @ self.gradients[-1])
        return values

    def limits(self, quantity: Quantity, gradient: Floats, alpha: float) -> Floats:
        """The interval of a quantity that `has_pivot`: see `pivots`."""
        scale, one, in_coef = self.fit._estimated_scale, np.ones((1, 1)), gradient[:-1]
        assert scale is not None
        direction = self.covariance.leading(len(in_coef)) @ in_coef
        path = _Path(quantity, direction / ((in_coef @ direction) or 1.0))
        with np.errstate(all="ignore"):
            on_scale = scale.regression(in_coef[None], one, alpha)
            on_scale = on_scale._replace(half_width=np.nan_to_num(on_scale.half_width))
            pivot = scale.pivot(one, alpha)
            return np.ravel(contour_limits(path, np.zeros(1), np.ones(1), pivot, on_scale, alpha))

    def p_value(self, quantity: Quantity, gradient: Floats, asymptotic: float) -> float:
        """The alpha at which the `limits` reach zero, or the `asymptotic` p if far out."""

        def margin(score: float) -> float:
            low, high = self.limits(quantity, gradient, 2 * special.ndtr(-score))
            return float(max(low, -high))

        if not margin(_MOST_SCORE) <= 0:
            return min(asymptotic, float(2 * special.ndtr(-_MOST_SCORE)))
        if margin(_LEAST_SCORE) <= 0:
            return 1.0
        return float(2 * special.ndtr(-optimize.brentq(margin, _LEAST_SCORE, _MOST_SCORE)))

    def row(
        self, value: float, gradient: Floats, quantity: Quantity, label: str, alpha: float
    ) -> pd.DataFrame:
        """A quantity with its error, test and interval."""
        gradients = gradient[None]
        shift, covariance = self.corrected(gradients)
        table = covariance.table(value + shift, gradients, [label], alpha)
        table = table.assign(estimate=value, statistic=table.statistic - shift / table.std_error)
        if self.has_pivot(gradients)[0] and table.p_value.notna().all():
            low, high = self.limits(quantity, gradient, alpha)
            p_value = self.p_value(quantity, gradient, table.p_value.iloc[0])
            table = table.assign(p_value=p_value, conf_low=low, conf_high=high)
        return table


@dataclass(frozen=True)
class _Path:
    """A quantity as a function of its change through the coefficients, and of ``sigma / s``."""

    quantity: Quantity
    direction: Floats

    def take(self, rows: slice) -> _Path:
        return self

    def values(self, eta: Floats, sigma: Floats) -> Floats:
        changes = np.column_stack([np.outer(eta, self.direction), np.ravel(sigma) - 1])
        return self.quantity(changes).reshape(eta.shape)

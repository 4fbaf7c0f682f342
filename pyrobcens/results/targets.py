"""Which quantity of a censored model is asked for, and under which limits."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.distributions import Family, Gaussian, Logistic
from pyrobcens.core.messages import between, in_rows, one_of
from pyrobcens.data.design import Design, censoring_of
from pyrobcens.data.newdata import EncodedRows
from pyrobcens.data.table import PerRow
from pyrobcens.errors import DataError, NoEstimateError
from pyrobcens.results import outcomes

Kind = Literal["latent", "linear", "observed", "uncensored", "probability", "quantile", "scale"]

_OUTCOMES: dict[str, type[outcomes.Outcome]] = {
    "latent": outcomes.Uncensored,
    "linear": outcomes.Outcome,
    "observed": outcomes.Observed,
    "uncensored": outcomes.Uncensored,
    "probability": outcomes.Probability,
    "quantile": outcomes.Quantile,
    "scale": outcomes.Scale,
}
_NEED_LIMITS = ("observed", "uncensored", "probability")
_MEDIAN = 0.5


def limit_options(
    design: Design, kind: str, left: PerRow, right: PerRow, *, fitted: bool
) -> dict[str, PerRow]:
    """The limits that this kind of prediction needs: those given, or else the fit's own."""
    if one_of("kind", kind, _OUTCOMES) not in _NEED_LIMITS:
        return {}
    censoring, options = censoring_of(design), {}
    for side, given, limit in (("left", left, censoring.left), ("right", right, censoring.right)):
        own = limit.values if fitted or isinstance(limit.values, float) else limit.column
        options[side] = own if given is None else given
        if options[side] is None:
            cause = "only the censored rows show theirs" if fitted else "it varied from row to row"
            raise DataError(
                f"kind={kind!r} depends on each row's {side} limit, and {cause}. Pass {side}= "
                f"(a number or one for each row, on the scale of {design.response!r}), or ask for "
                "kind='latent', which needs no limit."
            )
    return options


@dataclass(frozen=True)
class Target:
    """A kind of prediction with its limits, waiting for a linear predictor and a scale."""

    family: Family
    kind: str
    q: float
    left: Floats
    right: Floats

    @classmethod
    def of(
        cls, family: Family, kind: str, q: float | None, rows: EncodedRows, *, truncated: bool
    ) -> Target:
        if (kind == "quantile") != (q is not None):
            raise DataError("kind='quantile' and q= go together, as in kind='quantile', q=0.9.")
        left = rows.extra.get("left", np.array([-np.inf]))
        right = rows.extra.get("right", np.array([np.inf]))
        if (crossed := family.transform(left) >= family.transform(right)).any():
            raise DataError(
                f"The left limit is not below the right in {in_rows(rows.labels, crossed)}."
            )
        left, right = (v[:1] if len(v) and v.min() == v.max() else v for v in (left, right))
        # All that is observed of a truncated response lies between the limits.
        kind = "uncensored" if truncated and kind == "observed" else kind
        return cls(family, kind, _MEDIAN if q is None else between("q", q, 0, 1), left, right)

    @property
    def is_linear(self) -> bool:
        """Whether the prediction's change with the linear predictor is the same everywhere."""
        unbounded = self.kind in ("latent", "quantile") and not self.family.log
        return unbounded or self.kind in ("linear", "scale")

    @property
    def uses_scale(self) -> bool:
        is_centre = {"latent": not self.family.log, "quantile": self.q == _MEDIAN}.get(self.kind)
        return not (self.kind == "linear" or (is_centre and self.family.distribution.mean == 0))

    def __call__(self, eta: Floats, sigma: Floats) -> outcomes.Outcome:
        regular = np.isfinite(eta) & (sigma != 0)
        if self.kind == "scale" or regular.all():
            return self._outcome(eta, sigma)
        ordinary = self._outcome(np.where(regular, eta, 0.0), np.where(sigma == 0, 1.0, sigma))
        value, slope = self._limit(eta)
        return outcomes.Limiting(
            *(self.family, eta, sigma, self.left, self.right),
            regular=regular,
            ordinary=ordinary,
            limit_value=value,
            limit_slope=slope + 0 * value,
        )

    def take(self, rows: slice) -> Target:
        left, right = (v if len(v) == 1 else v[rows] for v in (self.left, self.right))
        return replace(self, left=left, right=right)

    def values(self, eta: Floats, sigma: Floats) -> Floats:
        """The prediction alone, which is infinite where a mean does not exist."""
        if not (infinite := self._has_no_mean(sigma)).any():
            return self(eta, sigma).value
        return np.where(infinite, np.inf, self(eta, np.where(infinite, 0.5, sigma)).value)

    def _has_no_mean(self, sigma: Floats) -> Bools:
        is_mean = _OUTCOMES[self.kind] in (outcomes.Uncensored, outcomes.Observed)
        heavy = self.family.log and isinstance(self.family.distribution, Logistic)
        return (sigma >= 1) & (self.right == np.inf) if is_mean and heavy else np.zeros(1, bool)

    def _limit(self, eta: Floats) -> tuple[Floats, Floats]:
        """The prediction and its slope in eta where the error plays no part."""
        is_log = self.family.log and self.kind != "linear"
        latent = np.exp(eta) if is_log else eta
        observed = latent.clip(self.left, self.right)
        inside = observed == latent
        if self.kind == "probability":
            return np.where(np.isnan(eta), np.nan, inside), np.zeros(1)
        if self.kind == "uncensored" and not isinstance(self.family.distribution, Gaussian):
            observed[~inside] = np.nan  # a heavier tail need not crowd against the limit
        return observed, np.where(inside, latent if is_log else 1.0, 0.0)

    def _outcome(self, eta: Floats, sigma: Floats) -> outcomes.Outcome:
        if self._has_no_mean(sigma).any():
            raise NoEstimateError(
                "A loglogistic response has no finite mean when its scale is 1 or more, as here. "
                "Ask for its median with kind='quantile', q=0.5."
            )
        return _OUTCOMES[self.kind](self.family, eta, sigma, self.left, self.right, self.q)

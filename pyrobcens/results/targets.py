"""Which quantity of a censored model is asked for, and under which limits."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.distributions import Family, Gaussian, Logistic
from pyrobcens.core.messages import between, in_rows, one_of
from pyrobcens.core.scales import scale_from_log
from pyrobcens.data.design import Design, censoring_of
from pyrobcens.data.newdata import EncodedRows
from pyrobcens.data.table import PerRow
from pyrobcens.errors import DataError, NoEstimateError
from pyrobcens.results import outcomes
from pyrobcens.results.prediction import Link, Point, Prediction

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
        target = cls.unlimited(family, kind, q, truncated=truncated).between(rows.extra)
        target.check_limits(rows.labels)
        return target

    @classmethod
    def unlimited(cls, family: Family, kind: str, q: float | None, *, truncated: bool) -> Target:
        if (kind == "quantile") != (q is not None):
            raise DataError("kind='quantile' and q= go together, as in kind='quantile', q=0.9.")
        # All that is observed of a truncated response lies between the limits.
        kind = "uncensored" if truncated and kind == "observed" else kind
        q = _MEDIAN if q is None else between("q", q, 0, 1)
        return cls(family, kind, q, np.array([-np.inf]), np.array([np.inf]))

    def between(self, limits: Point) -> Target:
        """With the "left" and "right" that are among the `limits`."""
        given = limits.get("left", self.left), limits.get("right", self.right)
        left, right = (v[:1] if len(v) and v.min() == v.max() else v for v in given)
        return replace(self, left=left, right=right)

    def check_limits(self, labels: pd.Index) -> None:
        crossed = self.family.transform(self.left) >= self.family.transform(self.right)
        if crossed.any():
            rows = in_rows(labels, np.broadcast_to(crossed, len(labels)))
            raise DataError(f"The left limit is not below the right in {rows}.")

    @property
    def link(self) -> Link:
        """The scale on which the prediction is unbounded."""
        positive = self.kind == "scale" or (self.family.log and self.kind != "linear")
        return "logit" if self.kind == "probability" else "log" if positive else "identity"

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


@dataclass(frozen=True, kw_only=True)
class CensoredPrediction(Prediction):
    """A `target` as a function of the index "location" and of the parameter named `sigma`.

    The name "scale" stands for the index of a scale formula, which is the logarithm of sigma.
    """

    target: Target
    sigma: str

    @property
    def is_linear(self) -> bool:
        return self.target.is_linear

    def check(self, inputs: Point, labels: pd.Index) -> None:
        self.target.between(inputs).check_limits(labels)

    def value(self, at: Point) -> Floats:
        return self._outcome(at).value

    def slopes(self, at: Point) -> tuple[Floats, Point]:
        outcome = self._outcome(at)
        return outcome.value, self._by_name(at, outcome.d_eta, outcome.d_t)

    def curvatures(self, at: Point, name: str) -> Point:
        if name != "location":
            return super().curvatures(at, name)
        wide, narrow = (self._outcome(at, sign * outcomes.SCALE_STEP) for sign in (1, -1))
        in_t = (wide.d_eta - narrow.d_eta) / (2 * outcomes.SCALE_STEP)
        return self._by_name(at, (wide.d_eta_eta + narrow.d_eta_eta) / 2, in_t)

    def _by_name(self, at: Point, in_eta: Floats, in_t: Floats) -> Point:
        if self.sigma not in self.units:
            return {"location": in_eta}
        in_sigma = in_t if self.sigma == "scale" else in_t / at[self.sigma]
        return {"location": in_eta, self.sigma: in_sigma}

    def _outcome(self, at: Point, log_stretch: float = 0.0) -> outcomes.Outcome:
        sigma = at.get(self.sigma, np.ones(1))
        sigma = scale_from_log(sigma) if self.sigma == "scale" else sigma
        return self.target.between(at)(at["location"], sigma * np.exp(log_stretch))

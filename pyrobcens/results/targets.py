"""Which quantity of a censored model is asked for, and under which limits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import Family, Logistic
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
                "(a number or one for each row), or ask for kind='latent', which needs no limit."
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
        return cls(family, kind, 0.5 if q is None else between("q", q, 0, 1), left, right)

    def __call__(self, eta: Floats, sigma: Floats) -> outcomes.Outcome:
        outcome = _OUTCOMES[self.kind]
        is_mean = outcome in (outcomes.Uncensored, outcomes.Observed)
        heavy = self.family.log and isinstance(self.family.distribution, Logistic)
        if is_mean and heavy and np.any((sigma >= 1) & (self.right == np.inf)):
            raise NoEstimateError(
                "A loglogistic response has no finite mean when its scale is 1 or more, as here. "
                "Ask for its median with kind='quantile', q=0.5."
            )
        return outcome(self.family, eta, sigma, self.left, self.right, self.q)

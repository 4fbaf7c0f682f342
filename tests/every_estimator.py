"""One way to call every estimator, for the tests that all of them must pass."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest

import pyrobcens as rc

RESPONSES = ["y", "limit", "low", "high"]


def simulate(seed, n=60):
    """A latent response with a limit and intervals. Multiples of 2^-20 survive a shift by 1e9."""
    rng = np.random.default_rng(seed)
    a, b, e = rng.normal(size=(3, n))
    e[: n // 20] += 3.5
    frame = (pd.DataFrame({"a": a, "b": b, "y": 1 + a + b + e}) * 2**20).round() / 2**20
    low = np.floor(frame.y)
    return frame.assign(limit=-0.75, low=low, high=low + 1, g=np.resize(list("pqr"), n))


@dataclass(frozen=True)
class Estimator:
    name: str
    options: dict = field(default_factory=dict)

    @property
    def function(self):
        return getattr(rc, self.name)

    @property
    def censored(self):
        return self.name in ("tobit", "intreg", "truncreg", "robust_tobit", "clad")

    @property
    def response(self):
        return "low + high" if self.name == "intreg" else "y"

    def rows(self, frame):
        """The rows that this estimator would have been given."""
        return frame[~(frame.y <= frame.limit)] if self.name == "truncreg" else frame

    def __call__(self, terms, frame, **options):
        limit = {"left": "limit"} if self.censored and self.name != "intreg" else {}
        formula = f"{self.response} ~ {terms}"
        return self.function(formula, self.rows(frame), **limit | self.options | options)

    def __str__(self):
        return "-".join([self.name, *map(str, self.options.values())])


_ESTIMATORS = ("pyrobcens.api.", "pyrobcens.models.")
# These do not fit a response that is linear plus an error, and have such tests of their own.
_OTHER_RESPONSES = ("glm", "robust_glm", "robust_covariance", "heckman", "hurdle")
DEFAULTS = [
    Estimator(name, {"draws": 8} if name == "clad" else {})
    for name in rc.__all__
    if getattr(vars(rc).get(name), "__module__", "").startswith(_ESTIMATORS)
    and name not in _OTHER_RESPONSES
]
VARIANTS = [
    *(Estimator("tobit", {"dist": dist}) for dist in ("logistic", "t", "extreme")),
    Estimator("tobit", {"scale_formula": "~ b"}),
    Estimator("m", {"psi": "bisquare", "scale_rule": "fixed"}),
    Estimator("mm", {"setting": "KS2014"}),
    Estimator("lav", {"quantile": 0.3}),
    Estimator("lts", {"reweight": True}),
]


def every(estimators=DEFAULTS, *, only=None, but=()):
    """Parametrise a test by ``estimator``."""
    chosen = [e for e in estimators if (only is None or e.name in only) and e.name not in but]
    return pytest.mark.parametrize("estimator", chosen, ids=str)

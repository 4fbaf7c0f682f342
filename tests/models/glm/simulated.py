"""Seeded responses of each family, and one way to fit them all."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import pyrobcens as rc

SLOPE = 0.5
#: Each response's column, with the options that fit it.
MODELS = {
    "binary": {"family": "binomial"},
    "probit": {"family": "binomial", "link": "probit"},
    "cloglog": {"family": "binomial", "link": "cloglog"},
    "successes": {"family": "binomial", "trials": "m"},
    "counts": {"family": "poisson"},
    "spread": {"family": "negative_binomial"},
    "amounts": {"family": "gamma"},
}
every_model = pytest.mark.parametrize("model", MODELS)
both = pytest.mark.parametrize("estimator", [rc.glm, rc.robust_glm], ids=lambda f: f.__name__)


def simulate(seed=0, n=200, intercept=1.0, dispersion=0.5):
    rng = np.random.default_rng(seed)
    (x, z), m = rng.normal(size=(2, n)), rng.integers(1, 20, n)
    eta, frailty = SLOPE * x, rng.gamma(1 / dispersion, dispersion, n)
    mean = np.exp(intercept + eta)
    responses = {
        "binary": rng.binomial(1, special.expit(eta)),
        "probit": rng.binomial(1, special.ndtr(eta)),
        "cloglog": rng.binomial(1, -np.expm1(-np.exp(eta))),
        "successes": rng.binomial(m, special.expit(eta)),
        "counts": rng.poisson(mean),
        "spread": rng.poisson(mean * frailty),
        "amounts": mean * frailty,
    }
    frame = pd.DataFrame({"x": x, "z": z, "m": m} | responses).astype(float)
    return frame.assign(g=np.resize(list("pqr"), n), site=np.arange(n) % 23)


def fitted(estimator, model, frame, terms="x + z", **options):
    return estimator(f"{model} ~ {terms}", frame, **MODELS[model] | options)

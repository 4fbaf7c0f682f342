"""Simulated regressions of any size, in three kinds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

KINDS = {
    "plain": "independent normal columns and errors; 40% censored; 10% outliers",
    "skewed": "correlated, skewed columns and dummies; t errors; 90% censored; 30% outliers",
    "factor": "a factor (50 levels at 50 columns); 5% censored; 20% outliers with leverage",
}


@dataclass(frozen=True)
class Case:
    """A frame with the responses `censored` (at zero), `contaminated` and `latent`."""

    frame: pd.DataFrame
    terms: str

    def formula(self, response: str) -> str:
        return f"{response} ~ {self.terms}"


def simulate(kind: str, n: int, p: int, seed: int = 0) -> Case:
    rng = np.random.default_rng([seed, n, p])
    levels = 0 if kind != "factor" else 50 if p >= 50 else max(3, p // 2)
    k = max(2, p - levels) if levels else p - 1
    X, errors = rng.normal(size=(k, n)), rng.normal(size=n)
    if kind == "skewed":
        X = 0.7 * X + 0.7 * rng.normal(size=n)
        X[::3] = np.exp(X[::3])
        X[1::4] = X[1::4] > 0.5
        errors = rng.standard_t(3, n)
    latent = rng.normal(size=k) @ X / np.sqrt(k) + errors
    columns: dict[str, object] = {}
    if levels:
        codes = rng.permutation(n) % levels
        latent += rng.normal(size=levels)[codes] / 2
        columns["g"] = pd.Categorical.from_codes(codes, [f"l{j:02}" for j in range(levels)])

    censored, bad = {"plain": (0.4, 0.1), "skewed": (0.9, 0.3), "factor": (0.05, 0.2)}[kind]
    latent -= np.quantile(latent, censored)
    outlier = rng.random(n) < bad
    if kind == "factor":
        X[0] += 5 * outlier
    columns = {f"x{j + 1}": x for j, x in enumerate(X)} | columns
    responses = {
        "latent": latent,
        "censored": np.maximum(latent, 0),
        "contaminated": latent + outlier * rng.normal(15, 3, n),
    }
    return Case(pd.DataFrame(columns | responses), " + ".join(columns))

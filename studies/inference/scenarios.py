"""Simulated regressions whose coefficients are known."""

from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Floats

INTERCEPT, FIRST_SLOPE = 0.5, 0.5  # the other slopes are zero
INTRACLASS_CORRELATION = 0.2
LARGEST_OVER_SMALLEST_CLUSTER = 8
SMALL_CELL = 3


@dataclass(frozen=True)
class Sample:
    """A frame with the response ``y``, the terms that fit it, and the true coefficients.

    `options` are its weights and clusters. `new` is one further row, drawn independently.
    """

    frame: pd.DataFrame
    terms: str
    options: dict[str, Any]
    truth: Floats
    new: pd.DataFrame


@dataclass(frozen=True)
class Scenario:
    """n rows and p columns, the intercept included. Errors have unit scale.

    The first regressor is always a number. "groups" makes the others the dummies of equal groups,
    as of units in a panel, and "small cell" those of groups whose last has three rows. With
    clusters, the last regressor is a treatment of every third cluster. "uneven" errors have a
    scale that grows along the first regressor.
    """

    n: int
    p: int
    regressors: Literal["normal", "lognormal", "groups", "small cell"] = "normal"
    errors: Literal["normal", "t3", "skewed", "uneven"] = "normal"
    weights: Literal["sampling", "precision"] | None = None
    clusters: int = 0
    crossed: int = 0  # clusters in a second dimension

    def __str__(self) -> str:
        changed = [f for f in fields(self)[2:] if getattr(self, f.name) != f.default]
        return ", ".join(
            [f"{self.n} x {self.p}", *(f"{getattr(self, f.name)} {f.name}" for f in changed)]
        )

    def draw(self, rng: np.random.Generator) -> Sample:
        n, k = self.n + 1, self.p - 1
        normal = rng.normal(size=(n, k))
        X, errors = self._regressors(normal), self._errors(normal[:, 0], rng)
        columns, options = dict[str, Any](), dict[str, Any]()
        for name, count in (("firm", self.clusters), ("year", self.crossed)):
            if count:
                columns[name] = codes = _unequal_clusters(n, count, rng)
                share = INTRACLASS_CORRELATION
                errors = errors * np.sqrt(1 - share) + rng.normal(0, share**0.5, count)[codes]
                X[:, 0] += rng.normal(size=count)[codes]
                options["cluster"] = ["firm", "year"] if self.crossed else "firm"
        if self.clusters:
            X[:, -1] = columns["firm"] % 3 == 1
        if self.weights:
            columns["w"] = w = np.exp(rng.normal(0, 0.7, n))
            errors = errors / np.sqrt(w) if self.weights == "precision" else errors
            options |= {"weights": "w", "weight_type": self.weights}
        truth = np.r_[INTERCEPT, FIRST_SLOPE, np.zeros(k - 1)]
        names = [f"x{j + 1}" for j in range(k)]
        mean = truth[0] + X @ truth[1:]
        frame = pd.DataFrame(dict(zip(names, X.T, strict=True)) | columns)
        frame = frame.assign(mean=mean, y=mean + errors)
        return Sample(frame[1:], " + ".join(names), options, truth, frame[:1])

    def _regressors(self, normal: Floats) -> Floats:
        n, k = normal.shape
        if self.regressors in ("normal", "lognormal"):
            return np.exp(normal) if self.regressors == "lognormal" else normal.copy()
        groups = np.arange(n) % (k if self.regressors == "groups" else k - 1)
        if self.regressors == "small cell":
            groups[-SMALL_CELL:] = k - 1
        return np.column_stack([normal[:, 0], np.eye(k)[groups][:, 1:]])

    def _errors(self, first: Floats, rng: np.random.Generator) -> Floats:
        n = len(first)
        if self.errors == "t3":
            return rng.standard_t(3, n)
        if self.errors == "skewed":
            return rng.exponential(size=n) - 1
        return rng.normal(size=n) * (np.exp(first / 2) if self.errors == "uneven" else 1)


def _unequal_clusters(n: int, count: int, rng: np.random.Generator) -> Any:
    shares = np.cumsum(np.linspace(1, LARGEST_OVER_SMALLEST_CLUSTER, count))
    return rng.permutation(np.searchsorted(shares / shares[-1], (np.arange(n) + 0.5) / n))


#: Independent Gaussian errors of one scale, which every estimator's model allows.
GAUSSIAN = (
    Scenario(20, 2),
    Scenario(20, 5),
    Scenario(36, 8),
    Scenario(100, 4),
    Scenario(100, 25),
    Scenario(1000, 5),
    Scenario(30, 3, "lognormal"),
    Scenario(100, 5, "lognormal"),
    Scenario(24, 6, "groups"),
    Scenario(140, 21, "groups"),
    Scenario(40, 5, "small cell"),
)
OTHER_ERRORS = (
    Scenario(40, 10, errors="t3"),
    Scenario(30, 3, errors="skewed"),
    Scenario(150, 3, errors="skewed"),
    Scenario(60, 3, errors="uneven"),
    Scenario(150, 3, "lognormal", "uneven"),
)
SAMPLING_WEIGHTS = (Scenario(40, 4, weights="sampling"), Scenario(200, 4, weights="sampling"))
PRECISION_WEIGHTS = (Scenario(40, 4, weights="precision"),)
CLUSTERS = (
    Scenario(160, 3, clusters=8),
    Scenario(240, 4, clusters=12),
    Scenario(300, 4, clusters=30),
    Scenario(400, 3, clusters=20, crossed=10),
)

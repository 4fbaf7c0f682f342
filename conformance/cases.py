"""A case is a recipe for data and a call on them. Its repr rebuilds it exactly."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

import pyrobcens as rc

LOG_DISTRIBUTIONS = ("lognormal", "loglogistic", "weibull", "exponential")


@dataclass(frozen=True)
class Data:
    """A simulated regression. `unit` multiplies the response, and `origin` is added to it."""

    seed: int = 0
    rows: int = 80
    columns: int = 2
    shape: str = "normal"
    levels: int = 0
    interaction: bool = False
    intercept: bool = True
    noise: str = "normal"
    outliers: float = 0.0
    leverage: bool = False
    gaps: bool = False
    unit: float = 1.0
    origin: float = 0.0

    @property
    def terms(self) -> str:
        terms = [f"x{j}" for j in range(self.columns)]
        if self.levels:
            terms += ["g", "g:x0"] if self.interaction and self.columns else ["g"]
        return " + ".join(terms) + ("" if self.intercept else " - 1") if terms else "1"

    def frame(self) -> pd.DataFrame:
        """The predictors, the columns that options can name, and `latent`, in natural units."""
        rng, n = np.random.default_rng(self.seed), self.rows
        X = rng.normal(size=(n, self.columns))
        X = {
            "normal": X,
            "correlated": 0.3 * X + rng.normal(size=(n, 1)),
            "skewed": np.exp(0.7 * X),
            "discrete": np.round(1.5 * X),
        }[self.shape]
        level = rng.permutation(n) % max(self.levels, 1)
        error = {
            "normal": rng.normal(size=n),
            "heavy": rng.standard_t(3, n),
            "uneven": rng.normal(size=n) * np.exp(0.4 * np.tanh(X.sum(axis=1))),
            "small": 0.05 * rng.normal(size=n),
        }[self.noise]
        slopes = rng.normal(size=self.columns) / np.sqrt(max(self.columns, 1))
        latent = 0.5 * self.intercept + X @ slopes + 0.3 * level + error
        bad = rng.permutation(n)[: int(self.outliers * n)]
        latent[bad] += rng.choice([-1, 1]) * rng.uniform(5, 12, len(bad))
        X[bad, :1] += 6 * self.leverage
        frame = pd.DataFrame(X, columns=[f"x{j}" for j in range(self.columns)]).assign(
            g=np.array(list("abcdefgh"))[level],
            latent=latent,
            shift=0.3 * rng.normal(size=n) * self.unit,
            count=rng.integers(1, 4, n),
            share=rng.uniform(0.3, 3, n),
            site=rng.permutation(n) % max(n // 4, 8),
            batch=np.array(["p", "q"])[rng.permutation(n) % 2],
            z=rng.uniform(-1, 1, n),
            year=rng.permutation(n) % 9,
        )
        if self.gaps and self.columns:
            frame.loc[rng.permutation(n)[:2], "x0"] = np.nan
        return frame


@dataclass(frozen=True)
class Censoring:
    """Which rows are censored (`side`), about how many, and how the call says so (`stated`)."""

    side: str = "left"
    rate: float = 0.3
    stated: str = "number"


@dataclass(frozen=True)
class Case:
    estimator: str
    data: Data = Data()
    options: dict[str, Any] = field(default_factory=dict)
    censoring: Censoring | None = None

    def arguments(self):
        """The frame, the response's name, and the options that state its limits."""
        frame = self.data.frame()
        frame["y"] = self._in_units(frame["latent"])
        return self._censor(frame) if self.censoring else (frame, "y", {})

    def fit(self):
        """Call the estimator, and check that it fitted the very response that was simulated."""
        frame, response, limits = self.arguments()
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.simplefilter("ignore", rc.PyrobcensWarning)
            estimator = getattr(rc, self.estimator)
            fit = estimator(f"{response} ~ {self.data.terms}", frame, **limits, **self.options)
        self._check_rows(fit.design, frame.dropna(subset=frame.columns.intersection(["x0"])))
        return fit

    def _in_units(self, values):
        if self.options.get("dist") in LOG_DISTRIBUTIONS:
            return np.exp(values / 2) * self.data.unit
        return values * self.data.unit + self.data.origin

    def _censor(self, frame):
        """The censored frame with its true bounds, the response's name, and the limits."""
        side, rate, stated = self.censoring.side, self.censoring.rate, self.censoring.stated
        latent, y = frame["latent"], frame["y"]
        tail = rate / 2 if side == "both" else rate
        jitter = 0.0 if stated == "number" else 0.3 * frame["z"].round() * latent.std()
        limits = {
            name: self._in_units(latent.quantile(level) + jitter * (1 - rate) / 4)
            for name, level in (("left", tail), ("right", 1 - tail))
            if side in (name, "both")
        }
        left, right = limits.get("left", -np.inf), limits.get("right", np.inf)
        below, above = y <= left, y >= right
        if self.estimator == "truncreg":
            frame["lower"] = frame["upper"] = y
        else:
            frame["lower"] = y.mask(above, right).mask(below, -np.inf)
            frame["upper"] = y.mask(below, left).mask(above, np.inf)
            frame["y"] = y.clip(left, right)
        if stated == "column":
            for name, limit in limits.items():
                frame[name] = limit
            limits = {name: name for name in limits}
        if self.estimator == "truncreg":
            frame = frame[~(below | above)]
        elif stated == "flags":
            limits = {"left_censored": below.to_numpy(), "right_censored": above.to_numpy()}
        elif stated == "text":
            signs = np.select([below, above], ["<", ">"], "")
            frame["y"] = [f"{sign}{value!r}" for sign, value in zip(signs, frame["y"], strict=True)]
            limits = {}
        elif self.estimator == "intreg":
            width = {"wide": 0.7, "narrow": 1e-4, "mixed": 0.4}[stated] * latent.std()
            binned = ~(below | above) & ((frame["z"] > 0) | (stated != "mixed"))
            floor = np.floor(latent / width) * width
            frame.loc[binned, "lower"] = self._in_units(floor)
            frame.loc[binned, "upper"] = self._in_units(floor + width)
            frame["low"] = frame["lower"].mask(below)
            return frame, "low + upper", {}
        return frame, "y", limits

    def _check_rows(self, design, frame):
        """The audit gives R the fit's own rows, so a fault in reading them must be caught here."""
        np.testing.assert_array_equal(design.index, frame.index)
        if self.censoring is None:
            np.testing.assert_array_equal(design.y, frame["y"])
        else:
            floor = 0.0 if self.options.get("dist") in LOG_DISTRIBUTIONS else -np.inf
            lower = np.maximum(design.censoring.lower, floor)
            np.testing.assert_array_equal(lower, np.maximum(frame["lower"], floor))
            np.testing.assert_array_equal(design.censoring.upper, frame["upper"])
        for option, used in (("offset", design.offset), ("weights", design.sampling.weights)):
            name = self.options.get(option)
            np.testing.assert_array_equal(used, name and frame[name])
        ways = frame[np.ravel(self.options.get("cluster", []))].nunique()
        assert list(design.sampling.cluster_counts.values())[:2] == sorted(ways)

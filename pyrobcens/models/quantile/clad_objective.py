"""Powell's (1984, 1986) objective, ``sum w rho_q(y - clip(x'b, left, right))``, and its descents.

It is piecewise linear but not convex: a row has a convex kink where the fit meets its response,
and a concave one where the fit meets a limit that the row does not lie at.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyrobcens.core.arrays import Floats, Ints, take_rows
from pyrobcens.core.weighted import whitener
from pyrobcens.models.quantile.lav_solver import just_below
from pyrobcens.models.quantile.programme import Programme


@dataclass(frozen=True)
class Powell:
    """Every row has both limits, infinite where there is none, and y lies between them."""

    X: Floats
    y: Floats
    left: Floats
    right: Floats
    weights: Floats
    quantile: float

    def take(self, rows: Ints, lift: Floats | float = 1.0) -> Powell:
        per_row = (self.y[rows], self.left[rows], self.right[rows], lift * self.weights[rows])
        return Powell(take_rows(self.X, rows), *per_row, self.quantile)

    def __call__(self, coefs: Floats) -> Floats:
        """The objective less ``sum w rho(y)``, so that no outlier's size costs it any digits."""
        fitted = np.minimum(np.maximum(coefs @ self.X.T, self.left), self.right)
        under, over = self._parts_of_y
        return (np.maximum(under, fitted - over) - self.quantile * fitted) @ self.weights

    def informative(self, coefs: Floats) -> Floats:
        """The weight of the rows that are fitted between their limits."""
        fitted = coefs @ self.X.T
        return ((fitted > self.left + 1e-12) & (fitted < self.right - 1e-12)) @ self.weights

    @property
    def handful(self) -> float:
        """A fit with less informative weight than this rests on too few rows to be trusted."""
        return min(4 * self.X.shape[1], float(self.weights.sum()) / 3)

    @cached_property
    def _parts_of_y(self) -> tuple[Floats, Floats]:
        return np.minimum(self.y, 0), np.maximum(self.y, 0)

    def bound(self, fitted: Floats) -> Programme:
        """The convex bound that touches the objective at `fitted`: concave kinks made straight."""
        q = just_below(self.quantile, self.weights)
        at_left, at_right = self.y <= self.left, self.y >= self.right
        shift = (1 - q) * ((fitted > self.right) & ~at_right) - q * (
            (fitted < self.left) & ~at_left
        )
        above, below = q * ~at_left + shift, (1 - q) * ~at_right - shift
        return Programme(self.X, self.y, self.weights * above, self.weights * below)

    def kinks(self) -> Kinks:
        q, w = self.quantile, self.weights
        has_left, has_right = self.left > -np.inf, self.right < np.inf
        at_left, at_right = self.y <= self.left, self.y >= self.right
        lefts, rights = np.flatnonzero(has_left & ~at_left), np.flatnonzero(has_right & ~at_right)
        own = w * (1 - q * at_left - (1 - q) * at_right)
        return Kinks(
            take_rows(self.X, np.concatenate([np.arange(len(w)), lefts, rights])),
            np.concatenate([self.y, self.left[lefts], self.right[rights]]),
            np.concatenate([own, -q * w[lefts], (q - 1) * w[rights]]),
            (w * (q - 0.5 - q / 2 * has_left + (1 - q) / 2 * has_right)) @ self.X,
        )


@dataclass(frozen=True)
class Kinks:
    """The objective as ``sum jump |at - x'b| / 2 - tilt'b``, up to a constant."""

    X: Floats
    at: Floats
    jump: Floats
    tilt: Floats

    def near(self, coef: Floats, count: int) -> Kinks:
        """The `count` kinks nearest a fit, with the others taken to be straight."""
        if 2 * count > len(self.at):
            return self
        gaps = self.at - self.X @ coef
        rows = np.sort(np.argpartition(np.abs(gaps), count)[:count])
        pull = np.sign(gaps) * self.jump / 2
        pull[rows] = 0.0
        tilt = self.tilt + pull @ self.X
        return Kinks(take_rows(self.X, rows), self.at[rows], self.jump[rows], tilt)

    def descend(self, coefs: Floats, rng: np.random.Generator, sweeps: int = 12) -> Floats:
        """Move each of a batch of fits along its p edges in turn, until none of them gains.

        Each move goes to the best convex kink on the whole line, so it can cross ridges (compare
        Fitzenberger's BRCENS). The edges start as random directions, and are made to hold each
        kink that is reached; after p moves the fit is a vertex.
        """
        count, p = coefs.shape
        coefs, edges = coefs.copy(), rng.standard_normal((count, p, p)) @ self.frame
        active, idle = np.arange(count), np.zeros(count, int)
        for step in range(sweeps * p):
            edge = edges[:, step % p]
            edge /= np.sqrt(np.square(edge).sum(axis=1, keepdims=True)) + 1e-300
            length, kink, gain = self._best_on_lines(coefs[active], edge)
            moves = np.isfinite(gain) & ((gain > 0) | (step < p))
            coefs[active] += np.where(moves, length, 0.0)[:, None] * edge
            x = self.X[kink]
            pivot = np.divide(1, np.vecdot(x, edge), out=np.zeros(len(x)), where=moves)
            along = np.einsum("kjp,kp->kj", edges, x * pivot[:, None])
            along[:, step % p] = 0.0
            edges -= along[:, :, None] * edge[:, None]
            idle = np.where(moves, 0, idle + 1)
            going = idle < max(p - 1, 1)
            if not going.all():
                active, idle, edges = active[going], idle[going], edges[going]
                if not len(active):
                    break
        return coefs

    def _best_on_lines(self, coefs: Floats, edges: Floats) -> tuple[Floats, Ints, Floats]:
        """For each line: the step to its lowest convex kink, that kink, and what it gains."""
        rise = edges @ self.X.T
        crosses = np.abs(rise) > self._negligible
        steps = np.divide(self.at - coefs @ self.X.T, rise, out=np.zeros_like(rise), where=crosses)
        order = np.argsort(steps, axis=1)
        flat = order + len(self.at) * np.arange(len(order))[:, None]
        steps, jumps = steps.take(flat), (self.jump * np.abs(rise) * crosses).take(flat)
        slopes = np.cumsum(jumps, axis=1)
        slopes -= slopes[:, -1:] / 2 + (edges @ self.tilt)[:, None]
        # Summing outward from the present fit keeps distant kinks from costing any digits.
        ahead, behind = np.maximum(steps, 0), np.minimum(steps, 0)
        values = np.cumsum((slopes - jumps) * np.diff(ahead, prepend=0.0), axis=1)
        values -= np.cumsum((slopes * np.diff(behind, append=0.0))[:, ::-1], axis=1)[:, ::-1]
        values += self._noise * (np.abs(steps) + 1)
        values[jumps <= 0] = np.inf
        lines, best = np.arange(len(order)), values.argmin(axis=1)
        return steps[lines, best], order[lines, best], -values[lines, best]

    @cached_property
    def frame(self) -> Floats:
        """p directions that each move the fitted values by one in root mean square, orthogonally.

        They come from the rows, so a random mix of them does not depend on how X is coded.
        """
        T = whitener(self.X, None)
        n, p = self.X.shape
        axes, R = np.linalg.qr(T.T @ self.X.T @ np.random.default_rng(0).standard_normal((n, p)))
        frame = np.zeros((p, p))
        frame[: len(R)] = np.sqrt(n) * (T @ axes * np.sign(R.diagonal())).T
        return frame

    @cached_property
    def _negligible(self) -> Floats:
        return 1e-9 * np.abs(self.X).sum(axis=1)

    @cached_property
    def _noise(self) -> float:
        return 1e-14 * float(np.abs(self.jump).sum())

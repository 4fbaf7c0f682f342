"""Descent along the edges of a piecewise linear function that need not be convex."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyrobcens.core.arrays import Floats, Ints, take_rows
from pyrobcens.core.least_squares import whitener
from pyrobcens.core.rows import ArrayRows

# A descent seldom takes this many moves for each column, and need not be complete.
_MAX_SWEEPS = 12
# A line whose cosine with a kink's row is below this runs along the kink and never crosses it.
_PARALLEL = 1e-9
# A gain must exceed this rounding error for each unit of weight and of distance moved.
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Kinks:
    """The function ``sum jump |at - x'b| / 2 - tilt'b``, up to a constant."""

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

    def descend(self, coefs: Floats, rng: np.random.Generator) -> Floats:
        """Move each of a batch of fits along its p edges in turn, until none of them gains.

        Each move goes to the best convex kink on the whole line, so it can cross ridges (compare
        Fitzenberger's BRCENS). The edges start as random directions, and are made to hold each
        kink that is reached; after p moves the fit is a vertex.
        """
        count, p = coefs.shape
        coefs, edges = coefs.copy(), rng.standard_normal((count, p, p)) @ self.axes
        active, idle = np.arange(count), np.zeros(count, int)
        for step in range(_MAX_SWEEPS * p):
            edge = edges[:, step % p]
            edge /= np.sqrt(np.square(edge).sum(axis=1, keepdims=True)) + np.finfo(float).tiny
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
    def axes(self) -> Floats:
        """p directions that each move the fitted values by one in root mean square, orthogonally.

        They come from the rows, so a random mix of them does not depend on how X is coded.
        """
        T = whitener(ArrayRows(self.X, self.at))
        n, p = self.X.shape
        Q, R = np.linalg.qr(T.T @ self.X.T @ np.random.default_rng(0).standard_normal((n, p)))
        axes = np.zeros((p, p))
        axes[: len(R)] = np.sqrt(n) * (T @ Q * np.sign(R.diagonal())).T
        return axes

    @cached_property
    def _negligible(self) -> Floats:
        return _PARALLEL * np.abs(self.X).sum(axis=1)

    @cached_property
    def _noise(self) -> float:
        return _ROUNDING * float(np.abs(self.jump).sum())

"""One start-and-refine search for every criterion that has many local optima."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import comb, sqrt
from typing import Protocol, Self

import numpy as np

from pyrobcens.errors import ConvergenceError
from pyrobcens.maths.arrays import Bools, Floats, Ints, blocks
from pyrobcens.maths.conditioning import Problem
from pyrobcens.maths.progress import Progress
from pyrobcens.solvers import starts
from pyrobcens.solvers.batch import Batch, row_lengths, subproblem
from pyrobcens.solvers.levels import Level, best_level_moves, level_starts, levels_along
from pyrobcens.solvers.samples import Samples


class Criterion(Protocol):
    """What a search minimises. The objective is a scale: non-negative, in the units of y."""

    @property
    def problem(self) -> Problem:
        """The rows on which the criterion is computed."""

    def on(self, sample: Problem, rows: Ints) -> Self:
        """The same criterion on `sample`, which holds these `rows` of the problem."""

    def refine(self, coefs: Floats, steps: int) -> tuple[Floats, Floats]:
        """Improve each of a (k, p) batch by `steps` cheap steps; give it and its objectives."""

    def polish(self, coef: Floats, objective: float) -> tuple[Floats, float]:
        """The local optimum near `coef`, whose objective is roughly the one given."""

    def cost(self, u: Floats) -> Floats:
        """What a row costs, from 0 to 1, when its residual is `u` times the objective."""


@dataclass(frozen=True)
class Effort:
    """How hard to search."""

    starts: int = 96
    steps: int = 6
    patience: int = 3
    enumerate_up_to: int = 1000
    polished: int = 3


@dataclass(frozen=True)
class Candidates:
    """Fits and their objectives, best first."""

    coefs: Floats
    objectives: Floats

    @classmethod
    def ranked(cls, coefs: Floats, objectives: Floats) -> Candidates:
        """Sort by objective, leaving out fits that overflowed."""
        order = np.argsort(objectives, kind="stable")[: np.count_nonzero(objectives < np.inf)]
        return cls(coefs[order], objectives[order])

    def __len__(self) -> int:
        return len(self.objectives)

    def __getitem__(self, which: slice | Ints | Bools) -> Candidates:
        return Candidates(self.coefs[which], self.objectives[which])

    def __add__(self, other: Candidates) -> Candidates:
        coefs = np.concatenate([self.coefs, other.coefs])
        return Candidates.ranked(coefs, np.concatenate([self.objectives, other.objectives]))

    def within(self, margin: float) -> Candidates:
        """Those whose objective exceeds the best by at most the share `margin`."""
        return self[self.objectives <= self.objectives[0] * (1 + margin)]


def search(
    criterion: Criterion, seed: int, effort: Effort = Effort(), observed: Bools | None = None
) -> Candidates:
    """The best local optima found, polished on all rows."""
    rng = np.random.default_rng(seed)
    problem = criterion.problem
    n = len(problem.y)
    with np.errstate(all="ignore"), Progress("Searching", unit="round") as progress:
        samples = Samples(problem, rng)
        pool = None
        for rows in samples:
            whole = len(rows) == n
            stage = _Stage(
                criterion if whole else criterion.on(subproblem(problem, rows), rows),
                None if observed is None else observed[rows],
                samples.directions,
                effort,
                rng,
                progress,
            )
            pool = stage.explore(whole) if pool is None else stage.inherit(pool, whole)
        margin = 0.01 if whole else 3 / sqrt(len(rows))
        pool = pool.within(margin)[: effort.polished]
        polished = [criterion.polish(c, o) for c, o in zip(pool.coefs, pool.objectives)]
        return Candidates.ranked(*map(np.array, zip(*polished)))


class _Stage:
    def __init__(self, criterion, observed, directions, effort, rng, progress):
        self.criterion, self.effort, self.rng, self.progress = criterion, effort, rng, progress
        problem = criterion.problem
        self.problem = (
            problem if observed is None else subproblem(problem, np.flatnonzero(observed))
        )
        self.batch = Batch(self.problem)
        self.levels = [l for l in levels_along(directions, self.problem.X) if len(l.rows)]
        self.n, self.p = problem.X.shape
        self.count = effort.starts

    def refine(self, coefs, steps):
        parts = [
            self.criterion.refine(coefs[b], steps)
            for b in blocks(len(coefs), max(16, 2**15 // self.n))
        ]
        self.progress.advance()
        return Candidates.ranked(*map(np.concatenate, zip(*parts)))

    def screen(self, coefs):
        best = self.refine(coefs, 2)[: max(12, len(coefs) // 6)]
        return self.refine(best.coefs, self.effort.steps)

    def distinct(self, pool, radius=0.1):
        X = self.problem.X[:: self.n // 300 + 1]
        X = X / row_lengths(X)[:, None]
        moved = (pool.coefs - pool.coefs[0]) / pool.objectives[0]
        inner = moved @ (X.T @ X * (self.p / len(X))) @ moved.T
        d = inner.diagonal()
        near = d[:, None] + d - 2 * inner < (radius * pool.objectives / pool.objectives[0]) ** 2
        return pool[~np.triu(near, 1).any(axis=0)]

    def mend(self, pool):
        for _ in range(3):
            moved = best_level_moves(
                self.problem, self.levels, pool.coefs[0], pool.objectives[0], self.criterion.cost
            )
            if moved is None:
                break
            pool = pool + self.refine(moved[None], self.effort.steps)
        return pool

    def explore(self, whole):
        coefs = np.vstack(
            [
                starts.half_sample_starts(self.batch, 200),
                starts.elemental_starts(self.problem, self.count, self.rng),
            ]
        )
        pool = self.distinct(self.mend(self.screen(coefs)))
        if whole and (len(pool) > 1 or self.n < 20 * self.p):
            pool = self.improve(pool)
        return pool

    def improve(self, pool):
        idle = 0
        while idle < self.effort.patience:
            best = pool.objectives[0]
            parents = pool.coefs[self.rng.integers(min(len(pool), 6), size=self.count)]
            found = self.screen(starts.neighbour_starts(self.batch, parents, self.rng))
            found += self.screen(starts.elemental_starts(self.problem, self.count, self.rng))
            pool = self.distinct(found + pool)[:12]
            pool = self.distinct(self.mend(self.refine(pool.coefs, self.effort.steps)))
            idle = 0 if pool.objectives[0] < best * (1 - 1e-4) else idle + 1
        return pool

    def inherit(self, pool, whole):
        return self.distinct(self.mend(self.refine(pool.coefs[:5], self.effort.steps)))

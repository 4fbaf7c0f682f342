"""One start-and-refine search for every criterion that has many local optima."""

from math import sqrt

import numpy as np

from pyrobcens.maths.arrays import Bools
from pyrobcens.maths.progress import Progress
from pyrobcens.solvers.batch import sample_of
from pyrobcens.solvers.candidates import Candidates, Criterion, Effort
from pyrobcens.solvers.levels import Level, best_level_moves, contested_directions, levels_along
from pyrobcens.solvers.samples import Samples
from pyrobcens.solvers.stage import Stage, K

__all__ = ["Candidates", "Criterion", "Effort", "search"]


def search(
    criterion: Criterion, seed: int, effort: Effort = Effort(), observed: Bools | None = None
) -> Candidates:
    """The best local optima found, polished on all rows."""
    rng = np.random.default_rng(seed)
    problem = criterion.problem
    n, p = problem.X.shape
    with np.errstate(all="ignore"), Progress("Searching", unit="fit") as progress:
        samples = Samples(problem, observed, rng)
        for number, rows in enumerate(samples):
            part = criterion if rows is None else criterion.on(sample_of(problem, rows), rows)
            seen = observed if observed is None or rows is None else observed[rows]
            stage = Stage(part, seen, samples.directions, effort, rng, progress)
            pool = stage.inherit(pool, split=number == 1) if number else stage.explore()
        if rows is None:
            if len(pool.within(K["margin"])) > 1 or n < K["calm"] * p or n < 150:
                pool = stage.improve(pool)
            return _polished(criterion, pool.within(0.02)[: effort.polished])
        margin = 12 / sqrt(len(rows))
        if len(pool.within(margin)) > 1:
            pool = stage.inherit(pool.within(margin), split=False)
        contested = contested_directions(
            stage.problem, stage.levels, pool.coefs[0], pool.objectives[0], criterion.cost
        )
        pool = _polished(criterion, pool.within(margin)[: effort.polished])
        return _with_best_levels(criterion, pool, levels_along(contested, problem.X, observed))


def _polished(criterion: Criterion, pool: Candidates) -> Candidates:
    coefs, objectives = zip(*map(criterion.polish, pool.coefs, pool.objectives), strict=True)
    return Candidates.ranked(np.array(coefs), np.array(objectives))


def _with_best_levels(criterion: Criterion, pool: Candidates, levels: list[Level]) -> Candidates:
    """Move the levels of the best fit, on all rows, for as long as that helps."""
    while levels and (objective := pool.objectives[0]):
        moved = best_level_moves(
            criterion.problem, levels, pool.coefs[0], objective, criterion.cost
        )
        if moved is None:
            break
        pool += _polished(criterion, Candidates(moved[None], pool.objectives[:1]))
        if not pool.objectives[0] < objective * (1 - 1e-9):
            break
    return pool

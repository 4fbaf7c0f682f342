"""One start-and-refine search for every criterion that has many local optima."""

from math import sqrt

import numpy as np

from pyrobcens.maths.arrays import Bools
from pyrobcens.maths.progress import Progress
from pyrobcens.solvers.batch import subproblem
from pyrobcens.solvers.candidates import Candidates, Criterion, Effort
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
        samples = Samples(problem, rng)
        pool = None
        for rows in samples:
            whole = len(rows) == n
            stage = Stage(
                criterion if whole else criterion.on(subproblem(problem, rows), rows),
                None if observed is None else observed[rows],
                samples.directions,
                effort,
                rng,
                progress,
            )
            pool = stage.explore() if pool is None else stage.inherit(pool)
        if whole and (len(pool) > 1 or n < K["calm"] * p):
            pool = stage.improve(pool)
        margin = 0.02 if whole else 3 / sqrt(len(rows))
        pool = pool.within(margin)[: effort.polished]
        polished = [criterion.polish(c, o) for c, o in zip(pool.coefs, pool.objectives)]
        return Candidates.ranked(*map(np.array, zip(*polished)))

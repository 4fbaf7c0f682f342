"""One start-and-refine search for every criterion that has many local optima.

1. Explore: start from half-samples and random subsets, on all rows or a sample of them.
2. Inherit: refine the distinct optima on growing samples, giving each factor level its best place.
3. Improve: unless the starts agreed, add rounds of starts until they stop finding better optima.
4. Polish the best on all rows.

Steps 1, 2 and 4 are those of Rousseeuw and Van Driessen (2006) and Salibian-Barrera and Yohai
(2006). A `Criterion` supplies the objective and its refining step.
"""

from collections.abc import Callable

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.progress import Progress
from pyrobcens.core.rows import ArrayRows
from pyrobcens.search.batch import sample_of
from pyrobcens.search.candidates import Candidates, Criterion, Effort
from pyrobcens.search.far_rows import along_axes, far_axes
from pyrobcens.search.levels import best_level_moves, contested_directions, levels_along
from pyrobcens.search.samples import Samples
from pyrobcens.search.stage import Stage

__all__ = ["Candidates", "Criterion", "Effort", "best_fit", "search"]

# On all rows, polishing does not overturn a larger gap between two objectives.
_POLISH_MARGIN = 0.02
# On a sample, optima closer than this many objectives are one: they differ by its noise.
_SAMPLE_RADIUS = 0.7


def search(criterion: Criterion, seed: int, effort: Effort) -> Candidates:
    """The best local optima that the search finds, polished on all rows."""
    # Wild starts overflow, and are then dropped for their objective.
    with np.errstate(all="ignore"), Progress("Searching", unit="fit") as progress:
        return _search(criterion, effort, np.random.default_rng(seed), progress)


def best_fit(
    criterion_of: Callable[[ArrayRows], Criterion], problem: ArrayRows, seed: int, effort: Effort
) -> tuple[Floats, float]:
    """The best optimum and its objective, sought in coordinates that far rows cannot spoil."""
    T = far_axes(problem.X)
    best = search(criterion_of(problem if T is None else along_axes(problem, T)), seed, effort)
    return best.coefs[0] if T is None else T @ best.coefs[0], float(best.objectives[0])


def _search(
    criterion: Criterion, effort: Effort, rng: np.random.Generator, progress: Progress
) -> Candidates:
    samples, pool = Samples(criterion.problem, rng), None
    for number, rows in enumerate(samples.growing(effort.whole_up_to)):
        part = criterion if rows is None else criterion.on(sample_of(criterion.problem, rows), rows)
        radius = _SAMPLE_RADIUS if number and rows is not None else effort.radius
        stage = Stage(part, samples.directions, effort, radius, rng, progress)
        pool = stage.explore() if pool is None else stage.inherit(pool, split=number == 1)
    assert pool is not None
    if rows is None:
        return _polished(criterion, stage.improve(pool).within(_POLISH_MARGIN)[: effort.polished])
    # Near breakdown, a small change in the share of outliers moves a sample's objective a lot.
    margin = 12 / len(rows) ** 0.5
    pool = stage.rivals(pool, margin)
    if len(pool) > 1:
        pool = stage.rivals(stage.inherit(pool, split=False), margin)
    pool = _polished(criterion, pool[: effort.polished])
    return _with_best_levels(criterion, pool, stage)


def _polished(criterion: Criterion, pool: Candidates) -> Candidates:
    coefs, objectives = zip(*map(criterion.polish, pool.coefs, pool.objectives), strict=True)
    return Candidates.ranked(np.array(coefs), np.array(objectives))


def _with_best_levels(criterion: Criterion, pool: Candidates, sample: Stage) -> Candidates:
    """Let all rows place the levels that the last sample left in doubt."""
    problem, coef, objective = criterion.problem, pool.coefs[0], pool.objectives[0]
    if not objective:
        return pool
    doubtful = contested_directions(sample.problem, sample.levels, coef, objective, criterion.cost)
    levels = levels_along(doubtful, problem.X)
    while levels and objective:
        moved = best_level_moves(problem, levels, coef, objective, criterion.cost)
        if moved is None:
            break
        pool += _polished(criterion, Candidates(moved[None], pool.objectives[:1]))
        if not pool.objectives[0] < objective * (1 - 1e-9):
            break
        coef, objective = pool.coefs[0], pool.objectives[0]
    return pool

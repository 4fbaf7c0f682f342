"""What a search minimises, how hard it tries, and what it keeps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from pyrobcens.core.arrays import Bools, Floats, Ints
from pyrobcens.core.rows import ArrayRows

# An objective this small is rounding error, which further steps could shrink without end.
AS_GOOD_AS_ZERO = 1e-15


def is_gain(objective: float, best: float) -> bool:
    """Whether an objective is lower than the best so far by more than rounding error."""
    return objective < best * (1 - 1e-13) - AS_GOOD_AS_ZERO


class Criterion(Protocol):
    """What a search minimises. The objective is a scale: non-negative, in the units of y."""

    @property
    def problem(self) -> ArrayRows:
        """The rows on which the criterion is computed."""

    def on(self, sample: ArrayRows, rows: Ints) -> Self:
        """The same criterion on `sample`, which holds these `rows` of the problem."""

    def refine(self, coefs: Floats, steps: int) -> tuple[Floats, Floats]:
        """Improve each of a (k, p) batch by `steps` cheap steps; give it and its objectives."""

    def polish(self, coef: Floats, objective: float) -> tuple[Floats, float]:
        """The local optimum near `coef`, whose objective is roughly the one given."""

    def cost(self, u: Floats) -> Floats:
        """What a row costs, from 0 to 1, when its residual is `u` times the objective."""


@dataclass(frozen=True)
class Effort:
    """How hard to search. The defaults suit a smooth criterion, such as the S-estimator's.

    Attributes
    ----------
    starts : int
        Random starts in a round, on 200 rows and 5 columns. Smaller problems get more and larger
        ones fewer.
    draws : int
        Each start is the best, before any step, of this many random subsets.
    finalists : int
        So many of the starts, the best after two steps, go on.
    steps : int
        The further steps that a finalist takes.
    patience : int
        The search ends after this many rounds in a row gain nothing. With few rows for each column
        it waits up to five times as long.
    gain : float
        The share by which a round must lower the objective to count as a gain.
    radius : float
        Fits closer than this, in units of the objective, are the same optimum.
    is_smooth : bool
        Whether, on enough rows, a first round whose starts all agree may end the search.
    whole_up_to : int
        On more rows than this, only the polish sees them all.
    enumerated : int
        If there are no more subsets of p rows than this, all of them are tried. The limit falls
        above 100 rows or 10 columns.
    polished : int
        At most so many of the best optima are polished.
    """

    starts: int = 96
    draws: int = 1
    finalists: int = 16
    steps: int = 6
    patience: int = 1
    gain: float = 1e-4
    radius: float = 0.1
    is_smooth: bool = True
    whole_up_to: int = 5000
    enumerated: int = 1000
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

    def __getitem__(self, which: slice | Bools) -> Candidates:
        return Candidates(self.coefs[which], self.objectives[which])

    def __add__(self, other: Candidates) -> Candidates:
        coefs = np.concatenate([self.coefs, other.coefs])
        return Candidates.ranked(coefs, np.concatenate([self.objectives, other.objectives]))

    def within(self, margin: float) -> Candidates:
        """Those whose objective exceeds the best by at most the share `margin`."""
        return self[self.objectives <= self.objectives[0] * (1 + margin)]

"""What a search minimises, how hard it tries, and what it keeps."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.rows import ArrayRows, Rows
from pyrobcens.core.scales import TIE

# An objective this small is rounding error, which further steps could shrink without end.
AS_GOOD_AS_ZERO = 1e-15
#: Objectives below this, in units of the response's spread, are not told apart.
NO_OBJECTIVE = 1e-12
#: Two steps show which starts are worth more (Rousseeuw and Van Driessen 2006).
SCREENING_STEPS = 2
#: A refining step covers only part of the way, and can be up to doubled without going uphill.
STRETCH = 1.9


def is_gain(objective: float, best: float) -> bool:
    """Whether an objective is lower than the best so far by more than rounding error."""
    return objective < best * (1 - TIE) - AS_GOOD_AS_ZERO


class SampleCriterion(Protocol):
    """A criterion on a sample in memory."""

    def refine(self, coefs: Floats, steps: int) -> tuple[Floats, Floats]:
        """Improve each of a (k, p) batch by `steps` cheap steps; give it and its objectives."""


class Criterion(Protocol):
    """What a search minimises. The objective is a scale: non-negative, in the units of y."""

    @property
    def rows(self) -> Rows:
        """The rows from which the search draws its samples."""

    def on(self, sample: ArrayRows) -> SampleCriterion:
        """The same criterion on a sample of the rows, which is weighted to stand for all."""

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
        Random starts in a run. This and the other counts are cut where steps are dear.
    draws : int
        Each start is the best, before any step, of this many random subsets.
    finalists : int
        So many of the starts go on after the screening steps.
    steps : int
        The further steps that a finalist takes.
    patience : int
        A search near the best optima ends after this many rounds in a row gain nothing, or more
        with few rows for each column. With 0 there is no such search, and no restart.
    gain : float
        The share by which a round must lower the objective to count as a gain.
    radius : float
        Fits closer than this, in units of the objective, are the same optimum.
    tolerance : float
        Starts or runs agree if their objectives differ by no larger share. Runs on Gaussian data
        with ten rows for each column stay within it.
    is_smooth : bool
        Whether an optimum without close rivals has no better one nearby.
    whole_up_to : int
        On more rows than this, only the polish sees them all.
    enumerated : int
        If there are no more subsets of p rows than this, the starts are the best of them all.
    polished : int
        At most so many of the best optima are polished.
    """

    starts: int = 160
    draws: int = 1
    finalists: int = 27
    steps: int = 6
    patience: int = 1
    gain: float = 1e-4
    radius: float = 0.1
    tolerance: float = 0.01
    is_smooth: bool = True
    whole_up_to: int = 5000
    enumerated: int = 0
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
        return self[self.objectives <= self.objectives[0] * (1 + margin) + NO_OBJECTIVE]

"""The likelihood of rows that lie in partitions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.distributions import Family
from pyrobcens.data.design import Design, censoring_of
from pyrobcens.data.partitioned.design import ELSEWHERE, PartitionedDesign
from pyrobcens.inference.separation import FreeDirections, Separation, find_separation
from pyrobcens.models.censored.conditioned import censored_rows, likelihood_of
from pyrobcens.models.censored.existence import check_perfect_fit, with_clear_maximum
from pyrobcens.models.censored.likelihood import Evaluation, Likelihood


@dataclass(frozen=True, kw_only=True)
class PartitionedLikelihood(Likelihood):
    """The sum of the partitions' likelihoods. Its `groups` are the sketch's, for the starts."""

    design: PartitionedDesign
    family: Family

    @cached_property
    def shape(self) -> tuple[int, int]:
        return self.design.sampling.rows, len(self.design.names)

    @property
    def count(self) -> float:
        return self.design.sampling.nobs

    def sample(self, size: int, rng: np.random.Generator) -> Likelihood:
        return Likelihood(self.model, self.groups, self.squares).sample(size, rng)

    def __call__(self, params: Floats) -> Evaluation:
        family = self.family
        return self.design.sum(lambda part: likelihood_of(part, family)(params))


@dataclass(frozen=True, eq=False, kw_only=True)
class PartitionedSeparation(Separation):
    """Its `rows` are elsewhere, so its `cause` is put into words while the sketch is at hand."""

    cause: str

    def describe(self, design: Design) -> str:
        return self.cause

    def of_part(self, part: Design) -> Separation:
        return Separation(~_remains(self.free[0], part), ELSEWHERE, self.free)


def partitioned_likelihood(design: PartitionedDesign, family: Family) -> Likelihood | Separation:
    """The likelihood, once the sketch shows that it has a maximum: more rows cannot undo that.

    If the sketch's rows are separated, the rows that contradict it are sought and added.
    """
    assert design.sketched is not None
    sample, stands_for, enlarged, subset = design.sketched
    own = likelihood_of(sample, family, stands_for)
    likelihood = PartitionedLikelihood(own.model, own.groups, design=design, family=family)
    if clear := with_clear_maximum(likelihood):
        return clear
    if separation := find_separation(sample, censoring_of(sample).sides):
        if larger := enlarged(partial(_contradicts, separation.free[0])):
            return partitioned_likelihood(replace(design, sketched=larger), family)
        remainder = subset(partial(_remains, separation.free[0]), separation.remainder)
        cause = f"{separation.describe(sample)} in a sample, and the whole frame bears that out"
        return PartitionedSeparation(ELSEWHERE, remainder, separation.free, cause=cause)
    if family.scale is None:
        check_perfect_fit(censored_rows(sample, family), truncated=False)
    return likelihood


def _remains(free: FreeDirections, part: Design) -> Bools:
    return np.equal(free.limits(part.X), 0)


def _contradicts(free: FreeDirections, part: Design) -> Bools:
    """The rows that the free directions move, other than outwards."""
    limits = free.limits(part.X)
    return (limits != 0) & (np.sign(limits) != censoring_of(part).sides)

"""The likelihood of rows that lie in partitions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.distributions import Family
from pyrobcens.data.design import Design, censoring_of
from pyrobcens.data.partitioned.design import PartitionedDesign
from pyrobcens.errors import NoEstimateError
from pyrobcens.inference.separation import FreeDirections, find_separation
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


def partitioned_likelihood(design: PartitionedDesign, family: Family) -> Likelihood:
    """The likelihood, once the sketch shows that it has a maximum: more rows cannot undo that.

    If the sketch's rows are separated, the rows that contradict it are sought and added.
    """
    assert design.sketched is not None
    sample, stands_for, enlarged = design.sketched
    own = likelihood_of(sample, family, stands_for)
    likelihood = PartitionedLikelihood(own.model, own.groups, design=design, family=family)
    if clear := with_clear_maximum(likelihood):
        return clear
    if separation := find_separation(sample, censoring_of(sample).sides):
        if larger := enlarged(partial(_contradicts, separation.free[0])):
            return partitioned_likelihood(replace(design, sketched=larger), family)
        raise NoEstimateError(
            f"{separation.describe(sample)}, so some estimates are infinite, which a fit to a "
            "Dask frame cannot report. Leave those rows out: the other estimates are the same."
        )
    if family.scale is None:
        check_perfect_fit(censored_rows(sample, family), truncated=False)
    return likelihood


def _contradicts(free: FreeDirections, part: Design) -> Bools:
    """The rows that the free directions move, other than outwards."""
    limits = free.limits(part.X)
    return (limits != 0) & (np.sign(limits) != censoring_of(part).sides)

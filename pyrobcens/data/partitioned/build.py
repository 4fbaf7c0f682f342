"""Build a design from a Dask frame, in two passes.

1. The *survey* draws a sketch, from which the ordinary builder learns how to read the rows.
2. The *census* reads every partition in that way, and counts. It also looks for rows that the
   sketch should have had: those of an unseen level, or that make a collinear column independent.
   If there are any, they join the sketch and the census is repeated.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Bools
from pyrobcens.core.records import fields_of
from pyrobcens.core.sampling import CLUSTER, CROSSED, Sampling
from pyrobcens.data.build import RowOptions
from pyrobcens.data.censoring.response import Censoring, Limit, Status
from pyrobcens.data.columns import Column
from pyrobcens.data.design import Design
from pyrobcens.data.partitioned.census import Census, Dependences, check_clusters, kind_of, some_of
from pyrobcens.data.partitioned.design import (
    ELSEWHERE,
    PartitionedCensoring,
    PartitionedDesign,
    PartitionedSampling,
    Parts,
    Sketched,
    cluster_ways,
)
from pyrobcens.data.partitioned.passes import Partitions
from pyrobcens.data.partitioned.plan import Plan, check_learnt, unsupported
from pyrobcens.data.partitioned.reader import Part, Reader, SubsetReader, by_position, ends_of
from pyrobcens.data.partitioned.sketch import Sketch
from pyrobcens.errors import DataError, PyrobcensError, muted

# So many of the sample's responses join the witnesses beside which a partition's are read. They
# show it any pile of ties at a limit.
_CONTEXT_ROWS = 500
# Each census finds rows that the last one lacked, and real data needs one or two.
_MOST_CENSUSES = 12


def partitioned_design(
    build: Callable[..., Design],
    ends: int,
    formula: str | None,
    data: Any,
    X: Any,
    y: Any,
    *,
    options: RowOptions,
    **keywords: Any,
) -> PartitionedDesign:
    """The design that `build` makes of a response with so many `ends`, with the rows left be."""
    if X is not None or y is not None:
        raise unsupported("X= or y=", "Give a formula.")
    limits = vars(keywords["limits"]) if "limits" in keywords else {}
    plan = Plan.of(formula, data, options, limits, ends)
    build = partial(build, X=None, y=None, **keywords)
    recipe = _Recipe(
        plan,
        Partitions(data[plan.columns]),
        partial(build, plan.formula, options=options),
        partial(build, plan.response_formula, options=replace(options, cluster=None)),
    )
    sketch = recipe.partitions.fold(plan.sketcher.of, plan.sketcher.merged)
    if sketch is None:
        raise DataError("The data has no rows.")
    sketch, design = recipe.settled(sketch)
    recipe.build(sketch.rows)  # for its warnings, which now hold for all the rows
    return design


@dataclass(frozen=True)
class _Recipe:
    plan: Plan
    partitions: Partitions
    build: Callable[[Any], Design]
    build_response: Callable[[Any], Design]

    def settled(self, sketch: Sketch) -> tuple[Sketch, PartitionedDesign]:
        """The sketch to which a census has nothing to add, and its design."""
        for _ in range(_MOST_CENSUSES):
            sample = self._sample_design(sketch)
            reader = self._reader(sample, sketch)
            breaks = Dependences.of(sample).broken if sample.collinear else None
            census = self._census(reader, breaks)
            if census.lacking is None:
                return sketch, self._design(reader, census, sketch)
            sketch = sketch.with_witnesses(census.lacking)
        raise DataError(
            f"After {_MOST_CENSUSES} passes, the Dask frame still shows new levels. Check that it "
            "has the same rows each time that it is computed."
        )

    def _census(self, reader: Reader, breaks: Callable[[Design], Bools] | None) -> Census:
        merged = partial(Census.merged, columns=len(reader.outline.names))
        census = self.partitions.fold(partial(Census.of, reader, breaks), merged)
        assert census is not None
        return census

    def _sample_design(self, sketch: Sketch) -> Design:
        try:
            with muted():
                sample = by_position(self.build, sketch.rows, is_whole=True)
        except PyrobcensError as error:
            if sketch.share < 1:
                error.add_note(f"Its counts are of {len(sketch.rows):,} of the Dask frame's rows.")
            raise
        check_learnt(sample)
        return sample

    def _reader(self, sample: Design, sketch: Sketch) -> Reader:
        cells = sketch.rows[self.plan.response_columns].iloc[sample.index]
        chosen = self.plan.sketcher.response_witnesses(cells)
        chosen[:: len(cells) // _CONTEXT_ROWS + 1] = True
        own = _with_each_array(sample, lambda values: values[:0].copy())
        own["censoring"] = sample.censoring and sample.censoring.take(np.arange(0))
        outline = Part(
            **own,
            levels={factor.name: factor.levels for factor in sample.factors},
            root_precision_unit=sample.typical_root_precision,
        )
        context, ends = cells[chosen], ends_of(sample, np.flatnonzero(chosen))
        return Reader(outline, self.build_response, context, ends, self.plan.ways)

    def _design(self, reader: Reader, census: Census, sketch: Sketch) -> PartitionedDesign:
        outline = reader.outline
        check_clusters(census.clusters, len(outline.names))
        ways = {} if census.clusters is None else cluster_ways(census.clusters)
        sampling = PartitionedSampling(
            rows=census.used,
            weights=None if outline.sampling.weights is None else ELSEWHERE,
            weight_type=outline.sampling.weight_type,
            clusters=ELSEWHERE if CLUSTER in ways else None,
            crossed=ELSEWHERE if CROSSED in ways else None,
            small_sample=outline.sampling.small_sample,
            all_rows=census.used,
            all_weight=census.weight,
            counts={way: len(labels) for way, (_, labels) in ways.items()},
            codes={},
        )
        parts = Parts(reader, sampling, ways)
        own = _with_each_array(outline, lambda _: ELSEWHERE)
        own["censoring"] = outline.censoring and _censoring(outline.censoring, census)
        own |= {"sampling": sampling, "dropped": census.seen - census.used}
        return PartitionedDesign(
            **own,
            partitions=self.partitions,
            parts=parts,
            squares=census.squares,
            sketched=self._sketched(parts, sketch),
        )

    def _sketched(self, parts: Parts, sketch: Sketch) -> Sketched:
        def enlarged(marks: Callable[[Design], Bools]) -> Sketched | None:
            found = self.partitions.fold(partial(_marked, parts.reader, marks), some_of)
            return None if found is None else self._sketched(parts, sketch.with_witnesses(found))

        def subset(keeps: Callable[[Design], Bools], like: Design) -> PartitionedDesign:
            whole, X = parts.reader, np.empty((0, len(like.names)))
            outline = replace(whole.outline, X=X, encoder=like.encoder, basis=like.basis)
            reader = SubsetReader(
                **fields_of(replace(whole, outline=outline), Reader), whole=whole, keeps=keeps
            )
            return self._design(reader, self._census(reader, None), sketch)

        with muted():
            read = parts.reader.read(sketch.rows)
        assert read is not None
        stands_for = sketch.stands_for[read.rows] if sketch.share < 1 else None
        return Sketched(parts.completed(read), stands_for, enlarged, subset)


def _marked(
    reader: Reader, marks: Callable[[Design], Bools], frame: pd.DataFrame, _: int
) -> pd.DataFrame | None:
    read = reader.read(frame)
    return None if read is None else some_of(frame.iloc[read.rows][marks(read.part)])


def _with_each_array(design: Design, change: Callable[[Any], Any]) -> dict[str, Any]:
    """The design's fields, with this change to each array that has a value for each row."""

    def changed(value: Any) -> Any:
        return change(value) if isinstance(value, np.ndarray | pd.Index) else value

    def columns(named: Mapping[Any, Column]) -> dict[Any, Column]:
        return {key: replace(c, values=change(c.values)) for key, c in named.items()}

    own = {name: changed(value) for name, value in fields_of(design, Design).items()}
    sampling = Sampling(0, changed(design.sampling.weights), design.sampling.weight_type)
    return own | {
        "variables": columns(design.variables),
        "groups": columns(design.groups),
        "sampling": replace(sampling, small_sample=design.sampling.small_sample),
    }


def _censoring(sample: Censoring, census: Census) -> PartitionedCensoring:
    """A limit that the partitions find differently is known only for the censored rows."""
    limits = []
    for side, limit in (("left", sample.left), ("right", sample.right)):
        values = ELSEWHERE if isinstance(limit.values, np.ndarray) else limit.values
        agreed = {found for name, found in census.limits if name == side} == {kind_of(limit)}
        limits.append(Limit(values if agreed else None, limit.column))
    names = [status.name.lower() for status in Status]
    return PartitionedCensoring(
        ELSEWHERE,
        (ELSEWHERE, ELSEWHERE),
        limits[0],
        limits[1],
        tally={name: census.statuses[name] for name in names},
        weights={name: census.status_weights[name] for name in names},
    )

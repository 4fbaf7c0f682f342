"""One pass over a Dask frame, on the caller's scheduler."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import BLOCK_ROWS
from pyrobcens.core.progress import advance_passes
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.errors import muted

T = TypeVar("T")

# So many results are combined by one task, so that no task holds those of all the partitions.
_BRANCHES = 8
# The room for a task's temporaries, in vectors of one block's length.
_ROOM = 256


@dataclass(frozen=True, eq=False)
class Partitions:
    """The partitions of a Dask `frame`, of which only the columns that a model reads are left."""

    frame: Any

    def fold(
        self, term: Callable[[pd.DataFrame, int], T | None], combine: Callable[[T, T], T]
    ) -> T | None:
        """Combine the `term` of each partition and its number, in order, skipping any None."""
        from dask import delayed

        job = delayed(_Job(term, combine, np.geterr()), traverse=False, pure=False)
        tasks = [delayed(_Job.of_part)(job, part, k) for k, part in enumerate(self._parts)]
        while len(tasks) > 1:
            groups = (tasks[k : k + _BRANCHES] for k in range(0, len(tasks), _BRANCHES))
            tasks = [delayed(_Job.of_results)(job, *group) for group in groups]
        (result,) = tasks[0].compute()
        advance_passes()
        return result

    @cached_property
    def _parts(self) -> list[Any]:
        return self.frame.to_delayed()

    def __getstate__(self) -> dict[str, Any]:
        return {"frame": self.frame}


@dataclass(frozen=True)
class _Job:
    """What the workers run. Results travel in a list of one, which Dask leaves as it is."""

    term: Callable[[pd.DataFrame, int], Any]
    combine: Callable[[Any, Any], Any]
    floating_errors: Any  # the caller's np.errstate

    @one_blas_thread
    def of_part(self, part: pd.DataFrame, number: int) -> list[Any]:
        # Whatever there is to warn of, the sketch has shown the caller once.
        with muted(), _room_for_temporaries(), np.errstate(**self.floating_errors):
            return [self.term(part, number) if len(part) else None]

    def of_results(self, *results: list[Any]) -> list[Any]:
        found = [result for (result,) in results if result is not None]
        with np.errstate(**self.floating_errors):
            return [reduce(self.combine, found) if found else None]


@contextmanager
def _room_for_temporaries() -> Iterator[object]:
    """Hold the top of the heap, above a gap that temporaries then use again and again.

    Dask makes its workers give whatever is free at the top back to the system at once. Each block
    would then fault in fresh pages, which costs several times its arithmetic.
    """
    top = [np.empty(BLOCK_ROWS) for _ in range(_ROOM)].pop()
    yield top

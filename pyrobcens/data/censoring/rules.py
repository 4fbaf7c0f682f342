"""From a recorded response and its two sides to a `Censoring`, refusing what is ambiguous."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Floats, Ints
from pyrobcens.core.messages import in_rows
from pyrobcens.data.build import Sample
from pyrobcens.data.censoring.recorded import Recorded
from pyrobcens.data.censoring.response import Censoring, Limit
from pyrobcens.data.censoring.sides import Side, check_order, check_supplied
from pyrobcens.data.censoring.ties import FEWEST_TIES, check_near_miss, check_no_pile, reaches
from pyrobcens.data.censoring.transforms import check_scale
from pyrobcens.data.columns import any_of, require_finite
from pyrobcens.data.source import Source
from pyrobcens.errors import DataError

# The share of responses that may be blank by accident.
_FEW_BLANKS = 0.05


def censor(recorded: Recorded, sides: list[Side], sample: Sample) -> tuple[Floats, Censoring]:
    """The sample's response, with each censored row at its limit, and its censoring."""
    name, index, y = recorded.name, sample.index, sample.of(recorded.y)
    _check_blank_flags(recorded, sides, sample)
    left, right = sides = sides_on(recorded, sides, sample.rows, index, is_whole=sample.is_whole)
    stated = None if recorded.stated is None else sample.of(recorded.stated)
    if recorded.response.expression.code is None and np.isinf(y).any():
        require_finite(np.where(np.isinf(y), y, 0), name, index)
    values, censored = y.copy(), []
    for side in sides:
        rows, at_limit = side.censor(y, stated)
        if side.marked is None:
            # A limit does not overrule a mark from the other side.
            other = (right if side is left else left).marked
            at_limit = rows = rows if other is None else rows & ~other
        elif at_limit.any():
            own = (m.words for m in recorded.marks if m.side == side.status)
            words = {word: sample.of(where) for named in own for word, where in named.items()}
            check_supplied(side, at_limit, words, name, index)
        np.copyto(values, side.values, where=at_limit & (values != side.values))
        censored.append(rows)
    below, above = censored
    if (both := below & above).any():
        raise DataError(f"{name!r} is both left- and right-censored in {in_rows(index, both)}.")
    _require_defined(values, name, index)
    if sample.is_whole:
        _check_unused(values, recorded, sides, [bool(rows.any()) for rows in censored])
    status = above.view(np.int8) - below.view(np.int8)
    given = Limit(left.values, left.column), Limit(right.values, right.column)
    found = Censoring(status, (values, values), *given)
    if left.marked is not None:
        found = replace(found, left=left.for_prediction(found.lower, found.upper))
    if right.marked is not None:
        found = replace(found, right=right.for_prediction(found.lower, found.upper))
    return values, found


def sides_on(
    recorded: Recorded,
    sides: list[Side],
    rows: Ints | None,
    index: pd.Index,
    *,
    truncated: bool = False,
    is_whole: bool = True,
) -> list[Side]:
    """The sides on these rows, once their limits are known to be on the response's scale."""
    y, response = recorded.y if rows is None else recorded.y[rows], recorded.response
    sides = [side.on(rows) for side in sides]
    check_order(sides[0], sides[1], index)
    sides = [side.fitted_to(y) for side in sides]
    for side in sides if is_whole else ():
        check_scale(response, rows, y, side, bounding=truncated or side.marked is not None)
    return sides


def check_blanks(recorded: Recorded, sides: list[Side], source: Source, *, log: bool) -> None:
    """Refuse blank responses that may be the nondetects: dropping them would bias the fit.

    They are suspect if they outnumber the rows that a limit censors, unless it is one limit for
    all rows with a pile of values at it, or they are few and the other side has the censoring.
    """
    if recorded.blank is None or not source.table.is_whole:
        return
    censored = [
        reaches(recorded.y, s.values, s.status) if s.marked is None else s.marked for s in sides
    ]
    counts = [np.count_nonzero(rows) for rows in censored]
    for side, count, opposite in zip(sides, counts, counts[::-1], strict=True):
        piled = not np.ndim(side.values) and count >= FEWEST_TIES
        if not side.decides or piled or (log and np.all(np.asarray(side.values) <= 0)):
            continue
        rows = recorded.blank & np.isfinite(side.values)
        tolerated = max(count, _FEW_BLANKS * len(rows) if opposite else 0)
        if np.count_nonzero(rows) <= tolerated:
            continue
        variables = source.variables(source.formula.expressions)
        incomplete = any_of(column.missing() for column in variables.values())
        rows = rows if incomplete is None else rows & ~incomplete
        if np.count_nonzero(rows) > tolerated:
            column = next(iter(recorded.response.inputs))
            raise DataError(
                f"{recorded.name!r} is blank in {in_rows(source.table.index, rows)}, and reaches "
                f"the {side.name} limit in {count or 'none'} of the others. If a blank stands for "
                f"a value beyond the limit, add {side.name}_censored=df[{column!r}].isna(). Drop "
                "those rows only if they were never measured."
            )


def _check_blank_flags(recorded: Recorded, sides: list[Side], sample: Sample) -> None:
    """Dropping a row for a blank flag would bias the fit, as blanks often go with detects."""
    marked = any_of(side.marked for side in sides)
    for marks in recorded.marks:
        if marks.blank is None or marked is None:
            continue
        if (rows := sample.of(marks.blank & ~marked)).any():
            raise DataError(
                f"{marks.column!r} is missing beside a value in {in_rows(sample.index, rows)}. If "
                "a blank means that the value was measured, fill it, as with .fillna(False), or "
                "pass the qualifiers themselves. Drop those rows only if it is truly unknown."
            )


def _require_defined(values: Floats, name: str, index: pd.Index) -> None:
    if (lowest := values == -np.inf).any():
        raise DataError(
            f"{name!r} is infinite or undefined in {in_rows(index, lowest)}, as the logarithm of "
            "zero is. If those values are below a limit, keep them and pass the limit as left=, "
            "put through the same transform."
        )
    require_finite(values, name, index)


def _check_unused(y: Floats, recorded: Recorded, sides: list[Side], used: list[bool]) -> None:
    """Look for a pile of ties where no row is censored, unless an infinite limit says none is."""
    for side, censors in zip(sides, used, strict=True):
        if not censors and side.decides and isinstance(side.limit, float):
            check_near_miss(y, recorded.name, side.status, side.limit)
    if not any(used):
        open_to_doubt = [s.status for s in sides if s.limit is None or np.isfinite(s.limit).any()]
        # Qualifiers that mark no row may simply have been lost, so they state nothing.
        flagged = any(not marks.from_lab for marks in recorded.marks)
        stated = flagged or any(side.limit is not None for side in sides)
        check_no_pile(y, recorded.name, open_to_doubt, stated=stated)

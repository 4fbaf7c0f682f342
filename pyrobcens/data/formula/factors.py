"""R's functions that make factors, or turn them into text and numbers."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise, product
from math import prod
from typing import Any

import numpy as np
from formulaic.transforms.contrasts import Contrasts, CustomContrasts, TreatmentContrasts

from pyrobcens.core.messages import quoted
from pyrobcens.data.columns import Column
from pyrobcens.data.formula.operators import Value, as_list, as_text, by_level, is_factor, numbers
from pyrobcens.data.size import MAX_COLUMNS
from pyrobcens.data.text import plain_numbers

#: What one call learns from the data of the fit. It is empty when it first sees that data.
Memory = dict[str, Any]

# With a count of bins, cut() moves the outer limits out by this share of the range (?cut).
_MARGIN = 1e-3
_MOST_DIGITS = 12


def with_levels(column: Column, levels: Any) -> Column:
    """A column as a factor with these levels. Any other level is refused."""
    levels = tuple(levels)
    if column.kind == "factor" and column.levels == levels:
        return column
    column = column.as_factor()
    # Equal values match before equal spellings do, since 15 digits may not tell two levels apart.
    position = {as_text(level): k for k, level in enumerate(levels)}
    position |= {level: k for k, level in enumerate(levels)}
    codes = [position.get(level, position.get(as_text(level), -1)) for level in column.levels]
    if unseen := [level for level, code in zip(column.levels, codes, strict=True) if code < 0]:
        raise UnknownLevelError(unseen, levels, by_level(column, codes) < 0)
    return replace(column, values=np.array([*codes, -1])[column.values], levels=levels)


class UnknownLevelError(ValueError):
    """Carries the rows, for whoever knows their labels."""

    def __init__(self, unseen: list[Any], levels: tuple[Any, ...], rows: Any) -> None:
        self.unseen, self.levels, self.rows = unseen, levels, rows


def factor(
    memory: Memory, x: Column, levels: Value = None, labels: Value = None, ordered: Value = None
) -> Column:
    if isinstance(levels, Contrasts | type):
        return with_contrasts(memory, x, levels)
    if "levels" not in memory:
        x = x.as_factor()
        memory["levels"] = x.levels if levels is None else as_list(levels)
    x = with_levels(x, memory["levels"])
    if len(set(x.levels)) < len(x.levels):
        raise ValueError("a level is given twice")
    if labels is not None:
        names = as_list(labels)
        if len(names) != len(x.levels):
            raise ValueError(f"there are {len(names)} labels for the levels {quoted(x.levels)}")
        merged = tuple(dict.fromkeys(names))
        x = Column(np.array([*map(merged.index, names), -1])[x.values], "factor", merged, x.ordered)
    return replace(x, declared=True, ordered=x.ordered if ordered is None else bool(ordered))


def as_factor(memory: Memory, x: Column) -> Column:
    """Unlike ``factor``, this keeps the unused levels of what is a factor already."""
    return x if x.declared else factor(memory, x)


def with_contrasts(
    memory: Memory, x: Column, contrasts: Value = None, *, levels: Value = None
) -> Column:
    """``C()``. The contrasts are formulaic's, a matrix, or the level that is the baseline."""
    if isinstance(contrasts, type):
        contrasts = contrasts()
    if isinstance(contrasts, str | int | float):
        contrasts = TreatmentContrasts(base=contrasts)
    if contrasts is not None and not isinstance(contrasts, Contrasts):
        contrasts = CustomContrasts(contrasts)
    return replace(factor(memory, x, levels), contrasts=contrasts)


def relevel(memory: Memory, x: Column, ref: Value) -> Column:
    """As in R, a number is the position of the baseline, and text is its name."""
    if not is_factor(x) or x.ordered:
        raise TypeError("relevel() takes an unordered factor, such as factor(k)")
    x = as_factor(memory, x)
    names = [as_text(level) for level in x.levels]
    if ref not in (names if isinstance(ref, str) else range(1, len(names) + 1)):
        raise ValueError(f"ref must be one of {quoted(names)} in quotes, or its position")
    first = names.index(ref) if isinstance(ref, str) else int(ref) - 1
    return with_levels(x, (x.levels[first], *x.levels[:first], *x.levels[first + 1 :]))


def interaction(*columns: Column, drop: bool = False, sep: str = ".") -> Column:
    """The cells of several factors. The first one's levels vary fastest."""
    parts = [column if column.declared else column.as_factor() for column in columns]
    sizes = [len(part.levels) for part in parts]
    if prod(sizes) > MAX_COLUMNS**2:
        raise ValueError(f"it has {prod(sizes):,} cells")
    codes = np.ravel_multi_index([part.values for part in parts], sizes, "clip", "F")
    cells = product(*(map(as_text, part.levels) for part in reversed(parts)))
    levels = tuple(sep.join(reversed(cell)) for cell in cells)
    if len(set(levels)) < len(levels):
        raise ValueError(f"two cells would share a name; choose a sep other than {sep!r}")
    result = Column(codes, "factor", levels, declared=True)
    result = result.missing_where(np.any([part.values < 0 for part in parts], axis=0))
    return result.as_factor() if drop else result


def cut(
    memory: Memory,
    x: Column,
    breaks: Value,
    labels: Value = None,
    include_lowest: bool = False,
    right: bool = True,
    dig_lab: int = 3,
    ordered_result: bool = False,
) -> Column:
    """Bins between the `breaks`, or that many bins of equal width. A value in none is undefined."""
    values = numbers(x)
    if "edges" not in memory:
        edges = np.sort(np.array(as_list(breaks), float))
        if len(edges) == 1:
            if not 2 <= edges[0] <= MAX_COLUMNS:
                raise ValueError(f"the number of bins must be from 2 to {MAX_COLUMNS:,}")
            edges = np.linspace(np.nanmin(values), np.nanmax(values), int(edges[0]) + 1)
            edges[[0, -1]] += _MARGIN * (edges[-1] - edges[0]) * np.array([-1, 1])
        if not (np.diff(edges) > 0).all():
            raise ValueError("the breaks are not distinct")
        memory["edges"] = edges
    edges = memory["edges"]
    codes = np.searchsorted(edges, values, "left" if right else "right") - 1
    if include_lowest:
        codes[values == edges[0 if right else -1]] = 0 if right else len(edges) - 2
    names = _bin_names(edges, right, include_lowest, dig_lab)
    bins = Column(codes, "factor", names, bool(ordered_result), declared=True)
    bins = bins.missing_where(codes >= len(names))
    if labels is False:
        return as_numeric(bins)
    return bins if labels is None else factor({}, bins, names, labels)


def _bin_names(edges: Any, right: bool, include_lowest: bool, digits: int) -> tuple[str, ...]:
    ends = [f"{edge + 0:.{int(digits)}g}".replace("inf", "Inf") for edge in edges]
    if len(set(ends)) < len(ends):
        if digits >= _MOST_DIGITS:
            return tuple(f"Range_{k}" for k in range(1, len(edges)))
        return _bin_names(edges, right, include_lowest, digits + 1)
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(ends)]
    if include_lowest and right:
        names[0] = "[" + names[0][1:]
    elif include_lowest:
        names[-1] = names[-1][:-1] + "]"
    return tuple(names)


def as_character(x: Column) -> Column:
    x = x.as_factor()
    text = Column(x.values, "factor", tuple(map(as_text, x.levels)))
    return with_levels(text, sorted(set(text.levels)))


def as_numeric(x: Value) -> Value:
    """As in R, a factor gives the positions of its levels, and text the numbers that it spells."""
    if not is_factor(x):
        return Column(numbers(x)) if isinstance(x, Column) else float(x)
    if x.declared:
        return Column(by_level(x, range(1, len(x.levels) + 1)), "integer")
    values, words = plain_numbers(x.levels)
    if words:
        raise ValueError(
            f"text such as {quoted(list(words.values())[:3])} is not a number. For the positions "
            "of its levels, write as.numeric(factor(g, levels=c(...)))"
        )
    return Column(by_level(x, values))

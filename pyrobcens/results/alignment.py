"""The estimates of several fits or tidy frames, matched by name into rows of a table or plot."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import pandas as pd

from pyrobcens.core.messages import as_list, nearest, quoted
from pyrobcens.data.formula.names import canonical
from pyrobcens.data.table import from_frame, is_frame
from pyrobcens.errors import DataError
from pyrobcens.results.base import Results
from pyrobcens.results.rendering import Cell, joined
from pyrobcens.results.tabular import STATISTICS

Source = Results | pd.DataFrame

TIDY = ["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]
_AS_FACTOR = re.compile(r"(?:C|factor|as\.factor)\(\s*(`[^`]*`|[^,()]+?)\s*(?:,.*)?\)")
_TIMES = " \N{MULTIPLICATION SIGN} "


@dataclass(frozen=True)
class Name:
    """What an estimate is of: a term, perhaps in a further equation or at some variables' values.

    Names are equal if they are spellings of each other.
    """

    term: str = field(compare=False)
    equation: str = ""
    where: tuple[tuple[str, str], ...] = ()
    key: str = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", canonical(self.term))

    def __str__(self) -> str:
        return str(self.labelled(Labels({})))

    @cached_property
    def parts(self) -> list[tuple[str, str]]:
        """Each factor of the product, with any level: ``g[T.b]:x`` has ``g, [T.b]`` and ``x``."""
        parts, depth, in_level = [["", ""]], 0, False
        for character in self.term:
            if depth == 0 and character == ":":
                parts, in_level = [*parts, ["", ""]], False
                continue
            in_level |= depth == 0 and character == "[" and bool(parts[-1][0])
            depth += (character in "([{") - (character in ")]}")
            parts[-1][in_level] += character
        return [(stem, level) for stem, level in parts]

    @property
    def bare(self) -> Name:
        """As a marginal effect is named: ``C(g)[T.b]`` becomes ``g[T.b]``."""
        parts = (
            _variable(s) + level if level[:3] == "[T." else s + level for s, level in self.parts
        )
        return replace(self, term=":".join(parts))

    @cached_property
    def spellings(self) -> set[str]:
        """The canonical names that choose this row: its own, its term's and its equation's."""
        stems = [stem for stem, _ in self.parts]
        own = [self.term, self.bare.term, ":".join(stems), ":".join(map(_variable, stems))]
        if self.equation:
            own += [self.equation, *(f"{self.equation}: {name}" for name in own)]
        return set(map(canonical, [*own, str(self)]))

    @property
    def words(self) -> list[str]:
        """Everything in it that can be given a label."""
        pieces = (piece for s, level in self.parts for piece in (s + level, s, _variable(s)))
        places = (word for pair in self.where for word in pair)
        return [str(self), self.equation, self.term, self.bare.term, *pieces, *places]

    def labelled(self, labels: Labels) -> Cell:
        where = [joined([labels[name], labels[value]], " = ") for name, value in self.where]
        term = joined([self._term(labels), *where], ", ")
        name = joined([labels[self.equation], term], ": ")
        return labels.get(str(self)) or name if labels.given else name

    def _term(self, labels: Labels) -> Cell:
        """Its own label, or else one made of its variables' labels and its levels."""
        if own := labels.get(self.term) or labels.get(self.bare.term):
            return own
        made, changed = [], False
        for stem, level in self.parts:
            whole = labels.get(stem + level) or labels.get(_variable(stem) + level)
            variable = labels.get(stem) or labels.get(_variable(stem))
            changed |= bool(whole or variable)
            name = Cell(level[1:-1].removeprefix("T."))
            made.append(whole or joined([variable or Cell(_variable(stem)), name], ": "))
        return joined(made, _TIMES) if changed else Cell(self.term)


class Labels:
    """Users' names for things, found under any spelling of the thing."""

    def __init__(self, labels: Mapping[str, str] | None) -> None:
        if not isinstance(labels, Mapping | None):
            raise DataError("labels= takes a dict, as in labels={'educ': 'Years of schooling'}.")
        self.given = dict(labels or {})
        self._cells = {canonical(str(name)): Cell.of(label) for name, label in self.given.items()}

    def get(self, name: str) -> Cell | None:
        return self._cells.get(canonical(name)) if self._cells and name else None

    def __getitem__(self, name: str) -> Cell:
        return self.get(name) or Cell.of(name)

    def check(self, known: Iterable[str]) -> None:
        """A label may be for anything that could be shown, so that one dict serves many tables."""
        known = set(filter(None, known)) if self.given else set()
        keys = set(map(canonical, known))
        for typed in self.given:
            if canonical(str(typed)) not in keys:
                advice = nearest(str(typed), sorted(known))
                raise DataError(f"labels= names {typed!r}, which none of the fits has. {advice}")


@dataclass(frozen=True)
class Aligned:
    """Sources, the heads of their columns, and each one's tidy table with the names of its rows."""

    heads: list[Cell]
    sources: list[Source]
    tables: list[pd.DataFrame]
    names: list[list[Name]]

    @classmethod
    def of(
        cls, given: Sequence[Any], alpha: float, function: str, *, ratios: bool = False
    ) -> Aligned:
        """With `ratios`, a fit gives its exponentiated coefficients and no further equation."""
        heads, sources = _named(given, function)
        read = [
            _of_fit(s, alpha, ratios) if isinstance(s, Results) else _of_frame(s) for s in sources
        ]
        # An effect of a level joins the row of its coefficient, in the last fit before it.
        of_fits = (n for s, (_, n) in zip(sources, read, strict=True) if isinstance(s, Results))
        home = {name.bare: name for names in reversed(list(of_fits)) for name in names}
        for source, (_, names) in zip(sources, read, strict=True):
            if isinstance(source, Results):
                home |= {name.bare: name for name in names}
            else:
                names[:] = [home.get(name, name) for name in names]
        return cls(heads, sources, [table for table, _ in read], [names for _, names in read])

    @property
    def every_name(self) -> list[Name]:
        """Each row once, as the first source to have it spells it."""
        return list(dict.fromkeys(name for names in self.names for name in names))

    @property
    def words(self) -> Iterator[str]:
        """Everything that a table of these sources could show, and that can be given a label."""
        yield from ("Response", *(title for title, _ in STATISTICS.values()))
        for fit in (source for source in self.sources if isinstance(source, Results)):
            yield from (fit.endog_names, *fit._closing_lines())
            yield from (f"{grouping.name} effects" for grouping in fit.design.absorbed)
        for name in self.every_name:
            yield from name.words

    def chosen(self, terms: Sequence[str] | None, drop: Sequence[str] | None) -> list[Name]:
        """The rows to show, equation by equation, and by default with the intercept last."""
        every = self.every_name
        shown = sorted(every, key=lambda name: name.term == "Intercept")
        if terms is not None:
            shown = list(dict.fromkeys(n for term in as_list(terms) for n in _matches(term, every)))
        dropped = {name for term in as_list(drop) for name in _matches(term, every)}
        equations = list(dict.fromkeys(["", *(name.equation for name in every)]))
        kept = (name for name in shown if name not in dropped)
        return sorted(kept, key=lambda name: equations.index(name.equation))

    def numbers(self, shown: Sequence[Name]) -> list[pd.DataFrame]:
        """Each source's table with a row for each name, which is NaN where it has none."""
        places = ({name: k for k, name in enumerate(names)} for names in self.names)
        return [
            table.reset_index(drop=True).reindex([place.get(name, -1) for name in shown])
            for table, place in zip(self.tables, places, strict=True)
        ]


def _variable(stem: str) -> str:
    match = _AS_FACTOR.fullmatch(stem)
    return match[1] if match else stem


def _matches(typed: str, names: Sequence[Name]) -> list[Name]:
    for key in (canonical(str(typed)), Name(_variable(str(typed))).bare.key):
        if found := [name for name in names if key in name.spellings]:
            return found
    known = dict.fromkeys(map(str, names))
    raise DataError(f"No fit has the term {typed!r}. {nearest(str(typed), known)}")


def _named(given: Sequence[Any], function: str) -> tuple[list[Cell], list[Source]]:
    fits = given[0] if len(given) == 1 and isinstance(given[0], Mapping | list | tuple) else given
    sources = list(map(_in_pandas, fits.values() if isinstance(fits, Mapping) else fits))
    others = [type(source).__name__ for source in sources if not isinstance(source, Source)]
    if others or not sources:
        raise DataError(
            f"{function} takes pyrobcens fits and frames such as fit.marginal_effects(), as in "
            f"{function}({{'ls': ls, 'mm': mm}}), but got {others[0] if others else 'none'}. To "
            "mix them with other libraries' fits, use maketables."
        )
    if isinstance(fits, Mapping):
        heads = [Cell.of(name) for name in fits]
    else:
        heads = [Cell(s.estimator if isinstance(s, Results) else "estimates") for s in sources]
    if len(set(map(str, heads))) < len(heads):
        heads = [joined([Cell(f"({k})"), head], " ") for k, head in enumerate(heads, 1)]
    return heads, sources


def _in_pandas(source: Any) -> Any:
    if isinstance(source, Source | Mapping) or not is_frame(source):
        return source
    table = from_frame(source)
    return pd.DataFrame({name: table.column(name) for name in table.names})


def _of_fit(fit: Results, alpha: float, ratios: bool) -> tuple[pd.DataFrame, list[Name]]:
    equations = {"": fit.tidy(alpha, exponentiate=ratios)}
    equations |= {} if ratios else fit._further_equations(alpha)
    names = [Name(term, title) for title, table in equations.items() for term in table.index]
    return pd.concat(table[TIDY] for table in equations.values()), names


def _of_frame(frame: pd.DataFrame) -> tuple[pd.DataFrame, list[Name]]:
    """Rows are named by the index or, if it only counts them, by the columns before the numbers."""
    usual = {name: re.sub(r"[. ]+", "_", str(name).strip().lower()) for name in frame.columns}
    frame = frame.rename(columns={k: v for k, v in usual.items() if v in (*TIDY, "term")})
    if "estimate" not in frame or not frame.columns.is_unique:
        raise DataError(
            f"A frame of estimates needs one column 'estimate', and may have {quoted(TIDY[1:])}. "
            f"This one has {quoted(frame.columns)}."
        )
    naming = list(frame.columns[: frame.columns.isin(TIDY).argmax()])
    if naming and frame.index.dtype.kind == "i" and frame.index.name is None:
        frame = frame.set_index(naming)
    levels = list(frame.index.names)
    is_term = [level in (None, "term", "contrast") for level in levels]
    names = []
    for row in frame.index.to_frame().itertuples(index=False):
        cells = list(zip(levels, map(plain, row), is_term, strict=True))
        term = ", ".join(text for _, text, own in cells if own).replace("(Intercept)", "Intercept")
        names.append(Name(term, where=tuple((str(k), text) for k, text, own in cells if not own)))
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise DataError(f"A frame of estimates has more than one row named {str(twice)!r}.")
    try:
        return frame.reindex(columns=TIDY).astype(float), names
    except (TypeError, ValueError) as error:
        raise DataError(f"The columns {quoted(TIDY)} of a frame must hold numbers.") from error


def plain(value: object) -> str:
    """A variable's value as a table or a legend writes it."""
    if isinstance(value, pd.Timestamp) and value == value.normalize():
        return str(value.date())
    return f"{value:.12g}" if isinstance(value, float) else str(value)

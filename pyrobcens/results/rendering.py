"""A table with its title, facts and notes, as text, HTML, Markdown or LaTeX.

Summaries, comparisons and audit reports are all written here, so users' text is escaped once.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

from tabulate import tabulate

from pyrobcens.errors import DataError

_WIDTH = 88
# In letters: the space between LaTeX's columns, and the least width to which its notes are wrapped.
_GUTTER, _NARROWEST_NOTE = 3, 45
_LABEL = re.compile(r"[\w:./+ -]+")
_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"≤": r"$\leq$", "≥": r"$\geq$", "\N{GREEK SMALL LETTER MU}": r"$\mu$"}
    | {"\N{MULTIPLICATION SIGN}": r"$\times$", "\N{MINUS SIGN}": "$-$"}
)


class Raw(str):
    r"""Text for a table that ``to_latex()`` writes as it is, with nothing escaped.

    It can head a column, or be a label, a cell of your own, a note or the caption. The other
    formats, and plots, show it as typed.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> fit = rc.ols("light ~ temperature", rc.datasets.stars())
    >>> table = rc.compare(fit, labels={"temperature": rc.Raw(r"$\log T_e$")})
    >>> print(table.to_latex().splitlines()[4])
    $\log T_e$ & $-0.4133$ \\
    """

    __slots__ = ()


class Cell(NamedTuple):
    """Text that may be the user's, or a `figure` of ours with a raised `mark`, such as stars."""

    text: str = ""
    mark: str = ""
    figure: bool = False
    latex: str | None = None  # if it is not to be derived from the text

    @classmethod
    def of(cls, text: object) -> Cell:
        return cls(str(text), latex=str(text) if isinstance(text, Raw) else None)

    def __str__(self) -> str:
        return one_line(self.text) + self.mark


def joined(cells: Sequence[Cell], separator: str) -> Cell:
    """The cells that have any text, as one."""
    cells = [cell for cell in cells if cell.text]
    text = separator.join(cell.text for cell in cells)
    if all(cell.latex is None for cell in cells):
        return Cell(text)
    return Cell(text, latex=separator.translate(_LATEX).join(map(_latex, cells)))


Line = Sequence[Cell | str]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Document:
    """It prints as text, and shows as HTML in a notebook.

    `align` is "left", "right", "center" or "decimal" for each column. The `footer` has the same
    columns as the `body`.
    """

    title: str = ""
    facts: Sequence[tuple[str, str]] = ()
    header: Line
    body: Sequence[Line]
    footer: Sequence[Line] = ()
    align: Sequence[str]
    notes: Sequence[str] = ()

    def to_text(self) -> str:
        """Plain text."""
        facts = tabulate(self.facts, tablefmt="plain", disable_numparse=True)
        parts = [_filled([self.title]), facts, self._table(str, "simple"), _filled(self.notes)]
        return "\n\n".join(filter(None, parts))

    def to_markdown(self) -> str:
        """Markdown, with a pipe table."""
        title = self.title and f"**{_markdown(Cell(self.title))}**"
        facts = "\n".join(f"- {_markdown(Cell(': '.join(fact)))}" for fact in self.facts)
        notes = [_markdown(Cell(note)) for note in self.notes]
        return "\n\n".join(filter(None, [title, facts, self._table(_markdown, "pipe"), *notes]))

    def to_html(self) -> str:
        """An HTML fragment."""
        title = self.title and f"<p><strong>{escape(self.title)}</strong></p>"
        facts = "".join(
            f'<tr><th style="text-align: left;">{escape(name)}</th>'
            f'<td style="text-align: left;">{escape(value)}</td></tr>'
            for name, value in self.facts
        )
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        parts = [
            title,
            facts and f"<table>{facts}</table>",
            self._table(_html, "unsafehtml"),
            notes,
        ]
        # The classes stop MathJax from reading dollar signs in names as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def to_latex(self, caption: str | None = None, label: str | None = None) -> str:
        r"""A ``tabular`` environment, which needs ``\usepackage{booktabs}``.

        With a `caption` it stands in a floating ``table``, which ``\ref`` finds by its `label`.
        """
        rows = [" & ".join(row) + r" \\" for row in self._written(_latex)]
        columns = "".join(side[0] for side in self._sides)
        lines = [rf"\begin{{tabular}}{{{columns}}}"]
        lines += self._ruled(rows, r"\toprule", r"\midrule", r"\bottomrule")
        lines += [
            rf"\multicolumn{{{len(columns)}}}{{l}}{{\footnotesize {line}}} \\"
            for line in self._latex_notes()
        ]
        return "\n".join(_floating([*lines, r"\end{tabular}"], caption, label))

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()

    @property
    def _sides(self) -> list[str]:
        """The alignment where there is no fixed width to line decimal points up by."""
        return [side.replace("decimal", "right") for side in self.align]

    def _latex_notes(self) -> Iterator[str]:
        """Lines that are no longer than the table, whose last column they would stretch."""
        widths = (max(len(str(c)) for c in column) for column in zip(*self._cells(), strict=True))
        width = max(sum(letters + _GUTTER for letters in widths), _NARROWEST_NOTE)
        for note in (*(": ".join(fact) for fact in self.facts), *self.notes):
            lines = [note] if isinstance(note, Raw) else textwrap.wrap(str(note), width)
            yield from (_latex(Cell.of(line)) for line in lines)

    def _table(self, write: Callable[[Cell], str], style: str) -> str:
        header, *rows = self._written(write)
        align = self.align if style == "simple" else self._sides
        return str(tabulate(rows, header, style, disable_numparse=True, colalign=align))

    def _ruled(self, lines: list[str], top: str, middle: str, bottom: str) -> list[str]:
        body, footer = lines[1 : 1 + len(self.body)], lines[1 + len(self.body) :]
        return [top, lines[0], middle, *body, *[middle] * bool(footer), *footer, bottom]

    def _cells(self) -> list[list[Cell]]:
        lines = (self.header, *self.body, *self.footer)
        return [[Cell(c) if isinstance(c, str) else c for c in line] for line in lines]

    def _written(self, write: Callable[[Cell], str]) -> list[list[str]]:
        return [[write(cell) for cell in line] for line in self._cells()]


class RuledDocument(Document):
    """A table as journals set it: between rules, with the figures on their decimal points."""

    def to_text(self) -> str:
        """Plain text."""
        names, *columns = zip(*self._cells(), strict=True)
        rows = list(zip(map(str, names), *map(_aligned, columns), strict=True))
        align = ["left", *[None] * len(columns)]
        lines = tabulate(rows, tablefmt="plain", disable_numparse=True, colalign=align).splitlines()
        rule = "-" * max(map(len, lines))
        return "\n".join([*self._ruled(lines, rule, rule, rule), _filled(self.notes)]).rstrip()


def one_line(name: object) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in str(name)).split())


def _filled(paragraphs: Sequence[str]) -> str:
    return "\n".join(textwrap.fill(paragraph, _WIDTH) for paragraph in paragraphs)


def _floating(tabular: list[str], caption: str | None, label: str | None) -> list[str]:
    if label is not None and not (isinstance(label, str) and _LABEL.fullmatch(label)):
        raise DataError(
            f"label={label!r} cannot be a LaTeX label. Use letters, digits and the signs :._-/+, "
            "as in 'tab:hours'."
        )
    if caption is None:
        if label is not None:
            raise DataError("A table is numbered by its caption, so label= needs caption= too.")
        return tabular
    heading = [rf"\caption{{{_latex(Cell.of(caption))}}}", *[rf"\label{{{label}}}"] * bool(label)]
    return [r"\begin{table}[htbp]", r"\centering", *heading, *tabular, r"\end{table}"]


def _aligned(column: Sequence[Cell]) -> list[str]:
    """A column's cells at one width: figures on their first decimal point, and text centred."""
    wholes = [len(re.split(r"[.)]", cell.text)[0]) if cell.figure else 0 for cell in column]
    lead = max(wholes)
    cells = [" " * (lead - n) * c.figure + str(c) for c, n in zip(column, wholes, strict=True)]
    block = max(len(text) * cell.figure for text, cell in zip(cells, column, strict=True))
    width = max(map(len, cells))
    return [
        (text.ljust(block) if cell.figure else text).center(width)
        for text, cell in zip(cells, column, strict=True)
    ]


def _markdown(cell: Cell) -> str:
    return re.sub(r"[\\`*_\[\]|$~]", r"\\\g<0>", escape(str(cell), quote=False))


def _html(cell: Cell) -> str:
    text = cell.text.replace("-", "\N{MINUS SIGN}") if cell.figure else one_line(cell.text)
    return escape(text) + (cell.mark and f"<sup>{cell.mark}</sup>")


def _latex(cell: Cell) -> str:
    if cell.latex is not None:
        return cell.latex
    if not (cell.figure and cell.text):
        # Unbraced, these would be read as an argument of the line break before, or as a dash.
        return re.sub(r"^[\[*]|-(?=-)", r"{\g<0>}", str(cell).translate(_LATEX))
    text = re.sub(r",(?! )", "{,}", re.sub(r"e\+?(-?)0*(\d+)", r"\\times10^{\1\2}", cell.text))
    text = text.replace("inf", r"\infty")
    return f"${text}$" + (cell.mark and f"$^{{{cell.mark}}}$")

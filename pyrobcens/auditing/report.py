"""The result of an audit, as text, HTML, Markdown and JSON."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from html import escape
from pathlib import Path
from textwrap import fill
from typing import Any

import pandas as pd
from tabulate import tabulate

from pyrobcens.auditing.comparison import Row, Verdict
from pyrobcens.auditing.reference import Reference
from pyrobcens.auditing.script import write_script
from pyrobcens.errors import DataError

_HEADERS = ["quantity", "ours", "R", "difference", "tolerance", "verdict"]
_ALIGNMENT = ["left", "right", "right", "right", "right", "left"]
_MEANINGS = {
    Verdict.AGREES: "{} gives the same answer",
    Verdict.EQUALLY_GOOD: "the solution is not unique, and {} gives another one",
    Verdict.R_WORSE: "evaluated in R, our objective is better than that of {}",
    Verdict.R_FAILED: "{} did not reach the optimum on its own",
    Verdict.NO_REFERENCE: "nothing was checked",
    Verdict.DIFFERS: "{} gives another answer, and nothing shows that it is the one at fault",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AuditReport:
    """A fit beside R's, with a verdict for each quantity and one for the whole.

    Attributes
    ----------
    verdict : Verdict
        A string: "agrees", "equally good", "R found a worse optimum", "R failed", "no reference"
        or "differs".
    passed : bool
        True only if R really confirmed something, and nothing differs.
    notes, r_calls, r_warnings : tuple of str
        How the verdict was reached, the calls that R made, and what it warned of.
    versions : Mapping
        Those of the Python and R packages.
    data_hash : str
        SHA-256 of the rows that were fitted.
    """

    estimator: str
    verdict: Verdict
    passed: bool
    rows: tuple[Row, ...]
    notes: tuple[str, ...]
    r_calls: tuple[str, ...] = ()
    r_warnings: tuple[str, ...] = ()
    versions: Mapping[str, str]
    data_hash: str
    reference: Reference | None = None
    r_code: tuple[str, ...] = ()

    @property
    def table(self) -> pd.DataFrame:
        """A row for each quantity: ``ours, r, difference, tolerance, verdict, note``."""
        return pd.DataFrame(self._records()).set_index("quantity")

    @property
    def headline(self) -> str:
        """Whether the audit passed, and the verdict that this rests on."""
        outcome = "FAILED" if self.verdict == Verdict.DIFFERS else "not passed"
        meaning = _MEANINGS[self.verdict].format(self.reference.title if self.reference else "")
        unchecked = sum(row.verdict == Verdict.NO_REFERENCE for row in self.rows)
        if not self.passed and self.verdict not in (Verdict.DIFFERS, Verdict.NO_REFERENCE):
            meaning += ", and could not confirm ours"
        elif unchecked and self.passed:
            meaning += f"; {unchecked} of {len(self.rows)} rows could not be checked"
        outcome = "passed" if self.passed else outcome
        return f"Audit of {self.estimator} {outcome} ({self.verdict}): {meaning}."

    def assert_passed(self) -> None:
        """Raise an AssertionError that holds the whole report, unless the audit passed."""
        if not self.passed:
            raise AssertionError(str(self))

    def to_json(self) -> str:
        """The whole report as JSON. A number that is missing or infinite is null."""
        rows = [{key: _finite(value) for key, value in row.items()} for row in self._records()]
        content = {
            "estimator": self.estimator,
            "reference": self.reference and self.reference.title,
            "verdict": self.verdict,
            "passed": self.passed,
            "headline": self.headline,
            "notes": self.notes,
            "table": rows,
            "r_calls": self.r_calls,
            "r_warnings": self.r_warnings,
            "versions": dict(self.versions),
            "data_hash": self.data_hash,
        }
        return json.dumps(content, indent=2, allow_nan=False)

    def to_markdown(self) -> str:
        """The whole report as Markdown."""
        cells = [[_markdown(cell) for cell in row] for row in self._cells()]
        facts = [f"- {label}: {_markdown(text)}" for label, text in self._facts()]
        return "\n".join([f"**{self.headline}**", "", _grid(cells, "pipe"), "", *facts, ""])

    def to_html(self) -> str:
        """The whole report as a piece of HTML."""
        facts = "".join(f"<li>{label}: {escape(text)}</li>" for label, text in self._facts())
        table = _grid(self._cells(), "html")
        return f"<div><p><strong>{escape(self.headline)}</strong></p>{table}<ul>{facts}</ul></div>"

    def write_folder(self, folder: str | os.PathLike[str]) -> Path:
        """Write the data, this report and a plain R script that repeats the audit without Python.

        The folder must be new or empty. Returns the path of the script.
        """
        if self.reference is None:
            raise DataError(f"There is no R script to write. {self.rows[0].note}")
        folder = Path(folder)
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise DataError(f"{str(folder)!r} already holds something. Name a new or empty folder.")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "report.md").write_text(self.to_markdown(), encoding="utf-8")
        return write_script(folder, self.reference, self.r_code)

    def __repr__(self) -> str:
        facts = [
            fill(f"{label}: {text}", 100, subsequent_indent="  ") for label, text in self._facts()
        ]
        return "\n".join([fill(self.headline, 100), "", _grid(self._cells(), "simple"), "", *facts])

    def __bool__(self) -> bool:
        """The same as `passed`, so that ``assert rc.audit(fit)`` means what it says."""
        return self.passed

    def _repr_html_(self) -> str:
        return self.to_html()

    def _records(self) -> list[dict[str, Any]]:
        return [asdict(row) | {"verdict": str(row.verdict)} for row in self.rows]

    def _cells(self) -> list[list[str]]:
        def shown(value: float, style: str) -> str:
            return "" if math.isnan(value) else format(value, style)

        return [
            [
                " ".join(row.quantity.split()),
                *(shown(value, ".10g") for value in (row.ours, row.r)),
                *(shown(value, ".1e") for value in (row.difference, row.tolerance)),
                str(row.verdict),
            ]
            for row in self.rows
        ]

    def _facts(self) -> list[tuple[str, str]]:
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        return [
            *(("Note", note) for note in self.notes),
            *(("Not checked", f"{row.quantity}. {row.note}") for row in self.rows if row.note),
            *(("R call", call) for call in self.r_calls),
            *(("R warning", warning) for warning in self.r_warnings),
            ("Versions", versions),
            ("Data (SHA-256)", self.data_hash),
        ]


def _grid(cells: list[list[str]], style: str) -> str:
    return str(tabulate(cells, _HEADERS, style, colalign=_ALIGNMENT, disable_numparse=True))


def _markdown(text: str) -> str:
    plain = escape(" ".join(text.split()), quote=False)
    return plain.translate({ord(mark): "\\" + mark for mark in "\\`*_[]|$~"})


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value

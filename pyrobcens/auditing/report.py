"""The result of an audit, as text, HTML, Markdown and JSON."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pyrobcens.auditing.reference import Reference
from pyrobcens.auditing.runs import Run
from pyrobcens.auditing.script import write_script
from pyrobcens.auditing.verdicts import Check, Verdict
from pyrobcens.errors import DataError
from pyrobcens.results.rendering import Document

# The fields of a check that are figures, with their headings and formats.
_FIGURES = {
    "ours": ("ours", ".10g"),
    "r": ("R", ".10g"),
    "difference": ("difference", ".1e"),
    "restart": ("restart", ".10g"),
    "restart_difference": ("its difference", ".1e"),
    "tolerance": ("tolerance", ".1e"),
}
_MEANINGS = {
    Verdict.AGREES: "{} gives the same answer",
    Verdict.EQUALLY_GOOD: "the solution is not unique, and {} gives another one",
    Verdict.R_WORSE: "evaluated in R, our objective is better than that of {}",
    Verdict.R_FAILED: "{} did not reach the optimum on its own, and R confirms ours",
    Verdict.NO_REFERENCE: "nothing was checked",
    Verdict.UNCONFIRMED: "{} could neither confirm nor refute all of our answer",
    Verdict.ANOTHER_ROOT: "ours is a root, but from the same start {} reaches another",
    Verdict.PASSED_OVER: "{} has a better objective, at a fit that this estimator refuses",
    Verdict.DIFFERS: "{} gives another answer, and nothing shows that it is the one at fault",
}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AuditReport:
    """A fit beside R's, with a verdict for each quantity and one for the whole.

    Attributes
    ----------
    verdict : Verdict
        A string. "agrees", "equally good", "R found a worse optimum" and "R failed" pass, and
        "differs" is a failure. "no reference", "not confirmed", "another root" and "passed over"
        say why the audit did not pass although nothing was found to be wrong.
    notes : tuple of str
        How the verdict was reached.
    versions : Mapping
        Those of the Python and R packages.
    data_hash : str
        SHA-256 of the rows that were fitted.
    """

    estimator: str
    verdict: Verdict
    checks: tuple[Check, ...]
    notes: tuple[str, ...] = ()
    runs: tuple[Run, ...] = ()
    versions: Mapping[str, str]
    data_hash: str
    reference: Reference | None = None

    @property
    def passed(self) -> bool:
        """True only if R confirmed every quantity that it has a way to compute."""
        return self.verdict.passes

    @property
    def r_calls(self) -> tuple[str, ...]:
        """The calls that R made."""
        return tuple(dict.fromkeys(c for run in self.runs for c in run.answer.get("call", ())))

    @property
    def r_warnings(self) -> tuple[str, ...]:
        """What R warned of."""
        return tuple(dict.fromkeys(text for run in self.runs for text in run.warnings))

    @property
    def table(self) -> pd.DataFrame:
        """A row for each quantity: ``ours, r, difference, tolerance, verdict, note``.

        ``r`` is R's own answer. If R was then started from ours, ``restart`` and
        ``restart_difference`` show where it ended.
        """
        return pd.DataFrame(self._records()).set_index("quantity")

    @property
    def headline(self) -> str:
        """Whether the audit passed, and the verdict that this rests on."""
        outcome = "FAILED" if self.verdict == Verdict.DIFFERS else "not passed"
        meaning = _MEANINGS[self.verdict].format(self.reference.title if self.reference else "")
        unchecked = [c.quantity for c in self.checks if c.verdict == Verdict.NO_REFERENCE]
        if unchecked and self.passed:
            meaning += f"; the {' and the '.join(unchecked)} could not be checked"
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
        return self._document().to_markdown()

    def to_html(self) -> str:
        """The whole report as a piece of HTML."""
        return self._document().to_html()

    def write_folder(self, folder: str | os.PathLike[str]) -> Path:
        """Write the data, this report and a plain R script that repeats the audit without Python.

        The folder must be new or empty. Returns the path of the script.
        """
        if self.reference is None:
            raise DataError(f"There is no R script to write. {self.checks[0].note}")
        folder = Path(folder)
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise DataError(f"{str(folder)!r} already holds something. Name a new or empty folder.")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "report.md").write_text(self.to_markdown(), encoding="utf-8")
        return write_script(folder, self.reference, self.runs)

    def __repr__(self) -> str:
        return self._document().to_text()

    def __bool__(self) -> bool:
        """The same as `passed`, so that ``assert rc.audit(fit)`` means what it says."""
        return self.passed

    def _repr_html_(self) -> str:
        return self.to_html()

    def _records(self) -> list[dict[str, Any]]:
        return [asdict(check) | {"verdict": str(check.verdict)} for check in self.checks]

    def _document(self) -> Document:
        restarted = any(not math.isnan(check.restart) for check in self.checks)
        figures = {k: v for k, v in _FIGURES.items() if restarted or not k.startswith("restart")}
        body = [
            [
                record["quantity"],
                *(_shown(record[name], style) for name, (_, style) in figures.items()),
                record["verdict"],
            ]
            for record in self._records()
        ]
        return Document(
            title=self.headline,
            header=["quantity", *(heading for heading, _ in figures.values()), "verdict"],
            body=body,
            align=["left", *["right"] * len(figures), "left"],
            notes=self._footnotes(),
        )

    def _footnotes(self) -> list[str]:
        unchecked: dict[str, list[str]] = {}
        for check in self.checks:
            unchecked.setdefault(check.note, []).append(check.quantity)
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        return [
            *(f"Note: {note}" for note in self.notes),
            *(f"Not checked: {', '.join(names)}. {why}" for why, names in unchecked.items() if why),
            *(f"R call: {call}" for call in self.r_calls),
            *(f"R warning: {warning}" for warning in self.r_warnings),
            f"Versions: {versions}",
            f"Data (SHA-256): {self.data_hash}",
        ]


def _shown(value: float, style: str) -> str:
    return "" if math.isnan(value) else format(value, style)


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value

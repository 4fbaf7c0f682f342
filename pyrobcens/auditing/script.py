"""Write an audit as files that a reviewer can run with R alone.

The user's names go only into ours.csv. The script holds the project's own code and numbers.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pyrobcens.auditing.reference import Reference
from pyrobcens.auditing.runs import Run
from reference_r.bridge import ADAPTERS

# A spreadsheet takes a cell that starts with one of these for a formula, unless an apostrophe comes
# first. A name's own first apostrophe gets one too, so that the script can always take one off.
_FORMULA_START = re.compile(r"^(?=[=+\-@\s'\uff1d\uff0b\uff0d\uff20])")
_OPENING = """\
# Repeats a pyrobcens audit. Run it with: Rscript audit.R
#
# data.csv holds the rows that were fitted. Its columns X.1, X.2, ... are the design matrix, in the
# order of the coefficients in ours.csv, which holds pyrobcens's answer. A column headed R
# is R's own fit, and one headed restart is where R ends when it starts from that answer.
"""
_READING = """\
script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
folder <- if (length(script)) dirname(gsub("~+~", " ", script[1], fixed = TRUE)) else "."
rows <- read.csv(file.path(folder, "data.csv"), colClasses = "numeric")
d <- lapply(split.default(rows, sub("[.][0-9]+$", "", names(rows))), function(part)
  if (grepl("[.]1$", names(part)[1])) unname(as.matrix(part)) else part[[1]])
reported <- read.csv(file.path(folder, "ours.csv"), na.strings = character(), encoding = "UTF-8",
                     colClasses = c("character", "character", "numeric"))
reported$term <- sub("^'", "", reported$term)
ours <- split(reported$value, reported$quantity)

show <- function(run, heading) {
  cat("\\n", deparse1(substitute(run)), "\\n", sep = "")
  answer <- tryCatch(run, error = function(e) cat("R stopped:", conditionMessage(e), "\\n"))
  if (is.null(answer)) return(invisible())
  reported[[heading]] <- unsplit(lapply(setNames(nm = names(ours)), function(name)
    if (is.null(answer[[name]])) NA * ours[[name]] else unname(answer[[name]])), reported$quantity)
  names(reported)[3] <- "pyrobcens"
  print(reported, digits = 10, row.names = FALSE)
  if (!is.null(answer$objective))
    cat(sprintf("Objective (smaller is better): %.12g at pyrobcens's answer, %.12g at %s's\\n",
                answer$our_objective, answer$objective, heading))
}
"""


def write_script(folder: Path, reference: Reference, runs: Sequence[Run]) -> Path:
    """Write data.csv, ours.csv and audit.R, which makes the same runs as the audit did."""
    _data_table(reference).to_csv(folder / "data.csv", index=False)
    _answer_table(reference).to_csv(folder / "ours.csv", index=False, encoding="utf-8")
    options = ", ".join(f"{name} = {_literal(value)}" for name, value in reference.options.items())
    code = "".join(f'show({run.code}, "{"restart" if run.restarted else "R"}")\n' for run in runs)
    parts = [_OPENING, *_adapters_behind(code), _READING, f"o <- list({options})\n{code}"]
    script = folder / "audit.R"
    script.write_text("\n".join(parts), encoding="utf-8")
    return script


def _data_table(reference: Reference) -> pd.DataFrame:
    columns = {}
    for name, values in reference.data.items():
        if values.ndim == 1:
            columns[name] = values
        else:
            columns |= {f"{name}.{j}": column for j, column in enumerate(values.T, 1)}
    return pd.DataFrame(columns)


def _answer_table(reference: Reference) -> pd.DataFrame:
    records = []
    for quantity, values in reference.ours.items():
        if quantity in ("cov", "corrected_cov", "weights", "scatter", "distances", "row_p"):
            continue
        names = reference.scale_names if "scale" in quantity else reference.names
        terms = [_FORMULA_START.sub("'", name) for name in names] if np.ndim(values) else [""]
        records += [(quantity, *pair) for pair in zip(terms, np.atleast_1d(values), strict=True)]
    return pd.DataFrame(records, columns=["quantity", "term", "value"])


def _adapters_behind(code: str) -> list[str]:
    """The text of each adapter file that defines a function which `code` needs."""
    unused = [path.read_text(encoding="utf-8") for path in sorted(ADAPTERS.glob("*.R"))]
    used: list[str] = []
    while True:
        words = set(re.findall(r"\w+", "\n".join([code, *used])))
        found = [text for text in unused if words & set(re.findall(r"(?m)^(\w+) <- ", text))]
        if not found:
            return used
        used += found
        unused = [text for text in unused if text not in found]


def _literal(value: Any) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, str):
        return json.dumps(value)
    if isinstance(value, bool):
        return str(value).upper()
    return f"c({', '.join(map(_literal, value))})" if np.ndim(value) else repr(float(value))

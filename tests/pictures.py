"""Redraw the manual's pictures, and the tutorials' printed output, from the pages' own code.

Run ``python -m tests.pictures [PAGE...]``. A picture that follows a Python block is the figure
which it drew, and a text block that follows one is what it printed.
"""

import io
import re
import sys
from contextlib import chdir, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib
from matplotlib import pyplot
from PIL import Image

from tests.test_docs import BLOCK, ROOT, blocks

PAGES = [
    ROOT / "docs" / "plots.md",
    ROOT / "docs" / "multivariate.md",
    ROOT / "docs" / "tables.md",
    *sorted(ROOT.glob("docs/tutorials/*.md")),
]
PICTURE = re.compile(r"^!\[.*\]\((.+\.png)\)$", re.MULTILINE)
OUTPUT = re.compile(r"\A\s*```text\n(.*?)^```", re.MULTILINE | re.DOTALL)


def save_small(figure, path):
    """Save with a palette, which takes a third of the room."""
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=130)
    Image.open(buffer).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        path, optimize=True
    )


def redraw(page):
    """Run a page, save its pictures, and return its text with fresh output."""
    text, scope = page.read_text(encoding="utf-8"), {}
    found = list(BLOCK.finditer(text))
    ends = [match.start() for match in found[1:]] + [len(text)]
    fresh = text[: found[0].start()]
    for block, match, end in zip(blocks(page), found, ends, strict=True):
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(block, str(page), "exec"), scope)
        after = text[match.end() : end]
        if picture := PICTURE.search(after):
            save_small(pyplot.gcf(), page.parent / picture[1])
        pyplot.close("all")
        if output := OUTPUT.match(after):
            after = after[: output.start(1)] + printed.getvalue() + after[output.end(1) :]
        fresh += match[0] + after
    return fresh


if __name__ == "__main__":
    matplotlib.use("agg")
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        with TemporaryDirectory() as folder, chdir(folder):  # for the files that a page writes
            page.write_text(redraw(page), encoding="utf-8")

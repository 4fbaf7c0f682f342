"""Every Python block of the README and the manual runs: a page's blocks in order, in one scope."""

import re
import textwrap
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^( *)```python\b.*\n((?s:.*?))^\1```", re.MULTILINE)


def blocks(page):
    """Each block, after blank lines that make a traceback show the page's own line numbers."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, match.start(2)) + textwrap.dedent(match[2])
        for match in BLOCK.finditer(text)
    ]


def needs_r(block):
    return "rc.audit(" in block


def run(page, *, with_r):
    """Run a page's blocks; without R, only those before its first audit."""
    matplotlib.use("agg")
    scope = {"__name__": "__main__"}
    try:
        for block in blocks(page):
            if needs_r(block) and not with_r:
                break
            exec(compile(block, str(page), "exec"), scope)
    finally:
        pyplot.close("all")


def name(page):
    return page.relative_to(ROOT).as_posix()


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))] if blocks(page)]
#: conformance/ runs these to the end.
PAGES_THAT_NEED_R = [page for page in PAGES if any(map(needs_r, blocks(page)))]


@pytest.mark.parametrize("page", [p for p in PAGES if not needs_r(blocks(p)[0])], ids=name)
def test_examples_run_without_error_or_warning(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(page, with_r=False)


def test_the_api_reference_lists_every_public_name():
    import pyrobcens as rc

    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    listed = set(re.findall(r"^::: pyrobcens\S*\.(\w+)$", reference, re.MULTILINE))
    assert set(rc.__all__) - listed == set()

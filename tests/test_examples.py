"""The scripts in examples/ run, and the manual's pictures exist and are small."""

import runpy

import matplotlib
import pytest
from matplotlib import pyplot

import pyrobcens as rc
from tests.pictures import PAGES, PICTURE
from tests.test_docs import ROOT


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    def run(script, *arguments):
        monkeypatch.setattr("sys.argv", [script, *arguments, "picture.png"])
        runpy.run_path(str(ROOT / "examples" / script), run_name="__main__")
        assert (tmp_path / "picture.png").read_bytes().startswith(b"\x89PNG")
        return capsys.readouterr().out

    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    yield run
    pyplot.close("all")


def test_least_squares_varies_most_under_heavy_tails(run):
    spread = {name: float(v) for name, v in map(str.split, run("heavy_tails.py").splitlines()[1:])}
    assert spread["LS"] > 1.3 * max(spread["M"], spread["MM"])


def test_checking_a_model_finds_the_giants(run):
    rc.datasets.stars().to_csv("stars.csv", index=False)
    printed = run("check_a_model.py", "stars.csv", "light ~ temperature").splitlines()
    worst = [line.split()[0] for line in printed if line.endswith("bad leverage")][:4]
    assert worst == ["33", "29", "19", "10"]


def test_each_picture_is_small_and_drawn_by_a_page():
    drawn = {
        (page.parent / path).resolve()
        for page in PAGES
        for path in PICTURE.findall(page.read_text(encoding="utf-8"))
    }
    assert drawn == {path.resolve() for path in ROOT.glob("docs/images/*.png")}
    assert max(path.stat().st_size for path in drawn) < 100_000

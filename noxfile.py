# /// script
# requires-python = ">=3.11"
# dependencies = ["nox>=2025.2.9", "uv"]
# ///
"""Every check of the project. `nox` runs the default ones; `nox --list` shows them all."""

import tempfile
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.reuse_existing_virtualenvs = True

ROOT = Path(__file__).parent.resolve()
PROJECT = nox.project.load_toml(ROOT / "pyproject.toml")
# The test workers already fill the cores; BLAS threads on top of them only compete.
ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
ANALYSIS = """
import pyrobcens as rc

assert "site-packages" in rc.__file__, rc.__file__
fits = [
    rc.tobit("affairs ~ age + yearsmarried + rating", rc.datasets.affairs(), left=0),
    rc.mm("light ~ temperature", rc.datasets.stars()),
]
for fit in fits:
    print(fit.summary())
"""
AUDIT = """
for fit in fits:
    report = rc.audit(fit)
    report.assert_passed()
    print(report.headline)
"""


def install(session: nox.Session, *groups: str) -> None:
    """Install the checkout, with the extras that need no R of the user's, and some tool groups."""
    tools = nox.project.dependency_groups(PROJECT, *groups)
    session.install("-e", ".[audit,dask,plot,sklearn]", *tools)


def install_with_r(session: nox.Session, *groups: str) -> None:
    install(session, *groups)
    session.run("python", "-m", "reference_r", "install", "--suite")


def pytest(session: nox.Session, *arguments: str) -> None:
    session.run("pytest", "-n", "auto", *arguments, env=ONE_THREAD)


@nox.session
def lint(session: nox.Session) -> None:
    """Check style, formatting and the order of the layers."""
    session.install(*nox.project.dependency_groups(PROJECT, "lint"))
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("lint-imports")


@nox.session
def types(session: nox.Session) -> None:
    """Check the source with strict mypy."""
    install(session, "types")
    session.run("mypy")


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests, the doctests and the manual's examples. They need no R."""
    install(session, "test")
    pytest(session, *session.posargs)


@nox.session
def conformance(session: nox.Session) -> None:
    """Install the pinned R and compare with it, on the same cases every time."""
    install_with_r(session, "test")
    pytest(session, *(session.posargs or ["conformance"]))


@nox.session
def docs(session: nox.Session) -> None:
    """Build the manual into site/."""
    install(session, "docs")
    session.run("mkdocs", "build", "--strict")


@nox.session(reuse_venv=False)
@nox.parametrize("source", ["wheel", "git"], ids=["wheel", "git"])
def package(session: nox.Session, source: str) -> None:
    """Install outside the checkout, fit with the core alone, then audit the fits."""
    with tempfile.TemporaryDirectory() as folder, session.chdir(folder):
        if source == "wheel":
            session.run("uv", "build", "--quiet", str(ROOT), "--out-dir", folder, external=True)
            location = next(Path(folder).glob("*.whl")).as_uri()
        else:
            location = f"git+{ROOT.as_uri()}"
        session.install(f"pyrobcens @ {location}")
        session.run("python", "-W", "error", "-c", ANALYSIS)
        session.install(f"pyrobcens[audit] @ {location}")
        session.run("python", "-m", "reference_r", "install")
        session.run("python", "-c", ANALYSIS + AUDIT, silent=True)


@nox.session(default=False)
def deep(session: nox.Session) -> None:
    """Compare with R on over 10,000 random cases, and print the table of verdicts."""
    install_with_r(session, "test")
    session.run("python", "-m", "conformance.deep", *session.posargs, env=ONE_THREAD)


@nox.session(default=False)
def sweep(session: nox.Session) -> None:
    """Fit every estimator to over 1,000 real data sets, audit a sample, and report any fault."""
    install_with_r(session, "test")
    session.run("python", "-m", "studies.sweep", *session.posargs, env=ONE_THREAD)


@nox.session(default=False)
def record(session: nox.Session) -> None:
    """Rewrite the answers from R that the tests use in place of R."""
    install_with_r(session, "test")
    session.run("python", "-m", "tests.recorded")


@nox.session(default=False)
def pictures(session: nox.Session) -> None:
    """Redraw the manual's pictures and printed output from its own code blocks."""
    install(session, "test")
    session.run("python", "-m", "tests.pictures")


@nox.session(default=False)
def benchmark(session: nox.Session) -> None:
    """Time every estimator beside R."""
    install_with_r(session, "benchmark")
    session.run("python", "-m", "benchmarks", *session.posargs)


if __name__ == "__main__":
    nox.main()

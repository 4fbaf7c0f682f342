"""The pinned R environments: what they hold, where they live and how they are installed.

Users install the one that audits need. The `suite`'s has further packages, for the conformance
tests and the benchmark.
"""

import asyncio
import hashlib
import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

from platformdirs import user_cache_path

from pyrobcens.errors import RUnavailableError

PINS = {
    "python": "3.12",
    "r-aer": "1.2_16",
    "r-base": "4.5.3",
    "r-mass": "7.3_66",
    "r-quantreg": "6.1",
    "r-robustbase": "0.99_7",
    "r-sandwich": "3.1_3",
    "r-survival": "3.8_12",
    "rpy2": "3.6.8",
}
SUITE_PINS = PINS | {
    "r-car": "3.1_5",
    "r-emmeans": "2.0.4",
    "r-fixest": "0.14.2",
    "r-lme4": "2.0_6",
    "r-marginaleffects": "0.32.0",
    "r-rrcov": "1.7_7",
}
INSTALL_COMMAND = "python -m reference_r install"
_EXTRA = 'pyrobcens\'s "audit" extra (in a clone: pip install ".[audit]")'
_ON_WINDOWS = (
    "The pinned R cannot be installed on Windows, because conda-forge has no rpy2 for it. Install "
    'R from CRAN, with AER, MASS, quantreg, robustbase, sandwich and survival, and the "rpy2" '
    'extra of pyrobcens (in a clone: pip install ".[rpy2]"). Or work in WSL.'
)
# The variables that name R's start-up files. rpy2 runs Rscript without --vanilla and takes over
# the variables that it ends with, so each is pointed at an empty file.
_START_UP_FILES = ("R_ENVIRON", "R_ENVIRON_USER", "R_PROFILE", "R_PROFILE_USER")
# Written last, so a folder without it is the remains of an interrupted install.
_COMPLETE = "complete"


def specs(suite: bool = False) -> list[str]:
    return [f"{name}={version}" for name, version in (SUITE_PINS if suite else PINS).items()]


def install_command(suite: bool = False) -> str:
    return INSTALL_COMMAND + " --suite" * suite


def prefix(suite: bool = False) -> Path:
    """The environment's folder, named after the pins so that other pins get another folder."""
    cache = os.environ.get("PYROBCENS_CACHE") or user_cache_path("pyrobcens")
    digest = hashlib.sha256("\n".join(specs(suite)).encode()).hexdigest()[:10]
    return Path(cache).absolute() / f"r-{PINS['r-base']}-{digest}"


def is_installed(suite: bool = False) -> bool:
    return (prefix(suite) / _COMPLETE).exists()


def install(suite: bool = False) -> Path:
    """Install the environment from conda-forge unless it is there, and return its folder."""
    _refuse_windows()
    target = prefix(suite)
    if is_installed(suite):
        return target
    if " " in str(target):
        raise RUnavailableError(
            f"R cannot run from {str(target.parent)!r}, because the path has a space. Set the "
            "environment variable PYROBCENS_CACHE to a folder without one, and keep it set."
        )
    if not (find_spec("rattler") and find_spec("filelock")):
        raise RUnavailableError(f"The installer needs {_EXTRA}.")
    from filelock import FileLock

    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(target.parent / "install.lock"):
        if not is_installed(suite):
            shutil.rmtree(target, ignore_errors=True)
            asyncio.run(_download(target, specs(suite)))
            (target / _COMPLETE).write_text("\n".join(specs(suite)) + "\n", encoding="utf-8")
    return target


def _refuse_windows() -> None:
    if sys.platform == "win32":
        raise RUnavailableError(_ON_WINDOWS)


async def _download(target: Path, packages: list[str]) -> None:
    import rattler

    # Files are hard links into the package cache, so the cache costs no second copy.
    cache = target.parent / "downloads"
    records = await rattler.solve(
        ["conda-forge"],
        packages,
        gateway=rattler.Gateway(cache_dir=cache / "index", show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, target, cache_dir=cache / "packages", show_progress=True)


def python_with_r(suite: bool = False) -> tuple[list[str], dict[str, str]]:
    """The command and the environment variables of a Python that can import rpy2.

    The pinned environment is preferred; otherwise this Python, if it has rpy2, with the user's R.
    """
    if is_installed(suite):
        return [str(prefix(suite) / "bin" / "python"), "-I"], pinned_variables(suite)
    if find_spec("rpy2"):
        return [sys.executable, "-P"], dict(os.environ)
    _refuse_windows()
    raise RUnavailableError(
        f"R is not installed for pyrobcens. With {_EXTRA}, run `{install_command(suite)}` once: "
        "it downloads about 500 MB into your cache folder and needs no root. To use an R of your "
        'own instead, install the "rpy2" extra.'
    )


def pinned_variables(suite: bool = False) -> dict[str, str]:
    """This process's variables, without any that would bring the user's R or its settings in."""
    foreign = ("R_", "RPY2_", "LD_LIBRARY_PATH")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    home = prefix(suite) / "lib" / "R"
    return kept | {
        **dict.fromkeys(_START_UP_FILES, os.devnull),
        "PATH": os.pathsep.join([str(prefix(suite) / "bin"), os.environ.get("PATH", os.defpath)]),
        "R_HOME": str(home),
        "R_LIBS_USER": str(home / "library"),
    }

"""The one bridge to R: rpy2 in a long-lived child process.

The child keeps R's libraries apart from those that pandas and SciPy have loaded, and contains R's
crashes. After a crash, a time-out or Ctrl-C it is ended, and the next request starts another.
"""

import atexit
import os
import pickle
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyrobcens.errors import PyrobcensError, RUnavailableError
from reference_r import wire
from reference_r.environment import install_command, is_installed, prefix, python_with_r

ADAPTERS = Path(__file__).parent / "adapters"
_START_SECONDS = 120.0
# Packages load now so that no later request waits. A missing one is reported when it is needed.
_START = """
for (file in files) source(file)
for (name in c("AER", "MASS", "quantreg", "robustbase")) requireNamespace(name, quietly = TRUE)
"""


class RError(PyrobcensError):
    """R code stopped with an error. The R process lives on."""

    def __init__(self, message: str, warnings: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.warnings = warnings


class RProcessError(PyrobcensError):
    """The R process crashed or ran out of time. The next request starts a new one."""


@dataclass(frozen=True)
class Reply:
    """The value of some R code (see `wire.decode`), and the warnings that it raised."""

    value: Any
    warnings: tuple[str, ...]


class _Child:
    """One R process, with a scratch folder that takes its output and its temporary files."""

    def __init__(self, suite: bool) -> None:
        command, variables = python_with_r(suite)
        self.folder = tempfile.mkdtemp(prefix="pyrobcens-r-")
        self.log = Path(self.folder) / "output.txt"
        with ExitStack() as on_failure, self.log.open("wb") as log:
            on_failure.callback(shutil.rmtree, self.folder)
            self.process = subprocess.Popen(
                [*command, str(Path(__file__).with_name("worker.py")), self.folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                # Messages are matched as text, so they must be in English.
                env=variables | {"TMPDIR": self.folder, "LANGUAGE": "en"},
                # Ctrl-C reaches only the parent, which then ends the child itself.
                start_new_session=True,
            )
            on_failure.pop_all()

    def ask(self, code: str, arguments: wire.Wire, timeout: float | None) -> Reply:
        assert self.process.stdin
        assert self.process.stdout
        late = threading.Event()

        def give_up() -> None:
            late.set()
            self.process.kill()

        timer = threading.Timer(threading.TIMEOUT_MAX if timeout is None else timeout, give_up)
        timer.daemon = True
        timer.start()
        try:
            pickle.dump((code, arguments), self.process.stdin)
            self.process.stdin.flush()
            value, warnings, error = pickle.load(self.process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            if late.is_set():
                raise RProcessError(
                    f"R did not answer within {timeout:g} s and was stopped. "
                    "Pass a larger `timeout` to wait longer."
                ) from None
            output = self.log.read_text(encoding="utf-8", errors="replace")[-1000:].strip()
            raise RProcessError(
                f"R crashed; the next call starts it afresh. Its last output: {output or 'none'}"
            ) from None
        finally:
            timer.cancel()
        if error:
            raise RError(error[0], tuple(warnings))
        return Reply(wire.decode(value), tuple(warnings))

    def end(self) -> None:
        self.process.kill()
        # Leaving the context closes the pipes and reaps the process.
        with suppress(OSError), self.process:
            pass
        shutil.rmtree(self.folder, ignore_errors=True)


class Bridge:
    """Run R code on named Python values. Safe to share between threads."""

    def __init__(self, suite: bool = False) -> None:
        self._suite = suite
        self._child: _Child | None = None
        self._lock = threading.RLock()
        self._owner = os.getpid()

    def run(
        self, code: str, values: Mapping[str, Any] | None = None, *, timeout: float | None = 600
    ) -> Reply:
        """Evaluate `code` with each of `values` as an R variable (see `wire.encode`).

        The adapters are defined. Variables are local to the request; `<<-` keeps one for later
        requests. `code` must be the project's own text: a user's names and cells go in `values`.
        """
        arguments = wire.encode(values or {})
        self._forget_inherited()
        with self._lock:
            try:
                return self._living_child().ask(code, arguments, timeout)
            except RError:
                raise
            except BaseException as error:
                self.close()
                if isinstance(error, KeyboardInterrupt):
                    error.add_note("R was stopped; the next call starts it afresh.")
                raise

    @property
    def pid(self) -> int | None:
        """The R process's id, or None while there is none."""
        return self._child.process.pid if self._child else None

    def close(self) -> None:
        """End the R process, if there is one."""
        self._forget_inherited()
        child, self._child = self._child, None
        if child:
            child.end()

    def _forget_inherited(self) -> None:
        """A forked Python must neither talk to nor end the R of the process it was copied from."""
        if self._owner != os.getpid():
            self._child, self._lock, self._owner = None, threading.RLock(), os.getpid()

    def _living_child(self) -> _Child:
        if self._child and self._child.process.poll() is None:
            return self._child
        self.close()
        files = {"files": [str(path) for path in sorted(ADAPTERS.glob("*.R"))]}
        try:
            self._child = child = _Child(self._suite)
            child.ask(_START, wire.encode(files), _START_SECONDS)
        except (OSError, RError, RProcessError) as error:
            suite = self._suite
            clear = (
                f"Delete {prefix(suite)} and" if is_installed(suite) else "Repair your own R, or"
            )
            raise RUnavailableError(
                f"R could not be started. {clear} run `{install_command(suite)}`. "
                f"The cause: {error}"
            ) from None
        return child


R = Bridge()
#: The R that also has the packages which only the conformance suite and the benchmark call.
SUITE_R = Bridge(suite=True)
atexit.register(R.close)
atexit.register(SUITE_R.close)

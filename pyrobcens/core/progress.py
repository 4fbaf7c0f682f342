"""A progress bar for work that turns out to be slow."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic
from typing import Any, Self

QUIET_SECONDS = 2.0


class Progress:
    """Count steps, and show a bar once they have taken `QUIET_SECONDS`.

    The bar goes to standard error in a terminal or a notebook, and is erased at the end. Logs and
    pipes get nothing. Quick work does not even pay for importing tqdm.

    Examples
    --------
    >>> with Progress("Resampling", total=3, unit="draw") as progress:
    ...     for _ in range(3):
    ...         progress.advance()
    """

    def __init__(self, description: str, total: int | None = None, unit: str = "step") -> None:
        self._options: dict[str, Any] = {"desc": description, "total": total, "unit": unit}
        self._show_at = monotonic() + QUIET_SECONDS
        self._done = 0
        self._bar: Any = None

    def advance(self, steps: int = 1) -> None:
        """Record that `steps` more steps are done."""
        self._done += steps
        if self._bar is not None:
            self._bar.update(steps)
        elif monotonic() >= self._show_at and _is_watched():
            from tqdm import tqdm

            self._bar = tqdm(initial=self._done, leave=False, **self._options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()


_PASSES: ContextVar[Progress | None] = ContextVar("passes", default=None)


@contextmanager
def counting_passes() -> Iterator[None]:
    """Show the progress of work whose passes over partitioned data call `advance_passes`."""
    with Progress("Reading the partitions", unit="pass") as progress:
        token = _PASSES.set(progress)
        try:
            yield
        finally:
            _PASSES.reset(token)


def advance_passes() -> None:
    if progress := _PASSES.get():
        progress.advance()


def _is_watched() -> bool:
    """Whether standard error is a terminal or a notebook's output."""
    stream = sys.stderr
    in_notebook = type(stream).__module__.startswith("ipykernel")
    return in_notebook or (hasattr(stream, "isatty") and stream.isatty())

"""Every error and warning that the library raises on purpose."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from inspect import currentframe


class PyrobcensError(Exception):
    """Base class of the library's errors."""


class DataError(PyrobcensError, ValueError):
    """The data, the formula or an option cannot be used as given."""


class TooFewRowsError(DataError):
    """The model has at least as many columns as the data has observations."""


class NoEstimateError(PyrobcensError):
    """The estimate does not exist: the criterion has no finite, identified optimum."""


class ConvergenceError(PyrobcensError):
    """A solver stopped short of the optimum. An unconverged fit is never returned."""


class RUnavailableError(PyrobcensError):
    """An audit needs R, and none is installed."""


class PyrobcensWarning(UserWarning):
    """Base class of the library's warnings."""


class CollinearityWarning(PyrobcensWarning):
    """Columns are linear combinations of others, or nearly so."""


class DataWarning(PyrobcensWarning):
    """The data can be used, but may not mean what the call assumes."""


class ExactFitWarning(PyrobcensWarning):
    """So many rows are fitted exactly that the scale is zero."""


class SearchWarning(PyrobcensWarning):
    """A search ended while its starts still disagreed, so another seed may find a better fit."""


_MUTED = ContextVar("muted", default=False)


@contextmanager
def muted() -> Iterator[None]:
    """Silence `warn` in this thread alone, which ``warnings.catch_warnings`` cannot do."""
    token = _MUTED.set(True)
    try:
        yield
    finally:
        _MUTED.reset(token)


def warn(message: str, category: type[PyrobcensWarning] = PyrobcensWarning) -> None:
    """Warn at the first line outside this package, which is the line the user wrote."""
    if _MUTED.get():
        return
    frame, level = currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("pyrobcens.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)

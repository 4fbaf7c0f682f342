"""The result of an LTS or LMS fit."""

from dataclasses import dataclass

from pyrobcens.results.robust import RobustResults


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TrimmedResults(RobustResults):
    """A fit to the h rows that it suits best: the result of `lts` or `lms`."""

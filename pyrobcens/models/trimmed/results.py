"""The results of LTS and LMS fits."""

from dataclasses import dataclass
from typing import ClassVar

from pyrobcens.results.robust import RobustResults


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TrimmedResults(RobustResults):
    """A fit to the h rows that it suits best: the result of `lts` or `lms`."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LmsResults(TrimmedResults):
    """The result of `lms`."""

    _bootstrap_refusal: ClassVar[str] = (
        "The bootstrap is not valid for LMS, which converges at the cube root of n to a "
        "non-Gaussian limit. Use `mm`, which resists outliers as well and has standard errors."
    )

"""A problem, an answer to it, and the coordinates in which the judges work."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

# An answer is wrong if it is off by this many standard errors, or by a tenth as much of the scale.
TOLERANCE = 0.1


@dataclass(frozen=True)
class Case:
    """X has no intercept. With `top`, the response is the interval from `y` to it.

    `cause` is what our error or warning must say, if the data calls for one. A `redundant` last
    column is a combination of the others.
    """

    X: np.ndarray
    y: np.ndarray
    left: float = -np.inf
    right: float = np.inf
    top: np.ndarray | None = None
    weights: np.ndarray | None = None
    cause: str | None = None
    redundant: bool = False


@dataclass(frozen=True)
class Answer:
    """`coef` is None after an error. `raw` marks an exception or warning that is not deliberate."""

    coef: np.ndarray | None = None
    scale: float = np.nan
    initial: np.ndarray | None = None
    messages: tuple[str, ...] = ()
    raw: bool = False


@dataclass(frozen=True)
class Finding:
    """Whether an estimate exists, how far off the answer is, and whether it is an exact fit."""

    exists: bool = True
    error: float = np.inf
    exact: bool = False
    warned: bool = False  # whether a right answer must come with a warning


class Coordinates:
    """Orthonormal columns Z, and a response that is centred and scaled."""

    def __init__(self, case: Case) -> None:
        X = case.X[:, :-1] if case.redundant else case.X
        self.centre, self.origin = np.median(X, axis=0), np.median(case.y)
        distance = np.abs(case.y - self.origin)
        self.unit = np.median(distance[distance > 0]) if distance.any() else 1.0
        self.Z, self.R = np.linalg.qr(np.column_stack([np.ones(len(X)), X - self.centre]))

    def response(self, y: np.ndarray) -> np.ndarray:
        return (y - self.origin) / self.unit

    def coefficients(self, coef: np.ndarray) -> np.ndarray:
        """The intercept moves in exact arithmetic, since its terms may cancel."""
        terms = (Fraction(b) * Fraction(c) for b, c in zip(coef, [1, *self.centre], strict=True))
        intercept = float(sum(terms) - Fraction(self.origin))
        return self.R @ np.append(intercept, coef[1:]) / self.unit


def scale_error(scale: float, truth: float) -> float:
    """A relative error in a scale, in the units of `TOLERANCE`."""
    return 10 * abs(scale / truth - 1)

"""The one table of tolerances, used by every audit and by the conformance suite."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Tolerance:
    """The largest difference that counts as agreement, what it is measured against, and why."""

    limit: float
    relative_to: str
    reason: str


TOLERANCES = {
    "coefficient": Tolerance(
        1e-8,
        "the larger of the coefficient and its standard error",
        "R's tight controls converge to about 1e-12; a coefficient near zero has no relative error",
    ),
    "scale": Tolerance(
        1e-8, "the larger of the scale and its standard error", "it converges with the coefficients"
    ),
    "standard error": Tolerance(1e-8, "R's value", "it is a smooth function of the estimates"),
    "covariance": Tolerance(
        1e-8,
        "the product of the two standard errors",
        "a covariance near zero has no relative error",
    ),
    "confidence limit": Tolerance(
        1e-8,
        "the coefficient's yardstick plus half the interval's width",
        "it carries the differences of both",
    ),
    "degrees of freedom": Tolerance(1e-8, "R's value", "they are smooth in the leverages"),
    "fraction": Tolerance(1e-8, "one", "p-values, robustness weights and R2 lie between 0 and 1"),
    "log-likelihood": Tolerance(
        1e-8,
        "the larger of its size and the number of observations",
        "a change of units shifts it, and can bring it near zero",
    ),
    "objective": Tolerance(
        1e-10,
        "R's value, or as a log-likelihood",
        "it is flat at an optimum, so only a tighter limit tells two optima apart",
    ),
}

# A residual carries the rounding error of the numbers that it is the difference of. With y near
# 1e9 and a scale of 1 that is 2e-7 scales, and no two programs can agree more closely. So every
# limit grows by this many such errors, which is under 1e-12 on ordinary data...
ROUNDING_ERRORS = 16
# ...but never by more than this.
LARGEST_ALLOWANCE = 1e-3
# Rounding moves a coefficient in proportion to its standard error, not to its size. So the
# allowance applies to no more of a coefficient than this many standard errors.
ROUNDING_REACH = 1000
# A sandwich variance can be zero, as for a level with one row. So a standard error counts as a
# yardstick only down to this share of that of least squares.
SMALLEST_YARDSTICK = 1e-3
# A variance that cancels to zero keeps the rounding error of its terms, whose root is under this
# share of the standard error of least squares.
NEGLIGIBLE_ERROR = 1e-5
# Two answers with one objective are distinct optima, not one that R stopped short of, if their
# coefficients differ by this much: a tie to 1e-10 in a smooth objective leaves far less room.
DISTINCT_OPTIMA = 1e-2

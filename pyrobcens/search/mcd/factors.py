"""What makes an MCD scatter estimate the covariance of normal rows.

`alpha`, from 0.5 to 1, is one less the breakdown point.
"""

from math import exp, floor, log

import numpy as np
from scipy.special import chdtr, chdtri

#: Reweighting keeps the rows within this quantile of the raw distances.
KEPT_LEVEL = 0.975

# Pison, Van Aelst and Willems (2002), keyed by (columns up to 3, reweighted). The rows are for
# alpha = 0.5 and 0.875, and hold A and B, and for three or more columns D and E.
_SMALL_SAMPLE = {
    (1, False): ((0.262024211897096, 0.604756680630497), (-0.351584646688712, 1.01646567502486)),
    (1, True): ((1.11098143415027, 1.5182890270453), (-0.66046776772861, 0.88939595831888)),
    (2, False): ((0.673292623522027, 0.691365864961895), (0.446537815635445, 1.06690782995919)),
    (2, True): ((3.11101712909049, 1.91401056721863), (0.79473550581058, 1.10081930350091)),
    (3, False): (
        (1.42764571687802, 1.26263336932151, 1.06141115981725, 1.28907991440387),
        (0.455179464070565, 1.11192541278794, 0.294241208320834, 1.09649329149811),
    ),
    (3, True): (
        (1.02842572724793, 1.67659883081926, 0.26800273450853, 1.35968562893582),
        (0.544482443573914, 1.25994483222292, 0.343791072183285, 1.25159004257133),
    ),
}
# The curves stay below this where they were fitted. On fewer rows they can pass through infinity.
_LARGEST_FACTOR = 3.2
#: There, simulated factors lie between 1.8 and 4.2.
FACTOR_OFF_THE_CURVES = 2.5


def subset_size(n: int, p: int, alpha: float) -> int:
    """The h of R's ``covMcd``, from ``(n + p + 1) // 2`` at alpha = 0.5 to n at 1."""
    least = (n + p + 1) // 2
    return floor(2 * least - n + 2 * (n - least) * alpha)


def chi_square_quantile(degrees: int, level: float) -> float:
    return float(chdtri(degrees, 1 - level))


def consistency_factor(p: int, share: float) -> float:
    """What turns the scatter of the central `share` of normal rows into their covariance."""
    return 1.0 if share >= 1 else share / float(chdtr(p + 2, chi_square_quantile(p, share)))


def small_sample_factor(n: float, p: int, alpha: float, *, reweighted: bool) -> float:
    """What makes the mean of ``det ** (1 / p)`` right for n normal rows."""
    shrinkage = []
    for A, B, *others in _SMALL_SAMPLE[min(p, 3), reweighted]:
        if others:
            (D, E), t = others, log(n / (2 * p * p)) / log(1.5)
            shrinkage.append((A / p**B) ** (1 - t) * (D / p**E) ** t)
        else:
            shrinkage.append(exp(A) / n**B)
    f = 1 - float(np.interp(alpha, [0.5, 0.875, 1.0], [*shrinkage, 0.0]))
    return 1 / f if f * _LARGEST_FACTOR > 1 else FACTOR_OFF_THE_CURVES

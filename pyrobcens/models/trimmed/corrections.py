"""Scales and standard errors for fits that trim rows, at Gaussian errors."""

from math import exp, log, pi, sqrt

import numpy as np
from scipy.special import ndtr, ndtri

# Pison, Van Aelst and Willems (2002), keyed by (intercept, reweighted). The rows are for
# alpha = 0.5 and 0.875, and hold A and B (one slope), then a3, b3, a5 and b5 (several).
# fmt: off
_SMALL_SAMPLE = {
    (True, False): (
        (0.630869217886906, 0.650789250442946, 0.746945886714663,
         0.56264937192689, 0.535478048924724, 0.543323462033445),
        (0.565065391014791, 1.03044199012509, 0.458580153984614,
         1.12236071104403, 0.267178168108996, 1.1022478781154),
    ),
    (True, True): (
        (1.58609654199605, 1.46340162526468, 0.773365715932083,
         2.02013996406346, 0.337571678986723, 2.02037467454833),
        (0.391653958727332, 1.03167487483316, 0.474174840843602,
         1.39681715704956, 0.276640353112907, 1.42543242287677),
    ),
    (False, False): (
        (-0.0181777452315321, 0.697629772271099, 0.487338281979106,
         0.405511279418594, 0.340762058011, 0.37972360544988),
        (-0.310122738776431, 1.06241615923172, 0.251778730491252,
         0.883966931611758, 0.146660023184295, 0.86292940340761),
    ),
    (False, True): (
        (0.6329852387657, 1.40361879788014, 0.417574780492848,
         1.83958876341367, 0.175753709374146, 1.8313809497999),
        (-0.642240988645469, 0.926325452943084, 0.267522855927958,
         1.17559984533974, 0.161200683014406, 1.21675019853961),
    ),
}
# fmt: on


def central_quantile(share: float) -> float:
    """The z for which ``P(|Z| <= z)`` is `share`."""
    return float(ndtri((1 + share) / 2))


def consistency_factor(share: float) -> float:
    """What turns the root mean square of the smallest `share` of Gaussian errors into sigma."""
    return 1.0 if share >= 1 else sqrt(share / (share - _edge(central_quantile(share))))


def small_sample_factor(n: int, p: int, h: int, *, intercept: bool, reweighted: bool) -> float:
    """The correction for the shrinking of an LTS scale in small samples.

    The curves were fitted to simulations with at least one slope and n above 2p, and are held at
    their last value beyond.
    """
    least_h = (n + p + 1) // 2
    alpha = 1.0 if h == n else max(0.5, 0.5 + (h - least_h) / (2 * max(n - least_h, 1)))
    slopes, n = p - intercept, max(n, 2 * p + 1, 5)
    shrinkage = []
    for A, B, a3, b3, a5, b5 in _SMALL_SAMPLE[intercept, reweighted]:
        if slopes <= 1:
            shrinkage.append(exp(A) / n**B)
        else:
            e3, e5 = a3 / slopes**b3, a5 / slopes**b5
            shrinkage.append(e3 * (e5 / e3) ** (log(n / (3 * slopes**2)) / log(5 / 3)))
    return 1 / max(1 - float(np.interp(alpha, [0.5, 0.875, 1.0], [*shrinkage, 0.0])), 0.01)


def inherited_influence(cut: float, mean_square: float, trimmed_over_kept: float) -> float:
    """How much of the raw LTS fit's score passes into the reweighted fit.

    Reweighting keeps the rows within `cut` of the raw fit, so an error in the raw fit moves rows
    across that edge. With k the cut and q the raw fit's own edge, both in units of sigma, the raw
    score enters with the factor ``2 k phi(k) / (P(|Z| <= q) - 2 q phi(q))`` (Lopuhaa 1999).

    `mean_square` is that of the kept residuals, and `trimmed_over_kept` is h over their number.
    """
    k = cut / sqrt(mean_square)
    for _ in range(8):
        kept = float(2 * ndtr(k) - 1)
        k = max(cut / (sqrt(mean_square) * consistency_factor(kept)), 1.5)
    share = min(kept * trimmed_over_kept, 1.0)
    return _edge(k) * consistency_factor(share) ** 2 / share


def _edge(z: float) -> float:
    """``2 z phi(z)``."""
    return z * sqrt(2 / pi) * exp(-z * z / 2)

"""What a finite sample of tied or untied responses can say about a regression quantile."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.exact_fit import exact_residuals
from pyrobcens.core.least_squares import whitener
from pyrobcens.core.linalg import total
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.sampling import Sampling

# With fewer observations expected beyond a quantile, all lie on one side of it in over 2% of
# samples, and not even their extreme is a confidence limit.
_FEWEST_BEYOND = 4
# Ties are heavy if they hold this many times q (1 - q) of the rows, as steps of 0.3 standard
# deviations do, and a step is so many standard errors, which rules out a few chance ties.
_HEAVY_TIES, _ERRORS_PER_STEP = 0.5, 1.5
# The variance of an error of up to one step either way, in squared steps.
_STEP_VARIANCE = 1 / 3


@dataclass(frozen=True)
class QuantileSample:
    """The rows that bear on a quantile, and the coefficients fitted to them."""

    rows: ArrayRows
    coef: Floats
    quantile: float
    sampling: Sampling

    @cached_property
    def residuals(self) -> Floats:
        return exact_residuals(self.rows, self.coef)

    @cached_property
    def on_fit(self) -> Bools:
        return np.equal(self.residuals, 0)

    @cached_property
    def size(self) -> float:
        """The number of observations or, with sampling weights, Kish's effective number."""
        rows = self.rows
        return rows.count**2 / float(rows.total(self._scaling))

    @cached_property
    def tied(self) -> float:
        """The share of the observations that lie on the fit, beyond the p that any fit meets."""
        return self._excess_share(self.on_fit)

    @cached_property
    def leverages(self) -> Floats:
        """``x' (X'WX)^-1 x``: one over the number of observations that are like a row."""
        return self.rows.matrix.leverages(whitener(self.rows))

    @property
    def trouble(self) -> str:
        """Why there is no valid inference, if there is none."""
        q, n, p = self.quantile, self.size, self.rows.shape[1]
        beyond, needed = n * min(q, 1 - q), max(p, _FEWEST_BEYOND)
        if round(beyond, 6) < needed:
            fewer = " or fewer terms" * (p > _FEWEST_BEYOND)
            advice = "Use" if q == 0.5 else "Fit a quantile nearer the median, or use"
            return (
                f"There are no standard errors, because only {beyond:,.3g} of the {n:,.0f} "
                f"observations that bear on the {q:g} quantile are expected beyond it, and this "
                f"model needs {needed}. {advice} more rows{fewer}."
            )
        heavy = max(_HEAVY_TIES * q * (1 - q), _ERRORS_PER_STEP * sqrt(p * q * (1 - q) / n))
        if (share := self._nearly_tied(heavy)) > heavy:
            return (
                f"There are no standard errors, because the fit sits on tied responses "
                f"({share:.0%} of them) and moves only in jumps. For counts or ratings, model the "
                "mean with ols; for a coarsely rounded response, use intreg."
            )
        return ""

    def score_error(self) -> Floats:
        """The mean square of two errors in the summed scores that asymptotics leave out.

        The p rows on the fit count half on each side, which draws it towards the median by a bias
        of ``(1/2 - q) sum h x``. And a response in steps holds the fit up to a step off, or by the
        tied share of the 1 / h observations that are like a row.
        """
        rows, h = self.rows, self.leverages
        bias = (0.5 - self.quantile) * rows.cross(h * self._scaling)
        if not self.tied:
            return np.outer(bias, bias)
        alike = np.divide(1, h, out=np.zeros(len(h)), where=h > 0)
        return np.outer(bias, bias) + _STEP_VARIANCE * self.tied**2 * rows.gram(alike)

    def _nearly_tied(self, least: float) -> float:
        """The `tied` share, counting responses that the fit meets elsewhere and here rounds to.

        A regressor of little effect tilts a fit off its ties, but not out of their hold. A share
        of at most `least` need not be exact.
        """
        rows = self.rows
        met = np.isin(rows.y, np.unique(rows.y[self.on_fit]))
        if self._excess_share(met) <= least:
            return self.tied
        values = np.unique(rows.y)
        nearest = values[np.searchsorted((values[1:] + values[:-1]) / 2, rows.y - self.residuals)]
        return self._excess_share(met & (nearest == rows.y))

    def _excess_share(self, marked: Bools) -> float:
        """The share of the observations that are `marked`, less p of them."""
        rows = self.rows
        count = total(marked, None if self.sampling.is_sampled else rows.weights)
        excess = max(count - rows.shape[1], 0)
        return excess and excess / count * float(rows.total(marked)) / rows.count

    @property
    def _scaling(self) -> Floats:
        """What multiplies each row's score: a sampling weight does, and a frequency does not."""
        ones = np.ones(len(self.on_fit))
        return self.rows.weighted(ones) if self.sampling.is_sampled else ones

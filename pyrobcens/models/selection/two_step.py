"""Heckman's (1979) two steps: a probit, then least squares with its inverse Mills ratio.

In a selected row the error has the mean ``theta lambda`` and the variance ``sigma^2 - theta^2
delta``, where ``theta = rho sigma``, ``lambda = phi(c) / Phi(c)`` at the probit's index c, and
``delta = lambda (lambda + c)``. With e the residual from that mean, the estimate solves

    sum x e = 0,    sum (e^2 + theta^2 delta - sigma^2) = 0,    sum lambda e = 0,

stacked on the probit's own equations, which carries the probit's error into the second step.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.distributions import Gaussian
from pyrobcens.core.least_squares import fit_least_squares
from pyrobcens.core.linalg import gram
from pyrobcens.core.rows import ArrayRows
from pyrobcens.errors import NoEstimateError

# An inverse Mills ratio that the outcome's columns leave less than this share of is one of them.
_COLLINEAR = 1e-7


@dataclass(frozen=True)
class SecondStep:
    """The fit to the selected `rows`, whose probit has the columns `Z` and the index `c`.

    Its equations and parameters are in the order ``(b, log sigma, theta)``.
    """

    rows: ArrayRows
    Z: Floats
    c: Floats

    @cached_property
    def _mills(self) -> tuple[Floats, Floats]:
        """Lambda and delta."""
        _, ratio, curvature = Gaussian().log_cdf(self.c)
        return ratio, -curvature

    @cached_property
    def _solution(self) -> tuple[Floats, float, Floats]:
        """b, theta and the residuals, by way of what x leaves of lambda (Frisch and Waugh 1933)."""
        rows, ratio = self.rows, self._mills[0]
        of_y, of_ratio = (fit_least_squares(rows.with_columns(y=y)) for y in (rows.y, ratio))
        if not of_ratio.sum_of_squares > _COLLINEAR**2 * rows.total(ratio**2):
            raise NoEstimateError(
                "The inverse Mills ratio is a combination of the outcome's own terms, so selection "
                "cannot be told from them. Add a variable to selection= that affects whether a row "
                "is selected, but not its outcome."
            )
        own, r = ratio - rows.X @ of_ratio.coef, rows.residuals(of_y.coef)
        theta = float(rows.total(own * r) / of_ratio.sum_of_squares)
        return of_y.coef - theta * of_ratio.coef, theta, r - theta * own

    @cached_property
    def variance(self) -> float:
        """The root of the equation for sigma^2, which can fall short of theta^2."""
        _, theta, e = self._solution
        return float(self.rows.total(e**2 + theta**2 * self._mills[1]) / self.rows.count)

    @property
    def params(self) -> Floats:
        """A correlation beyond one is cut to it, by raising sigma."""
        coef, theta, _ = self._solution
        return np.append(coef, [np.log(max(self.variance, theta**2)) / 2, theta])

    def scores(self) -> Floats:
        (_, theta, e), (ratio, delta) = self._solution, self._mills
        excess = e**2 + theta**2 * delta - self.variance
        return np.vstack([self.rows.X.T * e, excess, ratio * e]).T

    def derivative(self, *, expected: bool) -> tuple[Floats, Floats]:
        """Minus the derivative of the summed scores: in their own parameters, and in the probit's.

        The `expected` one leaves out the terms that are multiples of a residual.
        """
        rows, (_, theta, e), (_, delta) = self.rows, self._solution, self._mills
        e, p = np.zeros_like(e) if expected else e, rows.shape[1]
        own = gram(W := self._regressors(), rows.weights)
        own[p, p] = 2 * self.variance * rows.count
        own[p, p + 1] = -2 * theta * rows.total(delta)
        in_index = W.T * (-theta * delta)
        in_index[p] = -2 * theta * delta * e - theta**2 * self._delta_slope
        in_index[p + 1] += delta * e
        return own, rows.weighted(in_index) @ self.Z

    def expected_meat(self) -> Floats:
        """The variance of the summed scores under the model, from the cumulants of the error."""
        rows, p, (ratio, delta) = self.rows, self.rows.shape[1], self._mills
        (log_scale, theta), slope = self.params[p:], self._delta_slope
        second = np.exp(2 * log_scale) - theta**2 * delta
        third = -(theta**3) * slope
        fourth = theta**4 * (slope * (2 * ratio + self.c) + 2 * delta * (1 - delta))
        meat = gram(W := self._regressors(), rows.weighted(second))
        meat[p] = meat[:, p] = rows.weighted(third) @ W
        meat[p, p] = rows.total(fourth + 2 * second**2)
        return meat

    def _regressors(self) -> Floats:
        """What each parameter multiplies in the mean."""
        return np.vstack([self.rows.X.T, np.zeros(len(self.c)), self._mills[0]]).T

    @cached_property
    def _delta_slope(self) -> Floats:
        ratio, delta = self._mills
        return ratio * (1 - delta) - delta * (ratio + self.c)

"""Powell's (1984, 1986) objective, ``sum w rho_q(y - clip(x'b, left, right))``.

It is piecewise linear but not convex: a row has a convex kink where the fit meets its response,
and a concave one where the fit meets a limit that the row does not lie at.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pyrobcens.core.arrays import Bools, Floats, take_rows
from pyrobcens.core.rows import ArrayRows
from pyrobcens.models.quantile.kinks import Kinks
from pyrobcens.models.quantile.programme import ZERO, Programme, just_below, median_nonzero

# A fit with fewer informative rows than both of these, for each column and as a share of all
# rows, describes a few large values rather than the quantile.
_INFORMATIVE_PER_COLUMN, _INFORMATIVE_SHARE = 4, 1 / 3
# A fit through a censored row meets its limit within this many times a residual's rounding error.
_AT_LIMIT = 8
# In median residuals: where an outlier is gross, and where the search then puts it.
_GROSS, _WINSORISED = 200.0, 10.0


@dataclass(frozen=True)
class PowellObjective:
    """The objective of `rows` that carry their "left" and "right" limits, with y between them.

    A limit is infinite where there is none.
    """

    rows: ArrayRows
    quantile: float

    def __call__(self, coefs: Floats) -> Floats:
        """The objective less ``sum w rho(y)``, so that no outlier's size costs it any digits."""
        fitted, (under, over) = self.fitted(coefs), self._parts_of_y
        values: Floats = self.rows.total(np.maximum(under, fitted - over) - self.quantile * fitted)
        return values

    def fitted(self, coefs: Floats) -> Floats:
        """The quantiles of the observed response: ``clip(x'b, left, right)``."""
        return np.minimum(np.maximum(coefs @ self.rows.X.T, self.rows["left"]), self.rows["right"])

    def rounding(self, coef: Floats) -> float:
        return _AT_LIMIT * self.rows.rounding(coef)

    def informative(self, coef: Floats) -> Bools:
        """The rows that are fitted between their limits."""
        latent, zero = self.rows.X @ coef, self.rounding(coef)
        inside: Bools = (latent > self.rows["left"] + zero) & (latent < self.rows["right"] - zero)
        return inside

    def rests_on_few(self, coef: Floats) -> bool:
        """Whether too few rows are informative for the fit to be trusted."""
        rows = self.rows
        fewest = min(_INFORMATIVE_PER_COLUMN * rows.shape[1], _INFORMATIVE_SHARE * rows.count)
        return bool(rows.total(self.informative(coef)) < fewest)

    def admits(self, coef: Floats, present: Floats) -> bool:
        """Whether a lower objective at `coef` is a reason to leave the `present` fit.

        In a small sample the very lowest fit often meets a few large values and censors all other
        rows. Where the quantile of the response as a whole is uncensored, it is no estimate of it.
        """
        if not self.rests_on_few(coef) or self.rests_on_few(present):
            return True
        rows = self.rows
        return (
            not rows.total(self.at_left) < self.quantile * rows.count < rows.total(~self.at_right)
        )

    def winsorised(self, coef: Floats) -> PowellObjective:
        """The objective with gross outliers drawn in, which leaves the minima near `coef` in place.

        A fit that censors every other row has a bounded cost, so a large enough value, such as a
        code for a missing one, would always pay for a fit through itself alone.
        """
        rows, fitted = self.rows, self.fitted(coef)
        residuals = rows.y - fitted
        typical = median_nonzero(np.abs(residuals))
        drawn_in = fitted + _WINSORISED * typical * np.sign(residuals)
        y = np.where(np.abs(residuals) > _GROSS * typical, drawn_in, rows.y)
        return replace(self, rows=rows.with_columns(y=np.clip(y, rows["left"], rows["right"])))

    def majorants(self, coef: Floats) -> Iterator[Programme]:
        """The convex bounds that touch the objective at `coef`: concave kinks made straight.

        Tied rows can be fitted exactly at a limit, and each side of that kink then gives a bound.
        """
        latent = self.rows.X @ coef
        beyond_left = np.where(self.at_left, -np.inf, self.rows["left"] - latent)
        beyond_right = np.where(self.at_right, -np.inf, latent - self.rows["right"])
        yield self._straightened(beyond_left > ZERO, beyond_right > ZERO)
        if min(np.abs(beyond_left).min(), np.abs(beyond_right).min()) <= ZERO:
            yield self._straightened(beyond_left >= -ZERO, beyond_right >= -ZERO)

    def _straightened(self, beyond_left: Bools, beyond_right: Bools) -> Programme:
        rows, w = self.rows, self.weights
        q, off_left, off_right = just_below(self.quantile, w), ~self.at_left, ~self.at_right
        shift = (1 - q) * beyond_right - q * beyond_left
        return Programme(
            rows.matrix, rows.y, w * (q * off_left + shift), w * ((1 - q) * off_right - shift)
        )

    def kinks(self) -> Kinks:
        rows, q, w = self.rows, self.quantile, self.weights
        has_left, has_right = rows["left"] > -np.inf, rows["right"] < np.inf
        lefts = np.flatnonzero(has_left & ~self.at_left)
        rights = np.flatnonzero(has_right & ~self.at_right)
        own = w * (1 - q * self.at_left - (1 - q) * self.at_right)
        return Kinks(
            take_rows(rows.X, np.concatenate([np.arange(len(w)), lefts, rights])),
            np.concatenate([rows.y, rows["left"][lefts], rows["right"][rights]]),
            np.concatenate([own, -q * w[lefts], (q - 1) * w[rights]]),
            rows.cross(q - 0.5 - q / 2 * has_left + (1 - q) / 2 * has_right),
        )

    @cached_property
    def at_left(self) -> Bools:
        return np.less_equal(self.rows.y, self.rows["left"])

    @cached_property
    def at_right(self) -> Bools:
        return np.greater_equal(self.rows.y, self.rows["right"])

    @cached_property
    def weights(self) -> Floats:
        weights: Floats = self.rows.weighted(np.ones(len(self.rows.y)))
        return weights

    @cached_property
    def _parts_of_y(self) -> tuple[Floats, Floats]:
        return np.minimum(self.rows.y, 0), np.maximum(self.rows.y, 0)

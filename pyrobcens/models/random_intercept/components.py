"""What few units do to inference: the two variances are uncertain, and too small.

Both are judged in the uncensored model whose rows have the fit's working weights d, with sigma = 1.
A unit of total weight d then has the weight ``g = d / (1 + d a^2)`` on its mean. Let the logarithm
of some variance have the gradient f in ``(sigma^2, Var u)``, whose information is J / 2. It is as
well known as a mean of ``m = 1 / (f' J^-1 f)`` squares (Satterthwaite 1946), of which the
coefficients have used the share ``h = f' J^-1 l``. Here l holds their leverages in the two
variances, by which the restricted likelihood's score differs (Patterson and Thompson 1971).

So z is ``sqrt(m / df)`` times t on ``df = m (1 - h)``. In a balanced panel without censoring, that
is exact for a comparison between units and for one within them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.least_squares import whitener
from pyrobcens.core.linalg import gram
from pyrobcens.core.rows import ArrayRows
from pyrobcens.inference.covariance import Covariance
from pyrobcens.models.random_intercept.units import REPEATS, UNIT, Means

#: The column of the working weights.
WORKING = "working"
# A fixed sigma counts as one that is estimated on so many degrees of freedom.
_KNOWN = 1e15


@dataclass(frozen=True)
class Components:
    """The working model at the variance ratio a^2, for rows and units of the given `weights`."""

    rows: ArrayRows
    weights: Floats
    variance_ratio: float
    fixed_scale: bool

    @cached_property
    def means(self) -> Means:
        return Means.of(self.rows, self.rows[REPEATS] * self.rows[WORKING], len(self.weights))

    @cached_property
    def unshrunk(self) -> Floats:
        """``1 / (1 + d a^2)``: what a unit's predicted effect leaves of its mean residual."""
        return 1 / (1 + self.means.size * self.variance_ratio)

    @cached_property
    def g(self) -> Floats:
        return self.means.size * self.unshrunk

    @cached_property
    def quasi_demeaned(self) -> ArrayRows:
        """The rows whose weighted least squares are the generalised least squares of the model."""
        kept = self.means.X.T * np.sqrt(self.unshrunk)
        return replace(
            self.rows, predictors=self.means.within.X + kept.take(self.rows[UNIT], axis=1).T
        )

    @cached_property
    def axes(self) -> tuple[Floats, Floats]:
        """Uncorrelated combinations of the coefficients of variance 1, as the columns of a
        whitener, and the derivative of each variance in that of u."""
        T = whitener(self.quasi_demeaned, lambda block: block[WORKING])
        slopes, vectors = np.linalg.eigh(gram(self.means.X @ T, self.weights * self.g**2))
        return T @ vectors, slopes

    @cached_property
    def inverse(self) -> Floats:
        """That of J. A unit that weighs less than one exact row counts for that much less."""
        d, w = self.means.size, self.weights
        J = gram(np.column_stack([self.unshrunk, self.g]), w * np.minimum(d, 1))
        J[0, 0] += _KNOWN if self.fixed_scale else max(w @ np.maximum(d - 1, 0), 1.0)
        return np.array([[J[1, 1], -J[0, 1]], [-J[0, 1], J[0, 0]]]) / np.linalg.det(J)

    @cached_property
    def bias(self) -> Floats:
        """What the coefficients take from the two variances."""
        return self.inverse @ self.gradients_of(self.axes[1]).sum(axis=0)

    def gradients_of(self, slopes: Floats) -> Floats:
        """f, from its second entry: a variance is proportional to the two together."""
        return np.column_stack([1 - self.variance_ratio * slopes, slopes])

    def sizes(self, slopes: Floats) -> tuple[Floats, Floats]:
        """m and df of variances whose logarithms have these `slopes` in the variance of u."""
        f = self.gradients_of(slopes)
        m = np.maximum(1 / np.vecdot(f @ self.inverse, f), 1)
        return m, np.clip(m * (1 - f @ self.bias), 1, m)

    def slopes_of(self, gradients: Floats) -> Floats:
        """Those of some quantities. One that has a scale in it is no better known than the mean."""
        T, slopes = self.axes

        def of(gradients: Floats) -> Floats:
            squares = (gradients @ T) ** 2
            return squares @ slopes / squares.sum(axis=1)

        with np.errstate(invalid="ignore"):
            own, mean = of(gradients[:, : len(T)]), of((self.weights * self.g @ self.means.X)[None])
        return np.nan_to_num(np.where(gradients[:, len(T) :].any(axis=1), np.fmax(own, mean), own))

    def joint_sizes(self, gradients: Floats) -> tuple[float, float]:
        """Harmonic means of m and df, over the uncorrelated combinations that differ most."""
        T, slopes = self.axes
        if gradients[:, len(T) :].any():
            slopes = self.slopes_of(gradients)
        else:
            span = np.linalg.qr((gradients[:, : len(T)] @ T).T)[0]
            slopes = np.linalg.eigvalsh(gram(span, slopes)).astype(float)
        m, df = self.sizes(slopes)
        joint_df = float(1 / np.mean(1 / df))
        return joint_df / float(np.mean(df / m)), joint_df


@dataclass(frozen=True, eq=False, kw_only=True)
class ComponentCovariance(Covariance):
    """The classical covariance, with degrees of freedom and a stretch for each quantity."""

    components: Components

    def degrees_of_freedom(self, gradients: Floats) -> Floats:
        return self.components.sizes(self.components.slopes_of(gradients))[1]

    def stretches(self, gradients: Floats) -> Floats:
        m, df = self.components.sizes(self.components.slopes_of(gradients))
        return np.sqrt(m / df)

    def as_f(self, statistic: float, gradients: Floats) -> tuple[float, float]:
        m, df = self.components.joint_sizes(gradients)
        return statistic * df / m / len(gradients), df

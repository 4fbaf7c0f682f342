"""A robust location and covariance, and what follows from them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import expm1, log1p
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Bools, Floats
from pyrobcens.core.linalg import total, weighted
from pyrobcens.core.messages import between, listed, one_of, quoted
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.errors import DataError
from pyrobcens.models.multivariate.components import PrincipalComponents, principal_components
from pyrobcens.models.multivariate.cutoffs import DistanceTest, raw_cutoff
from pyrobcens.models.multivariate.estimate import Estimate
from pyrobcens.models.multivariate.variables import Variables, read_new_rows
from pyrobcens.results.rendering import Document
from pyrobcens.results.summary import number
from pyrobcens.search.mcd.ellipsoid import Ellipsoid
from pyrobcens.search.mcd.factors import KEPT_LEVEL, consistency_factor

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from pyrobcens.auditing.reference import Reference

#: The share of normal rows that are called outliers by default.
OUTLIER_LEVEL = 0.025
# A column with no more distinct values is too far from normal for the cut-offs.
_FEW_VALUES = 3
# A larger share of the rows is seldom a matter of stray values.
_MANY_OUTLIERS = 0.25


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CovarianceResults:
    """What `robust_covariance` returns. `options` are those of the call."""

    options: Mapping[str, Any]
    _variables: Variables
    _estimate: Estimate

    estimator = "robust_covariance"

    @property
    def nobs(self) -> int:
        """The number of observations, after incomplete rows are dropped."""
        return self._variables.nobs

    @property
    def h(self) -> int:
        """The number of observations in the MCD's subset."""
        return self._estimate.h

    @property
    def objective(self) -> float:
        """The log determinant of the best subset's covariance or, for MM, the S-scale."""
        return self._estimate.objective

    @property
    def location(self) -> pd.Series:
        """The centre of each column."""
        return pd.Series(self._location(self._estimate.final), self._names, name="location")

    @property
    def covariance(self) -> pd.DataFrame:
        """The scatter, scaled to estimate the covariance of normal rows."""
        root = self._root(self._estimate.final)
        return pd.DataFrame(root.T @ root, self._names, self._names)

    @property
    def correlation(self) -> pd.DataFrame:
        """The covariance at a unit diagonal. A column without variance has NaN."""
        root = self._root(self._estimate.final)
        lengths = np.linalg.norm(root, axis=0)
        root /= np.where(lengths > 0, lengths, np.nan)
        matrix = np.clip(root.T @ root, -1, 1)
        np.fill_diagonal(matrix, np.where(lengths > 0, 1.0, np.nan))
        return pd.DataFrame(matrix, self._names, self._names)

    @property
    def hyperplanes(self) -> tuple[str, ...]:
        """The equations that most rows satisfy, if the covariance is singular."""
        return self._estimate.subspace.equations(self._variables.names)

    @property
    @one_blas_thread
    def distances(self) -> pd.Series:
        """Each row's Mahalanobis distance, not squared. Off a hyperplane it is infinite."""
        squared = self._estimate.distances(self._variables.X)
        return pd.Series(np.sqrt(squared), self._variables.index, name="distance")

    @one_blas_thread
    def distances_of(self, data: Any) -> pd.Series:
        """The `distances` of new rows: a table with the same columns, or an array."""
        X, index = read_new_rows(data, self._variables.names)
        squared = np.where(np.isnan(X).any(axis=1), np.nan, self._estimate.distances(X))
        return pd.Series(np.sqrt(squared), index, name="distance")

    @property
    @one_blas_thread
    def pvalues(self) -> pd.Series:
        """The chance that a normal row lies as far out as each row, by the test of `outliers`."""
        return pd.Series(self._test.pvalues(), self._variables.index, name="p_value")

    @one_blas_thread
    def outliers(self, alpha: float = OUTLIER_LEVEL, *, simultaneous: bool = False) -> pd.Index:
        """The labels of the rows that are too far out to be normal.

        Parameters
        ----------
        alpha : float
            The share of clean rows to be flagged.
        simultaneous : bool
            Make `alpha` the chance that a clean sample has any row flagged.
        """
        alpha = between("alpha", alpha, 0, 1)
        if one_of("simultaneous", simultaneous, (False, True)):
            alpha = -expm1(log1p(-alpha) / self.nobs)
        return self._variables.index[self._is_outlier(alpha)]

    @one_blas_thread
    def pca(
        self, components: int | None = None, *, standardize: bool = False
    ) -> PrincipalComponents:
        """The first principal components of the robust covariance; by default, all.

        With `standardize` they are those of the correlation, and units do not matter.
        """
        final, variables = self._estimate.final, self._variables
        rank = len(final.centre)
        k = rank if components is None else components
        if isinstance(k, bool) or not isinstance(k, int | np.integer) or not 0 < k <= rank:
            raise DataError(f"The covariance has {rank} components, so pca cannot give {k!r}.")
        centred, root = variables.X - self._location(final), self._root(final)
        if one_of("standardize", standardize, (False, True)):
            deviations = np.linalg.norm(root, axis=0)
            if not deviations.all():
                constant = quoted(self._names[deviations == 0])
                raise DataError(f"Without a robust variance, {constant} cannot be standardised.")
            centred, root = centred / deviations, root / deviations
        return principal_components(variables, centred, root, int(k))

    @one_blas_thread
    def tidy(self) -> pd.DataFrame:
        """Each column's robust location and scale, beside its mean and standard deviation."""
        classical = self._classical
        return pd.DataFrame(
            {
                "location": self.location,
                "scale": np.linalg.norm(self._root(self._estimate.final), axis=0),
                "mean": classical.centre,
                "std": np.linalg.norm(classical.root, axis=0),
            }
        )

    @one_blas_thread
    def summary(self) -> Document:
        """The `tidy` table with facts about the fit. It prints as text, and shows as HTML."""
        is_mm, dropped = self.options["method"] == "mm", self._variables.dropped
        flagged, expected = self._is_outlier(), OUTLIER_LEVEL * self.nobs
        facts = [
            ("Observations", f"{self.nobs:,}" + f" ({dropped:,} rows dropped)" * bool(dropped)),
            ("Breakdown point", f"{self.options['breakdown']:.4g}"),
            ("Shape efficiency", f"at least {self.options['efficiency']:.4g}")
            if is_mm
            else ("Subset", f"{self.h:,} rows"),
            ("S-scale" if is_mm else "Log determinant", number(self.objective)),
            (
                "Outliers",
                f"{total(flagged, self._variables.counts):,.0f} at the {OUTLIER_LEVEL:.1%} level; "
                f"{expected:,.{int(expected < 10)}f} expected by chance",
            ),
        ]
        return Document(
            title="Robust covariance: "
            + ("MM, started from the MCD" if is_mm else "reweighted MCD"),
            facts=facts,
            header=["", "location", "scale", "mean", "std. dev."],
            body=[[name, *map(number, row)] for name, *row in self.tidy().itertuples()],
            align=["left", *["decimal"] * 4],
            notes=[
                *self._plane_notes(),
                *self._cluster_notes(),
                *self._estimate.notes,
                *self._normality_notes(),
            ],
        )

    def plot(self, **options: Any) -> Figure:
        """The distance plot beside tolerance ellipses. See `rc.plots.covariance_panel`."""
        from pyrobcens import plots

        return plots.covariance_panel(self, **options)

    def __repr__(self) -> str:
        return self.summary().to_text()

    def _repr_html_(self) -> str:
        return self.summary().to_html()

    def _reference(self) -> Reference:
        """What `rc.audit` asks of R."""
        from pyrobcens.models.multivariate.reference import reference

        return reference(self)

    def _audited_data(self) -> dict[str, Floats]:
        return {"X": self._variables.written_out()}

    @property
    def _names(self) -> pd.Index:
        return pd.Index(self._variables.names)

    def _location(self, ellipsoid: Ellipsoid) -> Floats:
        return self._estimate.subspace.points(ellipsoid.centre[None])[0]

    def _root(self, ellipsoid: Ellipsoid) -> Floats:
        """R with ``R' R`` the covariance in the user's columns."""
        return self._estimate.subspace.points(ellipsoid.root, are_moves=True)

    @cached_property
    def _classical(self) -> Ellipsoid:
        """The mean and covariance of all rows, in the user's columns."""
        X = self._variables.X
        return Ellipsoid.of(X, weighted(np.ones(len(X)), self._variables.counts))

    def _is_outlier(self, alpha: float = OUTLIER_LEVEL) -> Bools:
        return self._test.relative(alpha) > 1

    @cached_property
    def _test(self) -> DistanceTest:
        """Cerioli's test refits to the rows within a cut-off that allows for the MCD's noise."""
        fit, X, p = self._estimate, self._variables.X, len(self._estimate.final.centre)
        if not (p and self.options["small_sample"]):
            return DistanceTest(fit.distances(X), max(p, 1))
        cutoff = raw_cutoff(fit.n, p, fit.h, 1 - self.options["breakdown"])
        kept = fit.distances(X, fit.raw) < cutoff
        weights = weighted(kept.astype(float), self._variables.counts)
        refit = Ellipsoid.of(fit.subspace.coordinates(X)[0], weights)
        squared = fit.distances(X, refit.times(consistency_factor(p, KEPT_LEVEL)))
        return DistanceTest(squared, p, kept, float(weights.sum()))

    def _plane_notes(self) -> list[str]:
        if not self.hyperplanes:
            return []
        on, off = self._estimate.n, self.nobs - self._estimate.n
        found = f"rows satisfy {listed(self.hyperplanes)}, so the covariance is singular."
        if not off:
            return [f"All {on:,} {found} Distances are measured in the other columns."]
        return [
            f"{on:,} of {self.nobs:,} {found} The estimates describe these rows; the other {off:,} "
            "are at an infinite distance, and count as outliers. If they are not, leave out "
            f"{quoted(self._names[[plane.column for plane in self._estimate.subspace.planes]])}, "
            "or lower `breakdown`."
        ]

    def _cluster_notes(self) -> list[str]:
        if not self._estimate.absorbed:
            return []
        return [
            f"The MM-estimate has taken in most of {self._estimate.absorbed:,} rows that the MCD "
            "sets aside, so it may describe two groups together. Compare it with method='mcd'."
        ]

    def _normality_notes(self) -> list[str]:
        X, names, notes = self._variables.X, self._variables.names, []
        few = [j for j in self._estimate.subspace.free if len(pd.unique(X[:, j])) <= _FEW_VALUES]
        if few:
            columns = quoted(names[j] for j in few)
            notes.append(
                f"The cut-offs assume normal columns, but there are few values in {columns}."
            )
        flagged = total(self._is_outlier(), self._variables.counts)
        if flagged > _MANY_OUTLIERS * self.nobs and not self.hyperplanes:
            notes.append(
                "So many outliers suggest skewed columns or several groups. Consider taking "
                "logarithms, or fitting each group."
            )
        return notes

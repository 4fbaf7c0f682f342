"""What a fit says of each of its rows, in the terms that all the plots share."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from matplotlib import dates
from scipy.special import ndtri, ndtri_exp

from pyrobcens.core.arrays import Bools, Floats, Ints
from pyrobcens.core.distributions import Distribution
from pyrobcens.core.messages import nearest
from pyrobcens.data.columns import Column
from pyrobcens.data.formula.variation import Varied
from pyrobcens.errors import DataError
from pyrobcens.models.censored.results import LikelihoodResults
from pyrobcens.plots.canvas import Canvas, Labels, chosen_rows
from pyrobcens.plots.coordinates import Coordinate
from pyrobcens.plots.style import BY_STATUS, OUTLIER, Mark
from pyrobcens.results.base import Results
from pyrobcens.results.censored import CensoredResults
from pyrobcens.results.diagnostics import HasOutlying, HasPlottedPart, HasResiduals
from pyrobcens.results.outliers import OUTLIER_CUTOFF, OutlierResults

# An axis of standardised residuals is linear at least this far out.
ORDINARY_RESIDUAL = 8.0
_DAY = 86_400.0
# A factor's rows are jittered this far to each side of a level, and the axis twice as far.
_JITTER = 0.2
# This share of the way into a range stands for its end.
_EDGE = 1e-9


@dataclass(frozen=True)
class Observations:
    """The rows of a fit, with their residuals and coordinates.

    Unless `whole`, they are only those that have a response.
    """

    fit: Results
    whole: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.fit, Results):
            raise DataError(f"Plots take a fit, such as rc.mm(...), not {type(self.fit).__name__}.")
        if isinstance(self.fit, HasPlottedPart) and not self.whole:
            object.__setattr__(self, "fit", self.fit._plotted())

    @property
    def log(self) -> bool:
        """Whether the model is linear in the logarithm of the response."""
        return isinstance(self.fit, CensoredResults) and self.fit.family.log

    @cached_property
    def linear(self) -> Floats:
        """The linear predictor."""
        fit = self.fit
        eta = fit.predict(kind="linear") if isinstance(fit, CensoredResults) else fit.fittedvalues
        return eta.to_numpy()

    def standardised(self, responses: Floats) -> Floats:
        """The residuals that these responses would have, in units of each row's scale."""
        fit = self.fit
        if not isinstance(fit, CensoredResults):  # a quantile of the errors is zero, not their mean
            return (responses - self.linear) / fit.scale + ndtri(fit.options.get("quantile", 0.5))
        scale = fit.predict(kind="scale").to_numpy() if fit.design.scale_model else fit.scale
        with np.errstate(invalid="ignore"):  # an open end says nothing beside an infinite fit
            return (fit.family.transform(responses) - self.linear) / scale

    @cached_property
    def residual(self) -> Coordinate:
        """A residual that is near standard normal if the model holds, unless the fit is exact."""
        fit, censoring = self.fit, self.fit.design.censoring
        cutoffs = (-OUTLIER_CUTOFF, OUTLIER_CUTOFF)
        if isinstance(fit, HasResiduals):
            label, values = fit._normal_residuals()
            label = label[:1].upper() + label[1:]
            return Coordinate(values, label, shown=cutoffs, ordinary=ORDINARY_RESIDUAL)
        if fit.scale == 0:
            return Coordinate(np.where(self.outlying, fit.resid, 0.0), "Residual (exact fit)")
        label, root = "Standardised residual", fit.design.root_precision
        if isinstance(fit, OutlierResults):
            values = fit.standardized_resid.to_numpy()
        elif censoring is not None and censoring.truncation:
            label, values = "Quantile residual", self._quantile_residuals(self._evenly_drawn)
        elif isinstance(fit, LikelihoodResults):
            label, values = "Deviance residual", fit.residuals("deviance").to_numpy()
        else:
            values = fit.resid.to_numpy() / fit.scale * (1.0 if root is None else root)
        return Coordinate(values, label, shown=cutoffs, ordinary=ORDINARY_RESIDUAL)

    @cached_property
    def outlying(self) -> Bools:
        fit = self.fit
        if isinstance(fit, HasOutlying):
            return fit._outlying()
        if fit.scale and fit.design.censoring and fit.design.censoring.entry is not None:
            lowest, highest = (self._quantile_residuals(share) for share in (_EDGE, 1 - _EDGE))
            return (lowest > OUTLIER_CUTOFF) | (highest < -OUTLIER_CUTOFF)
        if fit.scale:
            return np.abs(self.residual.values) > OUTLIER_CUTOFF
        if isinstance(fit, OutlierResults):
            return fit.standardized_resid.to_numpy() != 0
        return np.zeros(len(fit.design.y), bool)

    def labelled(self, labels: Labels) -> Ints:
        """The rows to label: those asked for, or so many of the worst outliers."""
        extremity = np.where(self.outlying, np.abs(self.residual.values), 0.0)
        return chosen_rows(labels, self.fit.design.index, extremity)

    @property
    def response(self) -> Coordinate:
        design = self.fit.design
        if design.trials is not None:
            return Coordinate(design.y / design.trials, f"{design.response} per trial")
        return Coordinate(design.y, design.response, "log" if self.log else "number")

    @property
    def position(self) -> Coordinate:
        return Coordinate(np.arange(len(self.fit.design.y), dtype=float), "Row position", "count")

    @cached_property
    def fitted(self) -> Coordinate:
        """The fitted values or, if they are all the same, the rows' positions."""
        fitted = Coordinate(self.linear, "Fitted logarithm" if self.log else "Fitted value")
        return self.position if fitted.range[0] == fitted.range[1] else fitted

    def column(self, name: str) -> Column:
        """A variable, as a factor if the model treats it as one."""
        design = self.fit.design
        if not isinstance(name, str) or name not in design.variables:
            advice = nearest(str(name), design.variables) if design.variables else ""
            raise DataError(f"The model has no variable {name!r}. {advice}".strip())
        discrete = any(
            Varied(p.encoder, design.variables, design.index).levels(name)
            for p in design.predictors
        )
        return design.variables[name].as_factor() if discrete else design.variables[name]

    def variable(self, name: str) -> Coordinate:
        """A variable as an axis. A factor's rows are spread sideways so that all can be seen."""
        column = self.column(name)
        if column.kind == "factor":
            spread = np.random.default_rng(0).uniform(-_JITTER, _JITTER, len(column.values))
            ends = (-2 * _JITTER, len(column.levels) - 1 + 2 * _JITTER)
            return Coordinate(column.values + spread, name, "factor", column.levels, ends)
        if column.kind == "time":
            return Coordinate(as_days(column.values), name, "date")
        return Coordinate(column.values, name + " (seconds)" * (column.kind == "duration"))

    def mark(self, canvas: Canvas) -> None:
        """Mark every row by its censoring, and pick out the outliers."""
        censoring, outlying = self.fit.design.censoring, self.outlying
        kinds = [(Mark(None), np.ones(len(outlying), bool))]
        if censoring is not None and censoring.counts["exact"] < len(outlying):
            kinds = [(mark, censoring.status == status) for status, mark in BY_STATUS.items()]
        for mark, where in kinds:
            canvas.mark(mark, where & ~outlying)
        for mark, where in kinds:
            outlier = replace(OUTLIER, shape=mark.shape, censored=mark.censored)
            if mark.censored and canvas.crowded:  # a row of red would hide that they are censored
                outlier = replace(mark, name=f"{mark.name} outlier", filled=True)
            canvas.mark(outlier, where & outlying, keep=outlying)

    @property
    def _evenly_drawn(self) -> Floats:
        return np.random.default_rng(0).uniform(size=len(self.linear))

    def _quantile_residuals(self, share: float | Floats) -> Floats:
        """``Phi^-1 F(y)``, with F the row's truncated distribution (Dunn and Smyth 1996).

        For a censored row, F(y) lies this `share` of the way through its range.
        """
        fit, censoring = self.fit, self.fit.design.censoring
        assert isinstance(fit, CensoredResults)
        assert censoring is not None
        low, high = (self.standardised(np.asarray(end)) for end in censoring.truncation or ())
        lower, upper = (
            self.standardised(end).clip(low, high) for end in (censoring.lower, censoring.upper)
        )
        mass = partial(_log_mass, fit.family.distribution)
        within = mass(lower, upper)
        with np.errstate(invalid="ignore"):  # a row that is fitted at infinity has no residual
            below = np.logaddexp(mass(low, lower), within + np.log(share))
            above = np.logaddexp(mass(upper, high), within + np.log1p(-share))
            smaller = np.minimum(below, above) - np.logaddexp(below, above)
            # A row on its limit has no mass beyond it. It gets that of the most extreme rank.
            smaller[np.isinf(smaller)] = np.log(0.5 / fit.nobs)
            return np.copysign(ndtri_exp(smaller), below - above)


def as_days(seconds: Floats) -> Floats:
    """Times as matplotlib counts them."""
    return seconds / _DAY + dates.date2num(np.datetime64("1970-01-01"))  # type: ignore[no-untyped-call]


def _log_mass(distribution: Distribution, low: Floats, high: Floats) -> Floats:
    """``log(F(high) - F(low))``, from the tail that keeps its digits."""
    flip = low > 0
    with np.errstate(all="ignore"):
        start, end = (
            np.where(np.isinf(z), np.log((z > 0) != flip), distribution.log_tail(z, flip)[0])
            for z in (np.where(flip, high, low), np.where(flip, low, high))
        )
        return np.where(low == high, -np.inf, end + np.log(-np.expm1(np.minimum(start - end, 0))))

"""A fit that holds no rows. Whatever has a value for each row is a lazy Dask series."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NoReturn, Self, TypeVar, cast

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Floats
from pyrobcens.core.messages import between
from pyrobcens.core.progress import counting_passes
from pyrobcens.core.records import fields_of
from pyrobcens.data.design import Design
from pyrobcens.data.partitioned.design import ELSEWHERE, PartitionedDesign, needs_rows
from pyrobcens.data.table import Frame, is_dask
from pyrobcens.errors import DataError, PyrobcensError, muted
from pyrobcens.models.censored.partitioned import PartitionedSeparation
from pyrobcens.models.censored.results import LikelihoodResults
from pyrobcens.models.high_breakdown.results import HighBreakdownResults
from pyrobcens.models.linear.results import LeastSquaresResults
from pyrobcens.models.m.results import MResults
from pyrobcens.results.base import Results
from pyrobcens.results.outliers import OUTLIER_CUTOFF
from pyrobcens.results.summary import Facts, number

R = TypeVar("R", bound=Results)
T = TypeVar("T")


def _lazy(name: str) -> Any:
    def series(fit: PartitionedResults) -> Any:
        return fit._of_fitted_rows(lambda part: getattr(part, name))

    return property(series, doc="A lazy Dask series.")


def _refused(name: str) -> Any:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise needs_rows(name)

    return refuse if name.endswith("()") else property(refuse)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PartitionedResults(Results):
    """What a fit to a Dask frame adds to the class of a fit in memory, which is `_in_memory`."""

    design: PartitionedDesign

    _in_memory: ClassVar[type[Results]]
    _bootstrap_refusal: ClassVar[str] = str(needs_rows("The bootstrap"))

    fittedvalues, resid = _lazy("fittedvalues"), _lazy("resid")
    plot, refit = _refused("plot()"), _refused("refit()")

    def predict(self, new: Frame = None, *arguments: Any, **options: Any) -> Any:
        """As for a fit in memory, but lazy for the fitted rows and for a Dask frame."""
        if new is not None and not is_dask(new):
            return super().predict(new, *arguments, **options)  # type: ignore[misc]
        for name, value in options.items():
            if not (value is None or np.isscalar(value)):
                raise DataError(f"For a Dask frame, {name}= is a number or a column's name.")
        if options.get("interval") == "prediction":
            self._find_error_scale()
        if new is None:
            return self._of_fitted_rows(lambda part: part.predict(None, *arguments, **options))
        fit = self._detached()
        return _mapped(new, lambda rows: fit.predict(rows, *arguments, **options))

    def _summed(self, term: Callable[[Self], T]) -> T:
        fit = self._detached()
        with counting_passes():
            return self.design.sum(lambda part: term(_moved(fit, part)))

    def _detached(self) -> Any:
        """This fit for the workers: without the frame, and in the class of a fit in memory."""
        own = fields_of(self)
        own.pop("initial", None)
        own["design"] = self.design.detached
        if self._remainder and self._separation:
            own["_remainder"] = self._remainder._detached()
            own["_separation"] = replace(self._separation, remainder=ELSEWHERE)
        fit = self._in_memory(**own)
        # A part must not find these from its own rows.
        found = {name: value for name, value in vars(self).items() if name == "_error_scale"}
        vars(fit).update(found, covariance=self.covariance)
        return fit

    def _find_error_scale(self) -> None:
        """Cache whatever a prediction interval needs of all the rows."""

    def _of_fitted_rows(self, of_part: Callable[[Any], Any]) -> Any:
        fit, parts = self._detached(), self.design.parts
        frame = self.design.partitions.frame
        return _mapped(frame, lambda rows: of_part(_moved(fit, parts.or_empty(rows))))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PartitionedLeastSquaresResults(PartitionedResults, LeastSquaresResults):
    _in_memory = LeastSquaresResults


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PartitionedMResults(PartitionedResults, MResults):
    _in_memory: ClassVar[type[Results]] = MResults

    robustness_weights = _lazy("robustness_weights")
    standardized_resid = _lazy("standardized_resid")
    rsquared_rho, deviance_test = _refused("rsquared_rho"), _refused("deviance_test()")

    def outliers(self, cutoff: float = OUTLIER_CUTOFF) -> Any:
        """The labels of the rows beyond `cutoff` scales, as a lazy Dask index."""
        between("cutoff", cutoff, 0, np.inf)
        standardized = self.standardized_resid
        return standardized[standardized.abs() > cutoff].index

    @property
    def _outlier_count(self) -> float:
        return self._summed(lambda part: part._outlier_count)

    @property
    def _further_rsquared(self) -> str:
        return f"w {number(self.rsquared_w, 4)}"

    def _find_error_scale(self) -> None:
        if self.design.sampling.small_sample and self.scale:
            with counting_passes():
                _ = self._error_scale


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PartitionedHighBreakdownResults(PartitionedMResults, HighBreakdownResults):
    _in_memory = HighBreakdownResults


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PartitionedLikelihoodResults(PartitionedResults, LikelihoodResults):
    _in_memory = LikelihoodResults

    llnull, prsquared = _refused("llnull"), _refused("prsquared")
    lr_test, normality_test = _refused("lr_test()"), _refused("normality_test()")
    heteroscedasticity_test = _refused("heteroscedasticity_test()")

    def residuals(self, kind: Any = "response") -> Any:
        """As for a fit in memory, as a lazy Dask series."""
        if self._separation and kind != "response":
            raise needs_rows(f"With infinite estimates, residuals({kind!r})")
        return self._of_fitted_rows(lambda part: part.residuals(kind))

    def _one_sided_bounds(self, alpha: float) -> Floats:
        """A profile likelihood would take hundreds of passes, so there are none."""
        return np.full(len(self._coef), np.nan)

    @property
    def _unseparated_weights(self) -> None:
        """Only a scale formula needs them."""

    @cached_property
    def _assumption_facts(self) -> Facts:
        """The likelihood-ratio and moment tests need the rows, so a Wald test stands for them."""
        with suppress(PyrobcensError):
            return [("Wald test", self.wald_test().outcome)]
        return []


_CLASSES = {
    cls._in_memory: cls
    for cls in (
        PartitionedLeastSquaresResults,
        PartitionedMResults,
        PartitionedHighBreakdownResults,
        PartitionedLikelihoodResults,
    )
}


def partitioned(fit: R) -> R:
    """The fit in its class for a Dask frame, and without the sketch."""
    own = fields_of(fit)
    own["design"] = replace(own["design"], sketched=None)
    own |= {name: partitioned(own[name]) for name in ("initial", "_remainder") if own.get(name)}
    if fit._separation:
        own["_separation"] = replace(fit._separation, remainder=own["_remainder"].design)
    return cast(R, _CLASSES[type(fit)](**own))


def _moved(fit: R, design: Design) -> R:
    """A fit on other rows, with its cached values."""
    moved = object.__new__(type(fit))
    vars(moved).update(vars(fit), design=design)
    if isinstance(fit._separation, PartitionedSeparation):
        vars(moved).update(_separation=fit._separation.of_part(design))
    return moved


def _mapped(frame: Any, of_rows: Callable[[pd.DataFrame], Any]) -> Any:
    """Trying the function on no rows gives Dask its columns, and raises for bad options now."""

    def quietly(rows: pd.DataFrame) -> Any:
        with muted():
            return of_rows(rows)

    return frame.map_partitions(quietly, meta=of_rows(frame._meta))

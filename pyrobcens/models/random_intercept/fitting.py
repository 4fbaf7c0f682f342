"""From a design with ``(1 | id)`` to its fit: check it, start from the pooled fit, solve, wrap."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.data.design import Design, censoring_of
from pyrobcens.errors import DataError, NoEstimateError
from pyrobcens.inference.covariance import Covariance
from pyrobcens.inference.equations import EstimatingEquations
from pyrobcens.inference.separation import Separation
from pyrobcens.models.censored.fitting import TITLES, choose_family
from pyrobcens.models.random_intercept.components import WORKING, ComponentCovariance
from pyrobcens.models.random_intercept.maximum import maximum
from pyrobcens.models.random_intercept.results import RandomInterceptResults
from pyrobcens.models.random_intercept.units import REPEATS, UNIT, group_of, varies_within
from pyrobcens.results.separated import fit_separated


def fit_random_intercept(
    design: Design,
    *,
    estimator: str,
    cov: str,
    dist: str = "gaussian",
    df: float | None = None,
    scale: float | None = None,
) -> RandomInterceptResults:
    options: dict[str, Any] = {
        "estimator": estimator,
        "cov": cov,
        "dist": dist,
        "df": df,
        "scale": scale,
    }
    _check_options(design, dist)
    family = choose_family(dist, df, scale)
    _check_units(design, fixed_scale=scale is not None)
    found = maximum(design, family)
    if isinstance(found, Separation):
        fit = fit_separated(design, found, partial(fit_random_intercept, **options))
        if isinstance(given := fit._covariance, ComponentCovariance):
            return replace(fit, _covariance=replace(given, components=fit._components))
        return fit
    return RandomInterceptResults(
        estimator=estimator,
        title=f"{TITLES[estimator]} with a random intercept ({dist})",
        design=design,
        options=options,
        _fitter=fit_random_intercept,
        _coef=found.coef,
        scale=scale or found.sigma * design.basis.y_unit,
        _covariance=_classical if cov == "classical" else _sandwich,
        family=family,
        _inverse_information=found.inverse_information,
        llf=found.loglik,
        _maximum=found,
    )


def _check_options(design: Design, dist: str) -> None:
    term = f"(1 | {group_of(design).name})"
    if dist not in ("gaussian", "lognormal"):
        raise DataError(
            f"{term} needs dist='gaussian' or 'lognormal', not {dist!r}. For another "
            "distribution, leave the term out and allow for the units with cluster=."
        )
    for name, given in (
        ("scale_formula", design.scale_model),
        ("entry", censoring_of(design).entry),
    ):
        if given is not None:
            raise DataError(
                f"{name} cannot be combined with {term}. Leave the term out, and allow for the "
                "units with cluster=."
            )


def _check_units(design: Design, *, fixed_scale: bool) -> None:
    group, sampling = group_of(design), design.sampling
    if len(group.levels) == 1:
        raise NoEstimateError(
            f"{group.name!r} has one level. A random intercept needs at least two."
        )
    if not fixed_scale and np.bincount(group.codes, sampling.frequencies).max() <= 1:
        raise NoEstimateError(
            f"Each level of {group.name!r} has one row, so its effect cannot be told from that "
            f"row's error. Leave out (1 | {group.name}), or name the column of the units."
        )
    for clusters in sampling.columns.values():
        if split := varies_within(group, clusters):
            raise DataError(
                f"The rows of a unit are not independent, so each level of {group.name!r} must lie "
                f"in one cluster, and {split} does not. Cluster on the units or on groups of them."
            )
    if sampling.is_sampled and (split := varies_within(group, sampling.weights)):
        raise DataError(
            f"With a random intercept, sampling weights are those of whole units, but they vary "
            f"within {group.name} {split}. Give each unit one weight, or fit the pooled model with "
            "cluster=."
        )


def _classical(fit: RandomInterceptResults) -> Covariance:
    description, matrix = "classical (observed information)", fit._inverse_information
    if not fit.design.sampling.small_sample:
        return Covariance("classical", description, matrix)
    df = max(fit.df_resid, 1)
    return ComponentCovariance("classical", description, matrix, df, components=fit._components)


def _sandwich(fit: RandomInterceptResults) -> Covariance:
    """Only a whole unit has a score, so the units are the clusters unless others are given."""
    sampling, rows = fit.design.sampling, fit._components.quasi_demeaned
    if sampling.clusters is None:
        sampling = sampling.clustered_by(rows[UNIT])
    if sampling.n_clusters == 1:
        return Covariance.none(
            "There are no standard errors: the rows that carry the fit are all in one cluster."
        )
    shares: Floats = fit._maximum.scores / np.bincount(rows[UNIT], rows[REPEATS])[:, None]
    equations = EstimatingEquations(
        rows.with_columns(**sampling.columns),
        fit._maximum.bread,
        lambda block: shares[block[UNIT]],
        working_weights=lambda block: block[WORKING],
    )
    return equations.covariance(sampling)

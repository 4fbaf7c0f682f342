"""From the sums of margins to their table, with errors by the delta method."""

from __future__ import annotations

from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from pyrobcens.core.arrays import Floats
from pyrobcens.core.messages import quoted
from pyrobcens.errors import DataError, DataWarning, warn
from pyrobcens.inference.covariance import Covariance
from pyrobcens.results.averages import Averages, Request, Totals
from pyrobcens.results.cells import cell_index, in_memory
from pyrobcens.results.intervals import from_link, link_limits, to_link
from pyrobcens.results.parameters import Parameters, Quantity, chained, stacked
from pyrobcens.results.prediction import Link

if TYPE_CHECKING:
    from pyrobcens.results.base import Results

# With more observations, a prediction is so nearly linear over an interval, on the scale of its
# link, that its limits need no further passes over the rows.
_MOST_FOR_CURVED_LIMITS = 2000


def margins_table(fit: Results, request: Request, alpha: float) -> pd.DataFrame:
    averages, covariance = Averages(fit, request), fit.covariance
    averages.prediction  # noqa: B018  (bad options are refused before any pass)
    is_local = request.new is not None or in_memory(fit.design)
    totals = averages.totals() if is_local else fit._summed(request.totals)
    if not totals.groups:
        raise DataError("No row is left to average over.")
    means = np.concatenate([sums / weight for weight, sums in totals.groups.values()])
    means = means.swapaxes(0, 1).reshape(-1, means.shape[-1])
    _warn_of_steps(request, totals, means[:, 0])
    means[np.isinf(means[:, 0]), 1:] = np.nan  # an overflow has no error
    values, gradients = _in_parameters(averages, means[:, :-1])
    if means[:, -1].any() and covariance.conditioned is not None:
        # The noise of the rows' effects is one more parameter, independent and of variance one.
        width = len(covariance.conditioned)
        covariance = replace(covariance, conditioned=block_diag(covariance.conditioned, 1.0))
        gradients = np.column_stack([stacked([gradients], width), np.sqrt(means[:, -1])])
    table = covariance.table(values, gradients, _index(request, totals), alpha)
    if (covariance.only_rounding(gradients) & np.isfinite(values)).any():
        warn(
            "Some margins have no standard error, since it would be only rounding error: the rows "
            "or clusters behind them are fitted exactly, or the outcomes are all but separated.",
            DataWarning,
        )
    if request.variables is None:
        with np.errstate(all="ignore"):
            ends = _limits(averages, totals, covariance, table, gradients, alpha)
        table["conf_low"], table["conf_high"] = np.where(table.conf_low.isna(), np.nan, ends)
        # Where every row is at a limit, the delta method would take that for certain.
        table["std_error"] = table.std_error.where(table.std_error > 0)
    table.attrs["kind"] = request.kind
    return table


def _warn_of_steps(request: Request, totals: Totals, values: Floats) -> None:
    each = values.reshape(-1, len(totals.groups) * len(request.grid.keys))
    lacking = [
        label for label, own in zip(totals.labels, each, strict=False) if np.isnan(own).all()
    ]
    if steps := [label for label in lacking if label in (request.variables or ())]:
        warn(
            f"There is no derivative in {quoted(steps)}, as when a number enters only through a "
            "step such as I(x > 0). For the step's effect, make it a column of True and False.",
            DataWarning,
        )


def _index(request: Request, totals: Totals) -> pd.Index:
    names = [*totals.by, *request.grid.names]
    keys = [(*group.key, *key) for group in totals.groups for key in request.grid.keys]
    if request.variables is None:
        return cell_index(keys, names) if names else pd.Index(["average"])
    if not names:
        return pd.Index(totals.labels)
    return cell_index([(label, *key) for label in totals.labels for key in keys], ["term", *names])


def _in_parameters(averages: Averages, means: Floats) -> tuple[Floats, Floats]:
    """The values, and their gradients in the parameters of the covariance."""
    fit, read, aliases = averages.fit, averages.model.values, averages.request.aliases
    first, *parts, through_effects = np.split(means, np.cumsum([1, *map(len, read.values())]), 1)
    values, gradients, parameters = first[:, 0], [through_effects], fit._parameters
    for name, part in zip(read, parts, strict=True):
        own = part[:, : len(parameters[name].values)]
        gradients.append(chained(own, parameters[name].gradients))
        if name in aliases and not (known := aliases[name].estimable(part)).all():
            warn(
                "Some margins need a combination of levels that no fitted row has, and are NaN. "
                "Group the rows with by=, or simplify the term that lost a column.",
                DataWarning,
            )
            values[~known] = np.nan
        if name in fit.design.equations and name != "scale":
            values = fit._at_limits(values, own, list(fit.design.equations).index(name))
    width = max(part.shape[1] for part in gradients)
    return values, np.sum([stacked([part], width) for part in gradients], axis=0)


def _limits(
    averages: Averages,
    totals: Totals,
    covariance: Covariance,
    table: pd.DataFrame,
    gradients: Floats,
    alpha: float,
) -> Floats:
    """The intervals of average predictions, as `predict` has them for one row."""
    fit, link = averages.fit, averages.prediction.link
    values, errors = table[["estimate", "std_error"]].to_numpy().T
    ends = np.array(link_limits(covariance, values, gradients, alpha, link))
    if averages.prediction.effects or not gradients[:, len(fit._coef) :].any():
        return ends
    parameters = Parameters.of(fit)
    cells = list(product(totals.groups, range(len(averages.request.grid.keys))))
    curved = fit.nobs <= _MOST_FOR_CURVED_LIMITS and in_memory(fit.design)
    for k in np.flatnonzero(parameters.has_pivot(gradients) & (errors > 0)).tolist():
        moved = _linearised(values[k], gradients[k], link)
        if curved:
            moved = _without_spread(averages.moved(*cells[k]), gradients[k], covariance, link)
        ends[:, k] = parameters.limits(moved, gradients[k], alpha)
    return ends


def _without_spread(
    average: Quantity, gradient: Floats, covariance: Covariance, link: Link
) -> Quantity:
    """An average, less the bias from errors in the coefficients that spread its rows' indices.

    Those are the errors that leave it unchanged to first order, so one row has no such bias.
    """
    V, g = covariance.leading(len(gradient) - 1), gradient[:-1]
    variances, axes = np.linalg.eigh(V - np.outer(V @ g, V @ g) / ((g @ V @ g) or 1.0))
    steps = np.pad((axes * np.sqrt(variances.clip(0))).T, ((1, 0), (0, 1)))  # the first is none
    centred = (to_link(average(steps), link)[0] + to_link(average(-steps), link)[0]) / 2
    bias = np.nan_to_num((centred - centred[0]).sum()) * covariance.stretch**2
    return lambda changes: from_link(to_link(average(changes), link)[0] - bias, link)


def _linearised(value: float, gradient: Floats, link: Link) -> Quantity:
    centre, slope = to_link(np.array([value]), link)
    return lambda changes: from_link(centre + slope * (changes @ gradient), link)

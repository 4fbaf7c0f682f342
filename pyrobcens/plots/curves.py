"""Fitted curves over the data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pyrobcens.core.arrays import Floats
from pyrobcens.core.messages import quoted
from pyrobcens.data.censoring.response import Limit
from pyrobcens.errors import DataError, NoEstimateError
from pyrobcens.plots.canvas import Canvas, Labels
from pyrobcens.plots.coordinates import Coordinate
from pyrobcens.plots.observations import Observations
from pyrobcens.plots.paths import At, Path
from pyrobcens.plots.style import CUTOFF, stroke
from pyrobcens.results.base import Results
from pyrobcens.results.censored import CensoredResults
from pyrobcens.results.diagnostics import HasResiduals
from pyrobcens.results.outliers import OutlierResults

Fits = Results | Sequence[Results] | Mapping[str, Results]
SharedLimits = tuple[float | None, float | None] | None
Curve = tuple[Floats, str, dict[str, Any]]

_DOTS = {"linestyle": "", "marker": ".", "markersize": 3}
_SHORT_NAMES = {"ols": "LS", "tobit": "Tobit", "robust_tobit": "Robust Tobit"}
_SHORT_NAMES |= {name: name.upper() for name in ("m", "s", "mm", "gm", "lav", "lts", "lms", "clad")}


def lines(
    fits: Fits,
    x: str | None = None,
    *,
    at: At = None,
    labels: Labels = 5,
    ax: Axes | None = None,
) -> Axes:
    """The fitted lines of several models of one response, over a scatter of the data.

    Censored rows are marked as such, and so are the outliers of the last robust fit.

    Parameters
    ----------
    fits : Results, list or dict
        The fits. A dict's keys name them in the legend.
    x : str, optional
        The variable to draw along; by default the only one.
    at : dict, optional
        Values of the other variables. By default a number is held at its median, and a factor at
        its commonest level.
    labels, ax
        As in `residuals`.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> fits = [f("light ~ temperature", rc.datasets.stars()) for f in (rc.ols, rc.m, rc.mm)]
    >>> [text.get_text() for text in rc.plots.lines(fits).get_legend().get_texts()]
    ['Outlier', 'LS', 'M', 'MM']
    """
    named = named_fits(fits)
    every = [obs for _, obs in named]
    responses = dict.fromkeys(obs.fit.design.response for obs in every)
    if len(responses) > 1:
        raise DataError(f"The fits must share their response, but have {quoted(responses)}.")
    variables = dict.fromkeys(name for obs in every for name in obs.fit.design.variables)
    if x is None and len(variables) > 1:
        raise DataError(f"Say which variable to draw along with x=: one of {quoted(variables)}.")
    x = next(iter(variables), None) if x is None else x
    shown = max(reversed(every), key=lambda obs: _coverage(obs, x))
    path = Path.through_rows(shown.position) if x is None else Path.over(shown, x)
    _check_at(at, variables.keys() - {x})
    if x is None and any(len(obs.linear) != len(shown.linear) for obs in every):
        raise DataError("Fits without a variable must have the same rows to be drawn together.")
    curves = [path.fitted(obs, at) for obs in every]
    labelled = shown.labelled(labels)
    canvas = Canvas(ax, path.x, shown.response)
    shown.mark(canvas)
    for k, ((name, _), curve) in enumerate(zip(named, curves, strict=True)):
        path.draw(canvas, curve, name, stroke(k))
    return canvas.finish(shown.fit.design.index, labelled)


def draw_fit(obs: Observations, labels: Labels, ax: Axes | None) -> Axes:
    """The response and the fit, along the only variable or else along the fitted value."""
    path = Path.natural(obs)
    canvas = Canvas(ax, path.x, obs.response)
    obs.mark(canvas)
    path.draw(canvas, path.fitted(obs, None), None, stroke(0))
    return canvas.finish(obs.fit.design.index, obs.labelled(labels))


def censored_means(
    fit: Results,
    x: str | None = None,
    *,
    at: At = None,
    left: float | None = None,
    right: float | None = None,
    labels: Labels = 0,
    ax: Axes | None = None,
) -> Axes:
    """The means of the latent and of the observed response, with the censored rows marked.

    A model of log y is drawn on a log axis, and with its median. A `clad` fit has no means, and
    shows its latent and observed quantile.

    Parameters
    ----------
    fit : Results
        A censored or truncated fit.
    x : str, optional
        The variable to draw along. By default the only one or, if there are several, the fitted
        value.
    at : dict, optional
        As in `lines`.
    left, right : float, optional
        The limits behind the observed mean; by default the fit's. If those differ between rows,
        the observed mean is drawn only for a limit given here.
    labels, ax
        As in `residuals`.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> fit = rc.tobit("affairs ~ age + rating", rc.datasets.affairs(), left=0)
    >>> [text.get_text() for text in rc.plots.censored_means(fit).get_legend().get_texts()]
    ['Uncensored', 'Left-censored', 'Latent mean', 'Observed mean']
    """
    return draw_means(Observations(fit), labels, ax, x, at, left, right)


def draw_means(
    obs: Observations,
    labels: Labels,
    ax: Axes | None,
    x: str | None = None,
    at: At = None,
    left: float | None = None,
    right: float | None = None,
) -> Axes:
    fit, censoring = obs.fit, obs.fit.design.censoring
    if censoring is None:
        raise DataError(f"A fit by `{fit.estimator}` has no censoring. Draw it with plots.lines.")
    path = Path.natural(obs) if x is None else Path.over(obs, x)
    _check_at(at, set() if x is None else fit.design.variables.keys() - {x})
    limits = _one_limit("left", left, censoring.left), _one_limit("right", right, censoring.right)
    shown = tuple(v for v in limits if v is not None and (0 if obs.log else -np.inf) < v < np.inf)
    known = limits if shown and None not in limits else None
    if isinstance(fit, CensoredResults):
        curves = list(_means(fit, obs, path, at, known))
    else:
        curves = list(_quantiles(obs, path, at, known))

    labelled = obs.labelled(labels)
    canvas = Canvas(ax, path.x, replace(obs.response, shown=shown))
    for limit in shown:
        canvas.across(limit, **CUTOFF)
    obs.mark(canvas)
    for curve in curves:
        path.draw(canvas, *curve)
    return canvas.finish(fit.design.index, labelled)


def _means(
    fit: CensoredResults, obs: Observations, path: Path, at: At, limits: SharedLimits
) -> Iterator[Curve]:
    # Under a scale formula, most predictions are no function of the fitted value: they are dots.
    loose = _DOTS if path.new is None and fit.design.scale_model is not None else {}
    centred = {} if fit.family.distribution.mean == 0 else loose
    with suppress(NoEstimateError):  # a heavy tail has no mean, which leaves the median
        yield path.predict(obs, at), "Latent mean", stroke(0) | (loose if obs.log else centred)
    if limits:
        with suppress(NoEstimateError):
            observed = path.predict(obs, at, kind="observed", left=limits[0], right=limits[1])
            yield observed, "Observed mean", stroke(1) | loose
    if obs.log:
        yield path.predict(obs, at, kind="quantile", q=0.5), "Latent median", stroke(3) | centred


def _quantiles(obs: Observations, path: Path, at: At, limits: SharedLimits) -> Iterator[Curve]:
    q, latent = obs.fit.options["quantile"], path.predict(obs, at)
    name = "median" if q == 0.5 else f"{q:g} quantile"
    yield latent, f"Latent {name}", stroke(0)
    if limits:
        yield np.clip(latent, limits[0], limits[1]), f"Observed {name}", stroke(1)


def partial_residuals(fit: Results, x: str, *, labels: Labels = 5, ax: Axes | None = None) -> Axes:
    """A variable's part of the fit plus the residuals, against that variable.

    Its part is the sum of the terms in it alone, such as ``x`` and ``I(x**2)``; interactions are
    not counted. A censored row is drawn at its limit.

    Parameters
    ----------
    fit : Results
        Any fit.
    x : str
        A variable of the model.
    labels, ax
        As in `residuals`.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> fit = rc.mm("stack_loss ~ air_flow + water_temp", rc.datasets.stackloss())
    >>> rc.plots.partial_residuals(fit, "air_flow").get_ylabel()
    'Partial residual'
    """
    obs, design = Observations(fit), fit.design
    if isinstance(obs.fit, HasResiduals):
        raise DataError(
            f"The residuals of `{fit.estimator}` are not on the scale of its coefficients, so it "
            f"has no partial ones. Use plots.residuals(fit, {x!r})."
        )
    path, labelled = Path.through_rows(obs.variable(x)), obs.labelled(labels)
    own = [j for b in design.encoder.blocks if b.variables == {x} for j in b.positions if j >= 0]
    if not own:
        raise DataError(
            f"No coefficient belongs to {x!r} alone, so it has no partial residuals. Draw the fit "
            "along it with plots.lines."
        )
    X = design.X[:, own]
    with np.errstate(invalid="ignore"):  # a wholly censored level has an infinite coefficient
        part = np.where(X != 0, X * fit.params.to_numpy()[own], 0.0).sum(axis=1)
        partial = part + (np.log(design.y) - obs.linear if obs.log else fit.resid.to_numpy())
    if not np.isfinite(partial).any():
        raise DataError(
            f"The baseline level of {x!r} is wholly censored, so every partial residual is "
            "infinite. Choose another baseline, or draw the fit with plots.censored_means."
        )
    label = "Partial residual" + " (log scale)" * obs.log
    canvas = Canvas(ax, path.x, Coordinate(partial, label))
    obs.mark(canvas)
    path.draw(canvas, part[path.picked], None, stroke(0))
    return canvas.finish(design.index, labelled)


def named_fits(fits: Fits, *, whole: bool = False) -> list[tuple[str, Observations]]:
    if isinstance(fits, Mapping):
        named = [(str(name), Observations(fit, whole)) for name, fit in fits.items()]
    else:
        given = fits if isinstance(fits, Sequence) else [fits]
        every = [Observations(fit, whole) for fit in given]
        names = [_SHORT_NAMES.get(r.fit.estimator, r.fit.estimator) for r in every]
        named = [
            (name + f" ({k + 1})" * (names.count(name) > 1), every[k])
            for k, name in enumerate(names)
        ]
    if not named:
        raise DataError("There is no fit to draw.")
    return named


def _coverage(obs: Observations, x: str | None) -> tuple[bool, int, bool, bool]:
    """How well a fit's rows can stand for the data of all."""
    fit, design = obs.fit, obs.fit.design
    censored = design.censoring is not None and design.censoring.counts["exact"] < len(design.y)
    return x in design.variables, len(design.y), censored, isinstance(fit, OutlierResults)


def _check_at(at: At, others: set[str]) -> None:
    if at is not None and not (isinstance(at, Mapping) and at.keys() <= others):
        choices = quoted(sorted(others)) or "there are none"
        raise DataError(f"at= takes a dict of values for the variables other than x: {choices}.")


def _one_limit(side: str, given: float | None, own: Limit) -> float | None:
    """The limit given, or the one that all rows share."""
    if given is None:
        values = own.values
        return None if values is None or np.min(values) != np.max(values) else float(np.min(values))
    if not isinstance(given, int | float | np.number) or np.isnan(given):
        raise DataError(f"{side} must be one number, not {given!r}.")
    return float(given)

"""Plots that point at rows: residuals, the outlier map and robustness weights."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pyrobcens.core.arrays import Ints
from pyrobcens.errors import DataError
from pyrobcens.plots.canvas import Canvas, Labels, chosen_rows
from pyrobcens.plots.coordinates import Coordinate
from pyrobcens.plots.observations import Observations
from pyrobcens.plots.style import BLUE, CUTOFF, GUIDE, OUTLIER, PURPLE, RED, Mark, stroke
from pyrobcens.results.base import Results
from pyrobcens.results.diagnostics import Scatter
from pyrobcens.results.outliers import OutlierResults
from pyrobcens.search.distances import Distances, robust_distances

# In the order of outlying + 2 * distant.
_CLASSES = (
    Mark("Regular"),
    Mark("Vertical outlier", "D", PURPLE, filled=True),
    Mark("Good leverage", "s", BLUE),
    Mark("Bad leverage", "o", RED, filled=True),
)
_GOOD_LEVERAGE = 2
# The axis of distances is linear at least this many cut-offs out.
_ORDINARY_DISTANCE = 3


def residuals(
    fit: Results, x: str | None = None, *, labels: Labels = 5, ax: Axes | None = None
) -> Axes:
    """Residuals against the fitted values or a variable, with cut-offs at 2.5.

    They are standardised; for a censored likelihood they are deviance residuals, and for a
    truncated one quantile residuals.

    Parameters
    ----------
    fit : Results
        Any fit.
    x : str, optional
        A variable of the model.
    labels : int or list
        How many of the worst outliers to label, or the labels of the rows to label.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> ax = rc.plots.residuals(rc.mm("light ~ temperature", rc.datasets.stars()))
    >>> [text.get_text() for text in ax.texts]
    ['33', '29', '19', '10']
    """
    return draw_residuals(Observations(fit), labels, ax, x)


def draw_residuals(
    obs: Observations, labels: Labels, ax: Axes | None, x: str | None = None
) -> Axes:
    labelled = obs.labelled(labels)
    canvas = Canvas(ax, obs.fitted if x is None else obs.variable(x), obs.residual)
    _draw_cutoffs(canvas)
    obs.mark(canvas)
    return canvas.finish(obs.fit.design.index, labelled)


def outlier_classes(fit: Results) -> pd.DataFrame:
    """The numbers behind `outlier_map`: each row's ``residual``, ``distance`` and ``class``.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> table = rc.plots.outlier_classes(rc.mm("light ~ temperature", rc.datasets.stars()))
    >>> table.index[table["class"] == "bad leverage"].tolist()
    [10, 19, 29, 33]
    """
    obs = Observations(fit)
    distances = distances_of(obs)
    names = [str(mark.name).lower() for mark in _CLASSES]
    columns = {
        "residual": obs.residual.values,
        "distance": np.sqrt(distances.squared),
        "class": pd.Categorical.from_codes(_classes(obs, distances), pd.Index(names)),
    }
    return pd.DataFrame(columns, fit.design.index.copy())


def outlier_map(fit: Results, *, labels: Labels = 8, ax: Axes | None = None) -> Axes:
    """Residuals against robust distances of the predictors (Rousseeuw and van Zomeren 1990).

    A row beyond 2.5 in residual alone is a vertical outlier. One beyond the 97.5% point of the
    distances is a leverage point: good if it follows the fit, and bad if not. Factors give no
    distance, so a model with nothing else is drawn against the rows' positions.

    Parameters
    ----------
    fit : Results
        Any fit, but one that does not resist bad leverage points can pass close to them.
    labels, ax
        As in `residuals`. Outliers are labelled first, then good leverage points.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> ax = rc.plots.outlier_map(rc.mm("light ~ temperature", rc.datasets.stars()))
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['Regular', 'Good leverage', 'Bad leverage']
    """
    obs = Observations(fit)
    return draw_outlier_map(obs, labels, ax, distances=distances_of(obs))


def draw_outlier_map(
    obs: Observations, labels: Labels, ax: Axes | None, *, distances: Distances
) -> Axes:
    classes, index = _classes(obs, distances), obs.fit.design.index
    distance, cutoff = np.sqrt(distances.squared), distances.cutoff() ** 0.5
    beyond = np.where(classes == _GOOD_LEVERAGE, 1 - cutoff / np.maximum(distance, cutoff), 0.0)
    labelled = chosen_rows(
        labels, index, np.where(obs.outlying, 1 + np.abs(obs.residual.values), beyond)
    )
    x = Coordinate(
        distance, "Robust distance", shown=(0, cutoff), ordinary=_ORDINARY_DISTANCE * cutoff
    )
    canvas = Canvas(ax, x if distances.dimension else obs.position, obs.residual)
    _draw_cutoffs(canvas)
    if distances.dimension:
        canvas.ax.axvline(cutoff, **CUTOFF)
    for code, mark in enumerate(_CLASSES):
        canvas.mark(mark, classes == code, keep=obs.outlying)
    return canvas.finish(index, labelled)


def robustness_weights(
    fit: Results, x: str | None = None, *, labels: Labels = 5, ax: Axes | None = None
) -> Axes:
    """The weight that a robust fit gave each row, against the row's position or a variable.

    Parameters
    ----------
    fit : Results
        A robust fit.
    x, labels, ax
        As in `residuals`.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> ax = rc.plots.robustness_weights(rc.mm("light ~ temperature", rc.datasets.stars()))
    >>> ax.get_ylabel()
    'Robustness weight'
    """
    return draw_weights(Observations(fit), labels, ax, x)


def draw_weights(obs: Observations, labels: Labels, ax: Axes | None, x: str | None = None) -> Axes:
    fit, labelled = obs.fit, obs.labelled(labels)
    if not isinstance(fit, OutlierResults):
        raise DataError(
            f"A fit by `{fit.estimator}` has no robustness weights. Use a robust fit, such as `mm` "
            "or `robust_tobit`."
        )
    y = Coordinate(fit.robustness_weights.to_numpy(), "Robustness weight", shown=(0, 1))
    canvas = Canvas(ax, obs.position if x is None else obs.variable(x), y)
    canvas.ax.set_yticks(np.linspace(0, 1, 6))
    obs.mark(canvas)
    return canvas.finish(fit.design.index, labelled)


def draw_scatter(_: Observations, labels: Labels, ax: Axes | None, *, scatter: Scatter) -> Axes:
    """A plot that the fit supplied. Its points need not be the fit's rows."""
    cutoffs = () if scatter.cutoff is None else (-scatter.cutoff, scatter.cutoff)
    y = Coordinate(scatter.y, scatter.y_label, shown=cutoffs)
    canvas = Canvas(ax, Coordinate(scatter.x, scatter.x_label), y)
    size = np.abs(scatter.y)
    outlying = size > max(cutoffs, default=np.inf)
    for cutoff in cutoffs:
        canvas.across(cutoff, **CUTOFF)
    canvas.mark(Mark(None), ~outlying)
    canvas.mark(OUTLIER, outlying, keep=outlying)
    if scatter.curve is not None:
        canvas.line(*scatter.curve, **stroke(0))
    if scatter.index is None or np.iterable(labels):
        return canvas.finish()
    worst = chosen_rows(labels, scatter.index, np.where(outlying, size, 0.0))
    return canvas.finish(scatter.index, worst)


def distances_of(obs: Observations) -> Distances:
    design = obs.fit.design
    return robust_distances(design.X, design.sampling.case_weights)


def _classes(obs: Observations, distances: Distances) -> Ints:
    return obs.outlying + 2 * (distances.squared > distances.cutoff())


def _draw_cutoffs(canvas: Canvas) -> None:
    canvas.across(0, **GUIDE)
    for cutoff in canvas.y.shown:
        canvas.across(cutoff, **CUTOFF)

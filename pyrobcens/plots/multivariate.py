"""Plots of a robust covariance: each row's distance, and tolerance ellipses."""

from collections.abc import Sequence
from itertools import combinations
from math import sqrt

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pyrobcens.core.arrays import Floats
from pyrobcens.core.linalg import triangular_factor
from pyrobcens.core.messages import between, nearest
from pyrobcens.core.threads import one_blas_thread
from pyrobcens.data.text import tidy
from pyrobcens.errors import DataError
from pyrobcens.models.multivariate.results import OUTLIER_LEVEL, CovarianceResults
from pyrobcens.plots.canvas import Canvas, Labels, chosen_rows, new_figure
from pyrobcens.plots.coordinates import Coordinate
from pyrobcens.plots.style import CUTOFF, OUTLIER, RED, Mark, stroke
from pyrobcens.search.mcd.factors import chi_square_quantile

_REGULAR, _OFF_PLANE = Mark("Regular"), Mark("Off the hyperplane", "^", RED, filled=True)
# The axis of distances is linear at least this many cut-offs out.
_ORDINARY_DISTANCE = 3
# Infinite distances are drawn at this multiple of the largest other.
_ABOVE_ALL = 1.2
_ELLIPSE_POINTS = 200
# The axes take in a classical ellipse only up to these shares of the rows' own range.
_REACH = np.array([-0.4, 1.4])
_PLOT_INCHES = (4.8, 4.0)
# Rounding must not decide between a pair of columns and its reverse.
_COMPARED_DIGITS = 6


@one_blas_thread
def distances(
    spread: CovarianceResults,
    *,
    alpha: float = OUTLIER_LEVEL,
    labels: Labels = 5,
    ax: Axes | None = None,
) -> Axes:
    """Each row's robust distance, and the cut-off beyond which it is an outlier.

    These are the distances that ``spread.outliers`` tests, scaled so that one line is the cut-off
    for all rows. In a small sample they are shorter than ``spread.distances``.

    Parameters
    ----------
    spread : CovarianceResults
        The result of `robust_covariance`.
    alpha : float
        The share of clean rows that lie beyond the cut-off.
    labels : int or list
        How many of the furthest outliers to label, or the labels of the rows to label.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> rc.plots.distances(rc.robust_covariance(rc.datasets.stars())).get_ylabel()
    'Robust distance, calibrated'
    """
    excess = _excess(spread, between("alpha", alpha, 0, 1))
    index = spread._variables.index
    labelled = chosen_rows(labels, index, excess)
    cutoff, off = sqrt(chi_square_quantile(spread._test.p, 1 - alpha)), np.isinf(excess)
    values = cutoff * np.sqrt(excess + 1)
    values[off] = _ABOVE_ALL * values.max(initial=cutoff, where=~off)
    label = "Robust distance" + ", calibrated" * spread.options["small_sample"]
    y = Coordinate(values, label, shown=(0, cutoff), ordinary=_ORDINARY_DISTANCE * cutoff)
    canvas = Canvas(ax, Coordinate(np.arange(len(index), dtype=float), "Row", "count"), y)
    canvas.mark(_REGULAR, excess <= 0)
    canvas.mark(OUTLIER, (excess > 0) & ~off)
    canvas.mark(_OFF_PLANE, off)
    canvas.across(cutoff, f"{100 * (1 - alpha):.6g}% cut-off", **CUTOFF)
    return canvas.finish(index, labelled)


@one_blas_thread
def tolerance_ellipses(
    spread: CovarianceResults,
    x: str | None = None,
    y: str | None = None,
    *,
    alpha: float = OUTLIER_LEVEL,
    labels: Labels = 5,
    ax: Axes | None = None,
) -> Axes:
    """Two columns, with the robust and the classical ellipse that would hold most normal rows.

    Parameters
    ----------
    spread : CovarianceResults
        The result of `robust_covariance`.
    x, y : str, optional
        The columns. By default, those whose robust and classical ellipses differ most.
    alpha : float
        The share of normal rows outside an ellipse. Outliers are judged in all columns, so some
        may lie inside.
    labels, ax
        As in `distances`.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> rc.plots.tolerance_ellipses(rc.robust_covariance(rc.datasets.stars())).get_xlabel()
    'temperature'
    """
    excess = _excess(spread, between("alpha", alpha, 0, 1))
    variables, final, classical = spread._variables, spread._estimate.final, spread._classical
    labelled = chosen_rows(labels, variables.index, excess)
    pair, radius = _pair(spread, x, y), sqrt(chi_square_quantile(2, 1 - alpha))
    outlines = {
        "Robust": _outline(spread._location(final)[pair], radius * spread._root(final)[:, pair]),
        "Classical": _outline(classical.centre[pair], radius * classical.root[:, pair]),
    }
    coordinates = []
    for j, robust, other in zip(pair, *outlines.values(), strict=True):
        values = variables.X[:, j]
        plain = Coordinate(values, variables.names[j])
        shown = [robust] if plain.compression else [robust, other.clip(*plain.at(_REACH))]
        coordinates.append(Coordinate(values, plain.label, shown=(np.min(shown), np.max(shown))))
    canvas = Canvas(ax, *coordinates)
    canvas.mark(_REGULAR, excess <= 0)
    canvas.mark(OUTLIER, excess > 0)
    for k, (name, (across, up)) in enumerate(outlines.items()):
        canvas.line(across, up, name, **stroke(k))
    return canvas.finish(variables.index, labelled)


def covariance_panel(
    spread: CovarianceResults, *, labels: Labels = 4, ax: Axes | Sequence[Axes] | None = None
) -> Figure:
    """`distances` beside `tolerance_ellipses`. This is what ``spread.plot()`` draws.

    Parameters
    ----------
    spread, labels
        As in `distances`.
    ax : Axes or list of Axes, optional
        One or two axes, which get the first plots. By default, a new figure holds them.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> [ax.get_title("left") for ax in rc.robust_covariance(rc.datasets.stars()).plot().axes]
    ['Distances', 'Tolerance ellipses']
    """
    labels = labels if isinstance(labels, int | str) or not np.iterable(labels) else list(labels)
    excess = _excess(spread, OUTLIER_LEVEL)
    chosen_rows(labels, spread._variables.index, excess)  # refuses before a figure is opened
    count = min(len(spread._variables.names), 2)
    if ax is None:
        ax = new_figure(_PLOT_INCHES[0] * count, _PLOT_INCHES[1]).subplots(1, count)
    axes = np.ravel(np.array(ax, object)).tolist()
    if not 0 < len(axes) <= count or not all(isinstance(one, Axes) for one in axes):
        raise DataError(f"ax must be from one to {count} matplotlib Axes.")
    plots = ("Distances", distances), ("Tolerance ellipses", tolerance_ellipses)
    for one, (title, draw) in zip(axes, plots, strict=False):
        one.set_title(title, loc="left", fontsize="medium", fontweight="bold")
        draw(spread, labels=labels, ax=one)
    return axes[0].figure.figure


def _excess(spread: CovarianceResults, alpha: float) -> Floats:
    """By what share each squared distance exceeds its cut-off."""
    if not isinstance(spread, CovarianceResults):
        raise DataError(f"This plot takes a robust_covariance, not a {type(spread).__name__}.")
    return spread._test.relative(alpha) - 1


def _pair(spread: CovarianceResults, x: str | None, y: str | None) -> list[int]:
    """The positions of the named columns, completed by the one in which outliers show best."""
    names = spread._variables.names
    wanted = [None if name is None else tidy(name) for name in (x, y)]
    for name in wanted:
        if name is not None and name not in names:
            raise DataError(f"The covariance has no column {name!r}. {nearest(name, names)}")
    if len(names) < 2 or wanted[0] == wanted[1] is not None:
        raise DataError("Tolerance ellipses need two different columns.")
    pairs = np.array(list(combinations(range(len(names)), 2)))
    pairs = np.vstack([pairs, pairs[:, ::-1]])
    for side, name in enumerate(wanted):
        pairs = pairs if name is None else pairs[pairs[:, side] == names.index(name)]
    root, entries = spread._classical.root, (pairs[:, :, None], pairs[:, None, :])
    classical, robust = (root.T @ root)[entries], spread.covariance.to_numpy()[entries]
    with np.errstate(invalid="ignore"):
        growth = np.linalg.slogdet(classical)[1] - np.linalg.slogdet(robust)[1]
    return pairs[np.fmax(growth, -np.inf).round(_COMPARED_DIGITS).argmax()].tolist()


def _outline(centre: Floats, root: Floats) -> Floats:
    """The two coordinates of the points at distance 1 under the scatter ``root' root``."""
    angles = np.linspace(0, 2 * np.pi, _ELLIPSE_POINTS)
    triangle = triangular_factor(root)
    return centre[:, None] + triangle.T @ np.array([np.cos(angles), np.sin(angles)])

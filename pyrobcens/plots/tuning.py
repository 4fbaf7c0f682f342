"""Plots for choosing a loss and its efficiency."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from pyrobcens.core.arrays import Floats
from pyrobcens.core.losses.families import Loss
from pyrobcens.core.losses.options import m_loss
from pyrobcens.core.messages import between, nearest
from pyrobcens.errors import DataError
from pyrobcens.models.high_breakdown.results import HighBreakdownResults
from pyrobcens.models.m.results import MResults
from pyrobcens.models.m.solver import fit_m
from pyrobcens.plots.canvas import Canvas
from pyrobcens.plots.coordinates import Coordinate
from pyrobcens.plots.style import CUTOFF, GUIDE, RED, stroke
from pyrobcens.results.base import Results

OneLoss = Loss | Results | str
Losses = OneLoss | Sequence[OneLoss] | Mapping[str, OneLoss]

_CLASSIC = ("ols", "lav", "huber", "bisquare")
# More lines than this cannot be told apart.
_MOST_TERMS = 6
# An odd number of points, so that one lies on LAV's kink at zero.
_POINTS = 1201
_EFFICIENCIES = np.array([40, 50, 60, 65, 70, 75, 80, 85, 90, 92.5, 95, 97, 98, 99]) / 100
# The fit's own efficiency replaces one of those that is this close.
_SAME_EFFICIENCY = 1e-3
_MOST_EFFICIENCIES, _LARGEST_REACH = 1_000, 1e6


def rho(losses: Losses = _CLASSIC, *, reach: float = 6.0, ax: Axes | None = None) -> Axes:
    """The loss that a standardised residual costs.

    Parameters
    ----------
    losses : Loss, str, Results, list or dict
        Loss objects; names (``"ols"``, ``"lav"``, or a `psi` of `m`); or fits, for their loss. A
        dict's keys name them in the legend.
    reach : float
        The largest residual drawn.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> ax = rc.plots.rho(["ols", rc.Bisquare(2.5)], reach=3)
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['LS', 'Bisquare (2.5)']
    """
    return _draw_losses(losses, reach, ax, derivative=False)


def psi(losses: Losses = _CLASSIC, *, reach: float = 6.0, ax: Axes | None = None) -> Axes:
    """The derivative of the loss: how hard a standardised residual pulls on the fit.

    The parameters are those of `rho`.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> float(rc.plots.psi("huber").lines[-1].get_ydata().max())
    1.345
    """
    return _draw_losses(losses, reach, ax, derivative=True)


def _draw_losses(losses: Losses, reach: float, ax: Axes | None, *, derivative: bool) -> Axes:
    z = between("reach", reach, 0, _LARGEST_REACH) * np.linspace(-1, 1, _POINTS)
    names = list(losses) if isinstance(losses, Mapping) else None
    given = losses.values() if isinstance(losses, Mapping) else losses
    listed = [given] if isinstance(given, str) or not np.iterable(given) else list(given)
    if not listed:
        raise DataError("There is no loss to draw.")
    curves = [_loss_curve(loss, z, derivative) for loss in listed]
    # Least squares would dwarf the others, so it runs off the plot.
    others = [values for name, values in curves if name != "LS"] or [curves[0][1]]
    label = "Influence \u03c8(z)" if derivative else "Loss \u03c1(z)"
    y = Coordinate(np.concatenate(others), label, ordinary=np.inf)
    canvas = Canvas(ax, Coordinate(z, "Standardised residual z"), y)
    canvas.across(0, **GUIDE)
    for k, (name, values) in enumerate(curves):
        canvas.line(z, values, str(names[k]) if names else name, **stroke(k))
    return canvas.finish(legend="upper left" if derivative else "upper center")


def _loss_curve(loss: OneLoss, z: Floats, derivative: bool) -> tuple[str, Floats]:
    quantile = 0.5
    if isinstance(loss, MResults):
        loss = loss.loss
    elif isinstance(loss, Results):
        if loss.estimator not in ("ols", "lav"):
            raise DataError(f"A fit by `{loss.estimator}` has no loss function to draw.")
        quantile, loss = loss.options.get("quantile", 0.5), loss.estimator
    if not isinstance(loss, str | Loss):
        raise DataError(f"A loss is a name, a loss object or a fit, not {type(loss).__name__}.")
    if loss == "ols":
        return "LS", z if derivative else z**2 / 2
    if loss == "lav":
        slope = np.sign(z) + 2 * quantile - 1
        name = "LAV" if quantile == 0.5 else f"Quantile {quantile:g}"
        return name, slope if derivative else slope * z
    loss = m_loss(loss)
    constants = ", ".join(f"{constant:.4g}" for constant in loss.constants)
    return f"{type(loss).__name__} ({constants})", loss.psi(z) if derivative else loss.rho(z)


def efficiency_path(
    fit: Results,
    term: str | None = None,
    *,
    efficiencies: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """An MM fit's coefficients as its Gaussian efficiency rises from that of its S fit.

    A flat path says that the choice does not matter. A slide or a jump shows where the fit starts
    to follow outliers. Each point repeats the M step from the fit's own S estimate and scale.

    Parameters
    ----------
    fit : Results
        A fit by `mm`.
    term : str, optional
        A coefficient, drawn in its own units with the fit's 95% interval. By default the only
        slope; if there are several, the six that move most, in standard errors from the fit.
    efficiencies : array, optional
        Fractions, such as ``[0.7, 0.85, 0.95]``.
    ax : Axes, optional
        Where to draw. By default, on a new figure.

    Examples
    --------
    >>> import pyrobcens as rc
    >>> fit = rc.mm("light ~ temperature", rc.datasets.stars())
    >>> ax = rc.plots.efficiency_path(fit, efficiencies=[0.7, 0.95])
    >>> ax.lines[0].get_ydata().round(2).tolist()
    [3.06, 2.25]
    """
    if not isinstance(fit, HighBreakdownResults) or fit.initial is None:
        raise DataError("The path of the coefficients against efficiency needs a fit by `mm`.")
    if fit.scale == 0:
        raise DataError("The fit is exact, so it is the same at every efficiency.")
    names = fit.design.names
    if term is not None and term not in names:
        raise DataError(f"The model has no coefficient {term!r}. {nearest(str(term), names)}")
    slopes = [name for name in names if name != "Intercept"] or list(names)
    grid = _efficiencies(fit.initial.loss.efficiency, fit.loss.efficiency, efficiencies)
    paths = dict(zip(names, _coefficients(fit, fit.initial, grid).T, strict=True))
    own, table = 100 * fit.loss.efficiency, fit.tidy()
    x = Coordinate(100 * grid, "Gaussian efficiency (%)", shown=(own,), ordinary=np.inf)

    if term is not None or len(slopes) == 1:
        term = slopes[0] if term is None else term
        estimate, *interval = table[["estimate", "conf_low", "conf_high"]].to_numpy()[
            names.index(term)
        ]
        shown = tuple(filter(np.isfinite, [estimate, *interval]))
        canvas = Canvas(ax, x, Coordinate(paths[term], f"Coefficient of {term}", shown=shown))
        canvas.line(x.values, paths[term], "MM estimate", marker=".", **stroke(0))
        bar = {"color": RED, "marker": "_", "markersize": 8, "linewidth": 1.2}
        canvas.line(np.full(3, own), np.insert(interval, 1, estimate), "95% interval", **bar)
        return canvas.finish()

    if table["std_error"].isna().any():
        raise DataError("The fit has no standard errors to compare the slopes in. Pass term=.")
    moves = {n: (paths[n] - table["estimate"][n]) / table["std_error"][n] for n in slopes}
    largest = sorted(slopes, key=lambda name: -np.abs(moves[name]).max())[:_MOST_TERMS]
    values = np.concatenate([moves[name] for name in largest])
    y = Coordinate(values, "Change in standard errors", shown=(-1, 1), ordinary=np.inf)
    canvas = Canvas(ax, x, y)
    for k, name in enumerate(largest):
        canvas.line(x.values, moves[name], name, **stroke(k))
    canvas.across(0, **CUTOFF)
    return canvas.finish()


def _efficiencies(lowest: float, own: float, given: ArrayLike | None) -> Floats:
    if given is None:
        steps = (e for e in _EFFICIENCIES if e > lowest and abs(e - own) > _SAME_EFFICIENCY)
        return np.unique([lowest, own, *steps])
    values = [between("An efficiency", value, 0, 1) for value in np.ravel(given).tolist()]
    if not 0 < len(values) <= _MOST_EFFICIENCIES:
        raise DataError(f"efficiencies must hold from 1 to {_MOST_EFFICIENCIES:,} fractions.")
    return np.unique(values)


def _coefficients(fit: HighBreakdownResults, start: Results, efficiencies: Floats) -> Floats:
    design, rows = fit.design, fit.design.rows()
    scale = fit.scale / design.residual_unit
    losses = (fit.loss.with_efficiency(efficiency) for efficiency in efficiencies)
    found = (fit_m(rows, loss, start._coef, scale).coef for loss in losses)
    return np.array([design.basis.coefficients(coef) for coef in found])

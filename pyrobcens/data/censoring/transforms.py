"""Censoring under a transform of the response, as in ``log(c) ~ x``.

A limit is on the scale of the response as the formula writes it. One that the data show to be on
another scale is refused.
"""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from pyrobcens.core.arrays import Bools, Floats, Ints
from pyrobcens.core.messages import in_rows
from pyrobcens.data.censoring.marks import Marks
from pyrobcens.data.censoring.response import Status
from pyrobcens.data.censoring.sides import Side
from pyrobcens.data.censoring.ties import FEWEST_TIES, distinct_limits, pasteable, spaced_rows
from pyrobcens.data.columns import Column
from pyrobcens.data.source import Response
from pyrobcens.errors import DataError

# Values tie with a limit if they agree with it to about five digits.
_TIED = 1e-5
# Ties are evidence of a scale if they are this share of the values that pass the limit on it.
_TELLING_SHARE = 0.25
# To overrule a limit that is plausible as given, the other scale must fit this many times better.
_DECISIVE = 10
# A limit that censors more than this share of the rows is not plausible as given.
_NEARLY_ALL = 0.9
# A limit with more significant digits than this was computed, as by np.log(0.5), not typed.
_TYPED_DIGITS = 8
# Distances beyond a limit, as shares of it, at which a transform must keep the order of values.
_PROBES = (1e-3, 0.25, 0.5, 0.75, 0.999)


def with_undefined_below(raw: Floats, y: Floats) -> Floats:
    """y, with -inf where an increasing transform is undefined for a value below all the others.

    A negative reading has no logarithm, but is still below any limit that has one.
    """
    defined = np.isfinite(y)
    if not defined.any() or y[defined][raw[defined].argmin()] > y[defined].min():
        return y
    return np.where(np.isnan(y) & (raw < raw[defined].min()), -np.inf, y)


def check_direction(
    response: Response, column: str, marks: Marks, y: Floats, index: pd.Index
) -> None:
    """What lies beyond a marked value of `column` must lie beyond it in the response too.

    Plain flags describe the response as written, as in a flipped ``I(-c)`` with right_censored.
    They are suspect only if their rows lie towards the other side.
    """
    side, defined = marks.side, np.isfinite(y)
    rows, others = marks.rows & defined, ~marks.rows & defined
    if not rows.any():
        return
    if not marks.from_lab and (not others.any() or side * (y[rows].mean() - y[others].mean()) > 0):
        return
    raw = response.inputs[column].values
    positions = np.flatnonzero(rows)
    last = response.values(positions, index[positions])
    for share in _PROBES:
        moved = Column(np.where(rows, raw + side.value * share * np.abs(raw), raw))
        probe = replace(response, inputs=response.inputs | {column: moved})
        probed = probe.values(positions, index[positions])
        if (wrong := probed > last if side == Status.LEFT else probed < last).any():
            name = response.expression.label
            raise DataError(
                f"{name!r} does not increase with {column!r}, so a row that is censored on the "
                f"{side.name.lower()} of one is not on that side of the other, as in "
                f"{in_rows(index[positions], wrong)}. Model {column!r} or an increasing transform "
                f"of it; or compute {name!r} as a column, and flag the side that it is censored on."
            )
        last = probed


def check_scale(
    response: Response, rows: Ints | None, y: Floats, side: Side, *, bounding: bool
) -> None:
    """Refuse a limit that suits a column inside the response better than the response itself.

    `y` and `side` are for these `rows`. A `bounding` limit is one that no observed
    value should pass, as in a truncated sample.
    """
    name, plain = response.expression.label, response.expression.code is None
    if side.limit is None or not np.isfinite(side.limit).any():
        return
    if plain and (y == side.limit).any():
        return
    chosen = spaced_rows(len(y))
    if len(chosen) < len(y):  # the row that goes furthest may be the only one at the limit
        excess = side.status.value * (y - side.limit)
        chosen = np.append(chosen, np.where(np.isfinite(excess), excess, -np.inf).argmax())
    y, side, rows = y[chosen], side.on(chosen), chosen if rows is None else rows[chosen]
    if plain:
        _check_logarithms(name, y, side)
        return
    limit = side.values
    own_ties = np.count_nonzero(_tied(y, limit))
    inputs = {n: c.values[rows] for n, c in response.inputs.items() if c.kind != "factor"}
    alone = len(response.inputs) == 1
    for column, raw in inputs.items():
        carried = _carried(response, raw, y, limit)
        tied = _tied(raw, limit) & np.isfinite(y)
        ties = np.count_nonzero(tied)
        if ties > own_ties:
            beyond = side.beyond(y, carried) if alone else side.beyond(raw, limit)
            passing = np.count_nonzero(beyond & np.isfinite(y) & ~tied)
            if ties >= max(_TELLING_SHARE * passing, 1 if alone else FEWEST_TIES):
                raise _wrong_scale(name, column, side, carried)
        if alone and not own_ties and _suits_raw(raw, y, side, carried, bounding):
            raise _wrong_scale(name, column, side, carried)


def _suits_raw(raw: Floats, y: Floats, side: Side, carried: Floats, bounding: bool) -> bool:
    """Without ties to go by, whether the limit makes better sense once it is transformed too."""
    limit = np.broadcast_to(side.values, len(y))
    usable = np.isfinite(limit) & ~np.isnan(y)
    if not np.isfinite(carried[usable]).all():
        # As left=0 under a logarithm: harmless if it censors only the zeros.
        return bool(_tied(raw, limit).any() and (side.beyond(y, limit) & np.isfinite(y)).any())
    observed = usable if side.marked is None else usable & ~side.marked
    raw, y, limit, carried = (values[observed] for values in (raw, y, limit, carried))
    if np.array_equal(limit, carried):
        return False
    typed = distinct_limits(side.values)
    computed = any(number != float(f"{number:.{_TYPED_DIGITS}g}") for number in typed)
    as_given, as_raw = side.beyond(y, limit), side.beyond(y, carried)
    splits = as_raw.any() and not as_raw.all()
    # The limit may split the rows on the raw scale alone, or be a raw column of the data.
    if splits and not bounding:
        plain_column = np.ndim(side.values) and not computed
        nearly_all = as_given.mean() > max(_NEARLY_ALL, as_raw.mean())
        if nearly_all or not as_given.any() or plain_column:
            return True

    # Otherwise the measured values should end at the limit. Nondetects may hold a code instead
    # of a value: zero, or a fixed share of each limit.
    codes = np.unique(y[as_raw], return_counts=True)[1]
    coded = splits and len(codes) <= max(len(typed), 1) and codes.sum() >= FEWEST_TIES
    measured = np.isfinite(y) & ~(as_raw & coded)
    if not measured.any():
        return False

    def miss(values: Floats, bound: Floats) -> float:
        return abs(float((side.status.value * (values - bound))[measured].max()))

    if (bounding or coded) and not computed:
        return miss(y, carried) < min(miss(y, limit), float(np.ptp(y[measured])))
    ends_there = _DECISIVE * miss(raw, limit) < np.abs(limit).max()
    return bool(ends_there) and _DECISIVE * miss(y, carried) < miss(y, limit)


def _check_logarithms(name: str, y: Floats, side: Side) -> None:
    """Refuse a limit whose logarithm or exponential is where a plain column's values tie."""
    limit = np.asarray(side.values)
    with np.errstate(all="ignore"):
        readings = {"np.log({})": np.log(limit), "np.log10({})": np.log10(limit)}
        readings |= {"np.exp({})": np.exp(limit), "10.0 ** {}": 10.0**limit}
    for form, reading in readings.items():
        tied = _tied(y, reading)
        # A count ties at exp(0) = 1, or at log(1) = 0, for reasons of its own.
        ties = np.count_nonzero(tied & ((y != y.round()) | (limit != limit.round())))
        passing = np.count_nonzero(side.beyond(y, reading) & ~tied)
        if ties >= max(FEWEST_TIES, _TELLING_SHARE * passing):
            meant = form.format(side.as_typed)
            raise DataError(
                f"No value of {name!r} is at the {side.name} limit, but many are at {meant}, so "
                f"the two are on different scales. Pass {side.name}={meant}: a limit is in the "
                "units of the response's column, whatever the distribution."
            )


def _carried(response: Response, raw: Floats, y: Floats, limit: float | Floats) -> Floats:
    """The limit put through the response's transform; NaN if that cannot be done."""
    if len(response.inputs) == 1:
        try:
            return np.broadcast_to(response.at(np.atleast_1d(limit)), len(y))
        except DataError:  # the transform depends on the other rows, as a rank does
            pass
    return np.where(_tied(raw, limit), y, np.nan)


def _tied(values: Floats, limit: float | Floats) -> Bools:
    with np.errstate(invalid="ignore"):
        return np.asarray((np.abs(values - limit) <= _TIED * np.abs(limit)) & np.isfinite(limit))


def _wrong_scale(name: str, column: str, side: Side, carried: Floats) -> DataError:
    finite = carried[np.isfinite(carried)]
    if not np.ndim(side.values) and len(finite) and np.ptp(finite) == 0:
        advice = f"Pass {side.name}={pasteable(finite[0])}"
    elif (call := re.fullmatch(r"(?:np\.)?(log\w*|sqrt)\((.*)\)", name)) and call[2] == column:
        advice = f"Pass {side.name}=np.{call[1]}({side.as_typed})"
    else:
        advice = "Put the limit through the same transform"
    if "log" in name:
        advice += f"; or give tobit {column!r} itself, with dist='lognormal' and a positive limit"
    return DataError(
        f"{side.name}={side.as_typed} seems to be a limit of {column!r}, but would be compared "
        f"with {name!r}. {advice}. If it is a limit of {name!r}, compute that as a column first."
    )

"""What least trimmed squares and least median of squares share."""

from dataclasses import replace

import numpy as np

from pyrobcens.core.messages import in_rows
from pyrobcens.core.rows import ArrayRows
from pyrobcens.core.sampling import WeightType
from pyrobcens.data.design import Design
from pyrobcens.data.table import PerRow
from pyrobcens.errors import DataError
from pyrobcens.models.trimmed.lts_solver import rows_kept

# A share of the rows has no meaning under sampling weights.
WEIGHT_TYPES: tuple[WeightType, ...] = ("frequency", "precision")
# Frequency weights are written out as rows, up to so many entries of the design matrix.
_MOST_ENTRIES = 100_000_000


def counted_rows(design: Design) -> int:
    """The number of observations, which must be whole and few enough to write out."""
    sampling = design.sampling
    if sampling.weights is not None and sampling.weight_type == "frequency":
        fractional = sampling.weights % 1 != 0
        if fractional.any():
            raise DataError(
                "LTS and LMS count rows, so frequency weights must be whole numbers, unlike in "
                f"{in_rows(design.index, fractional)}. `s` and `mm` take any weights."
            )
        if sampling.nobs * len(design.names) > _MOST_ENTRIES:
            raise DataError(
                f"The frequency weights add up to {sampling.nobs:,}, and with {len(design.names)} "
                f"columns LTS and LMS take at most {_MOST_ENTRIES // len(design.names):,}. "
                "`s` and `mm` have no such limit."
            )
    return int(sampling.nobs)


def checked_h(h: int, n: int, p: int) -> int:
    """`h`, if it is a number of rows that a fit of p coefficients cannot simply pass through."""
    if isinstance(h, bool) or not isinstance(h, int | np.integer) or not p < h <= n:
        raise DataError(
            f"h is the number of rows to fit, and cannot be {h!r}: any {p} rows can be fitted "
            f"exactly, and there are {n:,} in all. Give a whole number from {p + 1} to {n:,}."
        )
    return int(h)


def rescaled_h(h: int, chosen_for: int | None, n: int, p: int) -> int:
    """The h for a refit to n rows, such as resampled clusters, that trims the same share."""
    return h if chosen_for is None else rows_kept(h, chosen_for, n, p)


def written_out(rows: ArrayRows) -> ArrayRows:
    """Each row repeated as often as its frequency weight says."""
    if rows.weights is None:
        return rows
    index = np.repeat(np.arange(len(rows.y)), rows.weights.astype(np.intp))
    return replace(rows.take(index), weights=None)


def refuse_covariance(cov: str | None, cluster: PerRow, reason: str) -> None:
    """Refuse options about standard errors for a fit that has none."""
    if cov is not None or cluster is not None:
        raise DataError(f"Leave out {'cluster' if cov is None else 'cov'}. {reason}")

"""Powell's (1984) covariance of CLAD: that of a regression quantile on the informative rows."""

import numpy as np

from pyrobcens.core.arrays import Floats
from pyrobcens.core.least_squares import whitener
from pyrobcens.core.sampling import Sampling
from pyrobcens.inference.covariance import Covariance
from pyrobcens.models.quantile.clad_objective import PowellObjective
from pyrobcens.models.quantile.covariance import corrected_covariance
from pyrobcens.models.quantile.density import ROOM, corrected_bandwidth, pooled_spacing
from pyrobcens.models.quantile.small_sample import QuantileSample

# With fewer informative observations for each coefficient, it matters that they were chosen by
# the estimate itself, which only a bootstrap shows.
_AMPLE_ROWS = 1000
# A row is in doubt if it is like fewer than so many others, or if a limit lies within the
# bandwidth. Such rows may have at most this share of the information in any direction.
_FEWEST_ALIKE, _DOUBTFUL_SHARE = 200, 0.5


def powell_covariance(
    objective: PowellObjective, coef: Floats, sampling: Sampling
) -> Covariance | None:
    """The sandwich, or None if the sample is too small for it to stand in for a bootstrap."""
    inside = np.flatnonzero(objective.informative(coef))
    sampling, q = sampling.take(inside), objective.quantile
    rows = objective.rows.take(inside).with_columns(**sampling.columns)
    sample = QuantileSample(rows, coef, q, sampling)
    if sample.size < _AMPLE_ROWS * len(coef):
        return None
    fitted = rows.X @ coef
    room = np.minimum(fitted - rows["left"], rows["right"] - fitted)
    doubtful = room <= pooled_spacing(sample, corrected_bandwidth(sample))
    doubtful |= sample.leverages * (rows.count / sample.size) > 1 / _FEWEST_ALIKE
    T = whitener(rows)
    if np.linalg.norm(T.T @ rows.gram(1.0 * doubtful) @ T, 2) > _DOUBTFUL_SHARE:
        return None
    return corrected_covariance(rows.with_columns(**{ROOM: room}), coef, q, sampling, "robust")

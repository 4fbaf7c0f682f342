"""What every audit of a fit with absorbed effects hands to R."""

from typing import Any

import numpy as np

from pyrobcens.auditing.reference import common_data, common_options
from pyrobcens.core.absorption import Projection
from pyrobcens.core.arrays import Floats
from pyrobcens.models.absorbed.results import Absorbed


def absorbed_data(fit: Absorbed) -> dict[str, Floats]:
    """The rows that were fitted, with their levels and without their fitted effects."""
    design, data = fit.design, common_data(fit)
    del data["offset"]
    if design.stated_offset is not None:
        data["offset"] = design.stated_offset
    data["levels"] = np.column_stack(design.dummies.codes).astype(float) + 1
    return data


def absorbed_options(fit: Absorbed) -> dict[str, Any]:
    return common_options(fit) | {"robust": fit.options["cov"] in ("robust", "cluster")}


def has_exact_leverages(fit: Absorbed) -> bool:
    dummies = fit.design.dummies
    return len(dummies.sizes) == 1 or Projection(dummies).dense_inverse is not None

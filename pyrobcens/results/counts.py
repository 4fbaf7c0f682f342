"""How many of a fit's observations are censored, and where."""

import numpy as np

from pyrobcens.data.design import Design, censoring_of
from pyrobcens.results.base import Results


def censored_counts(design: Design) -> dict[str, float]:
    """How many observations have each status."""
    if design.sampling.frequencies is None:
        return dict(censoring_of(design).counts)
    totals = design.status_weights.items()
    return {name: int(total) if total == int(total) else total for name, total in totals}


def censoring_fact(fit: Results) -> tuple[str, str]:
    """The summary's line on how many observations are censored, and where."""
    censoring = censoring_of(fit.design)
    at = {
        side: f" at {limit.values:g}" if isinstance(limit.values, float) else " at row limits"
        for side, limit in (("left", censoring.left), ("right", censoring.right))
        if not isinstance(limit.values, float | np.ndarray) or np.isfinite(limit.values).any()
    }
    if censoring.truncated:
        return "Truncation", ", ".join(side + where for side, where in at.items()) or "none"
    counts = {name: f"{count:,.10g}" for name, count in censored_counts(fit.design).items()}
    parts = [f"{counts[side]} {side}-censored{where}" for side, where in at.items()]
    parts += [f"{counts['interval']} interval-censored"] if censoring.counts["interval"] else []
    return "Censoring", ", ".join([f"{counts['exact']} uncensored", *parts])

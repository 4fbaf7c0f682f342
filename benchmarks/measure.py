"""Time and memory of a call, in Python and inside R. Both sides are timed by the same rule."""

import gc
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

from reference_r.bridge import R

# The best of up to this many runs, stopping once they have taken this many seconds.
RUNS = 25
BUDGET = 1.0

# The timed code runs among these variables, so their names are none that it would use.
_R_TIMER = """
.best <- Inf; .spent <- 0; invisible(gc())
for (.run in seq_len(runs)) {
  .start <- Sys.time()
  .answer <- suppressWarnings({ %s })
  .took <- as.numeric(Sys.time() - .start, units = "secs")
  .best <- min(.best, .took); .spent <- .spent + .took
  if (.spent > budget) break
}
list(seconds = .best, answer = as.numeric(.answer))
"""


def seconds(call: Callable[[], Any]) -> tuple[float, Any]:
    """The best time of a call, and its value."""
    times: list[float] = []
    gc.collect()
    while len(times) < RUNS and sum(times) < BUDGET:
        start = time.perf_counter()
        value = call()
        times.append(time.perf_counter() - start)
    return min(times), value


def seconds_in_r(code: str, session: Any = R, /, **values: Any) -> tuple[float, Any]:
    """The best time of R code that ends in numbers, and those numbers."""
    reply = session.run(
        _R_TIMER % code, values | {"runs": RUNS, "budget": BUDGET}, timeout=300
    ).value
    return float(reply["seconds"][0]), reply["answer"]


def peak_bytes(call: Callable[[], Any]) -> int:
    """The most memory that a call holds at once, its result included."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def ms(time_taken: float) -> str:
    value = 1000 * time_taken
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

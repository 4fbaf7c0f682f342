"""Keep BLAS to one thread while the library computes.

Its products are over cache-sized blocks, too small for threads to help. Where threads have to
share a core, as in a container or a pool of workers, each product instead waits out a time slice,
and a fit takes ten to a hundred times as long.
"""

import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import ParamSpec, TypeVar

from threadpoolctl import LibController, ThreadpoolController

P = ParamSpec("P")
T = TypeVar("T")

# The limit is process-wide, and only the thread that set it can lift it. So one call at a time
# holds it, and calls that are nested in that one, or run beside it, leave it alone.
_HOLDER = threading.Lock()


@cache
def _blas() -> list[LibController]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def one_blas_thread(function: Callable[P, T]) -> Callable[P, T]:
    """Decorate a public function or method that passes over the data."""

    @wraps(function)
    def limited(*arguments: P.args, **options: P.kwargs) -> T:
        if not _HOLDER.acquire(blocking=False):
            return function(*arguments, **options)
        own = [(blas, count) for blas in _blas() if (count := blas.num_threads) != 1]
        try:
            for blas, _ in own:
                blas.set_num_threads(1)
            return function(*arguments, **options)
        finally:
            for blas, count in own:
                blas.set_num_threads(count)
            _HOLDER.release()

    return limited

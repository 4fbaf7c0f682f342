"""Keep BLAS to one thread while the library computes.

Its products are over cache-sized blocks, too small for threads to help. Where threads have to
share a core, as in a container or a pool of workers, each product instead waits out a time slice,
and a fit takes ten to a hundred times as long.
"""

import threading
from contextlib import ContextDecorator, ExitStack
from functools import cached_property

from threadpoolctl import ThreadpoolController


class _OneThread(ContextDecorator):
    """The limit is process-wide, so it is set by the first caller in and lifted by the last out."""

    def __init__(self) -> None:
        self._lock, self._callers, self._limit = threading.Lock(), 0, ExitStack()

    @cached_property
    def _blas(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._limit.enter_context(self._blas.limit(limits=1))
            self._callers += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limit.close()


#: Decorates each public function or method that passes over the data.
one_blas_thread = _OneThread()

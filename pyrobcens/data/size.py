"""The largest design that the library will build."""

import math
import re
from pathlib import Path

from pyrobcens.errors import DataError

MAX_COLUMNS = 2_000
MAX_CELLS = 1_000_000_000

# At its peak a fit holds up to about three copies of the design matrix, in doubles.
_BYTES_A_CELL = 3 * 8
# A fit that needs less is not worth asking the system about.
_FEW_BYTES = 2e8


def check_size(n: int, p: int, advice: str = "") -> None:
    """Refuse n rows by p columns, if that is too many, before anything is allocated for them."""
    if p > MAX_COLUMNS:
        raise DataError(f"The model has {p:,} columns, and the limit is {MAX_COLUMNS:,}.{advice}")
    if n * p > MAX_CELLS:
        raise DataError(
            f"The design has {n:,} rows by {p:,} columns; the limit is {MAX_CELLS:,} cells.{advice}"
        )


def check_memory(n: int, p: int, advice: str = "") -> None:
    """Refuse a fit for which the process would be killed, or would run out of memory midway."""
    check_size(n, p, advice)
    needed = _BYTES_A_CELL * n * p
    if needed > _FEW_BYTES and needed > (free := free_memory()):
        raise DataError(
            f"The design has {n:,} rows by {p:,} columns, and fitting it needs about "
            f"{needed / 1e9:.1f} GB of memory, but {free / 1e9:.1f} GB is free. Use fewer rows or "
            f"columns.{advice}"
        )


def free_memory() -> float:
    """The bytes left by the machine, by a container's limit and by ``ulimit -v``.

    Only Linux says. macOS and Windows grow their swap files instead of killing a process.
    """
    machine = 1024 * _read("/proc/meminfo", "MemAvailable:")
    swap = 1024 * _read("/proc/meminfo", "SwapFree:")
    container = _read("/sys/fs/cgroup/memory.max") - _read("/sys/fs/cgroup/memory.stat", "anon")
    older_container = _read("/sys/fs/cgroup/memory/memory.limit_in_bytes") - _read(
        "/sys/fs/cgroup/memory/memory.stat", "total_rss"
    )
    address_space = _read("/proc/self/limits", "Max address space") - 1024 * _read(
        "/proc/self/status", "VmSize:"
    )
    limits = (machine + swap, container, older_container, address_space)
    return min((limit for limit in limits if not math.isnan(limit)), default=math.inf)


def _read(path: str, key: str = "") -> float:
    """The number that follows `key` at the start of a line, or NaN if there is none."""
    try:
        found = re.search(rf"^{key}[ \t]*(\d+)", Path(path).read_text(), re.MULTILINE)
    except OSError:
        return math.nan
    return float(found[1]) if found else math.nan

"""The largest design that the library will build."""

from pyrobcens.errors import DataError

MAX_COLUMNS = 2_000
MAX_CELLS = 1_000_000_000


def check_size(n: int, p: int, advice: str = "") -> None:
    """Refuse n rows by p columns, if that is too many, before anything is allocated for them."""
    if p > MAX_COLUMNS:
        raise DataError(f"The model has {p:,} columns, and the limit is {MAX_COLUMNS:,}.{advice}")
    if n * p > MAX_CELLS:
        raise DataError(
            f"The design has {n:,} rows by {p:,} columns; the limit is {MAX_CELLS:,} cells.{advice}"
        )

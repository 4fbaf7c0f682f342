"""Fits from Parquet files on a local Dask cluster, beside a bare pass over the same files."""

import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import dask.dataframe as dd
import psutil
from distributed import Client, LocalCluster

import pyrobcens as rc
from benchmarks.data import simulate
from pyrobcens.data.partitioned import passes

HEADER = [
    "workers",
    "task",
    "seconds",
    "bare passes",
    "passes",
    "more MB in the client",
    "files, GB",
]
ROWS, ROWS_A_FILE, COLUMNS, WORKER_MEMORY = 20_000_000, 250_000, 10, "700MB"
_BARE_RUNS, _WATCH_SECONDS = 3, 0.01


def rows(most_rows: int, seed: int) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        terms = _write(Path(folder), min(ROWS, 2 * most_rows), seed)
        size = f"{sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e9:.2f}"
        for workers in (1, 2):
            with _cluster(workers) as cluster, Client(cluster):
                for task, figures in _timed(dd.read_parquet(folder), terms):
                    yield [str(workers), task, *figures, size]


def _write(folder: Path, n: int, seed: int) -> str:
    """Each file is the same regression, with its errors dealt afresh to its rows."""
    case = simulate("plain", ROWS_A_FILE, COLUMNS, seed)
    frame, fit = case.frame, rc.ols(case.formula("latent"), case.frame)
    errors, outliers = fit.resid, frame.contaminated - frame.latent
    for k in range(max(n // ROWS_A_FILE, 1)):
        part = simulate("plain", ROWS_A_FILE, COLUMNS, seed + 1 + k).frame.drop(columns="latent")
        latent = fit.predict(part) + errors.sample(frac=1, random_state=k).to_numpy()
        part = part.assign(censored=latent.clip(0), contaminated=latent + outliers)
        part.to_parquet(folder / f"{k:04}.parquet")
    return case.terms


def _cluster(workers: int) -> LocalCluster:
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=WORKER_MEMORY,
        host="127.0.0.1",
        dashboard_address=None,
    )


def _timed(frame: Any, terms: str) -> Iterator[tuple[str, list[str]]]:
    columns = [*terms.split(" + "), "contaminated"]
    bare = min(_watched(frame[columns].sum().compute)[0] for _ in range(_BARE_RUNS))
    yield "sum each column", [f"{bare:.1f}", "1", "1", ""]
    fits = {
        "tobit": partial(rc.tobit, f"censored ~ {terms}", frame, left=0),
        **{
            name: partial(getattr(rc, name), f"contaminated ~ {terms}", frame)
            for name in ("mm", "ols", "m")
        },
    }
    for name, fit in fits.items():
        with mock.patch.object(passes, "advance_passes") as counter:
            seconds, memory = _watched(lambda fit=fit: fit().tidy())
        yield (
            name,
            [
                f"{seconds:.1f}",
                f"{seconds / bare:.1f}",
                str(counter.call_count),
                f"{memory / 1e6:.0f}",
            ],
        )


def _watched(call: Callable[[], Any]) -> tuple[float, int]:
    """The call's time, and the most that this process's resident memory rose during it."""
    process, done = psutil.Process(), threading.Event()
    seen = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(_WATCH_SECONDS):
            seen.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    call()
    done.set()
    return time.perf_counter() - start, max(seen) - seen[0]

"""Every estimator beside R and the Python peers. A time counts once the answers are checked."""

import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from benchmarks.contenders import CONTESTS, Contest
from benchmarks.data import Case, simulate
from benchmarks.measure import ms, peak_bytes, seconds, seconds_in_r
from reference_r.bridge import R, RError, RProcessError

HEADER = ["estimator", "size", "data", "ours, ms", "R, ms", "R / ours", "answers"]
HEADER += ["fastest Python peer / ours", "peak memory / X"]

# The estimators that are timed at each size. R would take minutes over the others.
_MAIN = ("tobit", "s", "mm", "m", "lav")
SIZES = {
    (200, 5): (*_MAIN, "lts", "lms"),
    (2_000, 10): (*_MAIN, "lts", "lms", "ols"),
    (10_000, 10): ("lms",),
    (100_000, 10): (*_MAIN, "lts", "ols"),
    (100_000, 50): _MAIN,
    (1_000_000, 10): _MAIN,
}
_PEER_SECONDS = 15  # a peer is left out of a size at which it would take longer


def rows(
    estimators: Sequence[str], kinds: Sequence[str], most_rows: int, seed: int
) -> Iterator[list[str]]:
    seconds_per_cell: dict[tuple[str, str], float] = {}
    for (n, p), timed in SIZES.items():
        for kind in kinds if n <= most_rows and set(timed) & set(estimators) else ():
            case = simulate(kind, n, p, seed)
            R.run("d <<- list2DF(frame); NULL", {"frame": case.frame})
            for name in (name for name in timed if name in estimators):
                contest = CONTESTS[name]
                call = partial(contest.run, case)
                ours, fit = seconds(call)
                theirs, verdict = _fastest_r(contest, case, fit)
                peer = _fastest_peer(name, case, fit, ours, seconds_per_cell)
                yield [
                    *(name, f"{n:,} x {p}", kind, ms(ours)),
                    *((ms(theirs), f"{theirs / ours:.1f}") if np.isfinite(theirs) else ("", "")),
                    *(verdict, peer),
                    f"{peak_bytes(call) / fit.design.X.nbytes:.1f}" if n >= 100_000 else "",
                ]


def _verdict(contest: Contest, fit: Any, answer: np.ndarray) -> str:
    """Whether another program's answer is the same as ours, or worse, or better."""
    design, p = fit.design, len(fit.params)
    if not np.isfinite(answer[:p]).all():
        return "fails"
    if contest.objective is not None:
        ours, theirs = (
            contest.objective(fit, design.y - design.X @ b) for b in (fit.params, answer)
        )
        return "same" if abs(theirs / ours - 1) < 1e-5 else "worse" if theirs > ours else "BETTER"
    # The others stop early at their defaults, so a tenth of a standard error is allowed.
    if (np.abs(answer[:p] - fit.params) < 0.1 * fit.bse).all():
        return "same"
    judge = contest.is_worse if len(answer) > p else None
    return "worse" if judge and judge(fit, answer[:p], answer[p]) else "DIFFERS"


def _fastest_r(contest: Contest, case: Case, fit: Any) -> tuple[float, str]:
    found = []
    for code in contest.r:
        try:
            time, answer = seconds_in_r(
                f"f <- as.formula(text); set.seed(1); {code}", text=case.formula(contest.response)
            )
        except RError:
            continue
        except RProcessError:
            R.run("d <<- list2DF(frame); NULL", {"frame": case.frame})
            continue
        found.append((time, _verdict(contest, fit, answer)))
    time, verdict = min(found, default=(np.nan, "fails"))
    # A time says nothing unless our answer is at least as good.
    counted = verdict in ("same", "worse")
    return time if counted else np.nan, verdict if verdict == "same" else f"R {verdict}"


def _fastest_peer(
    name: str, case: Case, fit: Any, ours: float, seconds_per_cell: dict[tuple[str, str], float]
) -> str:
    contest, cells, found = CONTESTS[name], fit.design.X.size, []
    for peer, call in contest.peers.items():
        if seconds_per_cell.get((name, peer), 0) * cells > _PEER_SECONDS:
            continue
        try:
            with warnings.catch_warnings(action="ignore"):
                run = partial(call, case.formula(contest.response), case.frame)
                if (name, peer) not in seconds_per_cell:
                    run()  # imports and compiles
                time, params = seconds(run)
        except ModuleNotFoundError:
            raise
        except Exception:  # a peer that cannot fit these data has no time
            continue
        seconds_per_cell[name, peer] = time / cells if cells > 10_000 else 0
        verdict = _verdict(contest, fit, params.reindex(fit.params.index).to_numpy(float))
        found.append((time, peer + ("" if verdict == "same" else f", {verdict.lower()}")))
    return f"{min(found)[0] / ours:.1f} ({min(found)[1]})" if found else ""

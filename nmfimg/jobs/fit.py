"""Factor every plane of a subject, and describe the outcome as one run on the whole picture."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core.api import factorize
from nmfimg.core.result import HistoryRow, Result, StopReason
from nmfimg.errors import advice_on
from nmfimg.imaging import planes
from nmfimg.imaging.planes import FactoredPlane
from nmfimg.jobs import threads
from nmfimg.jobs.settings import Settings
from nmfimg.jobs.store import Record
from nmfimg.jobs.subject import Subject
from nmfimg.report.log import LogRow, Score, log_rows

Watcher = Callable[[str], None]
"""Told, in a few words, how far a job has got."""

# The planes of a colour picture stop for reasons of their own, and the gravest is reported.
_GRAVITY = ("exact", "converged", "max_iter", "max_time", "stalled", "diverged")


@dataclass(frozen=True)
class Fit:
    planes: list[FactoredPlane]
    log: list[LogRow]
    relative_error: float
    psnr: float
    """Of the product itself, neither rounded nor clipped."""
    stop_reason: StopReason
    solve_seconds: float
    failure: str | None
    """Why the factors are not a result, and what to change."""

    @property
    def rank(self) -> int:
        return len(self.planes[0].H)

    def record(self) -> Record:
        W, H, _ = self.planes[0]
        height, width = len(W), H.shape[1]
        stored = sum(plane.W.size + plane.H.size for plane in self.planes)
        return {
            "status": "error" if self.failure else "ok",
            "error": self.failure,
            "width": width,
            "height": height,
            "rank": self.rank,
            "iterations": self.log[-1].iteration,
            "stop_reason": str(self.stop_reason),
            "relative_error": self.relative_error,
            "psnr": self.psnr if math.isfinite(self.psnr) else None,
            "offset": self.planes[0].offset,
            "storage_ratio": stored / (width * height * len(self.planes)),
            "init_seconds": self.log[0].seconds,
            "solve_seconds": self.solve_seconds,
        }


def plane_ranks(subject: Subject, rank: int) -> list[int]:
    """Each colour plane gets a quarter of the rank, rising near the top so that 100% is exact."""
    chroma = max(1, rank // 4, 4 * rank - 3 * subject.shorter_side)
    return [rank, chroma, chroma][: len(subject.planes)]


def fit(subject: Subject, rank: int, settings: Settings, watch: Watcher | None = None) -> Fit:
    ranks = plane_ranks(subject, rank)
    results, factored = [], []
    for index, (plane, plane_rank) in enumerate(zip(subject.planes, ranks, strict=True)):
        options = settings.solver_options()
        options["callback"] = narrator(
            watch, f"rank {rank}, plane {index}" if index else f"rank {rank}"
        )
        if settings.max_time:
            options["max_time"] *= plane_rank / sum(ranks)
        if index:
            # The colour planes hold a small part of the error, so their last gains do not show.
            options["tol"] *= 3
        result = factorize(plane.values, plane_rank, mask=subject.known, keep_fill=True, **options)
        results.append(result)
        factored.append(FactoredPlane(result.W, result.H, plane.offset))
    return combined(results, factored, subject.score, settings)


def combined(
    results: list[Result], factored: list[FactoredPlane], score: Score, settings: Settings
) -> Fit:
    worst = max(results, key=lambda result: (result.failed, _GRAVITY.index(result.stop_reason)))
    log = log_rows([result.history for result in results], score)
    relative_error, psnr = score([result.relative_error for result in results])
    solve_seconds = sum(result.solve_seconds for result in results)
    failure = _failure(worst, settings) if worst.failed else None
    return Fit(factored, log, relative_error, psnr, worst.stop_reason, solve_seconds, failure)


def _failure(result: Result, settings: Settings) -> str:
    reason = result.stop_reason
    what = {
        StopReason.DIVERGED: "diverged: its error grew instead of falling",
        StopReason.STALLED: "stalled: it ended no better than its start",
    }.get(reason, "was cut short while still no better than its start")
    advice = advice_on(reason, vars(settings))
    return f"{settings.solver} {what}; {advice}"


def narrator(watch: Watcher | None, label: str) -> Callable[[HistoryRow], None] | None:
    """A callback for `factorize` that keeps `watch` informed."""
    if watch is None:
        return None
    return lambda row: watch(f"{label}, iteration {row.iteration}, error {row.relative_error:.2%}")


def render(factored: list[FactoredPlane], dtype: np.dtype) -> Array:
    # The number of threads changes the rounding, and `reconstruct` must give `factor`'s pixels.
    with threads.at_most(1):
        return planes.render(factored, dtype)

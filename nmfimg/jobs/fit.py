"""Factor every plane of a subject, and describe the outcome as one run on the whole picture."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core.api import factorize
from nmfimg.core.result import HistoryRow, Result, StopReason
from nmfimg.imaging import planes
from nmfimg.imaging.planes import FactoredPlane
from nmfimg.jobs import threads
from nmfimg.jobs.settings import Settings
from nmfimg.jobs.store import Record
from nmfimg.jobs.subject import Subject
from nmfimg.report.log import LogRow, Score, log_rows

Watcher = Callable[[str], None]
"""Told, in a few words, how far a job has got."""


@dataclass(frozen=True)
class Fit:
    planes: list[FactoredPlane]
    log: list[LogRow]
    relative_error: float
    psnr: float
    """Of the product itself, neither rounded nor clipped."""
    stop_reason: StopReason
    solve_seconds: float

    @property
    def rank(self) -> int:
        return len(self.planes[0].H)

    def record(self) -> Record:
        W, H, _ = self.planes[0]
        height, width = len(W), H.shape[1]
        stored = sum(plane.W.size + plane.H.size for plane in self.planes)
        return {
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
    return combined(results, factored, subject.score)


def combined(results: list[Result], factored: list[FactoredPlane], score: Score) -> Fit:
    reasons = [result.stop_reason for result in results]
    # A plane that was cut short says more than one that converged, and that more than an exact one.
    reason = min(reasons, key=lambda why: (why == StopReason.EXACT, why == StopReason.CONVERGED))
    log = log_rows([result.history for result in results], score)
    relative_error, psnr = score([result.relative_error for result in results])
    solve_seconds = sum(result.solve_seconds for result in results)
    return Fit(factored, log, relative_error, psnr, reason, solve_seconds)


def narrator(watch: Watcher | None, label: str) -> Callable[[HistoryRow], None] | None:
    """A callback for `factorize` that keeps `watch` informed."""
    if watch is None:
        return None
    return lambda row: watch(f"{label}, iteration {row.iteration}, error {row.relative_error:.2%}")


def render(factored: list[FactoredPlane], dtype: np.dtype) -> Array:
    # The number of threads changes the rounding, and `reconstruct` must give `factor`'s pixels.
    with threads.at_most(1):
        return planes.render(factored, dtype)

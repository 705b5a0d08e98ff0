"""Factor every plane of a subject, and describe the outcome as one run on the whole picture."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core.api import factorize
from nmfimg.core.result import HistoryRow, Result, StopReason
from nmfimg.imaging import metrics, planes
from nmfimg.imaging.planes import FactoredPlane
from nmfimg.jobs import threads
from nmfimg.jobs.settings import Settings
from nmfimg.jobs.store import Record
from nmfimg.jobs.subject import Subject
from nmfimg.report.log import LogRow, log_rows

Watcher = Callable[[str], None]
"""Told, in a few words, how far a job has got."""


@dataclass(frozen=True)
class Fit:
    rank: int
    planes: list[FactoredPlane]
    log: list[LogRow]
    relative_error: float
    psnr: float
    """Of the product itself, neither rounded nor clipped."""
    stop_reason: StopReason
    solve_seconds: float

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
    results = []
    for index, (plane, plane_rank) in enumerate(zip(subject.planes, ranks, strict=True)):
        options = settings.solver_options()
        if settings.max_time:
            options["max_time"] *= plane_rank / sum(ranks)
        if index:
            # The colour planes hold a small part of the error, so their last gains do not show.
            options["tol"] *= 3

        def report(
            row: HistoryRow, label: str = f"rank {rank}" + f", colour plane {index}" * bool(index)
        ) -> None:
            if watch:
                watch(f"{label}, iteration {row.iteration}, error {row.relative_error:.2%}")

        results.append(
            factorize(
                plane.values,
                plane_rank,
                mask=subject.known,
                keep_fill=True,
                callback=report,
                **options,
            )
        )
    return _combined(subject, rank, results)


def render(factored: list[FactoredPlane], dtype: np.dtype) -> Array:
    # The number of threads changes the rounding, and `reconstruct` must give `factor`'s pixels.
    with threads.at_most(1):
        return planes.render(factored, dtype)


def _combined(subject: Subject, rank: int, results: list[Result]) -> Fit:
    def score(relative_errors: list[float]) -> tuple[float, float]:
        rms_error = subject.rms_error(relative_errors)
        return rms_error / (subject.rms or 1.0), metrics.psnr_of_rms(rms_error, subject.peak)

    relative_error, psnr = score([result.relative_error for result in results])
    reasons = [result.stop_reason for result in results]
    unfinished = [
        reason for reason in reasons if reason not in (StopReason.EXACT, StopReason.CONVERGED)
    ]
    return Fit(
        rank,
        [
            FactoredPlane(result.W, result.H, plane.offset)
            for result, plane in zip(results, subject.planes, strict=True)
        ],
        log_rows([result.history for result in results], score),
        relative_error,
        psnr,
        unfinished[0]
        if unfinished
        else StopReason.CONVERGED
        if StopReason.CONVERGED in reasons
        else StopReason.EXACT,
        sum(result.solve_seconds for result in results),
    )

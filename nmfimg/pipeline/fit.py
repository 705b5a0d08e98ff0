"""The one fit: factor every plane, and describe the outcome as one run on the whole input."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from nmfimg.core.api import factorize, kkt_residual
from nmfimg.core.result import HistoryRow, Result, StopReason
from nmfimg.errors import advice_on
from nmfimg.imaging.planes import FactoredPlane
from nmfimg.outputs.record import Record
from nmfimg.pipeline.prepare import Matrices
from nmfimg.pipeline.settings import Settings, Watcher
from nmfimg.report.log import LogRow, log_rows

# The planes of a colour picture stop for reasons of their own, and the gravest is reported.
_GRAVITY = ("exact", "converged", "max_iter", "max_time", "stalled", "diverged")
# The colour planes hold a small part of the error, so their last gains do not show.
_CHROMA_TOL_FACTOR = 3


@dataclass(frozen=True)
class Fit:
    matrices: Matrices
    settings: Settings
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
    def storage_ratio(self) -> float:
        stored: int = sum(plane.W.size + plane.H.size for plane in self.planes)
        return stored / sum(len(W) * len(H.T) for W, H, _ in self.planes)

    def kkt_residual(self) -> float | None:
        """The largest among the planes. A penalty on W makes it meaningless."""
        if self.settings.sparsity or self.failure:
            return None
        pairs = zip(self.matrices.planes, self.planes, strict=True)
        return max(kkt_residual(plane.values, W, H) for plane, (W, H, _) in pairs)

    def record(self, source: Path) -> Record:
        matrices, scene, (_, H, offset) = self.matrices, self.matrices.scene, self.planes[0]
        return replace(
            self.settings.record(source, "error" if self.failure else "ok"),
            error=self.failure,
            width=scene.shape[1],
            height=scene.shape[0],
            dataset=scene.dataset or None,
            rank=len(H),
            largest_rank=matrices.largest_rank,
            iterations=self.log[-1].iteration,
            stop_reason=str(self.stop_reason),
            relative_error=self.relative_error,
            psnr=self.psnr if math.isfinite(self.psnr) else None,
            storage_ratio=self.storage_ratio,
            seconds=self.log[0].seconds + self.solve_seconds,
            init_seconds=self.log[0].seconds,
            solve_seconds=self.solve_seconds,
            conversions=matrices.conversions,
            missing_pixels=scene.missing_pixels,
            offset=offset,
            input_sha256=scene.sha256,
            log=self.log if self.settings.kkt else (),
            settings=self.settings.recorded(matrices.largest_rank),
        )


def fit(matrices: Matrices, rank: int, settings: Settings, watch: Watcher | None = None) -> Fit:
    ranks, known = matrices.plane_ranks(rank), matrices.scene.known
    results, factored = [], []
    for index, (plane, plane_rank) in enumerate(zip(matrices.planes, ranks, strict=True)):
        options = settings.solver_options()
        if settings.max_time:
            options["max_time"] *= plane_rank / sum(ranks)
        if index:
            options["tol"] *= _CHROMA_TOL_FACTOR
        label = f"rank {rank}, plane {index}" if index else f"rank {rank}"
        options.update(mask=known, keep_fill=known is not None, callback=_narrator(watch, label))
        results.append(result := factorize(plane.values, plane_rank, **options))
        factored.append(FactoredPlane(result.W, result.H, plane.offset))

    worst = max(results, key=lambda result: (result.failed, _GRAVITY.index(result.stop_reason)))
    return Fit(
        matrices,
        settings,
        factored,
        log_rows([result.history for result in results], matrices.score),
        *matrices.score([result.relative_error for result in results]),
        worst.stop_reason,
        sum(result.solve_seconds for result in results),
        _failure(worst, settings) if worst.failed else None,
    )


def _failure(result: Result, settings: Settings) -> str:
    what = {
        StopReason.DIVERGED: "diverged: its error grew instead of falling",
        StopReason.STALLED: "stalled: it ended no better than its start",
    }.get(result.stop_reason, "was cut short while still no better than its start")
    return f"{settings.solver} {what}; {advice_on(result.stop_reason, settings.solver_options())}"


def _narrator(watch: Watcher | None, label: str) -> Callable[[HistoryRow], None] | None:
    if watch is None:
        return None
    return lambda row: watch(f"{label}, iteration {row.iteration}, error {row.relative_error:.2%}")

"""The one fit: factor every plane, and describe the outcome as one run on the whole input."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nmfimg.core.api import factorize, kkt_residual
from nmfimg.core.result import HistoryRow, Result, StopReason
from nmfimg.errors import advice_on
from nmfimg.imaging.planes import FactoredPlane
from nmfimg.outputs.record import Record
from nmfimg.pipeline.prepare import Matrices
from nmfimg.pipeline.settings import Settings, Watcher
from nmfimg.pipeline.stack import Stack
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
    results: Sequence[Result]

    @property
    def storage_ratio(self) -> float:
        stored: int = sum(plane.W.size + plane.H.size for plane in self.planes)
        return stored / sum(len(W) * len(H.T) for W, H, _ in self.planes)

    def kkt_residual(self) -> float | None:
        """The largest among the planes. None with sparsity, and where it would cost passes."""
        if self.settings.sparsity or self.failure or self.matrices.in_blocks:
            return None
        if self.results[0].kkt_residual is not None:
            return max(result.kkt_residual or 0.0 for result in self.results)
        pairs = zip(self.matrices.planes, self.planes, strict=True)
        return max(kkt_residual(plane.values, W, H) for plane, (W, H, _) in pairs)

    def record(self, source: Path) -> Record:
        objectives = [result.objective for result in self.results if result.objective is not None]
        share = self.results[0].outlier_share
        outliers = [f"{100 * share:.3g}% of the pixels are left out as outliers"] if share else []
        held_out = [result.held_out_error or 0.0 for result in self.results]
        return replace(
            self.matrices.record(source, self.settings, self.relative_error, self.psnr),
            status="error" if self.failure else "ok",
            error=self.failure,
            conversions=self.matrices.conversions + outliers,
            rank=len(self.planes[0].H),
            iterations=self.log[-1].iteration,
            stop_reason=str(self.stop_reason),
            objective=sum(objectives) if objectives and math.isfinite(sum(objectives)) else None,
            held_out_error=self.matrices.score(held_out)[0] or None,
            storage_ratio=self.storage_ratio,
            seconds=self.log[0].seconds + self.solve_seconds,
            init_seconds=self.log[0].seconds,
            solve_seconds=self.solve_seconds,
            log=self.log if self.settings.kkt else (),
            rank_scores=self.results[0].rank_scores,
        )


def fit(matrices: Matrices, rank: int, settings: Settings, watch: Watcher | None = None) -> Fit:
    """With --rank auto, the first plane chooses, and `rank` is not used."""
    results: list[Result] = []
    for index, plane in enumerate(matrices.planes):
        ranks = matrices.plane_ranks(rank := results[0].rank if results else rank)
        options = settings.solver_options() | _options_for(matrices, settings)
        if settings.max_time:
            options["max_time"] *= ranks[index] / sum(ranks)
        if index:
            options["tol"] *= _CHROMA_TOL_FACTOR
        wanted: Any = "auto" if settings.rank == "auto" and not index else ranks[index]
        values: Any = matrices.in_blocks or plane.values
        label = f"rank {rank}, plane {index}" if index else f"rank {wanted}"
        results.append(factorize(values, wanted, callback=_narrator(watch, label), **options))

    worst = max(results, key=lambda result: (result.failed, _GRAVITY.index(result.stop_reason)))
    return Fit(
        matrices,
        settings,
        [
            FactoredPlane(W, H, plane.offset)
            for (W, H), plane in zip(results, matrices.planes, strict=True)
        ],
        log_rows([result.history for result in results], matrices.score),
        *matrices.score([result.relative_error for result in results]),
        worst.stop_reason,
        sum(result.solve_seconds for result in results),
        _failure(worst, settings) if worst.failed else None,
        results,
    )


def _options_for(matrices: Matrices, settings: Settings) -> dict[str, Any]:
    if matrices.in_blocks:
        return {}
    scene, is_stack = matrices.scene, isinstance(matrices.scene, Stack)
    is_plain = settings.loss == "squared" and scene.weights is None
    # Only the solver can measure the distance from its own objective's minimum.
    needs_kkt = not (settings.sparsity or (is_plain and not (is_stack and scene.missing_pixels)))
    return {
        "mask": scene.known,
        "weights": scene.weights,
        "keep_fill": scene.known is not None and scene.weights is None,
        "in_place": True,
        "only_spikes": not is_stack if settings.loss == "robust" else None,
        "kkt": settings.kkt or (needs_kkt and "end"),
    }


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

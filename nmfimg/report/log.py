"""The convergence log."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from nmfimg.core.result import HistoryRow, RankScore
from nmfimg.report.tables import csv_bytes

Score = Callable[[list[float]], tuple[float, float]]
"""Turns the planes' relative errors into the picture's relative error and PSNR."""


class LogRow(NamedTuple):
    iteration: int
    seconds: float
    relative_error: float
    psnr: float
    primal_residual: float
    factor_change: float
    kkt_residual: float | None = None
    objective: float | None = None

    def cells(self) -> list[str]:
        return [str(self.iteration), *(f"{value:.7g}" for value in self[1:] if value is not None)]

    def titles(self) -> Sequence[str]:
        return [name for name, value in self._asdict().items() if value is not None]


def log_rows(histories: Sequence[Sequence[HistoryRow]], score: Score) -> list[LogRow]:
    """The planes' histories as if they had run in step; one that has stopped stays as it is."""
    log = []
    for iteration in range(max(map(len, histories))):
        rows = [history[min(iteration, len(history) - 1)] for history in histories]
        moving = [row for row in rows if row.iteration == iteration]
        kkt = [row.kkt_residual for row in rows if row.kkt_residual is not None]
        objectives = [row.objective for row in rows if row.objective is not None]
        log.append(
            LogRow(
                iteration,
                math.fsum(row.seconds for row in rows),
                *score([row.relative_error for row in rows]),
                max(row.primal_residual for row in moving),
                max(row.factor_change for row in moving),
                max(kkt, default=None),
                sum(objectives) if objectives else None,
            )
        )
    return log


def log_csv(log: Sequence[LogRow]) -> bytes:
    return csv_bytes(log[0].titles(), (row.cells() for row in log))


def ranks_csv(scores: Sequence[RankScore]) -> bytes:
    rows = ([rank, *("" if x is None else f"{x:.7g}" for x in errors)] for rank, *errors in scores)
    return csv_bytes(RankScore._fields, rows)


def held_out_curves(scores: Sequence[RankScore]) -> dict[str, list[tuple[int, float]]]:
    return {
        name: [
            (score.rank, error) for score in scores if (error := getattr(score, key)) is not None
        ]
        for name, key in (("SVD", "svd_error"), ("nonnegative", "nmf_error"))
    }

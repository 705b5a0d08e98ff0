"""The runs of `compare`, and their statistics."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from nmfimg.report.log import LogRow

EARLY_ITERATION = 5
EXACT_DB = 100
"""Any higher PSNR counts as this: the differences are rounding."""


class Trial(NamedTuple):
    """One run. It takes the same steps each time that it is timed."""

    solver: str
    init: str
    seed: int
    log: list[LogRow]
    """Each step has the quickest of its timings."""
    psnr: float
    ssim: float | None
    solve_seconds: float
    laps: Sequence[Sequence[float]]
    """The log's seconds, as each timing had them."""


class Limit(NamedTuple):
    psnr: float
    ssim: float | None


class Spread(NamedTuple):
    mean: float
    sigma: float | None = None


class Contender(NamedTuple):
    """One start and solver, over its seeds."""

    label: str
    trials: list[Trial]
    values: dict[str, Spread]


@dataclass(frozen=True)
class Study:
    """Every run at one rank."""

    rank: int
    trials: list[Trial]
    limit: Limit | None
    storage_ratio: float

    @cached_property
    def goal(self) -> float:
        """A PSNR that every run reached, short of the last slow tenth of a dB of the worst."""
        lowest = min(max(row.psnr for row in trial.log) for trial in self.trials)
        return math.floor(10 * min(lowest, EXACT_DB) - 1) / 10

    def at_goal(self, trial: Trial) -> LogRow:
        return next(row for row in trial.log if row.psnr >= self.goal)

    @cached_property
    def contenders(self) -> list[Contender]:
        groups: dict[tuple[str, str], list[Trial]] = {}
        for trial in self.trials:
            groups.setdefault((trial.solver, trial.init), []).append(trial)
        fastest = min(
            statistics.fmean(self.at_goal(trial).seconds for trial in trials)
            for trials in groups.values()
        )
        measures: dict[str, Callable[[Trial], float | None]] = {
            "psnr_start": lambda trial: trial.log[0].psnr,
            "psnr_early": lambda trial: trial.log[: EARLY_ITERATION + 1][-1].psnr,
            "psnr": lambda trial: trial.psnr,
            "ssim": lambda trial: trial.ssim,
            "iterations": lambda trial: trial.log[-1].iteration,
            "init_seconds": lambda trial: trial.log[0].seconds,
            "solve_seconds": lambda trial: trial.solve_seconds,
            "seconds_to_goal": lambda trial: self.at_goal(trial).seconds,
            "relative": lambda trial: self.at_goal(trial).seconds / fastest,
            "iterations_to_goal": lambda trial: self.at_goal(trial).iteration,
        }
        has_many_solvers = len({solver for solver, _ in groups}) > 1
        return [
            Contender(
                f"{init} with {solver}" if has_many_solvers else init,
                trials,
                {
                    key: spread
                    for key, measure in measures.items()
                    if (spread := _spread(list(map(measure, trials))))
                },
            )
            for (solver, init), trials in groups.items()
        ]

    def limit_values(self) -> dict[str, Spread]:
        values = self.limit._asdict() if self.limit else {}
        return {key: Spread(value) for key, value in values.items() if value is not None}


def is_rank_study(studies: Sequence[Study]) -> bool:
    """Whether only the rank varies."""
    return len(studies) > 1 and len(studies[0].contenders) == 1


def by_rank(studies: Sequence[Study], key: str) -> dict[str, list[tuple[int, float]]]:
    """Each contender's "psnr" or "ssim" against the rank, and then the SVD's."""
    curves: dict[str, list[tuple[int, float]]] = {}
    for study in sorted(studies, key=lambda study: study.rank):
        entries = [(label, values) for label, _, values in study.contenders]
        for label, values in (*entries, ("SVD limit", study.limit_values())):
            if key in values:
                curves.setdefault(label, []).append((study.rank, values[key].mean))
    return curves


def _spread(values: list[float | None]) -> Spread | None:
    numbers = [value for value in values if value is not None]
    if not numbers:
        return None
    mean = statistics.fmean(numbers)
    return Spread(
        mean, statistics.stdev(numbers) if len(numbers) > 1 and math.isfinite(mean) else None
    )

"""The results of `compare`: their statistics, their table in three forms, and the verdict."""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from nmfimg.report.log import LogRow
from nmfimg.report.tables import aligned, csv_bytes, markdown_table, markdown_text

EARLY_ITERATION = 5
# Timings of one run repeat to about this share, and the stopping rule leaves about this many dB.
_TIMING_NOISE = 0.1
_PSNR_NOISE = 0.05


class Trial(NamedTuple):
    """One run."""

    solver: str
    init: str
    seed: int
    log: list[LogRow]
    psnr: float
    ssim: float | None
    solve_seconds: float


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


class _Column(NamedTuple):
    key: str
    heading: tuple[str, str]
    style: str


_COLUMNS = (
    _Column("psnr_start", ("PSNR", "start"), "{:.2f}"),
    _Column("psnr_early", ("PSNR", f"iter {EARLY_ITERATION}"), "{:.2f}"),
    _Column("psnr", ("PSNR", "end"), "{:.2f}"),
    _Column("ssim", ("", "SSIM"), "{:.3f}"),
    _Column("iterations", ("", "iters"), "{:.0f}"),
    _Column("init_seconds", ("start", "s"), "{:.4f}"),
    _Column("solve_seconds", ("solve", "s"), "{:.4f}"),
    _Column("seconds_to_goal", ("to goal", "s"), "{:.4f}"),
    _Column("relative", ("", "relative"), "{:.2f}"),
)


@dataclass(frozen=True)
class Study:
    """Every run at one rank."""

    rank: int
    trials: list[Trial]
    limit: Limit | None

    @cached_property
    def goal(self) -> float:
        """A PSNR that every run reached, short of the last slow tenth of a dB of the worst."""
        lowest = min(max(row.psnr for row in trial.log) for trial in self.trials)
        return math.floor(10 * min(lowest, 200) - 1) / 10

    @cached_property
    def contenders(self) -> list[Contender]:
        groups: dict[tuple[str, str], list[Trial]] = {}
        for trial in self.trials:
            groups.setdefault((trial.solver, trial.init), []).append(trial)
        fastest = min(
            statistics.fmean(map(self._seconds_to_goal, trials)) for trials in groups.values()
        )
        measures: dict[str, Callable[[Trial], float | None]] = {
            "psnr_start": lambda trial: trial.log[0].psnr,
            "psnr_early": lambda trial: trial.log[: EARLY_ITERATION + 1][-1].psnr,
            "psnr": lambda trial: trial.psnr,
            "ssim": lambda trial: trial.ssim,
            "iterations": lambda trial: trial.log[-1].iteration,
            "init_seconds": lambda trial: trial.log[0].seconds,
            "solve_seconds": lambda trial: trial.solve_seconds,
            "seconds_to_goal": self._seconds_to_goal,
            "relative": lambda trial: self._seconds_to_goal(trial) / fastest,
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

    def verdict(self) -> str:
        """One sentence: who was fastest to the goal and who ended highest, or that it is a tie."""
        if len(self.contenders) == 1:
            only = self.contenders[0]
            return (
                f"{only.label} ended at {only.values['psnr'].mean:.2f} dB; "
                "list more starts or solvers to compare them."
            )
        first, second = sorted(self.contenders, key=lambda entry: entry.values["relative"].mean)[:2]
        ratio = second.values["relative"].mean
        if ratio - 1 > max(_TIMING_NOISE, self._spread_between(first, second, "relative")):
            speed = (
                f"{first.label} won on speed, reaching {self.goal:g} dB {ratio:.2f}× "
                f"sooner than the next, {second.label}"
            )
        else:
            speed = (
                f"{first.label} and {second.label} reached {self.goal:g} dB first, "
                "with a difference within the spread"
            )
        first, second = sorted(self.contenders, key=lambda entry: -entry.values["psnr"].mean)[:2]
        lead = min(first.values["psnr"].mean, 200) - min(second.values["psnr"].mean, 200)
        if lead > max(_PSNR_NOISE, self._spread_between(first, second, "psnr")):
            return (
                f"{speed}; {first.label} won on quality, "
                f"ending {lead:.2f} dB above the next, {second.label}."
            )
        return (
            f"{speed}; on quality, the lead of {first.label} over {second.label} "
            f"({lead:.2f} dB) is within the spread."
        )

    def _seconds_to_goal(self, trial: Trial) -> float:
        return next(row.seconds for row in trial.log if row.psnr >= self.goal)

    @staticmethod
    def _spread_between(first: Contender, second: Contender, key: str) -> float:
        return 2 * math.hypot(*(entry.values[key].sigma or 0.0 for entry in (first, second)))


def is_rank_study(studies: Sequence[Study]) -> bool:
    return len(studies) > 1 and len(studies[0].contenders) == 1


def rank_verdict(studies: Sequence[Study]) -> str:
    low, high = (
        min(studies, key=lambda study: study.rank),
        max(studies, key=lambda study: study.rank),
    )
    first, last = (study.contenders[0].values["psnr"].mean for study in (low, high))
    return f"PSNR went from {first:.2f} dB at rank {low.rank} to {last:.2f} dB at rank {high.rank}."


def studies_text(studies: Sequence[Study]) -> list[str]:
    """For a terminal of 80 columns, so σ goes on a line under its mean."""
    rows: list[Sequence[str] | str] = [
        ["", *(column.heading[line] for column in _COLUMNS)] for line in (0, 1)
    ]
    for study in studies:
        solver = None
        for _, trials, values in study.contenders:
            if trials[0].solver != solver:
                solver = trials[0].solver
                rows.append(
                    f"── rank {study.rank}, solver {solver}, goal {study.goal:g} dB ".ljust(78, "─")
                )
            rows.append(
                [trials[0].init, *_cells(values, lambda spread, style: style.format(spread.mean))]
            )
            if len(trials) > 1:
                sigmas = _cells(values, lambda spread, style: "±" + style.format(spread.sigma or 0))
                rows.append([f"  {len(trials)} seeds", *sigmas])
        if study.limit:
            rows.append(
                [
                    "SVD limit",
                    *_cells(study.limit_values(), lambda spread, style: style.format(spread.mean)),
                ]
            )
    return aligned(rows)


def studies_markdown(name: str, studies: Sequence[Study]) -> str:
    def cell(spread: Spread, style: str) -> str:
        return style.format(spread.mean) + (
            "" if spread.sigma is None else " ± " + style.format(spread.sigma)
        )

    header = ["start", "solver", *(" ".join(column.heading).strip() for column in _COLUMNS)]
    sections = []
    for study in studies:
        table = markdown_table(
            header,
            ([init, solver, *_cells(values, cell)] for init, solver, _, values in _entries(study)),
            2,
        )
        verdict = "" if is_rank_study(studies) else f"\n{study.verdict()}\n"
        sections.append(
            f"### {markdown_text(name)}, rank {study.rank}, "
            f"goal {study.goal:g} dB\n\n{table}{verdict}"
        )
    return "\n".join(sections)


def studies_csv(studies: Sequence[Study]) -> bytes:
    header = [
        "rank",
        "init",
        "solver",
        "runs",
        "goal_psnr",
        *(column.key + end for column in _COLUMNS for end in ("", "_sigma")),
    ]
    rows = (
        [study.rank, init, solver, runs, study.goal]
        + [
            "" if number is None else f"{number:.7g}"
            for column in _COLUMNS
            for number in values.get(column.key, (None, None))
        ]
        for study in studies
        for init, solver, runs, values in _entries(study)
    )
    return csv_bytes(header, rows)


def tidy_log_csv(studies: Sequence[Study]) -> bytes:
    rows = (
        [study.rank, trial.solver, trial.init, trial.seed, *row.cells()]
        for study in studies
        for trial in study.trials
        for row in trial.log
    )
    return csv_bytes(["rank", "solver", "init", "seed", *LogRow._fields], rows)


def _entries(study: Study) -> Iterator[tuple[str, str, int, dict[str, Spread]]]:
    for _, trials, values in study.contenders:
        yield trials[0].init, trials[0].solver, len(trials), values
    if study.limit:
        yield "SVD limit", "", 0, study.limit_values()


def _cells(values: dict[str, Spread], write: Callable[[Spread, str], str]) -> list[str]:
    return [
        write(values[column.key], column.style) if column.key in values else ""
        for column in _COLUMNS
    ]


def _spread(values: list[float | None]) -> Spread | None:
    numbers = [value for value in values if value is not None]
    if not numbers:
        return None
    mean = statistics.fmean(numbers)
    return Spread(
        mean, statistics.stdev(numbers) if len(numbers) > 1 and math.isfinite(mean) else None
    )

"""What a comparison shows, in a sentence or two. It names a winner only if a rerun would too."""

import math
import statistics
from collections.abc import Sequence

from nmfimg.report.comparison import EXACT_DB, Contender, Study, is_rank_study

FEWEST_TIMINGS = 3
_LEAST_SPEEDUP = 1.1
# Without fewer iterations to back it up, a lead in time must be too large for noise.
_LEAST_UNBACKED_SPEEDUP = 1.5
# The stopping rule leaves about this many dB.
_PSNR_NOISE = 0.05


def verdicts(studies: Sequence[Study]) -> list[str]:
    if is_rank_study(studies):
        ends = sorted((study.rank, study.contenders[0].values["psnr"].mean) for study in studies)
        first, *_, last = (f"{_decibels(psnr)} at rank {rank}" for rank, psnr in ends)
        return [f"PSNR went from {first} to {last}."]
    if len(studies[0].contenders) == 1:
        label, _, values = studies[0].contenders[0]
        end = _decibels(values["psnr"].mean)
        return [f"{label} ended at {end}; list more starts or solvers to compare them."]
    return [f"Rank {study.rank}. " * (len(studies) > 1) + _verdict(study) for study in studies]


def _verdict(study: Study) -> str:
    if min(trial.psnr for trial in study.trials) >= EXACT_DB:
        return "Every run is exact, so there is nothing to compare."
    return f"{_on_speed(study)} {_on_quality(study)}"


def speed_winner(study: Study) -> Contender | None:
    """The contender that was clearly sooner at the goal than each of the others."""
    first, *rivals = _ranked(study, "relative")
    return first if rivals and all(_is_sooner(study, first, rival) for rival in rivals) else None


def _is_sooner(study: Study, first: Contender, rival: Contender) -> bool:
    """With any seed, in every timing, and by more than noise."""
    ours, theirs = (list(map(study.at_goal, entry.trials)) for entry in (first, rival))
    speedup = min(row.seconds for row in theirs) / max(row.seconds for row in ours)
    is_backed = max(row.iteration for row in ours) < min(row.iteration for row in theirs)
    return speedup > (_LEAST_SPEEDUP if is_backed else _LEAST_UNBACKED_SPEEDUP) and all(
        our < their for our, their in zip(_laps(study, first), _laps(study, rival), strict=True)
    )


def _laps(study: Study, contender: Contender) -> list[float]:
    """The seconds to the goal in each timing, as the mean of the seeds."""
    seeds = (
        [lap[study.at_goal(trial).iteration] for lap in trial.laps] for trial in contender.trials
    )
    return list(map(statistics.fmean, zip(*seeds, strict=True)))


def _on_speed(study: Study) -> str:
    goal, timings = f"{study.goal:g} dB", len(study.trials[0].laps)
    if timings >= FEWEST_TIMINGS and speed_winner(study):
        first, second = _ranked(study, "relative")[:2]
        return (
            f"{first.label} won on speed in all {timings} timings, reaching {goal} "
            f"{second.values['relative'].mean:.2f}× sooner than the next, {second.label}, "
            f"in {_iterations(first)} iterations against {_iterations(second)}."
        )
    first, second = _ranked(study, "iterations_to_goal")[:2]
    doubt = "No clear winner on speed" if timings >= FEWEST_TIMINGS else "Too few timings to judge"
    return (
        f"{doubt}; the fewest iterations to {goal} were {_iterations(first)} for {first.label} "
        f"and {_iterations(second)} for {second.label}."
    )


def _on_quality(study: Study) -> str:
    *_, second, first = _ranked(study, "psnr")
    best, next_best = first.values["psnr"], second.values["psnr"]
    lead = min(best.mean, EXACT_DB) - min(next_best.mean, EXACT_DB)
    if lead > max(_PSNR_NOISE, 2 * math.hypot(best.sigma or 0, next_best.sigma or 0)):
        return f"{first.label} won on quality, ending {lead:.2f} dB above the next, {second.label}."
    return f"No clear winner on quality: the best two ended {lead:.2f} dB apart."


def _ranked(study: Study, key: str) -> list[Contender]:
    return sorted(study.contenders, key=lambda entry: entry.values[key].mean)


def _iterations(contender: Contender) -> str:
    return f"{contender.values['iterations_to_goal'].mean:.0f}"


def _decibels(psnr: float) -> str:
    return f"{psnr:.2f} dB" if psnr < EXACT_DB else "an exact fit"

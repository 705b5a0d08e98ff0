"""When to stop: pure functions of the objectives so far.

They compare errors in dB, so M's scale and the start do not matter.
"""

from collections.abc import Sequence
from typing import NamedTuple

from nmfimg.core import tuning
from nmfimg.core.result import HistoryRow, Iterate, StopReason


class Limits(NamedTuple):
    max_iter: int
    max_time: float | None
    target_error: float | None
    tol: float
    """In dB. At 0, only the three above end a run."""
    exact_error: float = 0.0


def stop_reason(
    row: HistoryRow,
    iterate: Iterate,
    objectives: Sequence[float],
    limits: Limits,
    is_finishing: bool = False,
    is_called_off: bool = False,
) -> StopReason | None:
    """Why a stage should end at this row, if it should.

    `objectives` are the stage's own. It `is_finishing` if the stage before it converged.
    """
    tol = limits.tol
    if limits.target_error is not None and row.relative_error <= limits.target_error:
        return StopReason.TARGET
    if tol and row.relative_error <= limits.exact_error:
        return StopReason.EXACT
    if is_called_off:
        return StopReason.CALLBACK
    if row.iteration and limits.max_time is not None and row.seconds >= limits.max_time:
        return StopReason.MAX_TIME
    if row.iteration >= limits.max_iter:
        return StopReason.MAX_ITER
    if tol and is_stationary(iterate) and is_flat(objectives, tol, is_finishing):
        return StopReason.CONVERGED
    if tol and _has_not_gained(objectives, tuning.PATIENCE, tol):
        # An error above 1 is worse than a black picture's.
        return StopReason.DIVERGED if iterate.objective > 1 else StopReason.STALLED
    return None


def is_stationary(iterate: Iterate) -> bool:
    """ADM's own test. A flat error is not enough: it is also flat at the turn of a swing."""
    return (
        iterate.primal_residual <= tuning.FEASIBLE * iterate.objective
        and iterate.dual_residual <= tuning.STATIONARY * iterate.objective
    )


def is_flat(objectives: Sequence[float], tol: float, is_finishing: bool = False) -> bool:
    """Whether the objective has stopped falling, and stopped swinging."""
    # A slow run can gain a lot in the end, so it is watched for longer.
    window = min(max(tuning.WINDOW, int(tuning.WINDOW_SHARE * len(objectives))), tuning.PATIENCE)
    if is_finishing and len(objectives) < 2 * window:
        # The stage before has sat out a whole window. This one has only to be as slow.
        count = max(tuning.FINISHING_STEPS, len(objectives) // 2 + 1)
        return _is_level(objectives, count, tol * (count - 1) / (window - 1))
    return _is_level(objectives, tuning.WINDOW, tol) and _has_not_gained(
        objectives[-window:], window - 1, tol
    )


def within(error: float, other: float, decibels: float) -> bool:
    """Whether `error` is less than this many dB above `other`."""
    return bool(error * 10 ** (-decibels / 20) <= other)


def _is_level(objectives: Sequence[float], count: int, tol: float) -> bool:
    recent = objectives[-count:]
    return len(recent) == count and within(max(recent), min(recent), tol)


def _has_not_gained(objectives: Sequence[float], count: int, tol: float) -> bool:
    earlier, recent = objectives[:-count], objectives[-count:]
    return bool(earlier) and within(min(earlier), min(recent), tol)

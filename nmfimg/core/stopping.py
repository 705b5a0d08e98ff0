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
    window: int = tuning.WINDOW
    quarter_gain: float = 1.0
    """The last quarter of a long descent may gain this many `tol`."""
    first_gain: float = 0.0
    """After a converged stage, one step is enough if it gains less than this many `tol`."""


class State(NamedTuple):
    """All that the rule knows of a run."""

    row: HistoryRow
    objectives: Sequence[float] = ()
    """Those of this descent: since the stage began, or the search last moved the solver."""
    is_stationary: bool = False
    converged_at: float | None = None
    """The last objective of the stage before this one, if that converged."""
    is_called_off: bool = False


def stop_reason(state: State, limits: Limits) -> StopReason | None:
    """Why a stage should end here, if it should."""
    row, tol = state.row, limits.tol
    if limits.target_error is not None and row.relative_error <= limits.target_error:
        return StopReason.TARGET
    if limits.exact_error and row.relative_error <= limits.exact_error:
        return StopReason.EXACT
    if state.is_called_off:
        return StopReason.CALLBACK
    if row.iteration and limits.max_time is not None and row.seconds >= limits.max_time:
        return StopReason.MAX_TIME
    if row.iteration >= limits.max_iter:
        return StopReason.MAX_ITER
    if tol and has_converged(state, limits):
        return StopReason.CONVERGED
    if tol and _has_not_gained(state.objectives, tuning.PATIENCE, tol):
        # An error above 1 is worse than a black picture's.
        return StopReason.DIVERGED if row.relative_error > 1 else StopReason.STALLED
    return None


def has_converged(state: State, limits: Limits) -> bool:
    """Whether the objective has stopped falling and swinging, at a stationary point."""
    if not state.is_stationary:
        return False
    objectives, tol = state.objectives, limits.tol
    if state.converged_at is not None and len(objectives) < 2 * tuning.WINDOW:
        # The stage before has sat out a whole window. This one has only to restore the detail.
        if len(objectives) == 1:
            return _is_level([state.converged_at, *objectives], 2, limits.first_gain * tol)
        count = len(objectives) // 2 + 1
        return _is_level(objectives, count, tol * (count - 1) * tuning.LAST_GAIN)
    window = min(max(limits.window, int(tuning.WINDOW_SHARE * len(objectives))), tuning.WINDOW)
    if not _is_level(objectives, window, tol):
        return False
    # A long descent can look level and still gain a lot in the end.
    quarter = min(len(objectives) // 4, tuning.PATIENCE)
    is_long = len(objectives) > tuning.LONG_DESCENT
    return not is_long or _has_not_gained(objectives, quarter, limits.quarter_gain * tol)


def is_stationary(iterate: Iterate) -> bool:
    """ADM's own test. A flat error is not enough: it is also flat at the turn of a swing."""
    return (
        iterate.primal_residual <= tuning.FEASIBLE * iterate.objective
        and iterate.dual_residual <= tuning.STATIONARY * iterate.objective
        and iterate.turn <= tuning.LARGEST_TURN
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

"""When to stop. The rules read the error in dB, so M's scale and the start do not matter."""

import math
from dataclasses import dataclass

from nmfimg import defaults
from nmfimg.core.result import HistoryRow, StopReason

# The error does not fall monotonically, so progress is its spread over this many iterates.
WINDOW = 9
# After the sketch, the solver takes at least this many steps on M itself.
FINISHING_STEPS = 2
# Rounding can keep a close fit swinging by more than `tol` for ever, without getting better.
_PATIENCE = 100
_FEASIBLE = 0.12
_STUCK_WINDOW = 6


@dataclass(frozen=True)
class Limits:
    max_iter: int
    tol: float
    max_time: float | None
    target_error: float | None


class Progress:
    def __init__(self, limits: Limits, exact_error: float) -> None:
        self._limits = limits
        self._exact_error = exact_error
        self._levels: list[float] = []
        self._steps_on_matrix = 0
        self._converged_on_sketch = False
        self._last_gain = self._last_stuck = 0

    def observe(self, error: float, *, stepped_on_matrix: bool) -> None:
        self._levels.append(20 * math.log10(error + 1e-300))
        self._steps_on_matrix += stepped_on_matrix
        if self._levels[-1] < self._levels[self._last_gain] - self._limits.tol:
            self._last_gain = len(self._levels) - 1

    def stop_reason(self, row: HistoryRow) -> StopReason | None:
        limits = self._limits
        if limits.target_error is not None:
            if row.relative_error <= limits.target_error:
                return StopReason.TARGET
        elif limits.tol and row.relative_error <= self._exact_error:
            return StopReason.EXACT
        elif limits.tol and self._has_converged(row):
            return StopReason.CONVERGED
        if row.iteration >= limits.max_iter:
            return StopReason.MAX_ITER
        if limits.max_time is not None and row.seconds >= limits.max_time:
            return StopReason.MAX_TIME
        return None

    def has_outgrown_sketch(self, cost_share: float) -> bool:
        """`cost_share` is what a product with the sketch costs, as a share of one with M."""
        spread, limits = self._spread(WINDOW), self._limits
        # The last hundredths of a dB come sooner on M, unless its products are far dearer.
        if limits.target_error and self._above_target() < 0.25 * cost_share:
            return True
        self._converged_on_sketch = spread < limits.tol
        is_near_the_end = len(self._levels) > limits.max_iter - FINISHING_STEPS
        return spread < max(limits.tol, defaults.TOL) or is_near_the_end

    def has_just_stuck(self) -> bool:
        """Whether the target is still far off, at a rate of progress that will never reach it."""
        target, count = self._limits.target_error, len(self._levels)
        if not target or min(self._steps_on_matrix, count - self._last_stuck) < _STUCK_WINDOW:
            return False
        if 30 * self._spread(_STUCK_WINDOW - 1) >= self._above_target():
            return False
        self._last_stuck = count
        return True

    def _has_converged(self, row: HistoryRow) -> bool:
        tol = self._limits.tol
        if self._steps_on_matrix < FINISHING_STEPS:
            return False
        if self._converged_on_sketch and self._spread(2) < tol / (WINDOW - 1):
            return True
        # While X is far from U the error swings, and can be flat for a while at a turning point.
        is_feasible = row.primal_residual <= _FEASIBLE * row.relative_error
        is_out_of_patience = len(self._levels) - self._last_gain > _PATIENCE
        return (is_feasible and self._spread(WINDOW) < tol) or is_out_of_patience

    def _above_target(self) -> float:
        return self._levels[-1] - 20 * math.log10(self._limits.target_error or 1)

    def _spread(self, count: int) -> float:
        levels = self._levels[-count:]
        return max(levels) - min(levels) if len(levels) == count else math.inf

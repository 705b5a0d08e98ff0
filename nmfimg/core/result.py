"""What a step and a run give back."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from nmfimg.arrays import Array

Pair = tuple[Array, Array]
"""(W, Hᵀ)."""


class StopReason(StrEnum):
    CONVERGED = "converged"
    EXACT = "exact"
    TARGET = "target"
    MAX_ITER = "max_iter"
    MAX_TIME = "max_time"
    CALLBACK = "callback"
    STALLED = "stalled"
    DIVERGED = "diverged"


class Iterate(NamedTuple):
    """A nonnegative pair, as a solver's step hands it to the driver."""

    W: Array
    Ht: Array
    objective: float
    primal_residual: float = 0.0
    factor_change: float = 0.0
    dual_residual: float = 0.0
    """The gradient that the constraints do not balance, in the objective's units."""


class HistoryRow(NamedTuple):
    """One iteration. Row 0 is the start, and `seconds` counts from before it."""

    iteration: int
    seconds: float
    relative_error: float
    primal_residual: float
    factor_change: float
    estimated: bool
    """True if the error is an estimate, good to 0.1 dB."""


@dataclass(frozen=True)
class Result:
    """M ≈ W @ H. W's columns have unit length, and the largest component comes first."""

    W: Array
    H: Array
    relative_error: float
    stop_reason: StopReason
    history: list[HistoryRow]
    seconds: float
    failed: bool = False
    """The run diverged, or ended no better than a start that could be improved."""

    @property
    def iterations(self) -> int:
        return self.history[-1].iteration

    @property
    def init_seconds(self) -> float:
        return self.history[0].seconds

    @property
    def solve_seconds(self) -> float:
        return self.seconds - self.init_seconds

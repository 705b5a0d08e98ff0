"""What a step and a run give back."""

from collections.abc import Iterator, Sequence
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
    turn: float = 0.0
    """With sparsity, how far a part has moved. The error hardly shows that."""


class HistoryRow(NamedTuple):
    """One iteration. Row 0 is the start, and `seconds` counts from before it."""

    iteration: int
    seconds: float
    relative_error: float
    primal_residual: float
    factor_change: float
    estimated: bool
    """True if the error is an estimate, good to 0.1 dB."""
    kkt_residual: float | None = None
    """Measured only with `kkt=True`."""
    objective: float | None = None
    """With weights or another loss than the squared error: what is minimised."""


class RankScore(NamedTuple):
    """Relative errors on held-out entries. Only a few ranks are fitted with nonnegative factors."""

    rank: int
    svd_error: float | None
    nmf_error: float | None


@dataclass(frozen=True, eq=False)
class Result:
    """What `factorize` found. It unpacks as `W, H = result`.

    Attributes:
        W, H: M ≈ W @ H. W's columns have unit length, and the largest component comes first.
        relative_error: ‖M − WH‖/‖M‖, over the known entries, and weighted if there are weights.
        stop_reason: "converged", "exact", "target", "max_iter", "max_time", "callback",
            "stalled" or "diverged".
        history: A row for the start and for each iteration; `pandas.DataFrame` takes it as it is.
        seconds: The whole run, which is `init_seconds` plus `solve_seconds`.
        failed: The run diverged, or ended no better than a start that could be improved.
        objective: With weights, χ². With another loss, that loss.
        held_out_error: With many missing entries, the relative error to expect in them.
        outlier_share: With the robust loss, the share of the entries that it left out.
        kkt_residual: With `kkt`, the distance from a stationary point.
        rank, rank_scores: With `rank="auto"`, the rank that was chosen, and from which scores.
    """

    W: Array
    H: Array
    relative_error: float
    stop_reason: StopReason
    history: list[HistoryRow]
    seconds: float
    failed: bool = False
    objective: float | None = None
    held_out_error: float | None = None
    outlier_share: float | None = None
    kkt_residual: float | None = None
    rank_scores: Sequence[RankScore] = ()

    @property
    def rank(self) -> int:
        return len(self.H)

    def __iter__(self) -> Iterator[Array]:
        return iter((self.W, self.H))

    def __repr__(self) -> str:
        (m, k), n = self.W.shape, self.H.shape[1]
        return (
            f"<Result: W {m}×{k}, H {k}×{n}, relative_error {self.relative_error:.4g}, "
            f"{self.iterations} iterations, {self.stop_reason}{', FAILED' * self.failed}>"
        )

    @property
    def iterations(self) -> int:
        return self.history[-1].iteration

    @property
    def init_seconds(self) -> float:
        return self.history[0].seconds

    @property
    def solve_seconds(self) -> float:
        return self.seconds - self.init_seconds

"""The driver: it owns the loop, the history and the best pair. Solvers only step."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core.matrix import Matrix, Operator
from nmfimg.core.missing import Filled
from nmfimg.core.problem import Problem
from nmfimg.core.result import HistoryRow, Iterate, StopReason
from nmfimg.core.stopping import Limits, Progress

Callback = Callable[[HistoryRow], object]

# A sketch whose first estimate is off by this share (0.02 dB) may later be off by 0.1 dB.
_TOLERABLE_DRIFT = 0.0025


class Solver(Protocol):
    def step(self, M: Operator) -> Iterate: ...

    def shake(self) -> None:
        """Leave the present local minimum, if there is a way."""


class _Candidate(NamedTuple):
    iteration: int
    iterate: Iterate


class Run:
    """One factorization, from its start to its best pair."""

    def __init__(
        self,
        matrix: Matrix,
        limits: Limits,
        callback: Callback | None,
        began: float,
        *,
        keep_latest: bool,
    ) -> None:
        """`keep_latest` is for penalised runs, where the lowest error is not the best result."""
        self.history: list[HistoryRow] = []
        self._matrix = self._fitted = matrix
        self._callback, self._began, self._keep_latest = callback, began, keep_latest
        self._target = limits.target_error or 0.0
        self._progress = Progress(limits, exact_error=16 * float(np.finfo(matrix.values.dtype).eps))
        self._sketch: Operator | None = None
        # Estimated and true errors cannot be compared closely, so each kind has its own best.
        self._best: dict[bool, _Candidate] = {}

    def solve(self, problem: Problem, solver: Solver, W: Array, Ht: Array) -> StopReason:
        start_seconds = time.perf_counter() - self._began
        self._fitted, self._sketch = problem.matrix, problem.stand_in()
        start = Iterate(W, Ht, (self._sketch or self._fitted).error(W, Ht))
        reason = self.record(start, start_seconds)
        while reason is None:
            if self._sketch and self._progress.has_outgrown_sketch(problem.cost_share):
                self._sketch = None
            try:
                iterate = solver.step(self._sketch or self._fitted)
            except np.linalg.LinAlgError:
                return StopReason.DIVERGED
            if not math.isfinite(iterate.error + iterate.primal_residual):
                return StopReason.DIVERGED
            reason = self.record(iterate)
            if self._progress.has_just_stuck():
                solver.shake()
        return reason

    def record(self, iterate: Iterate, seconds: float | None = None) -> StopReason | None:
        """Log an iterate, and say whether it is the last."""
        iteration = len(self.history)
        stepped_on_matrix = iteration > 0 and self._sketch is None
        own_error = iterate.error
        iterate, estimated = self._scored(iterate)
        # Progress is judged on what the solver minimises, which for a filled matrix is smoother.
        is_filled = self._fitted is not self._matrix
        self._progress.observe(
            own_error if is_filled else iterate.error, stepped_on_matrix=stepped_on_matrix
        )
        if self._keep_latest or iterate.error <= self._target:
            self._best.clear()
        if estimated not in self._best or iterate.error < self._best[estimated].iterate.error:
            self._best[estimated] = _Candidate(iteration, iterate)

        seconds = time.perf_counter() - self._began if seconds is None else seconds
        row = HistoryRow(
            iteration,
            seconds,
            iterate.error,
            iterate.primal_residual,
            iterate.factor_change,
            estimated,
        )
        self.history.append(row)
        is_called_off = self._callback is not None and self._callback(row) is True
        return self._progress.stop_reason(row) or (StopReason.CALLBACK if is_called_off else None)

    def best(self) -> Iterate:
        """The best pair seen, with its true error."""
        finalists = []
        for estimated, candidate in sorted(
            self._best.items(), key=lambda item: item[1].iterate.error
        ):
            if candidate.iterate.error <= self._target:
                return candidate.iterate
            finalists.append(self._amended(candidate, estimated=estimated))
            if not estimated:
                break
        return min(finalists, key=lambda iterate: iterate.error)

    def _scored(self, iterate: Iterate) -> tuple[Iterate, bool]:
        """The iterate with the error to log, and whether that is an estimate."""
        estimated = self._sketch is not None
        if estimated and iterate.error < self._matrix.cancellation:
            self._sketch = None
            return self._precise(iterate, estimated=True), False
        if self._fitted is not self._matrix and isinstance(self._matrix, Filled):
            error, estimated = self._matrix.score(iterate.W, iterate.Ht, iterate.error)
            iterate = iterate._replace(error=error)
        elif estimated and len(self.history) == 1:
            iterate, estimated = self._spot_checked(iterate), False
        if iterate.error <= self._target:
            self._sketch = None
            return self._precise(iterate, estimated=estimated), False
        return iterate, estimated

    def _spot_checked(self, iterate: Iterate) -> Iterate:
        """The iterate with its true error. A sketch that got it wrong is dropped."""
        true = self._precise(iterate, estimated=True)
        if abs(iterate.error - true.error) > _TOLERABLE_DRIFT * true.error:
            self._sketch = None
            self._amended(self._best[True], estimated=True)
        return true

    def _amended(self, candidate: _Candidate, *, estimated: bool) -> Iterate:
        """A logged iterate with its precise error, which replaces the one in its row."""
        iterate = self._precise(candidate.iterate, estimated=estimated)
        row = self.history[candidate.iteration]
        self.history[row.iteration] = row._replace(relative_error=iterate.error, estimated=False)
        return iterate

    def _precise(self, iterate: Iterate, *, estimated: bool) -> Iterate:
        """The iterate with an error that is good to 0.1%."""
        if iterate.error < 5 * self._matrix.cancellation:
            return iterate._replace(error=self._matrix.measured_error(iterate.W, iterate.Ht))
        return (
            iterate._replace(error=self._matrix.error(iterate.W, iterate.Ht))
            if estimated
            else iterate
        )

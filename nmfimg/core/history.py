"""The rows of a run, and the best pair among them."""

import math
import time
from collections.abc import Callable

import numpy as np

from nmfimg import defaults
from nmfimg.arrays import Array
from nmfimg.core import tuning
from nmfimg.core.loss import Loss
from nmfimg.core.result import HistoryRow, Iterate, Pair
from nmfimg.core.stopping import is_stationary, within

Callback = Callable[[HistoryRow], object]


class History:
    """Rows are only ever appended."""

    def __init__(
        self,
        began: float,
        callback: Callback | None,
        target_error: float | None,
        kkt_meter: Callable[[Array, Array], float] | None,
        *,
        keep_latest: bool,
    ) -> None:
        """Make this as soon as the start is ready, for row 0 bears that time.

        `keep_latest` is for penalised runs, where the lowest error is not the best result.
        """
        self.rows: list[HistoryRow] = []
        self.is_called_off = False
        self._callback, self._kkt_meter = callback, kkt_meter
        self._began, self._keep_latest = began, keep_latest
        self._start_seconds = self.seconds()
        self._target = target_error or 0.0
        self._best: tuple[Iterate, Loss]
        self._best_bound = math.inf
        self._has_rested_at_start = False

    def seconds(self) -> float:
        return time.perf_counter() - self._began

    def begin(self, start: Pair, loss: Loss) -> None:
        self.append(Iterate(*start, loss.objective(*start)), loss)

    def append(self, iterate: Iterate, loss: Loss) -> HistoryRow:
        error, is_estimate = loss.logged_error(iterate)
        if error <= self._target:  # Only a true error may end a run.
            error, is_estimate = loss.true_error(iterate), False
        # An estimate takes the lead only if it is sure to be better.
        bound = error * (1 + tuning.ESTIMATE_DRIFT * is_estimate)
        if bound < self._best_bound or self._keep_latest or not self.rows:
            self._best, self._best_bound = (iterate, loss), bound
        if self.rows and is_stationary(iterate):
            self._has_rested_at_start |= within(error, self.rows[0].relative_error, defaults.TOL)

        seconds, kkt = self.seconds() if self.rows else self._start_seconds, None
        if self._kkt_meter:
            paused = time.perf_counter()
            with np.errstate(all="ignore"):  # A run that diverges has vast factors.
                kkt = self._kkt_meter(*loss.full_size(iterate.W, iterate.Ht))
            self._began += time.perf_counter() - paused  # Measuring is no part of solving.
        residuals = iterate.primal_residual, iterate.factor_change
        self.rows.append(HistoryRow(len(self.rows), seconds, error, *residuals, is_estimate, kkt))
        # Only a boolean counts: a callback that writes a file may well return a number.
        answer = self._callback and self._callback(self.rows[-1])
        self.is_called_off = isinstance(answer, bool | np.bool_) and bool(answer)
        return self.rows[-1]

    def best(self) -> tuple[Pair, float]:
        """The best pair, at full size, and its true error."""
        iterate, loss = self._best
        return loss.full_size(iterate.W, iterate.Ht), loss.true_error(iterate)

    def is_no_better_than_start(self, error: float) -> bool:
        """A start that is already a solution, as NNDSVD is at rank 1, does not count."""
        # The last row counts, since a run that swings wildly may once have been a little better.
        first, last = self.rows[0].relative_error, self.rows[-1].relative_error
        has_gained = last < (1 - tuning.LEAST_GAIN) * first
        is_rounding = error <= tuning.ROUNDING * self._best[1].matrix.eps
        return not (has_gained or is_rounding or self._has_rested_at_start)

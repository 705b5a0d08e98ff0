"""The rows of a run, and the best pair among them."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nmfimg import defaults
from nmfimg.arrays import Array
from nmfimg.core import sparsity, tuning
from nmfimg.core.loss import Loss
from nmfimg.core.result import HistoryRow, Iterate, Pair
from nmfimg.core.stopping import is_stationary, within

Callback = Callable[[HistoryRow], object]


class Reporting(NamedTuple):
    """What the rows hold beside the solver's own numbers, and who is told of them."""

    callback: Callback | None = None
    kkt_meter: Callable[[Array, Array], float] | None = None
    exponent: int | None = None
    """That of the data's units, if the rows are to have the loss's own objective."""
    plain_error: Callable[[Array, Array], float] | None = None
    """Measures the error that is logged, if the loss knows nothing of that."""
    l1: float = 0.0
    """The λ of `sparsity.py`."""


class History:
    """Rows are only ever appended."""

    def __init__(
        self, began: float, reporting: Reporting, target_error: float | None, *, keep_latest: bool
    ) -> None:
        """Make this as soon as the start is ready, for row 0 bears that time.

        `keep_latest` is for sparse runs, where the lowest error is not the best result.
        """
        self.rows: list[HistoryRow] = []
        self.is_called_off = False
        self._reporting, self._began, self._keep_latest = reporting, began, keep_latest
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
        callback, kkt_meter, _, plain_error, _ = self._reporting
        error, is_estimate = loss.logged_error(iterate)
        if plain_error or error <= self._target:  # Only a true error may end a run.
            error, is_estimate = self._true_error(iterate, loss), False
        # An estimate takes the lead only if it is sure to be better.
        bound = error * (1 + tuning.ESTIMATE_DRIFT * is_estimate)
        if plain_error or not loss.logs_objective:
            bound = iterate.objective * (1 + tuning.ESTIMATE_DRIFT * loss.is_on_stand_in)
        if bound < self._best_bound or self._keep_latest or not self.rows or error <= self._target:
            self._best, self._best_bound = (iterate, loss), bound
        if self.rows and is_stationary(iterate):
            self._has_rested_at_start |= within(error, self.rows[0].relative_error, defaults.TOL)

        seconds, kkt = self.seconds() if self.rows else self._start_seconds, None
        if kkt_meter:
            paused = time.perf_counter()
            with np.errstate(all="ignore"):  # A run that diverges has vast factors.
                kkt = kkt_meter(*loss.full_size(iterate.W, iterate.Ht))
            self._began += time.perf_counter() - paused  # Measuring is no part of solving.
        total = self._total(iterate, loss)
        residuals = iterate.primal_residual, iterate.factor_change
        row = HistoryRow(len(self.rows), seconds, error, *residuals, is_estimate, kkt, total)
        self.rows.append(row)
        # Only a boolean counts: a callback that writes a file may well return a number.
        answer = callback and callback(row)
        self.is_called_off = isinstance(answer, bool | np.bool_) and bool(answer)
        return row

    def amend(self, pair: Pair, loss: Loss) -> None:
        """Make this pair the result, with no row of its own."""
        self._best = Iterate(*pair, loss.objective(*pair)), loss

    def best_pair(self) -> Pair:
        """At full size."""
        iterate, loss = self._best
        return loss.full_size(iterate.W, iterate.Ht)

    def best_scores(self) -> tuple[float, float | None]:
        """The best pair's true error, and its objective if the rows have one."""
        return self._true_error(*self._best), self._total(*self._best)

    def _total(self, iterate: Iterate, loss: Loss) -> float | None:
        if (exponent := self._reporting.exponent) is None:
            return None
        penalty = self._reporting.l1 and 2 * self._reporting.l1 * sparsity.penalty(
            iterate.W, iterate.Ht
        )
        with np.errstate(over="ignore"):
            return float(np.ldexp(loss.total(iterate, penalty), loss.degree * exponent))

    def _true_error(self, iterate: Iterate, loss: Loss) -> float:
        if measure := self._reporting.plain_error:
            return measure(*loss.in_data_units(*loss.full_size(iterate.W, iterate.Ht)))
        return loss.true_error(iterate)

    def is_no_better_than_start(self, error: float) -> bool:
        """A start that is already a solution, as NNDSVD is at rank 1, does not count."""
        # The last row counts, since a run that swings wildly may once have been a little better.
        first, last = self.rows[0].relative_error, self.rows[-1].relative_error
        has_gained = last < (1 - tuning.LEAST_GAIN) * first
        is_rounding = error <= tuning.ROUNDING * self._best[1].matrix.eps
        return not (has_gained or is_rounding or self._has_rested_at_start)

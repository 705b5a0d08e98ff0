"""One descent: from a start, through the stages, to the best pair."""

import math
import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from nmfimg import defaults
from nmfimg.core import driver, pairs, starts, tuning
from nmfimg.core.history import History, Reporting
from nmfimg.core.level import coarsest
from nmfimg.core.loss import Loss
from nmfimg.core.losses import Beginning
from nmfimg.core.matrix import Matrix
from nmfimg.core.method import Method
from nmfimg.core.problem import Problem
from nmfimg.core.result import Pair, StopReason
from nmfimg.core.stages import Stage, own_stage, stages
from nmfimg.core.stopping import Limits


class Outcome(NamedTuple):
    history: History
    reason: StopReason


@dataclass
class Descent:
    """All that a caller has asked for, but the data."""

    rank: int
    init: str | Pair
    method: Method
    limits: Limits
    rng: np.random.Generator
    began: float
    has_fine_detail: bool = False

    def from_start(
        self,
        problem: Problem,
        reporting: Reporting,
        *,
        may_be_exact: bool,
        level: Problem | None = None,
    ) -> Outcome:
        """`level` is a stand-in to begin on. By default the data decide."""
        method, limits, given = self.method, self.limits, self._given(problem.loss, problem.matrix)
        exact = problem.matrix.exact_factors(self.rank) if may_be_exact else None
        # Averaging would spoil a caller's own start, and the zeros of sparse factors.
        is_short = limits.max_iter <= tuning.FINISHING_STEPS
        level = level or (
            problem if exact or given or method.sparsity or is_short else coarsest(problem)
        )
        start = exact or given or starts.start(str(self.init), level)
        history = self._history(reporting)
        if exact:
            history.begin(exact, problem.loss)
            return Outcome(history, StopReason.EXACT)
        plan, solver = stages(problem, level, method.prepared(start, level), method, limits)
        # A caller's own start may be a solution already, so its error is never an estimate.
        history.begin(start, problem.loss if given else plan[0].loss)
        return Outcome(history, driver.solve(plan, solver, history))

    def from_beginning(
        self, problem: Problem, beginning: Beginning, reporting: Reporting
    ) -> Outcome:
        """For a loss that has made its own start."""
        assert beginning.start
        history = self._history(reporting)
        history.begin(beginning.start, problem.loss)
        start = pairs.revived(*beginning.start, problem.matrix, self.rng)
        if beginning.solver:
            tol = tuning.POISSON_TOL * self.limits.tol
            limits = self.limits._replace(tol=tol, window=tuning.POISSON_WINDOW)
            stage, solver = Stage(problem.loss, limits, None), beginning.solver(start)
        else:
            stage = own_stage(problem, self.method, self.limits)
            solver = self.method.solver(start, problem)
        return Outcome(history, driver.solve([stage], solver, history))

    def fit(self, stand_in: Matrix, scales: Pair, steps: int | None = None) -> Pair:
        """See `losses.Starter`. A caller's own start takes no steps."""
        if not isinstance(self.init, str):
            W, Ht = (
                (X * scale).astype(stand_in.dtype)
                for X, scale in zip(self.init, scales, strict=True)
            )
            W, Ht = pairs.revived(W, Ht, stand_in, self.rng)
            is_sound = self.method.is_textbook or stand_in.error(W, Ht) < 1
            return (W, Ht) if is_sound else pairs.rescaled(W, Ht, stand_in)
        limits = self.limits._replace(
            max_iter=defaults.MAX_ITER if steps is None else steps,
            target_error=None,
            tol=tuning.START_TOL,
        )
        ordinary = replace(self, method=Method(), limits=limits)
        problem = self.problem(Loss(stand_in), may_approximate=True)
        return ordinary.from_start(problem, Reporting(), may_be_exact=False).history.best_pair()

    def trial(self, rank: int) -> "Descent":
        return replace(self, rank=rank, init=defaults.INIT)

    def problem(self, loss: Loss, *, may_approximate: bool) -> Problem:
        M = loss.matrix
        peak = math.sqrt(M.row_energies.max() / M.shape[1]) or 1.0
        may_approximate &= M.is_dense and loss.has_fixed_matrix
        return Problem(M, loss, self.rank, peak, self.rng, self.has_fine_detail, may_approximate)

    def is_out_of_time(self) -> bool:
        return time.perf_counter() - self.began > (self.limits.max_time or math.inf)

    def _given(self, loss: Loss, M: Matrix) -> Pair | None:
        if isinstance(self.init, str):
            return None
        W, Ht = loss.in_own_units(*self.init)
        return W.astype(M.dtype), Ht.astype(M.dtype)

    def _history(self, reporting: Reporting) -> History:
        is_sparse = bool(self.method.sparsity)
        return History(self.began, reporting, self.limits.target_error, keep_latest=is_sparse)

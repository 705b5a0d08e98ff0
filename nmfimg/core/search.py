"""When to make the moves of `exchange.py`: a search for a better local minimum.

On the way down, profitable exchanges are tried now and then. Once the run is at rest, each move is
a trial: the solver descends from it, and the better of the two minima is kept.
"""

import math

import numpy as np

from nmfimg import defaults
from nmfimg.arrays import Array
from nmfimg.core import pairs, tuning
from nmfimg.core.exchange import Candidates, Move
from nmfimg.core.loss import Loss
from nmfimg.core.problem import Problem
from nmfimg.core.result import Iterate, StopReason
from nmfimg.core.stopping import State, has_converged, within


class Search:
    def __init__(self, problem: Problem, random_trials: int) -> None:
        """The search gives up after this many random exchanges in a row have gained nothing."""
        self._problem, self._random_trials = problem, random_trials
        self._steps = self._failures = 0
        self._wait = self._countdown = tuning.EXCHANGE_WAIT
        self._margin = tuning.EXCHANGE_MARGIN
        self._objective_before_move = math.inf
        self._best: Iterate | None = None
        self._is_over = False

    def move(
        self, loss: Loss, iterate: Iterate, state: State, reason: StopReason | None
    ) -> Move | None:
        """Where the solver should go on from, if not from this iterate. `reason` is the rule's."""
        if self._is_over:
            return None
        self._steps += 1
        best = self._best
        is_behind = best is not None and iterate.objective > best.objective
        has_lost = is_behind and len(state.objectives) >= tuning.TRIAL_STEPS
        # A run with a lower `tol` makes the same moves, so it can only end better.
        if reason or has_lost or has_converged(state, defaults.TOL):
            return self._next_trial(loss, iterate)
        self._countdown -= 1
        return None if best or self._countdown > 0 else self._on_the_way(loss, iterate)

    def _on_the_way(self, loss: Loss, iterate: Iterate) -> Move | None:
        """Try again soon after a move, and ever more rarely when there is none to make."""
        has_paid = not within(self._objective_before_move, iterate.objective, defaults.TOL / 2)
        pair, move = pairs.with_unit_W(iterate.W, iterate.Ht), None
        if _are_local(pair[0]):
            self._margin = self._margin if has_paid else 1.0
            move = Candidates(loss.target(*pair), *pair).profitable_exchange(self._margin)
        self._objective_before_move = iterate.objective if move else math.inf
        self._wait = self._wait + 1 if move and has_paid else 2 * self._wait
        self._countdown = self._wait
        return move

    def _next_trial(self, loss: Loss, iterate: Iterate) -> Move | None:
        best = self._best
        has_gained = not best or not within(best.objective, iterate.objective, defaults.TOL)
        self._failures = 0 if has_gained else self._failures + 1
        self._best = best = best if best and best.objective < iterate.objective else iterate
        pair = pairs.with_unit_W(best.W, best.Ht)

        move = None
        may_try = has_gained or self._failures < self._random_trials
        room = self._room(best.objective)
        if may_try and room > tuning.ROOM and self._steps < tuning.SEARCH_STEPS:
            M = loss.target(*pair)
            candidates = Candidates(M, *pair)
            move = candidates.profitable_exchange(margin=1.0) if has_gained else None
            # Where one component makes much difference, so may another local minimum.
            share = candidates.gains.max() / (best.objective**2 * M.energy)
            is_rugged = share * min(room / tuning.AMPLE_ROOM, 1) > (
                tuning.RUGGED_LOCAL if _are_local(pair[0]) else tuning.RUGGED
            )
            if not move and self._random_trials and is_rugged:
                move = candidates.random_exchange(self._problem.rng)
        self._is_over = move is None
        if best is iterate or (
            not move and within(iterate.objective, best.objective, defaults.TOL / 2)
        ):
            return move
        # The solver is at another minimum, so every component changes.
        return Move(np.ones(self._problem.rank, bool), *(move[1:] if move else pair))

    def _room(self, error: float) -> float:
        """The most dB that any move could gain."""
        problem = self._problem
        least = tuning.ROUNDING * problem.matrix.eps
        if problem.loss.has_fixed_target and error > least:
            least = max(least, problem.svd_error)
        return 20 * math.log10(max(error / least, 1))


def _are_local(W: Array) -> bool:
    """Whether a typical unit-length component covers fewer rows than a photograph's would."""
    m, k = W.shape
    covered_rows = float(W.sum() / k) ** 2
    return bool(covered_rows < m * min(tuning.LOCAL_SHARE, tuning.LOCAL_OVERLAP / k))

"""When to make the moves of `exchange.py`: a search for a better local minimum.

On the way down, profitable exchanges are tried now and then. Once the run is at rest, each move is
a trial: the solver descends from it, and the better of the two minima is kept.
"""

import math
from collections.abc import Sequence

import numpy as np

from nmfimg import defaults
from nmfimg.arrays import Array
from nmfimg.core import pairs, tuning
from nmfimg.core.exchange import Candidates, Move, separation
from nmfimg.core.loss import Loss
from nmfimg.core.problem import Problem
from nmfimg.core.result import Iterate
from nmfimg.core.stopping import is_flat, is_stationary, within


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
        self, loss: Loss, iterate: Iterate, objectives: Sequence[float], *, is_ending: bool
    ) -> Move | None:
        """Where the solver should go on from, if not from this iterate.

        `objectives` are those since the last move. A run with a lower `tol` makes the same moves.
        """
        if self._is_over:
            return None
        self._steps += 1
        best = self._best
        is_lost = (
            best and len(objectives) >= tuning.TRIAL_STEPS and iterate.objective > best.objective
        )
        if is_ending or is_lost or (is_stationary(iterate) and is_flat(objectives, defaults.TOL)):
            return self._next_trial(loss, iterate)
        self._countdown -= 1
        return None if best or self._countdown > 0 else self._on_the_way(loss, iterate)

    def _on_the_way(self, loss: Loss, iterate: Iterate) -> Move | None:
        """Try again soon after a move, and ever more rarely when there is none to make."""
        if iterate.objective > (1 - tuning.LEAST_GAIN) * self._objective_before_move:
            self._margin *= tuning.MARGIN_GROWTH
        pair = pairs.with_unit_W(iterate.W, iterate.Ht)
        move = separation(*pair)
        if not move and _are_crowded(pair[0], min(loss.matrix.shape)):
            move = Candidates(loss.target(*pair), *pair).profitable_exchange(self._margin)
        self._objective_before_move = iterate.objective if move else math.inf
        self._wait = tuning.EXCHANGE_WAIT if move else 2 * self._wait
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
        has_room = not within(best.objective, self._problem.least_error, tuning.ROOM)
        if may_try and has_room and self._steps < tuning.SEARCH_STEPS:
            M = loss.target(*pair)
            candidates = Candidates(M, *pair)
            if has_gained:
                move = separation(*pair) or candidates.profitable_exchange(self._margin)
            # Where one component makes this much difference, so may another local minimum.
            is_rugged = candidates.gains.max() > tuning.RUGGED_GAIN * best.objective**2 * M.energy
            if not move and self._random_trials and is_rugged:
                move = candidates.random_exchange(self._problem.rng)
        self._is_over = move is None
        if best is iterate:
            return move
        # The solver is at another minimum, so every component changes.
        return Move(np.ones(self._problem.rank, bool), *(move[1:] if move else pair))


def _are_crowded(W: Array, shorter_side: int) -> bool:
    """Whether unit-length components are apt to block each other: they are many, or local."""
    m, k = W.shape
    covered_rows = float(W.sum() / k) ** 2
    is_local = covered_rows < m * min(tuning.LOCAL_SHARE, tuning.LOCAL_OVERLAP / k)
    return bool(is_local or k > tuning.HIGH_RANK_SHARE * shorter_side)

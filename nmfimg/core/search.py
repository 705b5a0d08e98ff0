"""When to make the moves of `exchange.py`: a search for a better local minimum.

On the way down, profitable exchanges are tried now and then. Once the run is at rest, each move is
a trial: the solver descends from it, and the better of the two minima is kept.
"""

import math
from dataclasses import replace

import numpy as np

from nmfimg import defaults
from nmfimg.arrays import Array
from nmfimg.core import pairs, tuning
from nmfimg.core.exchange import Candidates, Move
from nmfimg.core.loss import Loss
from nmfimg.core.problem import Problem
from nmfimg.core.result import Iterate
from nmfimg.core.stopping import State, within


class Search:
    def __init__(self, problem: Problem, random_trials: int) -> None:
        """The search gives up after this many random exchanges in a row have gained nothing."""
        self._problem, self._random_trials = problem, random_trials
        self._on_the_way = _OnTheWay()
        self._steps = self._failures = 0
        self._best: Iterate | None = None
        self._is_over = False

    def move(self, loss: Loss, iterate: Iterate, state: State, *, is_at_rest: bool) -> Move | None:
        """Where the solver should go on from, if not from this iterate."""
        if self._is_over:
            return None
        self._steps += 1
        best = self._best
        is_behind = best is not None and iterate.objective > best.objective
        has_lost = is_behind and len(state.objectives) >= tuning.TRIAL_STEPS
        if not (is_at_rest or has_lost):
            return None if best else self._on_the_way.move(loss, iterate)

        has_gained = not best or not within(best.objective, iterate.objective, defaults.TOL)
        self._failures = 0 if has_gained else self._failures + 1
        self._best = best = best if best and is_behind else iterate
        move = self._trial(loss, best)
        self._is_over = move is None
        is_as_good = within(iterate.objective, best.objective, tuning.NOTICEABLE)
        if not is_behind or (is_as_good and self._is_over):
            return move
        # The solver is at another minimum than the best, so every component changes.
        W, Ht = (move.W, move.Ht) if move else (best.W, best.Ht)
        return Move(np.ones(self._problem.rank, bool), W, Ht)

    def _trial(self, loss: Loss, best: Iterate) -> Move | None:
        """The next exchange to try on the best minimum."""
        if self._steps >= tuning.SEARCH_STEPS or self._failures >= max(self._random_trials, 1):
            return None
        if (room := self._room(loss, best)) <= tuning.ROOM:
            return None
        W, Ht = pairs.with_unit_W(best.W, best.Ht)
        candidates = Candidates(loss, W, Ht)
        if not self._failures and (move := candidates.profitable_exchange(margin=1.0)):
            return move
        # Where one component makes much difference, so may another local minimum.
        share = candidates.gains.max() / best.objective**2
        needed = tuning.RUGGED_LOCAL if _are_local(W) else tuning.RUGGED
        if self._random_trials and share * min(room / tuning.AMPLE_ROOM, 1) > needed:
            return candidates.random_exchange(self._problem.rng)
        return None

    def _room(self, loss: Loss, best: Iterate) -> float:
        """The most dB that any move could gain."""
        error, problem = best.objective, self._problem
        if not loss.has_fixed_matrix:
            problem = replace(problem, matrix=loss.next_matrix(best.W, best.Ht))
            error = problem.matrix.error(best.W, best.Ht)
        least = tuning.ROUNDING * loss.matrix.eps
        if error > least:
            least = max(least, problem.svd_error())
        return 20 * math.log10(max(error / least, 1))


class _OnTheWay:
    """Tries again soon after an exchange that paid, and else ever more rarely."""

    def __init__(self) -> None:
        self._wait = self._countdown = tuning.EXCHANGE_WAIT
        self._margin = tuning.EXCHANGE_MARGIN
        self._objective_before = math.inf

    def move(self, loss: Loss, iterate: Iterate) -> Move | None:
        self._countdown -= 1
        if self._countdown > 0:
            return None
        has_paid = not within(self._objective_before, iterate.objective, tuning.NOTICEABLE)
        self._margin = self._margin if has_paid else 1.0
        (W, Ht), move = pairs.with_unit_W(iterate.W, iterate.Ht), None
        if _are_local(W):
            move = Candidates(loss, W, Ht).profitable_exchange(self._margin)
        self._objective_before = iterate.objective if move else math.inf
        self._countdown = self._wait = self._wait + 1 if move and has_paid else 2 * self._wait
        return move


def _are_local(W: Array) -> bool:
    """Whether a typical unit-length component covers fewer rows than a photograph's would."""
    m, k = W.shape
    covered_rows = float(W.sum() / k) ** 2
    return bool(covered_rows < m * min(tuning.LOCAL_SHARE, tuning.LOCAL_OVERLAP / k))

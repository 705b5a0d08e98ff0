"""The driver: it takes a solver through the stages, until the stopping rule ends the last."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core.history import History
from nmfimg.core.loss import Loss
from nmfimg.core.result import Iterate, StopReason
from nmfimg.core.search import Search
from nmfimg.core.stages import Stage
from nmfimg.core.stopping import State, is_stationary, stop_reason

_AT_REST = (StopReason.CONVERGED, StopReason.STALLED)


class Solver(Protocol):
    def step(self, loss: Loss) -> Iterate: ...

    def replace(self, components: Array, W: Array, Ht: Array) -> None:
        """Go on from this pair, which differs from the last where `components` is true."""


def solve(
    stages: Sequence[Stage], solver: Solver, search: Search | None, history: History
) -> StopReason:
    """Go on from the start, which is the history's one row so far."""
    at_start = State(history.rows[0], is_called_off=history.is_called_off)
    if reason := stop_reason(at_start, stages[0].limits):
        return reason
    for stage in stages:
        is_finishing = reason is StopReason.CONVERGED
        reason = _iterate(stage, solver, search, history, is_finishing=is_finishing)
        # A cheap stage has a lower `max_iter`, so that the next has steps left.
        if reason not in (*_AT_REST, StopReason.MAX_ITER):
            break
    assert reason
    return reason


def _iterate(
    stage: Stage, solver: Solver, search: Search | None, history: History, *, is_finishing: bool
) -> StopReason:
    objectives: list[float] = []
    while iterate := _finite_step(solver, stage.loss):
        row = history.append(iterate, stage.loss)
        objectives.append(iterate.objective)
        state = State(row, objectives, is_stationary(iterate), is_finishing, history.is_called_off)
        reason = stop_reason(state, stage.limits)
        # A run at rest in a poor local minimum is not over yet.
        may_move = reason is None or reason in _AT_REST
        if search and may_move and (move := search.move(stage.loss, iterate, state, reason)):
            solver.replace(*move)
            objectives = []
        elif reason:
            return reason
    return StopReason.DIVERGED


def _finite_step(solver: Solver, loss: Loss) -> Iterate | None:
    """The next iterate, or None if constants that diverge have made it overflow."""
    try:
        with np.errstate(all="ignore"):
            iterate = solver.step(loss)
    except np.linalg.LinAlgError:
        return None
    return iterate if math.isfinite(iterate.objective + iterate.primal_residual) else None

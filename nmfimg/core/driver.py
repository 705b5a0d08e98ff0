"""The driver: it takes a solver through the stages, until the stopping rule ends the last."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core.history import History
from nmfimg.core.loss import Loss
from nmfimg.core.result import HistoryRow, Iterate, Pair, StopReason
from nmfimg.core.search import Search
from nmfimg.core.stages import Stage
from nmfimg.core.stopping import stop_reason

Callback = Callable[[HistoryRow], object]

_AT_REST = (StopReason.CONVERGED, StopReason.STALLED)


class Solver(Protocol):
    def step(self, loss: Loss) -> Iterate: ...

    def replace(self, components: Array, W: Array, Ht: Array) -> None:
        """Go on from this pair, which differs from the last where `components` is true."""


def solve(
    stages: Sequence[Stage],
    start: Pair,
    solver: Solver,
    search: Search | None,
    history: History,
    callback: Callback | None,
) -> StopReason:
    def logged(
        iterate: Iterate, stage: Stage, objectives: list[float], *, is_finishing: bool = False
    ) -> StopReason | None:
        row = history.append(iterate, stage.loss)
        # Only a boolean counts: a callback that writes a file may well return a number.
        answer = callback and callback(row)
        is_called_off = isinstance(answer, bool | np.bool_) and bool(answer)
        return stop_reason(row, iterate, objectives, stage.limits, is_finishing, is_called_off)

    def run(stage: Stage, *, is_finishing: bool) -> StopReason:
        objectives: list[float] = []
        while iterate := _finite_step(solver, stage.loss):
            objectives.append(iterate.objective)
            reason = logged(iterate, stage, objectives, is_finishing=is_finishing)
            # A run at rest in a poor local minimum is not over yet.
            may_move = reason is None or reason in _AT_REST
            if (
                search
                and may_move
                and (move := search.move(stage.loss, iterate, objectives, is_ending=bool(reason)))
            ):
                solver.replace(*move)
                objectives = []
                continue
            if reason:
                return reason
        return StopReason.DIVERGED

    if reason := logged(Iterate(*start, stages[0].loss.objective(*start)), stages[0], []):
        return reason
    for stage in stages:
        reason = run(stage, is_finishing=reason is StopReason.CONVERGED)
        if reason not in (*_AT_REST, StopReason.MAX_ITER):
            break
    assert reason
    return reason


def accept(exact: Pair, loss: Loss, history: History, callback: Callback | None) -> StopReason:
    """Log a pair that needs no solver."""
    row = history.append(Iterate(*exact, loss.objective(*exact)), loss)
    if callback:
        callback(row)
    return StopReason.EXACT


def _finite_step(solver: Solver, loss: Loss) -> Iterate | None:
    """The next iterate, or None if constants that diverge have made it overflow."""
    try:
        with np.errstate(all="ignore"):
            iterate = solver.step(loss)
    except np.linalg.LinAlgError:
        return None
    return iterate if math.isfinite(iterate.objective + iterate.primal_residual) else None

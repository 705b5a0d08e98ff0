"""The driver: it takes a solver through the stages, until the stopping rule ends the last."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import cast

import numpy as np

from nmfimg import defaults
from nmfimg.core import tuning
from nmfimg.core.history import History
from nmfimg.core.result import Iterate, StopReason
from nmfimg.core.solver import Solver, StagedSolver
from nmfimg.core.stages import Stage
from nmfimg.core.stopping import State, has_converged, is_stationary, stop_reason, within

_AT_REST = (StopReason.CONVERGED, StopReason.STALLED)
# A cheap stage has a lower `max_iter`, so that the next has steps left.
_LEAVES_A_SKETCH = (*_AT_REST, StopReason.MAX_ITER)
# Without one step on M, the picture would be blocky.
_LEAVES_A_LEVEL = (*_LEAVES_A_SKETCH, StopReason.TARGET, StopReason.MAX_TIME)


def solve(stages: Sequence[Stage], solver: Solver, history: History) -> StopReason:
    """Go on from the start, which is the history's one row so far."""
    at_start = State(history.rows[0], is_called_off=history.is_called_off)
    reason = stop_reason(at_start, stages[0].limits)
    if reason and not (stages[0].is_coarse and reason in _LEAVES_A_LEVEL):
        return reason
    reason, objective = _iterate(stages[0], solver, history, converged_at=None)
    for done, stage in pairwise(stages):
        if reason not in (_LEAVES_A_LEVEL if done.is_coarse else _LEAVES_A_SKETCH):
            break
        cast(StagedSolver, solver).move_on(done.loss.full_size)
        converged_at = objective if reason is StopReason.CONVERGED else None
        reason, objective = _iterate(stage, solver, history, converged_at)
    return reason


def _iterate(
    stage: Stage, solver: Solver, history: History, converged_at: float | None
) -> tuple[StopReason, float]:
    """Why the stage ended, and at what objective. `converged_at` is that of the stage before."""
    objectives: list[float] = []
    usual_limits = stage.limits._replace(tol=defaults.TOL, window=tuning.WINDOW)
    for iterate in _finite_steps(solver, stage):
        row = history.append(iterate, stage.loss)
        objectives.append(iterate.objective)
        # A stand-in whose error was mostly its own has proved nothing by converging.
        if converged_at and not within(converged_at, iterate.objective, tuning.FINISHING_GAIN):
            converged_at = None
        state = State(row, objectives, is_stationary(iterate), converged_at, history.is_called_off)
        reason = stop_reason(state, stage.limits)
        # A run at rest in a poor local minimum is not over yet.
        search = stage.search if converged_at is None and reason in (None, *_AT_REST) else None
        # A run with a lower `tol` makes the same moves, so it can only end better.
        is_at_rest = bool(reason) or has_converged(state, usual_limits)
        if search and (move := search.move(stage.loss, iterate, state, is_at_rest=is_at_rest)):
            solver.replace(*move)
            objectives = []
        elif reason:
            return reason, iterate.objective
    return StopReason.DIVERGED, math.inf


def _finite_steps(solver: Solver, stage: Stage) -> Iterator[Iterate]:
    """They end only if constants that diverge make the numbers overflow."""
    if stage.first:
        yield stage.first
    while True:
        try:
            with np.errstate(all="ignore"):
                iterate = solver.step(stage.loss)
        except np.linalg.LinAlgError:
            return
        if not math.isfinite(iterate.objective + iterate.primal_residual):
            return
        yield iterate

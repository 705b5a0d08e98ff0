"""The stages of a run, from cheap to exact."""

from typing import NamedTuple

from nmfimg import defaults
from nmfimg.core import tuning
from nmfimg.core.loss import Loss
from nmfimg.core.method import Method
from nmfimg.core.problem import Problem
from nmfimg.core.result import Iterate, Pair
from nmfimg.core.search import Search
from nmfimg.core.solver import Solver
from nmfimg.core.stopping import Limits


class Stage(NamedTuple):
    loss: Loss
    limits: Limits
    search: Search | None
    is_coarse: bool = False
    first: Iterate | None = None
    """Its first step, if the solver has taken that already."""


def own_stage(problem: Problem, method: Method, limits: Limits) -> Stage:
    """That on the problem's own matrix."""
    quarter_gain = min(max(problem.rank / tuning.SMOOTH_RANK, 1), tuning.MOST_QUARTER_GAIN)
    exact_error = tuning.EXACT * problem.matrix.eps if limits.tol and not method.sparsity else 0.0
    limits = limits._replace(quarter_gain=quarter_gain, exact_error=exact_error)
    return Stage(problem.loss, limits, method.search(problem))


def stages(
    problem: Problem, level: Problem, start: Pair, method: Method, limits: Limits
) -> tuple[list[Stage], Solver]:
    """The stages, and a solver for them. `level` is the problem that the start was made for."""
    last = own_stage(problem, method, limits)
    limits = last.limits
    steps, is_coarse = limits.max_iter - tuning.FINISHING_STEPS, level is not problem
    cheap, solver, first = level.loss, method.solver(start, level), None
    if level.iterates_on_sketch and steps > 0:
        first = solver.step(on_sketch := cheap.on(level.sketch))
        if _is_faithful(first, level):
            cheap = on_sketch
        else:
            solver, first = method.solver(start, level), None
    if not (first or is_coarse):
        return [last], solver
    # A stand-in has no more than the default tolerance to give.
    tol = max(limits.tol, defaults.TOL) * (tuning.LEVEL_TOL if is_coarse else tuning.SKETCH_TOL)
    cheap_limits = limits._replace(max_iter=steps, tol=tol, window=tuning.CHEAP_WINDOW)
    first_gain = (
        tuning.GAIN_AFTER_LEVEL * (1 - level.risk) if is_coarse else tuning.GAIN_AFTER_SKETCH
    )
    return [
        Stage(cheap, cheap_limits, method.search(level), is_coarse, first),
        last._replace(limits=limits._replace(first_gain=first_gain)),
    ], solver


def _is_faithful(trial: Iterate, problem: Problem) -> bool:
    """Whether the sketch got the error of its first step right. On sparse images it does not."""
    true = problem.matrix.error(trial.W, trial.Ht)
    return abs(trial.objective - true) <= tuning.SKETCH_DRIFT * true

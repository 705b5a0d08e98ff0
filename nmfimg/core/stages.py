"""The stages of a run, from cheap to exact."""

from typing import NamedTuple

from nmfimg import defaults
from nmfimg.core import tuning
from nmfimg.core.adm import Adm
from nmfimg.core.loss import Loss
from nmfimg.core.problem import Problem
from nmfimg.core.result import Pair
from nmfimg.core.stopping import Limits


class Stage(NamedTuple):
    loss: Loss
    limits: Limits


def stages(problem: Problem, start: Pair, limits: Limits) -> list[Stage]:
    if limits.tol:
        limits = limits._replace(exact_error=tuning.EXACT * problem.matrix.eps)
    on_matrix = Stage(problem.loss, limits)
    steps = limits.max_iter - tuning.FINISHING_STEPS
    if not (problem.iterates_on_sketch and steps > 0 and _is_faithful(problem, start)):
        return [on_matrix]
    # A sketch has no more than the default tolerance to give.
    sketch_limits = limits._replace(max_iter=steps, tol=max(limits.tol, defaults.TOL))
    return [Stage(problem.loss.on(problem.sketch), sketch_limits), on_matrix]


def _is_faithful(problem: Problem, start: Pair) -> bool:
    """Whether the sketch gets the error of a trial step right. On sparse images it does not."""
    trial = Adm(*start).step(Loss(problem.sketch))
    true = problem.matrix.error(trial.W, trial.Ht)
    return abs(trial.objective - true) <= tuning.SKETCH_DRIFT * true

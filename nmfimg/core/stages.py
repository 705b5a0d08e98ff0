"""The stages of a run, from cheap to exact."""

from typing import NamedTuple

from nmfimg import defaults
from nmfimg.core import tuning
from nmfimg.core.adm import Adm
from nmfimg.core.loss import Loss
from nmfimg.core.method import Method
from nmfimg.core.problem import Problem
from nmfimg.core.result import Pair
from nmfimg.core.search import Search
from nmfimg.core.stopping import Limits


class Stage(NamedTuple):
    loss: Loss
    limits: Limits
    search: Search | None
    is_coarse: bool = False


def stages(
    problem: Problem, level: Problem, start: Pair, method: Method, limits: Limits
) -> list[Stage]:
    """`level` is the problem that the start was made for: a coarse one, or `problem` itself."""
    quarter_gain = min(max(problem.rank / tuning.SMOOTH_RANK, 1), tuning.MOST_QUARTER_GAIN)
    limits = limits._replace(quarter_gain=quarter_gain)
    if limits.tol:
        limits = limits._replace(exact_error=tuning.EXACT * problem.matrix.eps)
    steps, is_coarse = limits.max_iter - tuning.FINISHING_STEPS, level is not problem
    cheap = level.loss
    if level.iterates_on_sketch and steps > 0 and _is_faithful(level, start):
        cheap = cheap.on(level.sketch)
    elif not is_coarse:
        return [Stage(problem.loss, limits, method.search(problem))]
    # A stand-in has no more than the default tolerance to give.
    tol = max(limits.tol, defaults.TOL) * (tuning.LEVEL_TOL if is_coarse else tuning.SKETCH_TOL)
    cheap_limits = limits._replace(max_iter=steps, tol=tol, window=tuning.CHEAP_WINDOW)
    first_gain = (
        tuning.GAIN_AFTER_LEVEL * (1 - level.risk) if is_coarse else tuning.GAIN_AFTER_SKETCH
    )
    return [
        Stage(cheap, cheap_limits, method.search(level), is_coarse),
        Stage(problem.loss, limits._replace(first_gain=first_gain), method.search(problem)),
    ]


def _is_faithful(problem: Problem, start: Pair) -> bool:
    """Whether the sketch gets the error of a trial step right. On sparse images it does not."""
    trial = Adm(*start).step(Loss(problem.sketch))
    true = problem.matrix.error(trial.W, trial.Ht)
    return abs(trial.objective - true) <= tuning.SKETCH_DRIFT * true

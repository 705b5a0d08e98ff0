"""The squared error with weights or missing entries: the cheapest loss that can do the job."""

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core.losses import Beginning, Starter, holdout
from nmfimg.core.losses.scaling import ScaledLoss, scaled, unscaled
from nmfimg.core.losses.weighted import Weighted


def begin(
    M: Array, weights: Array | None, known: Array | None, starter: Starter, *, regularize: bool
) -> Beginning:
    choice = (
        holdout.choose(M, weights, known, starter) if regularize and known is not None else None
    )
    problem = scaled(M, weights, known)
    if problem.weights is None:
        return Beginning(ScaledLoss(*problem.of_loss()))
    if choice is None:
        start = problem.warm_start(starter)
        return Beginning(Weighted(problem), start)
    if choice.doubt and known is not None:
        level = np.mean(M, where=known, dtype=float) * problem.down * problem.across.T
        problem.values[~known] += choice.doubt * (level - problem.values)[~known]
    loss = Weighted(problem, choice.anchor)
    loss.set_ridge(choice.ridge)
    return Beginning(loss, loss.in_own_units(*choice.pair), choice.held_out_error)


def begin_as_published(M: Array, known: Array, starter: Starter) -> Beginning:
    """The completion of Xu, Yin, Wen and Zhang, with nothing added."""
    problem = unscaled(M, known)
    return Beginning(Weighted(problem, rho=1.0), problem.warm_start(starter, 0))

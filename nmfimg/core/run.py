"""From checked data to a result: choose the rank, set the loss up, descend, and judge the end."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core import kkt, pairs, rank, sparse_descent, tuning
from nmfimg.core.data import Data
from nmfimg.core.descent import Descent, Outcome
from nmfimg.core.history import Callback, Reporting
from nmfimg.core.loss import KnownEntries, Loss
from nmfimg.core.losses import Beginning, outliers, poisson, robust, squared
from nmfimg.core.losses.scaling import Scaled, scaled
from nmfimg.core.matrix import Matrix
from nmfimg.core.method import Method
from nmfimg.core.problem import pose
from nmfimg.core.result import Iterate, Pair, RankScore, Result, StopReason


class Objective(NamedTuple):
    loss: str
    only_spikes: bool | None
    regularize: bool


def solve(
    data: Data,
    descent: Descent,
    objective: Objective,
    callback: Callback | None,
    measures_kkt: object,
) -> Result:
    method, scores = descent.method, list[RankScore]()
    if not descent.rank:
        descent.rank, scores = _chosen_rank(data, descent, objective) if data.peak else (1, [])
    is_squared = objective.loss == "squared" or not data.peak
    is_plain = is_squared and data.weights is None
    is_imputed = data.holes and not method.is_textbook
    if is_plain and (data.is_complete or data.is_filled or is_imputed):
        problem = pose(data, descent.rank, descent.rng, may_approximate=method.is_accelerated)
        beginning = Beginning(problem.loss)
    else:
        beginning = _beginning(
            data, descent, objective if data.peak else objective._replace(loss="squared")
        )
        problem = descent.problem(beginning.loss, may_approximate=method.is_accelerated)
        problem.peak = data.peak if method.is_textbook else problem.peak

    meter = partial(kkt.residual, problem.loss, problem.peak)
    reporting = Reporting(
        callback,
        meter if measures_kkt and measures_kkt != "end" else None,
        None if is_plain else data.exponent,
        None if is_squared else partial(_plain_error, _plain_loss(data, problem.matrix)),
    )
    if method.sparsity and data.peak:
        reporting = reporting._replace(exponent=data.exponent)
        outcome = sparse_descent.descend(descent, problem, beginning, reporting)
    elif beginning.start:
        outcome = descent.from_beginning(problem, beginning, reporting)
    else:
        outcome = descent.from_start(problem, reporting, may_be_exact=True)

    is_comparable = is_squared and not beginning.start
    result = concluded(
        outcome,
        method,
        problem.loss,
        data.exponent,
        is_comparable=is_comparable,
        rank_scores=scores,
    )
    distance = meter(*outcome.history.best_pair()) if measures_kkt and not result.failed else None
    return replace(
        result,
        held_out_error=beginning.held_out_error,
        outlier_share=beginning.outlier_share,
        kkt_residual=distance,
    )


def concluded(
    outcome: Outcome,
    method: Method,
    loss: Loss,
    exponent: int,
    *,
    is_comparable: bool,
    rank_scores: list[RankScore],
) -> Result:
    history, reason = outcome
    error, total = history.best_scores()
    failed = _has_failed(outcome, error, method, is_comparable=is_comparable)
    reason = StopReason.STALLED if failed and reason is StopReason.CONVERGED else reason
    W, H = pairs.normalised(*loss.in_data_units(*history.best_pair()), exponent)
    return Result(
        W, H, error, reason, history.rows, history.seconds(), failed, total, rank_scores=rank_scores
    )


def _beginning(data: Data, descent: Descent, objective: Objective) -> Beginning:
    M, known, regularize = _values(data, descent), data.present, objective.regularize
    if objective.loss == "poisson":
        M = (
            M.astype(np.float64)
            if data.peak > tuning.POISSON_FLOAT32_PEAK or data.exponent > 0
            else M
        )
        return poisson.begin(M, known, descent, regularize=regularize)
    if objective.loss == "robust":
        return robust.begin(
            M, known, descent, only_spikes=objective.only_spikes, regularize=regularize
        )
    if descent.method.is_textbook and known is not None and data.weights is None:
        return squared.begin_as_published(M, known, descent)
    return squared.begin(M, data.weights, known, descent, regularize=regularize and not data.holes)


def _values(data: Data, descent: Descent) -> Array:
    """On a pedestal, float32 would blur the detail."""
    descent.has_fine_detail = data.has_fine_detail(data.peak * tuning.TYPICAL_SHARE_OF_PEAK)
    return data.values(in_float64=descent.has_fine_detail)


def _chosen_rank(data: Data, descent: Descent, objective: Objective) -> tuple[int, list[RankScore]]:
    M, weights, present = _values(data, descent), data.weights, data.present
    has_foreground = False
    if objective.loss == "poisson":
        of_rows, of_columns = poisson.even_weights(M, present)
        weights = of_rows * of_columns.T
    if objective.loss == "robust":
        low = min(tuning.RANK_OUTLIER_RANK, max(1, min(M.shape) // 2))
        far, _, has_foreground = outliers.find(
            M, present, low, descent.rng, only_spikes=objective.only_spikes
        )
        present = ~far if present is None else present & ~far
    ones = np.ones((1, 1), M.dtype)
    is_plain = weights is None and present is None
    even = Scaled(M, None, ones, ones, 1.0) if is_plain else scaled(M, weights, present)

    def fit(matrix: Matrix, rank: int) -> Pair:
        return descent.trial(rank).fit(matrix, (ones, ones))

    chosen, scores = rank.choose(even, data.known if present is None else present, descent.rng, fit)
    # More components would predict the faint edges of a foreground, and then learn all of it.
    return min(chosen, tuning.HIGHEST_BACKGROUND_RANK) if has_foreground else chosen, scores


def _plain_loss(data: Data, like: Matrix) -> Loss:
    M = data.matrix(in_float64=like.dtype == np.float64)
    return Loss(M) if data.known is None else KnownEntries(M, data.known)


def _plain_error(loss: Loss, W: Array, Ht: Array) -> float:
    estimate = math.inf if isinstance(loss, KnownEntries) else loss.objective(W, Ht)
    return loss.true_error(Iterate(W, Ht, estimate))


def _has_failed(outcome: Outcome, error: float, method: Method, *, is_comparable: bool) -> bool:
    """`is_comparable`: the run should lower its error from that of row 0."""
    history, reason = outcome
    if reason in (StopReason.EXACT, StopReason.TARGET, StopReason.DIVERGED):
        return reason is StopReason.DIVERGED
    if method.sparsity and (reason is StopReason.CONVERGED or not method.is_textbook):
        return error >= 1  # The penalty may well raise the error above the start's.
    return (is_comparable or method.is_textbook) and history.is_no_better_than_start(error)

"""`factorize` for data that come in blocks."""

from dataclasses import dataclass

import numpy as np

from nmfimg import memory
from nmfimg.arrays import Array
from nmfimg.core import pairs, rank, sparse_descent, sparsity, tuning
from nmfimg.core.blockwise import Blockwise, Survey, Units, solver_bytes
from nmfimg.core.descent import Descent
from nmfimg.core.history import Callback, Reporting
from nmfimg.core.loss import Loss
from nmfimg.core.losses import Beginning
from nmfimg.core.losses.scaling import Scaled, ScaledLoss
from nmfimg.core.matrix import Matrix
from nmfimg.core.problem import Problem, sketch_width
from nmfimg.core.result import Pair, RankScore, Result
from nmfimg.core.run import concluded
from nmfimg.core.sweeps import Source
from nmfimg.errors import NotInBlocks


def runs_for(rank: int) -> int:
    """How many means the survey should make. A rank of 0 is yet to be chosen."""
    return sketch_width(rank) if rank else tuning.RANK_RUNS


def spare_bytes(shape: tuple[int, int], rank: int, itemsize: int, budget: float) -> float:
    """What the budget leaves for a block. Raises if that is nothing."""
    needed = solver_bytes(shape, rank or tuning.RANK_RUNS // 8, itemsize)
    if needed > budget:
        raise NotInBlocks(
            f"the factors alone need {memory.as_text(needed)}, more than the "
            f"{memory.as_text(budget)} of memory; {'lower the rank, or ' * bool(rank)}allow more"
        )
    return budget - needed


@dataclass
class Prepared:
    """A matrix in blocks that has been sketched. `factorize` takes it as M."""

    matrix: Blockwise
    rank: int
    rank_scores: list[RankScore]
    peak: float
    has_fine_detail: bool
    weight_unit: float


def prepared(
    source: Source,
    survey: Survey,
    descent: Descent,
    budget: float,
    *,
    by_columns: bool,
    offset: float = 0.0,
    weights: Array | None = None,
) -> Prepared:
    """`weights` are positive, and run along a line. The survey's means are used up."""
    peak = max(survey.highest - offset, offset - survey.lowest)
    unit = 1.0 if weights is None else float(weights.max())
    scales = None if weights is None else np.sqrt(weights / unit).clip(1e-12).astype(source.dtype)
    units = Units(offset, scales, pairs.safe_exponent(peak))
    means, ones, scores = (
        units.convert(survey.means),
        np.ones((1, 1), source.dtype),
        list[RankScore](),
    )
    count = descent.rank
    if not count:

        def fit(matrix: Matrix, rank: int) -> Pair:
            return descent.trial(rank).fit(matrix, (ones, ones))

        count, scores = rank.choose(Scaled(means.T, None, ones, ones, 1.0), None, descent.rng, fit)
        spare_bytes(source.shape, count, source.dtype.itemsize, budget)
    matrix = Blockwise(source, units, means, count, descent.rng, by_columns=by_columns)
    is_fine = survey.highest - survey.lowest < tuning.FINE_DETAIL * peak
    return Prepared(matrix, count, scores, float(np.ldexp(peak, -units.exponent)), is_fine, unit)


def solve(data: Prepared, descent: Descent, callback: Callback | None) -> Result:
    M, (_, scales, exponent) = data.matrix, data.matrix.units
    descent.rank, loss, is_sparse = data.rank, Loss(M), bool(descent.method.sparsity and data.peak)
    if scales is not None:
        loss = ScaledLoss(M, scales[:, None], np.ones((1, 1), M.dtype), data.weight_unit)
    reporting = Reporting(callback, None, exponent if is_sparse or scales is not None else None)

    def posed(matrix: Matrix, loss: Loss) -> Problem:
        return Problem(
            matrix, loss, data.rank, data.peak or 1.0, descent.rng, data.has_fine_detail, False
        )

    problem = posed(M, loss)
    if is_sparse:  # It takes many descents, so only the last refit of H is on M.
        on_sketch = posed(M.sketch, Loss(M.sketch))
        outcome = sparse_descent.descend(descent, on_sketch, Beginning(on_sketch.loss), reporting)
        outcome.history.amend(sparsity.refitted(loss, *outcome.history.best_pair()), loss)
    else:
        level = posed(M.sketch, loss.on(M.sketch))
        level.risk = tuning.BLOCK_SKETCH_RISK
        outcome = descent.from_start(problem, reporting, may_be_exact=False, level=level)
    return concluded(
        outcome,
        descent.method,
        loss,
        exponent,
        is_comparable=bool(data.peak),
        rank_scores=data.rank_scores,
    )

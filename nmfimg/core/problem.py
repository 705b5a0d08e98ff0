"""One matrix and one rank: the float type that they need, and the sketch that is shared."""

import math
from functools import cached_property

import numpy as np

from nmfimg.core import tuning, validate
from nmfimg.core.dense import Data
from nmfimg.core.loss import Completion, Filled, Loss
from nmfimg.core.svd import Sketch, Triplets


def sketch_width(rank: int) -> int:
    """Narrower sketches end a tenth of a dB short or more; wider ones only cost time."""
    return int(tuning.SKETCH_WIDTH_PER_RANK * rank) + tuning.SKETCH_EXTRA_WIDTH


class Problem:
    def __init__(self, loss: Loss, peak: float, rank: int, seed: int, *, may_sketch: bool) -> None:
        self.loss, self.matrix = loss, loss.matrix
        self.peak, self.rank = peak, int(rank)
        self.rng = np.random.default_rng(seed)
        m, n = self.matrix.shape
        is_cheap = sketch_width(self.rank) * (m + n) < tuning.SKETCH_COST_SHARE * m * n
        self.iterates_on_sketch = may_sketch and is_cheap and loss.has_fixed_target

    @cached_property
    def sketch(self) -> Sketch:
        return Sketch(self.matrix, sketch_width(self.rank), self.rng)

    @cached_property
    def svd(self) -> Triplets:
        """The leading `rank` singular triplets."""
        return self.triplets(self.rank)

    def triplets(self, count: int) -> Triplets:
        if self.iterates_on_sketch:
            return self.sketch.triplets(count)
        return Sketch(self.matrix, count + tuning.OVERSAMPLING, self.rng).triplets(count)

    @cached_property
    def least_error(self) -> float:
        """About the SVD's error, which no factors can beat; 0 if that is too small to tell."""
        if not self.loss.has_fixed_target:
            return 0.0
        squared = 1 - float(np.square(self.svd.s, dtype=float).sum()) / self.matrix.energy
        return math.sqrt(squared) if squared > tuning.PRECISE * self.matrix.eps else 0.0


def pose(data: Data, rank: int, seed: int, *, may_sketch: bool) -> Problem:
    """The problem in the data's own float type, or in float64 if float32 would blur its detail."""
    validate.check_count("seed", seed)
    validate.check_rank(rank, data.shape)
    problem = Problem(_loss(data), data.peak, rank, seed, may_sketch=may_sketch)
    M = problem.matrix
    if M.dtype == np.float32 and data.has_fine_detail(math.sqrt(M.energy / math.prod(M.shape))):
        U, s, V = problem.svd
        if M.error(U * s, V) < tuning.FLOAT32_ERROR:
            del problem, M
            loss = _loss(data, in_float64=True)
            return Problem(loss, data.peak, rank, seed, may_sketch=may_sketch)
    return problem


def _loss(data: Data, *, in_float64: bool = False) -> Loss:
    matrix = data.matrix(in_float64=in_float64)
    if data.known is None:
        return Loss(matrix)
    return Filled(matrix, data.known) if data.is_filled else Completion(matrix, data.known)

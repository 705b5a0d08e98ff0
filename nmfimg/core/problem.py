"""One matrix and one rank: the float type that they need, and the sketch that is shared."""

import math
from functools import cached_property

import numpy as np

from nmfimg.core import tuning, validate
from nmfimg.core.data import Data
from nmfimg.core.dense import Dense
from nmfimg.core.loss import Completion, Filled, Loss
from nmfimg.core.svd import Sketch, Triplets


def sketch_width(rank: int) -> int:
    """Narrower sketches end a tenth of a dB short or more; wider ones only cost time."""
    return int(tuning.SKETCH_WIDTH_PER_RANK * rank) + tuning.SKETCH_EXTRA_WIDTH


class Problem:
    def __init__(
        self, data: Data, rank: int, seed: int, *, may_sketch: bool, in_float64: bool = False
    ) -> None:
        self.matrix = matrix = data.matrix(in_float64=in_float64)
        self.loss = _loss(matrix, data)
        self.peak, self.rank = data.peak, int(rank)
        self.rng = np.random.default_rng(seed)
        m, n = matrix.shape
        self.has_fine_detail = data.has_fine_detail(rms=math.sqrt(matrix.energy / (m * n)))
        is_cheap = sketch_width(self.rank) * (m + n) < tuning.SKETCH_COST_SHARE * m * n
        self.iterates_on_sketch = may_sketch and is_cheap and self.loss.has_fixed_matrix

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

    def svd_error(self) -> float:
        """About the truncated SVD's error on the present matrix, which no factors can beat."""
        U, s, V = self.svd if self.loss.has_fixed_matrix else self.triplets(self.rank)
        squared = 1 - float(np.square(s, dtype=float).sum()) / self.matrix.energy
        if squared > tuning.PRECISE * self.matrix.eps:
            return math.sqrt(squared)
        return self.matrix.measured_error(U * s, V)


def pose(data: Data, rank: int, seed: int, *, may_sketch: bool) -> Problem:
    """The problem in the data's own float type, or in float64 if float32 would blur its detail."""
    validate.count("seed", seed)
    validate.check_rank(rank, data.shape)
    problem = Problem(data, rank, seed, may_sketch=may_sketch)
    is_delicate = problem.has_fine_detail and problem.matrix.dtype == np.float32
    if is_delicate and problem.svd_error() < tuning.FLOAT32_ERROR:
        return Problem(data, rank, seed, may_sketch=may_sketch, in_float64=True)
    return problem


def _loss(matrix: Dense, data: Data) -> Loss:
    if data.known is None:
        return Loss(matrix)
    return Filled(matrix, data.known) if data.is_filled else Completion(matrix, data.known)

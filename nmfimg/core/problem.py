"""One matrix and one rank: the float type that they need, and the sketch that is shared."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nmfimg.core import tuning
from nmfimg.core.coarse import Coarse
from nmfimg.core.data import Data
from nmfimg.core.dense import Dense
from nmfimg.core.loss import Filled, Loss
from nmfimg.core.losses.holes import Imputed
from nmfimg.core.matrix import Matrix
from nmfimg.core.svd import Decomposed, Sketch, Triplets


def sketch_width(rank: int) -> int:
    """Narrower sketches end a tenth of a dB short or more; wider ones only cost time."""
    return int(tuning.SKETCH_WIDTH_PER_RANK * rank) + tuning.SKETCH_EXTRA_WIDTH


@dataclass
class Problem:
    matrix: Matrix
    loss: Loss
    rank: int
    peak: float
    rng: np.random.Generator
    has_fine_detail: bool
    may_approximate: bool
    """The first steps may be taken on a cheaper matrix."""
    risk: float = 0.0
    """Of a coarse level: the strongest pattern that it hides, as a share of what is allowed."""

    def on(self, coarse: Coarse) -> "Problem":
        """The same problem on a coarse level."""
        peak = self.peak * math.sqrt(coarse.down.length * coarse.across.length)
        return replace(self, matrix=coarse, loss=self.loss.on(coarse), peak=peak)

    @property
    def iterates_on_sketch(self) -> bool:
        m, n = self.matrix.shape
        saving = tuning.SKETCH_COST_SHARE * m * n - sketch_width(self.rank) * (m + n)
        return self.may_approximate and self.rank * saving > tuning.SKETCH_OVERHEAD

    @cached_property
    def sketch(self) -> Sketch:
        return Sketch(self.matrix, sketch_width(self.rank), self.rng)

    @cached_property
    def svd(self) -> Triplets:
        """The leading `rank` singular triplets."""
        return self.triplets(self.rank)

    def triplets(self, count: int) -> Triplets:
        if isinstance(self.matrix, Decomposed):
            return self.matrix.triplets(count)
        if self.iterates_on_sketch:
            return self.sketch.triplets(count)
        return Sketch(self.matrix, count + tuning.OVERSAMPLING, self.rng).triplets(count)

    def svd_error(self) -> float:
        """About the truncated SVD's error, which no factors can beat."""
        U, s, V = self.svd
        squared = 1 - float(np.square(s, dtype=float).sum()) / self.matrix.energy
        if squared > tuning.PRECISE * self.matrix.eps:
            return math.sqrt(squared)
        return self.matrix.measured_error(U * s, V)


def pose(data: Data, rank: int, rng: np.random.Generator, *, may_approximate: bool) -> Problem:
    """The squared error, if few entries or none are missing.

    It is in the data's own float type, or in float64 if float32 would blur its detail.
    """

    def of(matrix: Matrix) -> Problem:
        loss, rms = _loss(matrix, data), math.sqrt(matrix.energy / math.prod(matrix.shape))
        is_fine = data.has_fine_detail(rms)
        return Problem(
            matrix, loss, rank, data.peak, rng, is_fine, may_approximate and matrix.is_dense
        )

    problem = of(data.matrix())
    is_delicate = problem.has_fine_detail and problem.matrix.dtype == np.float32
    if is_delicate and problem.svd_error() < tuning.FLOAT32_ERROR:
        if data.holes:
            data.values()[data.holes] = 0  # They may hold the first problem's guesses.
        return of(data.matrix(in_float64=True))
    return problem


def _loss(matrix: Matrix, data: Data) -> Loss:
    if data.holes and isinstance(matrix, Dense):
        return Imputed(matrix, data.holes)
    return Filled(matrix, data.known) if data.is_filled and data.known is not None else Loss(matrix)

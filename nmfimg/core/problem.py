"""One matrix and one rank, with the sketch that the start and the solver share."""

from functools import cached_property

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core.matrix import Matrix
from nmfimg.core.missing import Completed
from nmfimg.core.svd import OVERSAMPLING, Sketch, sketch


def sketch_width(rank: int) -> int:
    """Narrower sketches end a tenth of a dB short or more; wider ones only cost time."""
    return 7 * rank // 4 + 16


class Problem:
    def __init__(self, matrix: Matrix, rank: int, seed: int, *, may_sketch: bool) -> None:
        self.matrix = matrix
        self.rank = rank
        self.rng = np.random.default_rng(seed)
        m, n = matrix.values.shape
        self._width = sketch_width(rank)
        self.cost_share: float = self._width * (m + n) / (m * n)
        """What a product with the sketch costs, as a share of one with M."""
        # The wider sketch costs more to build, so it has to save nearly half of each product.
        self._wants_sketch = (
            may_sketch and self.cost_share < 0.55 and not isinstance(matrix, Completed)
        )

    def triplets(self, count: int) -> tuple[Array, Array, Array]:
        """U, s and V of the leading singular triplets."""
        source = (
            self._sketch
            if self._wants_sketch
            else sketch(self.matrix, count + OVERSAMPLING, self.rng)
        )
        return source.triplets(count)

    def stand_in(self) -> Sketch | None:
        """A sketch for the solver to iterate on, if one is cheaper than M."""
        return self._sketch if self._wants_sketch else None

    @cached_property
    def _sketch(self) -> Sketch:
        return sketch(self.matrix, self._width, self.rng)

"""M averaged over blocks: a smaller matrix whose errors are M's own.

Gillis and Glineur, "A multilevel approach for nonnegative matrix factorization", 2012. Let R sum
each run of rows and divide by the root of its length, and let C do so for columns. Their rows are
orthonormal, so PM = Rᵀ(RMCᵀ)C, which is M with each block set to its mean, is a projection, and

    ‖M − (RᵀW)(HC)‖² = ‖M − PM‖² + ‖RMCᵀ − WH‖²

The first term is a constant: the detail that averaging loses. The second is a small problem.
"""

import numpy as np

from nmfimg.arrays import Array, row_blocks
from nmfimg.core.dense import Dense
from nmfimg.core.matrix import Matrix
from nmfimg.core.result import Pair


class Runs:
    """One axis cut into runs of equal length, but for a shorter last one."""

    def __init__(self, side: int, length: int, dtype: np.dtype) -> None:
        self.length, self.count = length, -(-side // length)
        self._side = side
        self._weights = np.full(length, length**-0.5, dtype)
        self._last_gain = (length / (side % length or length)) ** 0.5

    def averaged(self, A: Array) -> Array:
        """RA. A may be some of the axis, if it begins where a run does."""
        if self.length == 1:
            return A
        whole, rest = divmod(len(A), self.length)
        means = np.empty((whole + bool(rest), A.shape[1]), A.dtype)
        runs = A[: len(A) - rest].reshape(whole, self.length, A.shape[1])
        np.matmul(self._weights, runs, out=means[:whole])
        if rest:
            means[-1] = self._last_gain * self._weights[:rest] @ A[-rest:]
        return means

    def repeated(self, A: Array) -> Array:
        """RᵀA."""
        scaled: Array = A * self._weights[0]
        scaled[-1] *= self._last_gain
        return scaled.repeat(self.length, axis=0)[: self._side]


class Coarse(Dense):
    """RMCᵀ. It keeps M's energy, so its errors include the lost detail."""

    def __init__(self, M: Matrix, block: tuple[int, int]) -> None:
        self._original = M
        self.down, self.across = down, across = tuple(
            Runs(side, length, M.dtype) for side, length in zip(M.shape, block, strict=True)
        )
        values = np.empty((down.count, across.count), M.dtype)
        for rows in row_blocks((down.count, M.shape[1]), 1 << 17):
            band = M.rows(slice(rows.start * down.length, rows.stop * down.length))
            values[rows] = across.averaged(down.averaged(band).T).T
        energies = np.add.reduceat(M.row_energies, np.arange(0, M.shape[0], down.length))
        super().__init__(values, energies, has_negatives=M.has_negatives)

    def full_size(self, W: Array, Ht: Array) -> Pair:
        return self.down.repeated(W), self.across.repeated(Ht)

    def measured_error(self, W: Array, Ht: Array) -> float:
        return self._original.measured_error(*self.full_size(W, Ht))

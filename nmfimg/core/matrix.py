"""What a solver sees of M: products with it, and the error of a pair of factors."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from nmfimg.arrays import Array, row_blocks
from nmfimg.core.linalg import sum_of_products


class Operator(ABC):
    energy: float
    """‖M‖²."""
    row_energies: Array

    @abstractmethod
    def rows(self, indices: Array) -> Array: ...

    @abstractmethod
    def times(self, Ht: Array) -> Array:
        """MHᵀ, m×k."""

    @abstractmethod
    def transposed_times(self, W: Array) -> Array:
        """MᵀW, n×k."""

    def error(
        self, W: Array, Ht: Array, MtW: Array | None = None, WtW: Array | None = None
    ) -> float:
        """‖M − WH‖/‖M‖, expanded so that a solver that has MᵀW and WᵀW needs no pass over M."""
        MtW = self.transposed_times(W) if MtW is None else MtW
        WtW = W.T @ W if WtW is None else WtW
        squared = self.energy - 2 * sum_of_products(MtW, Ht) + sum_of_products(WtW, Ht.T @ Ht)
        return math.sqrt(max(squared, 0.0) / self.energy)

    def impute(self, W: Array, Ht: Array) -> None:  # noqa: B027
        """Take the missing entries from WH, if there are any to complete."""


class Matrix(Operator):
    """A nonnegative matrix in memory, stored by rows or by columns."""

    def __init__(self, values: Array, peak: float) -> None:
        self.values = values
        self.peak = peak
        self.row_energies = (
            np.vecdot(values, values)
            if values.flags.c_contiguous
            else np.einsum("ij,ij->i", values, values)
        )
        self.energy = float(self.row_energies.sum(dtype=np.float64))
        # The expanded error subtracts numbers near ‖M‖², so below this it is mostly rounding.
        self.cancellation = 20 * math.sqrt(np.finfo(values.dtype).eps)

    def fitted(self) -> "Matrix":
        """What the solver minimises the error to. `missing.Filled` scores by another."""
        return self

    def rows(self, indices: Array) -> Array:
        rows: Array = self.values[indices]
        return rows

    def times(self, Ht: Array) -> Array:
        product: Array = self.values @ Ht
        return product

    def transposed_times(self, W: Array) -> Array:
        product: Array = self.values.T @ W
        return product

    def error(
        self, W: Array, Ht: Array, MtW: Array | None = None, WtW: Array | None = None
    ) -> float:
        error = super().error(W, Ht, MtW, WtW)
        return self.measured_error(W, Ht) if error < self.cancellation else error

    def measured_error(self, W: Array, Ht: Array) -> float:
        """‖M − WH‖/‖M‖ from the residual itself."""
        squared = sum(sum_of_products(block, block) for _, block in self.residuals(W, Ht))
        return math.sqrt(squared / self.energy) if self.energy else 0.0

    def residuals(self, W: Array, Ht: Array) -> Iterator[tuple[slice, Array]]:
        """WH − M, some rows at a time, in one reused buffer."""
        buffer = None
        for rows in row_blocks(self.values.shape):
            block = self.values[rows]
            buffer = np.empty_like(block) if buffer is None else buffer[: len(block)]
            np.matmul(W[rows], Ht.T, out=buffer)
            buffer -= block
            yield rows, buffer

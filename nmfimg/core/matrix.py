"""What the rest of the core sees of M: products with it, and the error of a pair of factors."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nmfimg.arrays import Array, row_blocks
from nmfimg.core import tuning
from nmfimg.core.linalg import gram64, sum_of_products
from nmfimg.core.result import Pair


class Products(NamedTuple):
    """What an update of H is made from. With these, an error costs no pass over M."""

    MtW: Array
    WtW: Array


class Matrix(ABC):
    has_negatives = False
    is_dense = is_in_memory = True
    is_approximate = False
    """Errors taken against it are only estimates of M's."""

    def __init__(self, shape: tuple[int, int], row_energies: Array) -> None:
        """`row_energies` are the squared lengths of the rows, in M's float type."""
        self.shape, self.dtype = shape, row_energies.dtype
        self.eps = float(np.finfo(self.dtype).eps)
        self.row_energies = row_energies
        self.energy = float(row_energies.sum(dtype=np.float64))
        """‖M‖²."""

    @abstractmethod
    def times(self, Ht: Array) -> Array:
        """MHᵀ, m×k."""

    @abstractmethod
    def transposed_times(self, W: Array) -> Array:
        """MᵀW, n×k."""

    @abstractmethod
    def rows(self, which: slice | Array) -> Array:
        """Some rows of M, which the caller must not change."""

    def full_size(self, W: Array, Ht: Array) -> Pair:
        """Factors of this matrix as factors of M."""
        return W, Ht

    def exact_factors(self, rank: int) -> Pair | None:
        """If they are there for the taking."""
        return None

    def row_sums(self) -> Array:
        """As a column."""
        return self.times(np.ones((self.shape[1], 1), self.dtype))

    def mean(self) -> float:
        """With any entry below zero taken as zero, since it sets the size of a start."""
        return float(self.row_sums().sum(dtype=np.float64)) / math.prod(self.shape)

    def gram(self) -> Array:
        """MᵀM or MMᵀ, whichever is smaller, in float64."""
        values = self.rows(slice(None))
        return gram64(values if self.shape[0] > self.shape[1] else values.T)

    def products(self, W: Array) -> Products:
        return Products(self.transposed_times(W), W.T @ W)

    def error(self, W: Array, Ht: Array, products: Products | None = None) -> float:
        """‖M − WH‖/‖M‖, to about 0.01 dB."""
        MtW, WtW = products or self.products(W)
        squared = self.energy - 2 * sum_of_products(MtW, Ht) + sum_of_products(WtW, Ht.T @ Ht)
        # These terms are all near ‖M‖², so a small difference between them is mostly rounding.
        if squared < tuning.CANCELLATION * self.eps * self.energy:
            return self.measured_error(W, Ht)
        return math.sqrt(squared / (self.energy or 1.0))

    def measured_error(self, W: Array, Ht: Array) -> float:
        """‖M − WH‖/‖M‖ from the residual itself."""
        squared = sum(sum_of_products(block, block) for _, block in self.residuals(W, Ht))
        return math.sqrt(squared / (self.energy or 1.0))

    def residuals(self, W: Array, Ht: Array) -> Iterator[tuple[slice, Array]]:
        """WH − M, some rows at a time, in one reused buffer."""
        buffer = None
        for rows in row_blocks(self.shape):
            block = self.rows(rows)
            buffer = np.empty_like(block) if buffer is None else buffer[: len(block)]
            np.matmul(W[rows], Ht.T, out=buffer)
            buffer -= block
            yield rows, buffer

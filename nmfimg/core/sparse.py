"""A SciPy sparse matrix. Only a few of its rows are ever dense."""

import math
from typing import Any

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core.linalg import gram64
from nmfimg.core.matrix import Matrix


class Sparse(Matrix):
    is_dense = False

    def __init__(self, values: Any, *, has_negatives: bool = False) -> None:
        """`values` is a CSR array."""
        super().__init__(values.shape, values.multiply(values).sum(axis=1))
        self._values, self._transposed, self.has_negatives = values, values.T, has_negatives

    def times(self, Ht: Array) -> Array:
        return np.asarray(self._values @ Ht)

    def transposed_times(self, W: Array) -> Array:
        return np.asarray(self._transposed @ W)

    def rows(self, which: slice | Array) -> Array:
        return np.asarray(self._values[which].toarray())

    def mean(self) -> float:
        return float(self._values.data.clip(0).sum(dtype=np.float64)) / math.prod(self.shape)

    def gram(self) -> Array:
        values = self._values.astype(np.float64)
        tall = values if self.shape[0] > self.shape[1] else values.T
        return np.asarray((tall.T @ tall).toarray())

    def measured_error(self, W: Array, Ht: Array) -> float:
        """From products in float64: the residual itself would be dense."""
        values = self._values.astype(np.float64)
        energy, overlap = values.data @ values.data, np.vdot(values @ Ht, W)
        squared = energy - 2 * overlap + np.vdot(gram64(W), gram64(Ht))
        return math.sqrt(max(squared, 0) / (energy or 1.0))

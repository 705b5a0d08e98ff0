"""Matrices with missing entries, whose errors count the known entries only."""

import math
from collections.abc import Iterator

import numpy as np

from nmfimg.arrays import Array, row_blocks
from nmfimg.core.linalg import sum_of_products
from nmfimg.core.matrix import Matrix

# 0.12 dB. The error on the known entries moves by between a third of that and half as much again.
_FOLLOWS_WITHIN = 0.014


class Filled(Matrix):
    """The caller has estimated the missing entries. They are fitted, but not scored."""

    def __init__(self, values: Array, peak: float, known: Array) -> None:
        super().__init__(values, peak)
        self.known = known
        blocks = (values[rows] * known[rows] for rows in row_blocks(values.shape))
        self.energy = sum(sum_of_products(block, block) for block in blocks)
        self._fit_error, self._known_error = 0.0, 0.0

    def fitted(self) -> Matrix:
        return Matrix(self.values, self.peak)

    def score(self, W: Array, Ht: Array, fit_error: float) -> tuple[float, bool]:
        """The error on the known entries, and whether it is an estimate.

        Measuring it costs more than an iteration, so between measurements it is taken to follow
        the error of the fit.
        """
        if abs(fit_error - self._fit_error) < _FOLLOWS_WITHIN * self._fit_error:
            return self._known_error * fit_error / self._fit_error, True
        self._fit_error, self._known_error = fit_error, self.measured_error(W, Ht)
        return self._known_error, False

    def error(
        self, W: Array, Ht: Array, MtW: Array | None = None, WtW: Array | None = None
    ) -> float:
        return self.measured_error(W, Ht)

    def residuals(self, W: Array, Ht: Array) -> Iterator[tuple[slice, Array]]:
        for rows, block in super().residuals(W, Ht):
            block *= self.known[rows]
            yield rows, block


class Completed(Filled):
    """Z of Xu, Yin, Wen and Zhang: M where it is known, and the current product elsewhere."""

    def __init__(self, values: Array, peak: float, known: Array) -> None:
        """`values` is 0 where it is not known, and is overwritten there."""
        super().__init__(values, peak, known)
        self.impute(*_rank_one_guess(values, known))

    def fitted(self) -> Matrix:
        return self

    def impute(self, W: Array, Ht: Array) -> None:
        for rows, block in Matrix.residuals(self, W, Ht):
            block *= ~self.known[rows]
            self.values[rows] += block


def _rank_one_guess(values: Array, known: Array) -> tuple[Array, Array]:
    """Row mean × column mean / mean. One made-up average entry each covers lines with none."""
    mean = float(values.sum(dtype=np.float64)) / np.count_nonzero(known)
    scale = math.sqrt(mean) or 1.0

    def means(axis: int) -> Array:
        lines: Array = (values.sum(axis, dtype=np.float64) + mean) / (known.sum(axis) + 1)
        return (lines / scale).astype(values.dtype)[:, None]

    return means(axis=1), means(axis=0)

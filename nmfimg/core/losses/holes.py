"""Missing entries that the solver can treat as data: each is set to the product before a step.

The run begins on a level and a sketch of the guessed matrix, as if nothing were missing.
"""

import math

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core import entries, tuning
from nmfimg.core.dense import Dense
from nmfimg.core.entries import Entries
from nmfimg.core.linalg import positive_part, sum_of_products
from nmfimg.core.loss import Loss
from nmfimg.core.matrix import Matrix, Products
from nmfimg.core.result import Iterate


class Imputed(Loss):
    def __init__(self, matrix: Dense, holes: Entries) -> None:
        """The matrix must be 0 at the holes. It is overwritten there."""
        super().__init__(matrix)
        self._completed, self._holes = matrix, holes
        self._guesses = _rank_one_guesses(matrix, holes)
        matrix.change(holes, self._guesses)
        filled = float(np.square(self._guesses, dtype=float).sum())
        self._known_energy = max(matrix.energy - filled, 0.0) or 1.0

    def next_matrix(self, W: Array, Ht: Array) -> Matrix:
        if not self.is_on_stand_in:
            self._guesses = entries.of_product(W, Ht, self._holes)
            self._completed.change(self._holes, self._guesses)
        return self._fitted

    def objective(self, W: Array, Ht: Array, products: Products | None = None) -> float:
        if self.is_on_stand_in:
            return self._fitted.error(W, Ht, products)
        misfits = entries.of_product(W, Ht, self._holes) - self._guesses
        whole = self.matrix.error(W, Ht, products) ** 2 * self.matrix.energy
        squared = whole - sum_of_products(misfits, misfits)
        if squared < tuning.LEAST_KNOWN_ERROR * whole:
            return self._measured(W, Ht)
        return math.sqrt(squared / self._known_energy)

    def logged_error(self, iterate: Iterate) -> tuple[float, bool]:
        return iterate.objective, self.is_on_stand_in

    def true_error(self, iterate: Iterate) -> float:
        is_precise = iterate.objective**2 > tuning.PRECISE * self.matrix.eps
        if not self.is_on_stand_in and is_precise:
            return iterate.objective
        return self._measured(*self.full_size(iterate.W, iterate.Ht))

    def _measured(self, W: Array, Ht: Array) -> float:
        squared, (hole_rows, hole_columns) = 0.0, self._holes
        for rows, residual in self.matrix.residuals(W, Ht):
            inside = slice(*np.searchsorted(hole_rows, [rows.start, rows.stop]))
            residual[hole_rows[inside] - rows.start, hole_columns[inside]] = 0
            squared += sum_of_products(residual, residual)
        return math.sqrt(squared / self._known_energy)


def _rank_one_guesses(matrix: Matrix, holes: Entries) -> Array:
    """Row mean × column mean / mean. One made-up average entry each covers lines with none."""
    m, n = matrix.shape
    sums = matrix.row_sums(), matrix.transposed_times(np.ones((m, 1), matrix.dtype))
    mean = float(positive_part(sums[0]).sum(dtype=np.float64)) / (m * n - len(holes[0]))
    row_means, column_means = (
        (positive_part(total[lines, 0]) + mean) / (length - np.bincount(lines)[lines] + 1)
        for total, lines, length in zip(sums, holes, (n, m), strict=True)
    )
    return np.asarray(row_means * column_means / (mean or 1.0), matrix.dtype)

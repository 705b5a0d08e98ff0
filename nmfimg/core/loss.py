"""What is minimised: the matrix to fit next, the objective, and the error that is reported.

A missing entry has a weight of 0, so errors count the known entries only.
"""

import copy
import math
from typing import Self

import numpy as np

from nmfimg.arrays import Array, row_blocks
from nmfimg.core import tuning
from nmfimg.core.dense import Dense
from nmfimg.core.linalg import positive_part, sum_of_products
from nmfimg.core.matrix import Matrix, Products
from nmfimg.core.result import Iterate, Pair


class Loss:
    """The squared error over every entry. The other losses override what differs."""

    has_fixed_matrix = True

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = self._fitted = matrix

    def on(self, stand_in: Matrix) -> Self:
        """This loss, fitting a cheaper matrix: a coarse level or a sketch."""
        loss = copy.copy(self)
        loss._fitted = stand_in
        return loss

    def full_size(self, W: Array, Ht: Array) -> Pair:
        """Factors of the matrix that is fitted, as factors of M."""
        return self._fitted.full_size(W, Ht)

    def next_matrix(self, W: Array, Ht: Array) -> Matrix:
        """The matrix that the next step from this pair should fit."""
        return self._fitted

    def objective(self, W: Array, Ht: Array, products: Products | None = None) -> float:
        """What the solver minimises, as a relative error. `products` are with that matrix."""
        return self._fitted.error(W, Ht, products)

    def logged_error(self, iterate: Iterate) -> tuple[float, bool]:
        """The error for the history, and whether it is an estimate."""
        was_measured = iterate.objective**2 < tuning.CANCELLATION * self.matrix.eps
        return iterate.objective, self._fitted.is_approximate and not was_measured

    def true_error(self, iterate: Iterate) -> float:
        """The error to 0.1%."""
        if iterate.objective**2 < tuning.PRECISE * self.matrix.eps:
            return self._fitted.measured_error(iterate.W, iterate.Ht)
        if self._fitted.is_approximate:
            return self.matrix.error(*self.full_size(iterate.W, iterate.Ht))
        return iterate.objective

    def known_shares(self, W: Array, Ht: Array) -> Array | float:
        """The share of each unit-length component's energy that the objective counts."""
        return 1.0


class _KnownEntries(Loss):
    def __init__(self, matrix: Matrix, known: Array) -> None:
        super().__init__(matrix)
        self._known = known
        blocks = (matrix.rows(rows) * known[rows] for rows in row_blocks(matrix.shape))
        self._known_energy = sum(sum_of_products(block, block) for block in blocks)

    def _known_error(self, W: Array, Ht: Array) -> float:
        squared = 0.0
        for rows, residual in self.matrix.residuals(*self.full_size(W, Ht)):
            residual *= self._known[rows]
            squared += sum_of_products(residual, residual)
        return math.sqrt(squared / (self._known_energy or 1.0))


class Filled(_KnownEntries):
    """The caller has estimated the missing entries. They are fitted, but not reported."""

    def __init__(self, matrix: Matrix, known: Array) -> None:
        super().__init__(matrix, known)
        self._measured_objective = self._measured_error = 0.0

    def logged_error(self, iterate: Iterate) -> tuple[float, bool]:
        # Measuring costs more than an iteration, so in between the error follows the objective.
        last = self._measured_objective
        if abs(iterate.objective - last) < tuning.REMEASURE * last:
            return self._measured_error * iterate.objective / last, True
        self._measured_objective = iterate.objective
        self._measured_error = self._known_error(iterate.W, iterate.Ht)
        return self._measured_error, False

    def true_error(self, iterate: Iterate) -> float:
        return self._known_error(iterate.W, iterate.Ht)


class Completion(_KnownEntries):
    """The next matrix is M where it is known, and the current product elsewhere.

    Xu, Yin, Wen and Zhang, "An alternating direction algorithm for matrix completion with
    nonnegative factors", 2012.
    """

    has_fixed_matrix = False

    def __init__(self, matrix: Dense, known: Array) -> None:
        """`matrix` is 0 where it is not known, and is overwritten there."""
        super().__init__(matrix, known)
        self._completed = matrix
        matrix.impute(*_rank_one_guess(matrix, known), known)

    def next_matrix(self, W: Array, Ht: Array) -> Matrix:
        self._completed.impute(W, Ht, self._known)
        return self._completed

    def objective(self, W: Array, Ht: Array, products: Products | None = None) -> float:
        return self._known_error(W, Ht)

    def true_error(self, iterate: Iterate) -> float:
        return iterate.objective

    def known_shares(self, W: Array, Ht: Array) -> Array:
        squares = Ht * Ht
        blocks = row_blocks(self.matrix.shape)
        shares = (W[rows] ** 2 * (self._known[rows] @ squares) for rows in blocks)
        return np.asarray(sum(share.sum(axis=0) for share in shares))


def _rank_one_guess(matrix: Matrix, known: Array) -> tuple[Array, Array]:
    """Row mean × column mean / mean. One made-up average entry each covers lines with none."""
    row_sums = positive_part(matrix.row_sums())
    column_sums = positive_part(matrix.transposed_times(np.ones((len(row_sums), 1), matrix.dtype)))
    mean = float(row_sums.sum(dtype=np.float64)) / np.count_nonzero(known)
    row_means = (row_sums + mean) / (known.sum(axis=1)[:, None] + 1)
    column_means = (column_sums + mean) / (known.sum(axis=0)[:, None] + 1)
    return row_means.astype(matrix.dtype), (column_means / (mean or 1.0)).astype(matrix.dtype)

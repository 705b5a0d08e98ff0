"""What is minimised: the matrix to fit next, the objective, and the error that is reported.

This is the plain squared error. `losses/` has the others.
"""

import copy
import math
from collections.abc import Callable
from typing import Self

from nmfimg.arrays import Array, row_blocks
from nmfimg.core import tuning
from nmfimg.core.linalg import sum_of_products
from nmfimg.core.matrix import Matrix, Products
from nmfimg.core.result import Iterate, Pair


class Loss:
    """The squared error over every entry. The other losses override what differs."""

    has_fixed_matrix = True
    logs_objective = True
    """Otherwise the best iterate need not be that with the lowest logged error."""
    degree = 2
    """The power of the data's units that `total` has."""
    ridge = 0.0
    """The solver adds this times Σ‖wⱼ‖‖hⱼ‖ to half the squared error of the matrix that it fits."""
    weigh: Callable[[slice, Array], Array] | None = None
    """Given rows and WH − M there: Ω, such that the gradient with respect to WH is Ω ⊙ (WH − M)."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = self._fitted = matrix

    def on(self, stand_in: Matrix) -> Self:
        """This loss, fitting a cheaper matrix: a coarse level or a sketch."""
        loss = copy.copy(self)
        loss._fitted = stand_in
        return loss

    @property
    def is_on_stand_in(self) -> bool:
        return self._fitted is not self.matrix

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

    def total(self, iterate: Iterate, penalty: float) -> float:
        """The objective as a sum over the entries, plus a penalty on the matrix that is fitted."""
        return iterate.objective**2 * self.matrix.energy + penalty

    def in_own_units(self, W: Array, Ht: Array) -> Pair:
        """Factors of the data as factors of `matrix`, whose rows and columns may be scaled."""
        return W, Ht

    def in_data_units(self, W: Array, Ht: Array) -> Pair:
        return W, Ht

    def known_shares(self, W: Array, Ht: Array) -> Array | float:
        """The share of each unit-length component's energy that the objective counts."""
        return 1.0


class KnownEntries(Loss):
    """Errors count the known entries only."""

    def __init__(self, matrix: Matrix, known: Array) -> None:
        super().__init__(matrix)
        self._known = known
        blocks = (matrix.rows(rows) * known[rows] for rows in row_blocks(matrix.shape))
        self._known_energy = sum(sum_of_products(block, block) for block in blocks)

    def true_error(self, iterate: Iterate) -> float:
        squared = 0.0
        for rows, residual in self.matrix.residuals(*self.full_size(iterate.W, iterate.Ht)):
            residual *= self._known[rows]
            squared += sum_of_products(residual, residual)
        return math.sqrt(squared / (self._known_energy or 1.0))


class Filled(KnownEntries):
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
        self._measured_error = self.true_error(iterate)
        return self._measured_error, False

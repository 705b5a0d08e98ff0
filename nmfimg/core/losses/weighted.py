"""The weighted squared error ΣΩ ⊙ (M − WH)², by one more splitting.

Split Z = WH, as ADM does the factors. With V = WH, a penalty ρ and a multiplier L of M's size,

    S = M − V + L,      L ← a ⊙ S,      a = Ω/(Ω + ρ)

and the solver takes one ordinary step towards M − S + 2L. For a mask and ρ = 1, that is M where it
is known and V elsewhere, as in Xu, Yin, Wen and Zhang, "An alternating direction algorithm for
matrix completion with nonnegative factors", 2012.
"""

import math

import numpy as np

from nmfimg.arrays import Array, row_blocks
from nmfimg.core import tuning
from nmfimg.core.dense import Dense
from nmfimg.core.linalg import column_norms
from nmfimg.core.losses.scaling import Scaled, ScaledLoss
from nmfimg.core.matrix import Matrix, Products
from nmfimg.core.result import Iterate

# Five arrays' worth of this many entries stay in the cache.
_ENTRIES_AT_ONCE = 1 << 15


class Weighted(ScaledLoss):
    has_fixed_matrix = False

    def __init__(
        self, scaled: Scaled, anchor: float = 0.0, rho: float = tuning.WEIGHTS_RHO
    ) -> None:
        """`anchor` is the weight that holds the missing entries near their guess."""
        super().__init__(*scaled.of_loss())
        assert scaled.weights is not None
        self._values, self._weights, self._rho = scaled.values, scaled.weights, rho
        self._blocks = list(row_blocks(scaled.values.shape, _ENTRIES_AT_ONCE))
        self._energy = self._weighted_energy(self._values, self._weights) or 1.0
        self._anchors = _anchors(self._weights, anchor)
        weights = self._weights if self._anchors is None else self._weights + self._anchors
        self._shares = weights / (weights + rho)
        self._multiplier, self._buffer = np.zeros_like(self._values), np.empty_like(self._values)
        self._residual_of: tuple[Array, ...] = ()
        """The pair whose residual the buffer holds."""
        self._last = 0.0, 0.0
        """The latest objective, and the error that went with it."""
        self.weigh = lambda rows, _: self._shares[rows] / (1 - self._shares[rows]).clip(1e-7)
        self.logs_objective = self._anchors is None

    def set_ridge(self, strength: float) -> None:
        """It erases components that noise could explain, were its RMS this share of the data's."""
        m, n = self._values.shape
        noise_edge = math.sqrt(self._energy / np.count_nonzero(self._weights)) * (m**0.5 + n**0.5)
        self.ridge = strength * noise_edge / self._rho
        self.logs_objective = self._anchors is None and not strength

    def next_matrix(self, W: Array, Ht: Array) -> Matrix:
        if list(map(id, self._residual_of)) != [id(W), id(Ht)]:
            self._squared_error(W, Ht)
        self._residual_of, energies = (), np.empty(len(W), W.dtype)
        for rows in self._blocks:
            S, L = self._buffer[rows], self._multiplier[rows]
            S += L
            np.multiply(self._shares[rows], S, out=L)
            np.subtract(self._values[rows], S, out=S)
            S += L
            S += L
            energies[rows] = np.vecdot(S, S)
        return Dense(self._buffer, energies, has_negatives=True)

    def objective(self, W: Array, Ht: Array, products: Products | None = None) -> float:
        squared, penalty = self._squared_error(W, Ht), 0.0
        if self._anchors is not None:
            penalty += self._weighted_energy(self._buffer, self._anchors)
        if self.ridge:
            penalty += 2 * self.ridge * self._rho * float(column_norms(W) @ column_norms(Ht))
        self._last = (
            math.sqrt((squared + penalty) / self._energy),
            math.sqrt(squared / self._energy),
        )
        return self._last[0]

    def logged_error(self, iterate: Iterate) -> tuple[float, bool]:
        return self.true_error(iterate), False

    def true_error(self, iterate: Iterate) -> float:
        if iterate.objective != self._last[0]:
            self.objective(iterate.W, iterate.Ht)
        return self._last[1]

    def total(self, iterate: Iterate, penalty: float) -> float:
        return super().total(iterate, self._rho * penalty)

    def known_shares(self, W: Array, Ht: Array) -> Array:
        return np.asarray((W * W * (self._weights @ (Ht * Ht))).sum(axis=0) / self._rho)

    def _squared_error(self, W: Array, Ht: Array) -> float:
        """It leaves the residual in the buffer, where the next step needs it."""
        squared, H = 0.0, np.ascontiguousarray(Ht.T)
        for rows in self._blocks:
            residual = np.matmul(W[rows], H, out=self._buffer[rows])
            np.subtract(self._values[rows], residual, out=residual)
            squared += float(np.vdot(residual, residual * self._weights[rows]))
        self._residual_of = W, Ht
        return squared

    def _weighted_energy(self, values: Array, weights: Array) -> float:
        blocks = ((values[rows], weights[rows]) for rows in self._blocks)
        return sum(float(np.vdot(block, block * weight)) for block, weight in blocks)


def _anchors(weights: Array, anchor: float) -> Array | None:
    """A row or column with nothing known keeps its guess."""
    empty_rows, empty_columns = (
        (weights @ np.ones(len(weights.T), weights.dtype) == 0),
        (np.ones(len(weights), weights.dtype) @ weights == 0),
    )
    if not (anchor or empty_rows.any() or empty_columns.any()):
        return None
    anchors: Array = (weights == 0) * weights.dtype.type(anchor)
    anchors[empty_rows] = anchors[:, empty_columns] = 1
    return anchors

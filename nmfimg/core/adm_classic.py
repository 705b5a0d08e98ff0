"""The textbook alternating direction method (Zhang, 2010).

Minimise ½‖M − XY‖² subject to X = U ≥ 0 and Y = V ≥ 0, with multipliers Λ and Π, penalties α
and β, and step γ:

    X ← (MYᵀ + αU − Λ)(YYᵀ + αI)⁻¹
    Y ← (XᵀX + βI)⁻¹(XᵀM + βV − Π)
    U ← max(0, X + Λ/α)        V ← max(0, Y + Π/β)
    Λ ← Λ + γα(X − U)          Π ← Π + γβ(Y − V)

The answer is (U, V), which is nonnegative where (X, Y) is not.
"""

import math

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core.linalg import column_norms, inverse, plus_diagonal
from nmfimg.core.matrix import Operator
from nmfimg.core.result import Iterate
from nmfimg.defaults import GAMMA

# A penalty left unset is ρ times the mean diagonal of the Gram matrix that it is added to. A large
# ρ calms the early swings and a small one converges faster, so ρ halves every k/6 iterations.
FIRST_RHO, LAST_RHO = 0.6, 0.1


class ClassicAdm:
    def __init__(
        self,
        W: Array,
        Ht: Array,
        l1: float = 0.0,
        alpha: float | None = None,
        beta: float | None = None,
        gamma: float | None = None,
    ) -> None:
        self.U, self.Y, self.V = W, Ht.T, Ht.T
        self.Lambda, self.Pi = np.zeros_like(self.U), np.zeros_like(self.V)
        self.alpha, self.beta, self.gamma, self.l1 = alpha, beta, gamma or GAMMA, l1
        self.X = W
        self.rho = FIRST_RHO

    def step(self, M: Operator) -> Iterate:
        Y, U, V, Lambda, Pi, gamma = self.Y, self.U, self.V, self.Lambda, self.Pi, self.gamma
        M.impute(self.X, Y.T)

        YYt = Y @ Y.T
        alpha = self.alpha or _penalty(YYt, self.rho)
        X = (M.times(Y.T) + alpha * U - Lambda) @ _shifted_inverse(YYt, alpha)
        XtX = X.T @ X
        beta = self.beta or _penalty(XtX, self.rho)
        Y = _shifted_inverse(XtX, beta) @ (M.transposed_times(X).T + beta * V - Pi)
        # Weighted by the length of H's rows, the L1 term cannot be escaped by rescaling.
        shrinkage = self.l1 * column_norms(V.T) if self.l1 else 0.0
        U = np.maximum(0, X + (Lambda - shrinkage) / alpha)
        V = np.maximum(0, Y + Pi / beta)
        Lambda = Lambda + gamma * alpha * (X - U)
        Pi = Pi + gamma * beta * (Y - V)

        size = _norm(U, V) or 1.0
        primal_residual = _norm(X - U, Y - V) / size
        factor_change = _norm(U - self.U, V - self.V) / size
        self.X, self.Y, self.U, self.V, self.Lambda, self.Pi = X, Y, U, V, Lambda, Pi
        if not self.l1:  # A small α would make the threshold l1/α wipe out U.
            self.rho = max(LAST_RHO, self.rho * 0.5 ** (6 / len(Y)))
        return Iterate(U, V.T, M.error(U, V.T), primal_residual, factor_change)

    def shake(self) -> None:
        """The textbook method has no way out of a local minimum."""


def _penalty(gram: Array, rho: float) -> float:
    return rho * float(gram.trace()) / len(gram) or 1.0


def _shifted_inverse(gram: Array, penalty: float) -> Array:
    return inverse(plus_diagonal(gram, penalty)).astype(gram.dtype)


def _norm(A: Array, B: Array) -> float:
    return math.hypot(np.linalg.norm(A), np.linalg.norm(B))

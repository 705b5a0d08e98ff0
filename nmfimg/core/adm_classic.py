"""The textbook alternating direction method.

Zhang, "An alternating direction algorithm for nonnegative matrix factorization", 2010. Minimise
½‖M − XY‖² subject to X = U ≥ 0 and Y = V ≥ 0, with multipliers Λ and Π, penalties α and β, and
step γ:

    X ← (MYᵀ + αU − Λ)(YYᵀ + αI)⁻¹
    Y ← (XᵀX + βI)⁻¹(XᵀM + βV − Π)
    U ← max(0, X + Λ/α)        V ← max(0, Y + Π/β)
    Λ ← Λ + γα(X − U)          Π ← Π + γβ(Y − V)

The answer is (U, V), which is nonnegative where (X, Y) is not.

A penalty left unset is ρ times the mean diagonal of the Gram matrix that it is added to. A large
ρ calms the early swings and a small one converges faster, so ρ falls as the run goes on.
"""

import math

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core import tuning
from nmfimg.core.linalg import (
    column_norms,
    energy,
    mean_turn,
    positive_part,
    reciprocal,
    shifted_inverse,
)
from nmfimg.core.loss import Loss
from nmfimg.core.pairs import balanced
from nmfimg.core.result import Iterate
from nmfimg.defaults import GAMMA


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
        self.X, self.U, self.Y, self.V = W, W, Ht.T, Ht.T
        self.Lambda, self.Pi = np.zeros_like(self.U), np.zeros_like(self.V)
        self.alpha, self.beta, self.gamma, self.l1 = alpha, beta, gamma or GAMMA, l1
        self.rho = tuning.CLASSIC_FIRST_RHO

    def step(self, loss: Loss) -> Iterate:
        Y, U, V, Lambda, Pi, gamma = self.Y, self.U, self.V, self.Lambda, self.Pi, self.gamma
        M, ridge = loss.next_matrix(self.X, Y.T), loss.ridge

        YYt = Y @ Y.T
        alpha = self.alpha or _penalty(YYt, self.rho)
        MYt = M.times(Y.T)
        X = (MYt + alpha * U - Lambda) @ shifted_inverse(YYt, alpha + ridge).astype(M.dtype)
        XtX = X.T @ X
        beta = self.beta or _penalty(XtX, self.rho)
        XtM = M.transposed_times(X).T
        Y = shifted_inverse(XtX, beta + ridge).astype(M.dtype) @ (XtM + beta * V - Pi)
        # Weighted by the length of H's rows, the L1 term cannot be escaped by rescaling.
        shrinkage = self.l1 * column_norms(V.T) if self.l1 else 0.0
        U = positive_part(X + (Lambda - shrinkage) / alpha)
        V = positive_part(Y + Pi / beta)
        if self.l1:  # The same term shortens each row of V.
            cuts = self.l1 * U.sum(axis=0) / beta * reciprocal(column_norms(V.T))
            V *= positive_part(1 - cuts)[:, None]
        Lambda = Lambda + gamma * alpha * (X - U)
        Pi = Pi + gamma * beta * (Y - V)

        size = energy(U) + energy(V) or 1.0
        primal_residual = math.sqrt((energy(X - U) + energy(Y - V)) / size)
        factor_change = math.sqrt((energy(U - self.U) + energy(V - self.V)) / size)
        shortening = self.l1 and self.l1 * U.sum(axis=0) * reciprocal(column_norms(V.T))
        # Penalties that are too large barely move the factors, which looks like convergence.
        unbalanced = _descent(X, MYt - shrinkage - ridge * X, YYt)
        unbalanced += _descent(Y.T, XtM.T - (ridge + shortening) * Y.T, XtX)
        dual_residual = math.sqrt(unbalanced / M.energy)

        turn = mean_turn(U, self.U) if self.l1 else 0.0
        self.X, self.Y, self.U, self.V, self.Lambda, self.Pi = X, Y, U, V, Lambda, Pi
        if not self.l1:  # A small α would make the threshold l1/α wipe out U.
            halvings = tuning.CLASSIC_HALVINGS / len(Y)
            self.rho = max(tuning.CLASSIC_LAST_RHO, self.rho * 0.5**halvings)
        objective = loss.objective(U, V.T)
        return Iterate(U, V.T, objective, primal_residual, factor_change, dual_residual, turn)

    def replace(self, components: Array, W: Array, Ht: Array) -> None:
        W, Ht = balanced(W, Ht)
        rows = components[:, None]
        self.X, self.U = (np.where(components, W, old) for old in (self.X, self.U))
        self.Y, self.V = (np.where(rows, Ht.T, old) for old in (self.Y, self.V))
        self.Lambda, self.Pi = self.Lambda * ~components, self.Pi * ~rows


def _penalty(gram: Array, rho: float) -> float:
    """A pedestal's entry is capped, or the penalty would hold every other component still."""
    *others, largest = np.sort(gram.diagonal()).tolist()
    rest = sum(others)
    return (
        float(rho * (rest + min(largest, tuning.CLASSIC_PEDESTAL * rest or largest)) / len(gram))
        or 1.0
    )


def _descent(X: Array, F: Array, G: Array) -> float:
    """The most that the squared error would fall if one column of X were fitted exactly."""
    lengths = np.sqrt(G.diagonal())
    steps = np.minimum(X * lengths, (X @ G - F) * reciprocal(lengths))
    return float(column_norms(steps).max()) ** 2

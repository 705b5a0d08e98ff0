"""One factor's ADM update, with the other factor held fixed.

Shown for W; H's is the same on the transpose. With F = MHᵀ and G = HHᵀ, minimise ½‖M − XH‖²
subject to X = U ≥ 0. With a penalty ρ, a scaled multiplier L ≤ 0 and a relaxation a, an ADM
iteration is

    X = (F + ρ(U − L))(G + ρI)⁻¹
    T = aX + (1 − a)U + L,      U = max(T, 0),      L = min(T, 0)

So T holds both U and L, and U − L = |T|. With A = ρ(G + ρI)⁻¹, that is

    X = (F/ρ + |T|)A,      T ← 2X − |T| at a = 2,      T ← X + L at a = 1

a = 2 is the fastest, but leaves G's leading direction undamped, so the last iteration has a = 1.

An iteration is one k×k product, far cheaper than F, so it is repeated a few times (Huang,
Sidiropoulos and Liavas, "A flexible and efficient algorithmic framework for constrained matrix and
tensor factorization", 2016).
"""

from typing import NamedTuple

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core.linalg import energy, negative_part, positive_part, shifted_inverse
from nmfimg.parallel import has_bands, in_bands


class Update(NamedTuple):
    U: Array
    L: Array
    infeasibility: float
    """‖X − U‖²."""


def update(T: Array, F: Array, G: Array, rho: float, iterations: int) -> Update:
    """From T = U + L. ρ suits a G with a diagonal near 1."""
    A = (rho * shifted_inverse(G, rho)).astype(F.dtype)
    if not has_bands(len(T), multiplications := T.size * len(A) * iterations):
        return _iterate(T, F, A, rho, iterations)
    # Each row of a factor is a problem of its own.
    U, L = np.empty_like(T), np.empty_like(T)

    def update_rows(rows: slice) -> float:
        U[rows], L[rows], infeasibility = _iterate(T[rows], F[rows], A, rho, iterations)
        return infeasibility

    return Update(U, L, sum(in_bands(update_rows, len(T), multiplications)))


def _iterate(T: Array, F: Array, A: Array, rho: float, iterations: int) -> Update:
    F, twice_A = F * (1 / rho), A + A
    for _ in range(iterations - 1):
        size = abs(T)
        T = (F + size).dot(twice_A)
        T -= size
    F += abs(T)
    X = F.dot(A)
    T = negative_part(T)
    T += X
    U = positive_part(T)
    T -= U
    X -= U
    return Update(U, T, energy(X))

"""One factor's ADM update, with the other factor held fixed.

Shown for W; H's is the same on the transpose. With F = MHᵀ and G = HHᵀ, minimise ½‖M − XH‖²
subject to X = U ≥ 0. With a penalty ρ, a scaled multiplier L ≤ 0 and a relaxation a, an ADM
iteration is

    X = (F + ρ(U − L))(G + ρI)⁻¹
    T = aX + (1 − a)U + L,      U = max(T, 0),      L = min(T, 0)

So T holds both U and L, and U − L = |T|. With B = 2ρ(G + ρI)⁻¹ − I, the iteration at a = 2 is

    T ← 2X − |T| = (F/ρ + |T|)B + F/ρ

and at a lower relaxation T moves a/2 of that way.

An iteration is one k×k product, far cheaper than F, so it is repeated a few times (Huang,
Sidiropoulos and Liavas, "A flexible and efficient algorithmic framework for constrained matrix and
tensor factorization", 2016).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core import tuning
from nmfimg.core.linalg import energy, negative_part, plus_identity, positive_part, shifted_inverse


class Update(NamedTuple):
    U: Array
    L: Array
    infeasibility: float
    """The squared length of L's last change, which is how far X was from U."""


def update(T: Array, F: Array, G: Array, relaxations: Sequence[float]) -> Update:
    """From T = U + L, one iteration for each relaxation. G must have a unit diagonal."""
    rho = tuning.RHO
    B = plus_identity(2 * rho * shifted_inverse(G, rho), -1, F.dtype)
    F = F / rho
    for relaxation in relaxations:
        before, T = T, abs(T)
        T += F
        T = T @ B
        T += F
        if relaxation != 2:
            T -= before
            T *= relaxation / 2
            T += before
    U = positive_part(T)
    L = np.subtract(T, U, out=T)
    change = negative_part(before)
    change -= L
    return Update(U, L, energy(change))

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
from nmfimg.core.linalg import energy, negative_part, plus_identity, shifted_inverse
from nmfimg.parallel import in_bands


class Update(NamedTuple):
    U: Array
    L: Array
    infeasibility: float
    """The squared length of L's last change, which is how far X was from U."""


def update(T: Array, F: Array, G: Array, relaxations: Sequence[float]) -> Update:
    """From T = U + L, one iteration for each relaxation. G must have a unit diagonal."""
    B = plus_identity(2 * tuning.RHO * shifted_inverse(G, tuning.RHO), -1, F.dtype)
    U, L = np.empty_like(T), np.empty_like(T)

    def update_rows(rows: slice) -> float:
        """Each row of a factor is a problem of its own."""
        before, after = _last_two_iterates(T[rows], F[rows] / tuning.RHO, B, relaxations)
        after.clip(0.0, np.inf, out=U[rows])
        np.subtract(after, U[rows], out=L[rows])
        change = negative_part(before)
        change -= L[rows]
        return energy(change)

    return Update(U, L, sum(in_bands(update_rows, len(T), T.size * len(B) * len(relaxations))))


def _last_two_iterates(
    T: Array, F: Array, B: Array, relaxations: Sequence[float]
) -> tuple[Array, Array]:
    for relaxation in relaxations:
        before, T = T, abs(T)
        T += F
        T = T @ B
        T += F
        if relaxation != 2:
            T -= before
            T *= relaxation / 2
            T += before
    return before, T

"""Moves out of a poor local minimum, which no small step can leave.

A component may be empty, or repeat another, while a whole object goes unexplained; on a star field
each settles on a few stars and misses brighter ones. So single components are fitted to the
residual, and exchanged for present ones. `search.py` decides when.

Here W has unit-length columns, and Hᵀ carries the magnitudes.
"""

from typing import NamedTuple

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core import tuning
from nmfimg.core.linalg import column_norms, positive_part, shifted_inverse, unit_columns
from nmfimg.core.loss import Loss


class Move(NamedTuple):
    components: Array
    """True for each component that has changed."""
    W: Array
    Ht: Array


class Candidates:
    """Separate nonnegative rank-1 fits to M − WH, each grown from a row that is badly fitted.

    Gains and losses of squared error are least-squares estimates, in which either factor may adapt.
    With C the inverse Gram matrix of its unit columns, dropping component j loses ‖hⱼ‖²/Cⱼⱼ, the
    part that the others cannot take over. A candidate with cosines c to them gains its own energy
    over 1 − cᵀCc.
    """

    def __init__(self, loss: Loss, W: Array, Ht: Array) -> None:
        self._W, self._Ht = W, Ht
        M = loss.next_matrix(W, Ht)
        whole = M.energy or 1.0
        misfit = M.row_energies - np.vecdot(W, W @ (Ht.T @ Ht))
        # Neighbouring rows show the same object, so take only the peaks.
        misfit[1:-1] *= (misfit[1:-1] >= misfit[:-2]) & (misfit[1:-1] > misfit[2:])
        count = tuning.CANDIDATES + int(tuning.CANDIDATES_PER_RANK * W.shape[1])
        rows = np.argsort(-misfit)[:count]
        V = positive_part(M.rows(rows).T - Ht @ W[rows].T)
        self._new_W = U = unit_columns(positive_part(M.times(V) - W @ (Ht.T @ V)))
        self._new_Ht = V = positive_part(M.transposed_times(U) - Ht @ (W.T @ U))

        present, offered = (W, unit_columns(Ht)), (U, unit_columns(V))
        self._C = np.array([shifted_inverse(X.T @ X, tuning.GRAM_RIDGE) for X in present])
        self._likeness = np.maximum(*(new.T @ new for new in offered))
        cosines = np.array([X.T @ new for X, new in zip(present, offered, strict=True)])
        explained = (cosines * (self._C @ cosines)).sum(axis=1).max(axis=0)
        gains = column_norms(V) ** 2 / (1 - tuning.ADAPTATION * explained)
        # Where entries are missing, a component may explain nothing but its own guesses.
        self.gains: Array = gains / np.maximum(loss.known_shares(*offered), M.eps) / whole
        """As shares of ‖M‖²."""
        self._energies = column_norms(Ht) ** 2 * loss.known_shares(*present) / whole

    def profitable_exchange(self, margin: float) -> Move | None:
        """Take each candidate that gains `margin` times what the weakest component loses."""
        C, energies = self._C.copy(), self._energies
        dropped: list[int] = []
        added: list[int] = []
        for candidate in np.argsort(-self.gains):
            if added and self._likeness[candidate, added].max() > tuning.SAME_OBJECT:
                continue
            # No diagonal entry of C is really under 1, but a dropped component's is now 0.
            losses = energies / C.diagonal(axis1=1, axis2=2).max(axis=0, initial=0.5)
            losses[dropped] = np.inf
            weakest = int(losses.argmin())
            if self.gains[candidate] <= margin * losses[weakest]:
                break
            dropped.append(weakest)
            added.append(candidate)
            for inverse in C:  # Without the dropped component, its neighbours are missed more.
                inverse -= np.outer(inverse[weakest], inverse[weakest] / inverse[weakest, weakest])
        return self._exchange(dropped, added) if added else None

    def random_exchange(self, rng: np.random.Generator) -> Move:
        """One of the best candidates, for any component."""
        merits = self.gains * rng.lognormal(0, tuning.CANDIDATE_LUCK, len(self.gains))
        return self._exchange([int(rng.integers(self._W.shape[1]))], [int(merits.argmax())])

    def in_place_of(self, components: Array) -> Move:
        """The best candidates, as far as they go."""
        added = np.argsort(-self.gains)[: np.count_nonzero(components)].tolist()
        return self._exchange(np.flatnonzero(components)[: len(added)].tolist(), added)

    def _exchange(self, dropped: list[int], added: list[int]) -> Move:
        W, Ht, changed = self._W.copy(), self._Ht.copy(), np.zeros(self._W.shape[1], bool)
        W[:, dropped], Ht[:, dropped] = self._new_W[:, added], self._new_Ht[:, added]
        changed[dropped] = True
        return Move(changed, W, Ht)

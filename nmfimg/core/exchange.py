"""Escape from poor local minima by trading the least useful components for better ones.

On a sparse image (stars, particles) each component settles on a few objects, and no small step
moves it to a brighter one that was left out. So, now and then, fit single components to the
residual, and swap in those that gain about as much as dropping the weakest present one loses.
"""

import math
from typing import NamedTuple

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core.linalg import column_norms, inverse, plus_diagonal, reciprocal
from nmfimg.core.matrix import Operator

_WAIT = 3
# The other components adapt afterwards, so a trade that looks slightly bad is usually good.
_BOLDEST_MARGIN = 0.8
_SAME_OBJECT = 0.5


class Exchange(NamedTuple):
    components: list[int]
    W: Array
    Ht: Array


class Exchanger:
    """Tries again soon after a trade, and ever more rarely when none is on offer."""

    def __init__(self) -> None:
        self._wait = self._countdown = _WAIT
        self._margin = _BOLDEST_MARGIN
        self._error_at_last_trade = math.inf
        self._forced_trades = 0
        self._must_trade = False

    def force(self) -> None:
        """Make a trade at the next chance even at a loss, and a different one each time."""
        self._must_trade = True
        self._countdown = 0

    def propose(self, M: Operator, W: Array, Ht: Array, error: float) -> Exchange | None:
        self._countdown -= 1
        if self._countdown > 0:
            return None
        if error > self._error_at_last_trade:
            self._margin *= 1.15  # The last trade did not pay, so ask for more from the next.
        exchange = None
        if self._must_trade:
            exchange = _forced_trade(M, W, Ht, self._forced_trades)
            self._forced_trades += 1
            self._must_trade = False
        elif _is_sparse(W):
            exchange = _profitable_trades(M, W, Ht, self._margin)
        self._error_at_last_trade = error if exchange else math.inf
        self._countdown = self._wait = _WAIT if exchange else 2 * self._wait
        return exchange


def _is_sparse(W: Array) -> bool:
    """Whether a typical unit-length component covers fewer rows than a photograph's would."""
    m, k = W.shape
    covered_rows = float(W.sum() / k) ** 2
    return bool(covered_rows < m * min(0.1, 5 / k))


def _profitable_trades(M: Operator, W: Array, Ht: Array, margin: float) -> Exchange | None:
    new_W, new_Ht, gains = _residual_components(M, W, Ht)
    present, offered = (W, _unit(Ht)), (_unit(new_W), _unit(new_Ht))
    # By least squares: a newcomer gains more where it relieves present components, and dropping
    # one loses only the part that the others cannot take over. Either factor may do the adapting.
    inverses = np.array([inverse(plus_diagonal(X.T @ X, 1e-3)) for X in present])
    cosines = np.array([X.T @ new for X, new in zip(present, offered, strict=True)])
    gains = gains / (1 - 0.9 * (cosines * (inverses @ cosines)).sum(axis=1).max(axis=0))
    overlap = np.maximum(*(new.T @ new for new in offered))
    energies = column_norms(Ht) ** 2
    dropped: list[int] = []
    added: list[int] = []
    for candidate in np.argsort(-gains):
        if added and overlap[candidate, added].max() > _SAME_OBJECT:
            continue
        losses = energies / inverses.diagonal(axis1=1, axis2=2).max(axis=0, initial=1e-9)
        losses[dropped] = np.inf
        weakest = int(losses.argmin())
        if gains[candidate] <= margin * losses[weakest]:
            break
        dropped.append(weakest)
        added.append(candidate)
        for K in inverses:
            K -= np.outer(K[weakest], K[weakest] / K[weakest, weakest])
    return Exchange(dropped, new_W[:, added], new_Ht[:, added]) if added else None


def _forced_trade(M: Operator, W: Array, Ht: Array, turn: int) -> Exchange:
    new_W, new_Ht, gains = _residual_components(M, W, Ht)
    dropped = np.argsort(column_norms(Ht))[turn % W.shape[1]]
    added = [np.argsort(-gains)[turn % min(3, len(gains))]]
    return Exchange([int(dropped)], new_W[:, added], new_Ht[:, added])


def _unit(X: Array) -> Array:
    unit: Array = X * reciprocal(column_norms(X))
    return unit


def _residual_components(M: Operator, W: Array, Ht: Array) -> tuple[Array, Array, Array]:
    """Separate nonnegative rank-1 fits to M − WH, each grown from a row that is badly fitted.

    Both sides carry the component's whole magnitude. The third array is the energy it removes.
    """
    misfit = M.row_energies - np.vecdot(W, W @ (Ht.T @ Ht))
    # Neighbouring rows show the same object, so take only the peaks.
    misfit[1:-1] *= (misfit[1:-1] >= misfit[:-2]) & (misfit[1:-1] > misfit[2:])
    rows = np.argsort(-misfit)[: 12 + W.shape[1] // 4]
    V = np.maximum(M.rows(rows).T - Ht @ W[rows].T, 0)
    U = _unit(np.maximum(M.times(V) - W @ (Ht.T @ V), 0))
    V = np.maximum(M.transposed_times(U) - Ht @ (W.T @ U), 0)
    magnitudes = column_norms(V)
    return U * magnitudes, V, magnitudes**2

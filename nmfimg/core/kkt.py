"""The distance of a pair from the Karush-Kuhn-Tucker conditions, min(W, ∇W) = min(H, ∇H) = 0."""

import math
from collections.abc import Callable

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core import pairs
from nmfimg.core.loss import Loss
from nmfimg.core.matrix import Matrix
from nmfimg.core.result import Pair


def residual(loss: Loss, peak: float, W: Array, Ht: Array) -> float:
    """‖(min(W, ∇W), min(H, ∇H))‖ / ‖(MHᵀ, WᵀM)‖, for M / peak and a balanced pair."""
    if not peak:
        return 0.0
    M = loss.matrix if loss.weigh else loss.next_matrix(W, Ht)
    W, Ht = (factor.astype(M.dtype, copy=False) for factor in pairs.balanced(W, Ht / peak))
    if loss.weigh:
        of_data, (of_W, of_Ht) = _weighted(M, loss.weigh, peak, W, Ht)
    else:
        of_data = M.times(Ht) / peak, M.transposed_times(W) / peak
        of_W, of_Ht = W @ (Ht.T @ Ht) - of_data[0], Ht @ (W.T @ W) - of_data[1]
    ridge = loss.ridge / peak
    violations = np.minimum(W, of_W + ridge * W), np.minimum(Ht, of_Ht + ridge * Ht)
    violation, size = (math.hypot(*map(np.linalg.norm, pair)) for pair in (violations, of_data))
    return violation / (size or 1.0)


def _weighted(
    M: Matrix, weigh: Callable[[slice, Array], Array], peak: float, W: Array, Ht: Array
) -> tuple[Pair, Pair]:
    of_W, of_Ht = np.empty((2, *W.shape), W.dtype), np.zeros((2, *Ht.shape), W.dtype)
    for rows, misfit in M.residuals(W * peak, Ht):
        both = np.stack([M.rows(rows), misfit]) * weigh(rows, misfit)
        of_W[:, rows] = both @ Ht / peak
        of_Ht += both.mT @ W[rows] / peak
    return (of_W[0], of_Ht[0]), (of_W[1], of_Ht[1])

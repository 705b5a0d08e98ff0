"""The distance of a pair from the Karush-Kuhn-Tucker conditions, min(W, ∇W) = min(H, ∇H) = 0."""

import math

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core import pairs
from nmfimg.core.matrix import Matrix
from nmfimg.core.result import Pair


def residual(M: Matrix, known: Array | None, peak: float, W: Array, Ht: Array) -> float:
    """‖(min(W, ∇W), min(H, ∇H))‖ / ‖(MHᵀ, WᵀM)‖, for M / peak and a balanced pair."""
    if not peak:
        return 0.0
    W, Ht = (factor.astype(M.dtype, copy=False) for factor in pairs.balanced(W, Ht / peak))
    if known is None:
        of_data = M.times(Ht) / peak, M.transposed_times(W) / peak
        of_product = W @ (Ht.T @ Ht), Ht @ (W.T @ W)
        gradients = of_product[0] - of_data[0], of_product[1] - of_data[1]
    else:
        of_data, gradients = _on_known_entries(M, known, peak, W, Ht)
    violations = np.minimum(W, gradients[0]), np.minimum(Ht, gradients[1])
    violation, size = (math.hypot(*map(np.linalg.norm, pair)) for pair in (violations, of_data))
    return violation / (size or 1.0)


def _on_known_entries(
    M: Matrix, known: Array, peak: float, W: Array, Ht: Array
) -> tuple[Pair, Pair]:
    of_W, of_Ht = np.empty((2, *W.shape), W.dtype), np.zeros((2, *Ht.shape), W.dtype)
    for rows, misfit in M.residuals(W * peak, Ht):
        both = np.stack([M.rows(rows), misfit]) * known[rows]
        of_W[:, rows] = both @ Ht / peak
        of_Ht += both.mT @ W[rows] / peak
    return (of_W[0], of_Ht[0]), (of_W[1], of_Ht[1])

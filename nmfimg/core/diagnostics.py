"""How good a factorization is: its distance from a KKT point, and the limit that the SVD sets."""

import math

import numpy as np
from numpy.typing import ArrayLike

from nmfimg.arrays import Array
from nmfimg.core import validate
from nmfimg.core.linalg import column_norms, gram64, reciprocal
from nmfimg.core.matrix import Matrix
from nmfimg.core.missing import Filled
from nmfimg.core.svd import OVERSAMPLING, sketch


def kkt_residual(M: ArrayLike, W: ArrayLike, H: ArrayLike, mask: ArrayLike | None = None) -> float:
    """‖(min(W, ∇W), min(H, ∇H))‖ / ‖(MHᵀ, WᵀM)‖, which is 0 at a stationary point.

    M is scaled to a maximum of 1, and each component's two norms are made equal.
    """
    matrix, exponent = validate.as_matrix(M, mask, fill=validate.Fill.ZEROS)
    if not matrix.peak:
        return 0.0
    left, right = validate.as_factors((W, H), matrix, exponent)
    lengths = np.sqrt(column_norms(left) * column_norms(right) / matrix.peak)
    left, right = (
        factor * (lengths * reciprocal(column_norms(factor))) for factor in (left, right)
    )
    products = matrix.times(right) / matrix.peak, matrix.transposed_times(left) / matrix.peak
    if isinstance(matrix, Filled):
        gradients = _masked_gradients(matrix, left, right)
    else:
        gradients = left @ (right.T @ right) - products[0], right @ (left.T @ left) - products[1]
    violation = math.hypot(
        *(np.linalg.norm(np.minimum(*pair)) for pair in zip((left, right), gradients, strict=True))
    )
    return violation / (math.hypot(*map(np.linalg.norm, products)) or 1.0)


def svd_errors(M: ArrayLike, highest_rank: int) -> Array:
    """Roughly ‖M − M_k‖/‖M‖ for the truncated SVD M_k, at each k from 0 to `highest_rank`."""
    matrix, _ = validate.as_matrix(M)
    low_rank = sketch(matrix, highest_rank + OVERSAMPLING, np.random.default_rng(0))
    # Summed from the small end, so that nothing cancels where the errors are tiny.
    energies = np.maximum(np.linalg.eigvalsh(gram64(max(low_rank.B, low_rank.A, key=len))), 0)
    tails = np.cumsum([0.0, *energies])[::-1][: highest_rank + 1] / (matrix.energy or 1.0)
    errors: Array = np.sqrt(tails + matrix.measured_error(low_rank.A, low_rank.B) ** 2)
    return errors


def truncated_svd(M: ArrayLike, rank: int) -> tuple[Array, Array]:
    """Factors of the best approximation of this rank, nonnegative or not."""
    matrix, exponent = validate.as_matrix(M)
    low_rank = sketch(matrix, 2 * rank + OVERSAMPLING, np.random.default_rng(0), power_steps=3)
    U, s, V = low_rank.triplets(low_rank.A.shape[1])
    return U[:, :rank], np.ldexp((V[:, :rank] * s[:rank]).T, exponent)


def _masked_gradients(matrix: Matrix, W: Array, Ht: Array) -> tuple[Array, Array]:
    of_W, of_Ht = np.empty_like(W), np.zeros_like(Ht)
    for rows, residual in matrix.residuals(W * matrix.peak, Ht):
        of_W[rows] = residual @ Ht
        of_Ht += residual.T @ W[rows]
    return of_W / matrix.peak, of_Ht / matrix.peak

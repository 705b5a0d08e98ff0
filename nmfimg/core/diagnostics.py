"""How good a factorization is: its distance from a KKT point, and the limit that the SVD sets."""

import math

import numpy as np
from numpy.typing import ArrayLike

from nmfimg.arrays import Array
from nmfimg.core import pairs, tuning, validate
from nmfimg.core.coarse import Coarse
from nmfimg.core.data import Data
from nmfimg.core.level import smooth_block
from nmfimg.core.linalg import energy, gram64
from nmfimg.core.matrix import Matrix
from nmfimg.core.svd import Sketch


def kkt_residual(M: ArrayLike, W: ArrayLike, H: ArrayLike, mask: ArrayLike | None = None) -> float:
    """‖(min(W, ∇W), min(H, ∇H))‖ / ‖(MHᵀ, WᵀM)‖, which is 0 at a stationary point.

    M is scaled to a maximum of 1, and each component's two norms are made equal.
    """
    data = Data(M, mask)
    left, right = validate.as_pair((W, H), data.shape)
    if not data.peak:
        return 0.0
    matrix, peak = data.matrix(), data.peak
    shift = np.frexp(left.max(axis=0))[1]  # So that no square overflows, whatever M's scale.
    unit_pair = pairs.balanced(
        np.ldexp(left, -shift), np.ldexp(right, shift - data.exponent) / peak
    )
    left, right = (factor.astype(matrix.dtype) for factor in unit_pair)
    products = matrix.times(right) / peak, matrix.transposed_times(left) / peak
    if data.known is None:
        gradients = left @ (right.T @ right) - products[0], right @ (left.T @ left) - products[1]
    else:
        gradients = _masked_gradients(matrix, data.known, peak, left, right)
    violation = math.hypot(
        *(np.linalg.norm(np.minimum(*pair)) for pair in zip((left, right), gradients, strict=True))
    )
    return violation / (math.hypot(*map(np.linalg.norm, products)) or 1.0)


def svd_errors(M: ArrayLike, highest_rank: int) -> Array:
    """Roughly ‖M − M_k‖/‖M‖ for the truncated SVD M_k, at each k from 0 to `highest_rank`."""
    matrix, width = Data(M).matrix(), highest_rank + tuning.OVERSAMPLING
    # Averaging along the longer side leaves nearly the same singular vectors along the other.
    down, across = smooth_block(matrix, tuning.CURVE_RUNS_PER_RANK * width)
    block = (down, 1) if matrix.shape[0] > matrix.shape[1] else (1, across)
    guide = Coarse(matrix, block) if max(block) > 2 else None
    sketch = Sketch(matrix, width, np.random.default_rng(0), guide=guide)
    energies = np.maximum(np.linalg.eigvalsh(gram64(max(sketch.B, sketch.A, key=len))), 0)
    energies /= matrix.energy or 1.0
    if (rest := 1 - energies.sum()) < tuning.CANCELLATION * matrix.eps:
        rest = matrix.measured_error(sketch.A, sketch.B) ** 2
    # Summed from the small end, so that nothing cancels where the errors are tiny.
    errors: Array = np.sqrt(np.cumsum([rest, *energies])[::-1][: highest_rank + 1])
    return errors


def is_signed(M: Array, rank: int) -> bool:
    """Whether M's entries below zero are signal, and not noise about a background of zero.

    A low-rank approximation keeps signal and drops noise. The data are signed if the approximation
    still goes further below zero than the noise that it has taken in can explain. NaN is missing.
    """
    rng = np.random.default_rng(0)
    picks = (
        np.sort(rng.permutation(side)[:most])
        for side, most in zip(M.shape, tuning.SIGN_SAMPLE, strict=True)
    )
    sample = M[np.ix_(*picks)].astype(np.float64)
    known, side = ~np.isnan(sample), min(sample.shape)
    sample = np.nan_to_num(sample) / (np.nanmax(abs(sample), initial=0) or 1)
    rank = max(1, min(rank, side // 2))
    for _ in range(1 if known.all() else tuning.SIGN_COMPLETIONS):
        basis = np.linalg.eigh(sample.T @ sample).eigenvectors[:, -rank:]
        approximation = sample @ basis @ basis.T
        sample = np.where(known, sample, approximation)
    below = energy(np.minimum(approximation, 0) * known)
    noise = energy(sample - approximation)
    margin = min(
        tuning.SIGNED_SHARE_OF_NOISE * noise, tuning.SIGNED_SHARE_OF_SIGNAL * energy(approximation)
    )
    return below > noise * rank / max(side - rank, 1) + margin


def truncated_svd(M: ArrayLike, rank: int) -> tuple[Array, Array]:
    """Factors of the best approximation of this rank, nonnegative or not."""
    data = Data(M)
    width = 2 * rank + tuning.OVERSAMPLING
    sketch = Sketch(data.matrix(), width, np.random.default_rng(0), power_steps=3)
    U, s, V = sketch.triplets(sketch.A.shape[1])
    return U[:, :rank], np.ldexp((V[:, :rank] * s[:rank]).T, data.exponent)


def _masked_gradients(
    matrix: Matrix, known: Array, peak: float, W: Array, Ht: Array
) -> tuple[Array, Array]:
    of_W, of_Ht = np.empty_like(W), np.zeros_like(Ht)
    for rows, residual in matrix.residuals(W * peak, Ht):
        residual *= known[rows]
        of_W[rows] = residual @ Ht
        of_Ht += residual.T @ W[rows]
    return of_W / peak, of_Ht / peak

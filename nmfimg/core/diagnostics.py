"""Measures of a matrix: the limit that the SVD sets, whether it is signed, and a fit's error."""

import math

import numpy as np
from numpy.typing import ArrayLike

from nmfimg.arrays import Array, row_blocks
from nmfimg.core import tuning
from nmfimg.core.coarse import Coarse
from nmfimg.core.data import Data
from nmfimg.core.level import smooth_block
from nmfimg.core.linalg import energy, gram64
from nmfimg.core.svd import Sketch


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


def relative_error(M: Array, W: Array, H: Array, weights: Array | None = None) -> float:
    """‖M − WH‖/‖M‖, weighted, over the entries that are not NaN."""
    misfit = whole = 0.0
    for rows in row_blocks(M.shape, 1 << 16):
        both = np.stack([M[rows], M[rows] - W[rows] @ H], dtype=float)
        if weights is not None:
            both *= np.sqrt(weights[rows])
        if math.isnan(energy(both)):
            both[np.isnan(both)] = 0
        whole, misfit = whole + energy(both[0]), misfit + energy(both[1])
    return math.sqrt(misfit / (whole or 1.0))

"""A low-rank sketch of M, and the truncated SVD that it yields (Halko, Martinsson and Tropp).

The sketch serves twice: NNDSVD is built from it, and on a large matrix the solver iterates on it.
"""

from dataclasses import dataclass

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core.linalg import column_norms, gram64, plus_diagonal, reciprocal, whitener
from nmfimg.core.matrix import Matrix, Operator

# Columns beyond the triplets wanted: the last few of a randomized SVD are rough.
OVERSAMPLING = 12
_ALWAYS_EXACT_UP_TO = 100


@dataclass
class Sketch(Operator):
    """M ≈ ABᵀ, strongest columns first. Errors taken against it are estimates of M's."""

    A: Array
    B: Array
    energy: float
    row_energies: Array
    is_exact_svd: bool = False

    def times(self, Ht: Array) -> Array:
        product: Array = self.A @ (self.B.T @ Ht)
        return product

    def transposed_times(self, W: Array) -> Array:
        product: Array = self.B @ (self.A.T @ W)
        return product

    def rows(self, indices: Array) -> Array:
        rows: Array = self.A[indices] @ self.B.T
        return rows

    def triplets(self, count: int) -> tuple[Array, Array, Array]:
        """U, s and V of the leading singular triplets. A zero singular value has a zero vector."""
        is_tall = len(self.A) > len(self.B)
        short, long = (self.B, self.A) if is_tall else (self.A, self.B)
        if self.is_exact_svd:
            short, long = short[:, :count], long[:, :count]
        else:
            short, long = short[:, : count + OVERSAMPLING], long[:, : count + OVERSAMPLING]
            # Column j is already nearly free of the j leading directions, so float32 is enough.
            vectors = np.linalg.eigh((long.T @ long).astype(np.float64)).eigenvectors
            rotation = vectors[:, ::-1][:, :count].astype(long.dtype, order="C")
            short, long = short @ rotation, long @ rotation
        s = column_norms(long)
        long = long * reciprocal(s)
        return (long, s, short) if is_tall else (short, s, long)


def sketch(matrix: Matrix, width: int, rng: np.random.Generator, power_steps: int = 1) -> Sketch:
    """Project M on `width` orthonormal vectors along its shorter side; exactly, if as cheap."""
    is_tall = matrix.values.shape[0] > matrix.values.shape[1]
    M = matrix.values.T if is_tall else matrix.values
    is_exact = len(M) <= max(_ALWAYS_EXACT_UP_TO, 1.3 * width)
    if is_exact:
        basis = (
            np.linalg.eigh(gram64(M.T)).eigenvectors[:, ::-1][:, :width].astype(M.dtype, order="C")
        )
    else:
        probes = rng.random((M.shape[1], width), dtype=M.dtype)
        probes -= 0.5
        basis = _orthonormal(M @ probes)
        del probes
        for _ in range(power_steps):
            basis = _orthonormal(M @ (M.T @ basis))
    projected = M.T @ basis
    A, B = (projected, basis) if is_tall else (basis, projected)
    return Sketch(A, B, matrix.energy, matrix.row_energies, is_exact)


def _orthonormal(Y: Array) -> Array:
    """Cholesky QR. The shift lets columns that add nothing fade to zero instead of failing."""
    precise = Y.astype(np.float64, copy=False)
    gram = precise.T @ precise
    shifted = plus_diagonal(
        gram, 1e-14 * len(gram) * gram.diagonal() + 1e-30 * gram.trace() + 1e-300
    )
    basis: Array = (precise @ whitener(shifted)).astype(Y.dtype, copy=False)
    return basis

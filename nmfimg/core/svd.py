"""A low-rank sketch of M, and the truncated SVD that it yields.

Halko, Martinsson and Tropp, "Finding structure with randomness", 2011. With random probes Ω, the
columns of (MMᵀ)MΩ nearly span M's leading singular vectors. For an orthonormal basis Q of them,
M ≈ Q(MᵀQ)ᵀ.

The sketch serves twice: the starts are built from it, and on a large matrix the solver iterates
on it.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core import tuning
from nmfimg.core.linalg import column_norms, orthonormal, reciprocal
from nmfimg.core.matrix import Matrix
from nmfimg.core.result import Pair
from nmfimg.parallel import inner_products, product


class Triplets(NamedTuple):
    """Leading singular vectors, as columns, and values."""

    U: Array
    s: Array
    V: Array


class LowRank(Matrix):
    """The matrix ABᵀ, never formed."""

    def __init__(self, A: Array, B: Array, row_energies: Array) -> None:
        super().__init__((len(A), len(B)), row_energies)
        self.A, self.B = A, B

    def times(self, Ht: Array) -> Array:
        return product(self.A, inner_products(self.B, Ht))

    def transposed_times(self, W: Array) -> Array:
        return product(self.B, inner_products(self.A, W))

    def rows(self, which: slice | Array) -> Array:
        rows: Array = self.A[which] @ self.B.T
        return rows


class Decomposed(LowRank):
    """One that knows its own singular triplets."""

    @abstractmethod
    def triplets(self, count: int) -> Triplets: ...


class Sketch(Decomposed):
    """M projected on `width` orthonormal vectors along its shorter side, the strongest first.

    It keeps M's energies, so that an error taken against it is an estimate of M's.
    """

    is_approximate = True

    def __init__(
        self,
        M: Matrix,
        width: int,
        rng: np.random.Generator,
        power_steps: int = 1,
        guide: Matrix | None = None,
    ) -> None:
        """The vectors are taken from `guide`, if given: M averaged along its longer side."""
        self._original, guide = M, guide or M
        self._is_tall = is_tall = M.shape[0] > M.shape[1]
        self._is_exact = min(M.shape) <= max(tuning.EXACT_SVD_SIDE, tuning.EXACT_SVD_WIDTHS * width)
        if self._is_exact:
            basis = _leading_eigenvectors(M.gram(), width, M.dtype)
        else:
            products: list[Callable[[Array], Array]] = [guide.times, guide.transposed_times]
            to_short, to_long = reversed(products) if is_tall else products
            probes = rng.random((guide.shape[0 if is_tall else 1], width), dtype=M.dtype)
            probes -= 0.5
            basis = orthonormal(to_short(probes))
            del probes
            for _ in range(power_steps):
                basis = orthonormal(to_short(to_long(basis)))
        self._basis = basis
        self._projected = M.times(basis) if is_tall else M.transposed_times(basis)
        A, B = (self._projected, basis) if self._is_tall else (basis, self._projected)
        super().__init__(A, B, M.row_energies)

    def full_size(self, W: Array, Ht: Array) -> Pair:
        return self._original.full_size(W, Ht)

    def measured_error(self, W: Array, Ht: Array) -> float:
        return self._original.measured_error(W, Ht)

    def triplets(self, count: int) -> Triplets:
        """A zero singular value has a zero vector."""
        used = count if self._is_exact else count + tuning.OVERSAMPLING
        short, long = self._basis[:, :used], self._projected[:, :used]
        if not self._is_exact:
            # Column j is already nearly free of the j leading directions, so float32 is enough.
            rotation = _leading_eigenvectors(long.T @ long, count, self.dtype)
            short, long = short @ rotation, long @ rotation
        s = column_norms(long)
        long = long * reciprocal(s)
        return Triplets(long, s, short) if self._is_tall else Triplets(short, s, long)


def _leading_eigenvectors(gram: Array, count: int, dtype: np.dtype) -> Array:
    vectors = np.linalg.eigh(gram.astype(np.float64, copy=False)).eigenvectors
    return vectors[:, ::-1][:, :count].astype(dtype, order="C")

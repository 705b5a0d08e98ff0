"""Small dense helpers, each built on matrix products because LAPACK is slow at these sizes."""

import numpy as np

from nmfimg.arrays import Array, row_blocks

_LAPACK_IS_FASTER_UP_TO = 48


def sum_of_products(A: Array, B: Array) -> float:
    """⟨A, B⟩. Summing the rows in float64 keeps float32 rounding from piling up."""
    if A.size % 256 == 0 and A.flags.c_contiguous and B.flags.c_contiguous:
        A, B = A.reshape(-1, 256), B.reshape(-1, 256)
    return float(np.vecdot(A, B).sum(dtype=np.float64))


def column_norms(A: Array) -> Array:
    norms: Array = np.sqrt(np.einsum("ij,ij->j", A, A))
    return norms


def reciprocal(values: Array) -> Array:
    """1/x, and 0 where x is 0 or so small that its square has lost precision."""
    result: Array = np.zeros_like(values)
    return np.divide(1, values, out=result, where=values > np.finfo(values.dtype).tiny ** 0.45)


def gram64(A: Array) -> Array:
    """AᵀA in float64, without a float64 copy of the whole of A."""
    gram = np.zeros((A.shape[1], A.shape[1]))
    for rows in row_blocks(A.shape):
        block = A[rows].astype(np.float64, copy=False)
        gram += block.T @ block
    return gram


def whitener(G: Array) -> Array:
    """Upper triangular R with RᵀGR = I, for positive definite G; so G⁻¹ = RRᵀ."""
    k = len(G)
    if k <= _LAPACK_IS_FASTER_UP_TO:
        return np.linalg.inv(np.linalg.cholesky(G).T)
    half = k // 2
    R = np.zeros_like(G)
    R[:half, :half] = first = whitener(G[:half, :half])
    coupling = first.T @ G[:half, half:]
    R[half:, half:] = second = whitener(G[half:, half:] - coupling.T @ coupling)
    R[:half, half:] = -(first @ coupling) @ second
    return R


def inverse(G: Array) -> Array:
    """G⁻¹ for a positive definite G, through its Schur complement."""
    k = len(G)
    if k <= _LAPACK_IS_FASTER_UP_TO:
        return np.linalg.inv(G)
    half = k // 2
    first = inverse(G[:half, :half])
    coupling = first @ G[:half, half:]
    K = np.empty_like(G)
    K[half:, half:] = second = inverse(G[half:, half:] - G[half:, :half] @ coupling)
    K[:half, half:] = corner = -coupling @ second
    K[half:, :half] = corner.T
    K[:half, :half] = first - corner @ coupling.T
    return K


def plus_diagonal(G: Array, shift: float | Array) -> Array:
    """G + diag(shift), as a new float64 array."""
    shifted = G.astype(np.float64, order="C")
    shifted.ravel()[:: len(G) + 1] += shift
    return shifted

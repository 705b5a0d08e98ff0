"""Small dense helpers over BLAS and LAPACK."""

from functools import lru_cache

import numpy as np

from nmfimg.arrays import Array, row_blocks

# Cholesky QR squares the condition number. It is trusted while every column has at least this
# share of its length outside the span of the earlier ones.
_INDEPENDENT = 1e-4


def sum_of_products(A: Array, B: Array) -> float:
    """⟨A, B⟩. Summing the rows in float64 keeps float32 rounding from piling up."""
    if A.size % 256 == 0 and A.flags.c_contiguous and B.flags.c_contiguous:
        A, B = A.reshape(-1, 256), B.reshape(-1, 256)
    return float(np.add.reduce(np.vecdot(A, B), dtype=np.float64))


def energy(A: Array) -> float:
    """‖A‖², where a few digits are enough."""
    return float(np.vdot(A, A))


def column_norms(A: Array) -> Array:
    norms: Array = np.sqrt(np.einsum("ij,ij->j", A, A))
    return norms


def reciprocal(values: Array) -> Array:
    """1/x, and 0 where x is 0 or so small that its square has lost precision."""
    result: Array = np.zeros_like(values)
    return np.divide(1, values, out=result, where=values > np.finfo(values.dtype).tiny ** 0.45)


def unit_columns(A: Array) -> Array:
    """A with columns of length 1. An empty one stays empty."""
    unit: Array = A * reciprocal(column_norms(A))
    return unit


def gram64(A: Array) -> Array:
    """AᵀA in float64, without a float64 copy of the whole of A."""
    gram = np.zeros((A.shape[1], A.shape[1]))
    for rows in row_blocks(A.shape):
        block = A[rows].astype(np.float64, copy=False)
        gram += block.T @ block
    return gram


@lru_cache(maxsize=1)
def identity(size: int) -> Array:
    """In float64. It is shared, so must not be changed."""
    return np.eye(size)


def shifted_inverse(G: Array, shift: float) -> Array:
    """(G + shift·I)⁻¹, in float64."""
    return np.linalg.inv(G + shift * identity(len(G)))


def orthonormal(Y: Array) -> Array:
    """The Q of Y's QR decomposition, up to signs."""
    precise = Y.astype(np.float64, copy=False)
    gram = precise.T @ precise
    # By Cholesky, which is 2 to 5 times faster than Householder on a tall matrix, where it is safe.
    try:
        R = np.linalg.cholesky(gram).T
    except np.linalg.LinAlgError:
        R = np.zeros_like(gram)
    is_safe = (R.diagonal() > _INDEPENDENT * np.sqrt(gram.diagonal())).all()
    Q = precise @ np.linalg.inv(R) if is_safe else np.linalg.qr(precise).Q
    return np.asarray(Q, Y.dtype)


def positive_part(A: Array, out: Array | None = None) -> Array:
    """max(A, 0), which NumPy computes four times faster as a clip on both sides."""
    return A.clip(0.0, np.inf, out)


def negative_part(A: Array) -> Array:
    """min(A, 0)."""
    return A.clip(-np.inf, 0.0)


def mean_turn(A: Array, before: Array) -> float:
    """How far the columns have moved on average, at unit length."""
    return float(column_norms(unit_columns(A) - unit_columns(before)).mean())

"""Turn what a caller passed into a matrix that is safe to solve, or say what is wrong with it."""

import math
from enum import Enum, auto
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nmfimg.arrays import Array
from nmfimg.core.matrix import Matrix
from nmfimg.core.missing import Completed, Filled

# With a maximum in this range no product overflows or underflows, so M needs no scaled copy.
_SAFE_PEAKS = (2.0**-20, 2.0**20)


class Fill(Enum):
    """What stands in a matrix's missing entries."""

    COMPLETE = auto()
    GIVEN = auto()
    ZEROS = auto()


def as_matrix(
    M: ArrayLike, mask: ArrayLike | None = None, *, fill: Fill = Fill.COMPLETE
) -> tuple[Matrix, int]:
    """The matrix to solve, and the power of two that takes it back to M's own units."""
    values = _real_2d(M, "M")
    known = None if mask is None else _known(mask, values.shape)
    if type(M) is not np.ndarray and isinstance(M, np.ma.MaskedArray):  # np.ma is slow to load
        known = _both(known, ~np.ma.getmaskarray(M))
    lowest, peak = _bounds(values)
    if np.isnan(peak):
        known = _both(known, ~np.isnan(values))
    if known is not None and known.all():
        known = None
    if known is not None:
        if not known.any():
            raise ValueError("nothing is known: the mask and NaN leave no entry of M")
        if fill is not Fill.GIVEN:
            values = np.where(known, values, values.dtype.type(0))
            lowest, peak = _bounds(values)
    if not (np.isfinite(peak) and np.isfinite(lowest)):
        raise ValueError(
            "M has infinite entries"
            if not np.isnan(peak)
            else "keep_fill needs numbers, not NaN, in M"
        )
    if lowest < 0:
        raise ValueError(
            f"M has negative entries (the lowest is {lowest:g}); subtract its minimum first"
        )

    exponent = 0
    if peak and not _SAFE_PEAKS[0] <= peak <= _SAFE_PEAKS[1]:
        exponent = int(np.frexp(peak)[1])
    dtype = np.float64 if values.dtype.type is np.float64 else np.float32
    if exponent:
        values, peak = np.ldexp(values, -exponent), np.ldexp(peak, -exponent)
    by_columns = values.flags.f_contiguous and not values.flags.c_contiguous
    values = np.asarray(values, dtype, order="F" if by_columns else "C")
    if known is None:
        return Matrix(values, float(peak)), exponent
    return (Completed if fill is Fill.COMPLETE else Filled)(values, float(peak), known), exponent


def as_factors(
    pair: tuple[ArrayLike, ArrayLike], matrix: Matrix, exponent: int, rank: int | None = None
) -> tuple[Array, Array]:
    """A caller's (W, H) as (W, Hᵀ), in the type and units of `matrix`."""
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ValueError("init must be the name of a start, or a pair (W0, H0)")
    W, H = _real_2d(pair[0], "W"), _real_2d(pair[1], "H")
    m, n = matrix.values.shape
    k = rank or W.shape[1]
    if (W.shape, H.shape) != ((m, k), (k, n)):
        raise ValueError(
            f"W and H must have shapes {(m, k)} and {(k, n)}, not {W.shape} and {H.shape}"
        )
    if not all(np.isfinite(factor).all() and factor.min() >= 0 for factor in (W, H)):
        raise ValueError("W and H must be finite and nonnegative")
    # Only scaled data need the magnitude shared out afresh between the two.
    shift = int(np.frexp(W.max())[1]) if exponent else 0
    W, H = np.ldexp(W.astype(np.float64), -shift), np.ldexp(H.astype(np.float64), shift - exponent)
    return np.ascontiguousarray(W, matrix.values.dtype), np.ascontiguousarray(
        H.T, matrix.values.dtype
    )


def check_rank(rank: int, shape: tuple[int, ...]) -> None:
    check_count("rank", rank, lowest=1)
    if rank > min(shape):
        raise ValueError(
            f"rank {rank} is larger than the shorter side of a {shape[0]}×{shape[1]} matrix"
        )


def check_count(name: str, value: int, lowest: int = 0) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < lowest:
        raise ValueError(f"{name} must be a whole number of at least {lowest}, not {value!r}")


def check_number(
    name: str, value: float | None, *, positive: bool = False, highest: float = math.inf
) -> None:
    if value is None:
        return
    if (
        not isinstance(value, Real)
        or not 0 <= float(value) <= highest
        or math.isinf(value)
        or (positive and not value)
    ):
        bounds = ("above 0" if positive else "at least 0") + (
            f" and at most {highest:g}" if highest < math.inf else ""
        )
        raise ValueError(f"{name} must be a finite number {bounds}, not {value!r}")


def _bounds(values: Array) -> tuple[Any, Any]:
    """The minimum if it is negative (else 0) and the maximum; both NaN if any entry is."""
    if values.dtype in (np.float32, np.float64):
        # Read as unsigned, floats keep their order and negative ones come last: one pass, not two.
        last = values.view(f"u{values.itemsize}").max().view(values.dtype)
        if not np.signbit(last) and not np.isnan(last):
            return 0, last
    return 0 if values.dtype.kind in "ub" else values.min(), values.max()


def _real_2d(data: ArrayLike, name: str) -> Array:
    array = np.asarray(data)
    if array.dtype.kind not in "buif":
        raise ValueError(f"{name} must be a dense array of real numbers, not of {array.dtype}")
    if array.ndim != 2:
        raise ValueError(f"{name} must have 2 dimensions, not {array.ndim}")
    if not array.size:
        raise ValueError(f"{name} is empty: its shape is {array.shape}")
    return array.astype(np.float32) if array.dtype == np.float16 else array


def _known(mask: ArrayLike, shape: tuple[int, ...]) -> Array:
    known = np.asarray(mask, dtype=bool)
    if known.shape != shape:
        raise ValueError(f"the mask has shape {known.shape}, but M has shape {shape}")
    return known


def _both(known: Array | None, also_known: Array) -> Array:
    return also_known if known is None else known & also_known

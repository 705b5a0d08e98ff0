"""Check a caller's arguments, and say what is wrong with them."""

import math
import os
import sys
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nmfimg import defaults
from nmfimg.arrays import Array
from nmfimg.core.result import Result

_USE_READ = "nmfimg.read(path) gives an image file's gray pixels"
_GRAY_MODES = ("1", "L", "I", "F", "I;16", "I;16B", "I;16L", "I;16N")


def real_2d(data: ArrayLike, name: str) -> Array:
    if isinstance(data, str | bytes | os.PathLike):
        raise ValueError(f"{name} must be an array, not a path; {_USE_READ}")
    if hasattr(data, "getpalette") and (mode := getattr(data, "mode", "")) not in _GRAY_MODES:
        kind = "holds indices into a palette" if mode.startswith("P") else "has several channels"
        raise ValueError(f"{name} is a Pillow image that {kind} (mode {mode}); {_USE_READ}")
    array = _from_frame(data, name) if hasattr(data, "columns") else np.asarray(data)
    if array.dtype.kind not in "buif":
        raise ValueError(f"{name} must be a dense array of real numbers, not of {array.dtype}")
    if array.ndim != 2:
        hint = f"; {_USE_READ}" * (array.ndim == 3 and array.shape[2] in (3, 4))
        raise ValueError(f"{name} must have 2 dimensions, not {array.ndim}{hint}")
    if not array.size:
        raise ValueError(f"{name} is empty: its shape is {array.shape}")
    return array.astype(np.float32) if array.dtype == np.float16 else array


def _from_frame(frame: Any, name: str) -> Array:
    """pandas makes objects of nullable or mixed columns. Here its NA becomes NaN."""
    if (array := np.asarray(frame)).dtype != object:
        return array
    for column, dtype in zip(frame.columns, frame.dtypes, strict=True):
        if getattr(dtype, "kind", "O") not in "buif":
            raise ValueError(
                f"{name}'s column {column!r} is {dtype}; drop it, or convert it with astype(float)"
            )
    return np.asarray(frame.to_numpy(dtype=np.float64, na_value=np.nan))


def is_sparse(data: object) -> bool:
    """SciPy is slow to load, and whoever has such a matrix has loaded it."""
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(data))


def sparse_2d(data: Any) -> Any:
    if data.ndim != 2 or not math.prod(data.shape) or data.dtype.kind not in "buif":
        raise ValueError(f"M must be a matrix of real numbers, not {data.shape} of {data.dtype}")
    values = sys.modules["scipy.sparse"].csr_array(data, copy=True)
    values.sum_duplicates()
    return values


def as_weights(weights: ArrayLike, shape: tuple[int, int]) -> Array:
    array = real_2d(weights, "weights")
    if any(side not in (1, wanted) for side, wanted in zip(array.shape, shape, strict=True)):
        raise ValueError(f"weights has shape {array.shape}, but M has shape {shape}")
    if not 0 <= array.min() <= array.max() < math.inf:
        raise ValueError("weights must be finite and not negative; give a missing entry 0")
    return array


def as_known(mask: ArrayLike, shape: tuple[int, ...]) -> Array:
    """A mask as booleans. It may mark the known entries with any one number, such as 255."""
    array = real_2d(mask, "the mask")
    if array.shape != shape:
        raise ValueError(f"the mask has shape {array.shape}, but M has shape {shape}")
    if array.dtype == bool:
        return array
    if array.dtype.kind == "f" and np.isnan(array).any():
        raise ValueError("the mask must hold true and false, but has NaN or NA; fill those in")
    known: Array = array != 0
    marks = array[known]
    if marks.size and not 1 <= marks.min() == marks.max():
        raise ValueError(
            f"the mask must hold true and false, not values from {marks.min():g} to "
            f"{marks.max():g}; it cannot weight entries, so compare it with a threshold first"
        )
    return known


def as_pair(pair: Any, shape: tuple[int, int], rank: int | None = None) -> tuple[Array, Array]:
    """A caller's (W, H) as (W, Hᵀ), in float64."""
    pair = tuple(pair) if isinstance(pair, Result) else pair
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ValueError("init must be the name of a start, or a pair (W0, H0)")
    W, H = real_2d(pair[0], "W"), real_2d(pair[1], "H")
    m, n = shape
    k = rank or W.shape[1]
    if (W.shape, H.shape) != ((m, k), (k, n)):
        raise ValueError(
            f"W and H must have shapes {(m, k)} and {(k, n)}, not {W.shape} and {H.shape}"
        )
    if not all(np.isfinite(factor).all() and factor.min() >= 0 for factor in (W, H)):
        raise ValueError("W and H must be finite and nonnegative")
    return np.ascontiguousarray(W, np.float64), np.ascontiguousarray(H.T, np.float64)


def as_parts(W: ArrayLike, rows: int) -> Array:
    parts = real_2d(W, "W").astype(np.float64)
    if len(parts) != rows:
        raise ValueError(f"W has {len(parts)} rows, but M has {rows}")
    if not 0 <= parts.min() <= parts.max() < math.inf:
        raise ValueError("W must be finite and nonnegative")
    return parts


def check_entries(lowest: Any, peak: Any, *, may_be_negative: bool) -> None:
    if np.isnan(peak):
        raise ValueError("keep_fill needs numbers, not NaN, in M")
    if np.isinf(peak) or np.isinf(lowest):
        raise ValueError("M has infinite entries")
    if lowest < 0 and peak <= 0 and not may_be_negative:
        raise ValueError("M has negative entries and no positive one; subtract its minimum first")


def rank(value: Any, shape: tuple[int, ...]) -> int:
    if (rank := count("rank", value, lowest=1)) > min(shape):
        raise ValueError(
            f"rank {rank} is larger than the shorter side of a {shape[0]}×{shape[1]} matrix"
        )
    return rank


def generator(seed: int | None) -> np.random.Generator:
    return np.random.default_rng(None if seed is None else count("seed", seed))


def check_loss(loss: object, weights: object) -> None:
    check_choice("loss", loss, defaults.LOSSES)
    refuse_together(("weights", weights is not None, f"loss={loss!r}", loss != "squared"))


def check_counts(loss: str, *, has_negatives: bool) -> None:
    if loss == "poisson" and has_negatives:
        raise ValueError("loss='poisson' needs counts, but M has negative entries")


def refuse_together(*clashes: tuple[str, object, str, object]) -> None:
    """Each is a name and whether it is in use, twice."""
    for first, has_first, second, has_second in clashes:
        if has_first and has_second:
            raise ValueError(f"{first} cannot go with {second}")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool | np.bool_ | Integral):
        raise ValueError(f"{name} must be True or False, not {value!r}")


def count(name: str, value: int, lowest: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < lowest:
        raise ValueError(f"{name} must be a whole number of at least {lowest}, not {value!r}")
    return int(value)


def number(name: str, value: float, *, positive: bool = False, highest: float = math.inf) -> float:
    plain = value.item() if isinstance(value, np.number) else value
    is_in_range = isinstance(plain, Real) and 0 <= plain <= min(highest, sys.float_info.max)
    if not is_in_range or (positive and not plain):
        bounds = ("above 0" if positive else "at least 0") + (
            f" and at most {highest:g}" if highest < math.inf else ""
        )
        raise ValueError(f"{name} must be a finite number {bounds}, not {value!r}")
    return float(plain)


def number_or_none(name: str, value: float | None, **bounds: Any) -> float | None:
    return None if value is None else number(name, value, **bounds)

"""No-data: finding it where it is declared, noticing it where it is not, and putting it back."""

import math
from collections.abc import Sequence

import numpy as np

from nmfimg.arrays import Array, row_blocks
from nmfimg.errors import InputError
from nmfimg.imaging.samples import white

# No measurement is this large, and people type such a fill value with a few digits only.
_HUGE = 1e30
_TYPED_PRECISION = 0.01
_USUAL_FILLS = {999, 9999, 99999, 999999, 9999999, 32767, 32768, 65535, 2**31 - 1, 2**31}
# An extreme value is a fill if its gap to the rest is this many times the range of the rest.
_GAP_OF_USUAL_NEGATIVE = 1
_GAP_OF_PLATEAU = 10
_PLATEAU_SHARE = 0.005
_GAP_BELOW = 1e4
_GAP_ABOVE = 1e6
# Air and padding in a CT scan are plateaus, and real.
_LOWEST_IN_CT = -4096
_SAMPLE = 1 << 16


def either(holes: Array | None, more: Array) -> Array | None:
    more = more if holes is None else holes | more
    return more if more.any() else None


def declared(samples: Array, values: Sequence[float | None]) -> tuple[Array | None, float | None]:
    """The pixels (samples on the last axis) that hold one of `values`, and the first such value."""
    holes, first = None, None
    for value in values:
        if value is None or (held := as_sample(value, samples.dtype)) is None:
            continue
        matches = _matches(samples, held)
        if _HUGE <= abs(held) < math.inf and matches.any():
            held = samples.flat[matches.argmax()].item()
        first = held if first is None else first
        holes = either(holes, _is_hole(matches, samples.dtype))
    return holes, first


def restore(pixels: Array, holes: Array | None, value: float | None) -> None:
    """Make `holes` no-data, in place, and no other pixel. Beyond two axes, the last is colour."""
    samples = pixels[..., None] if pixels.ndim == 2 else pixels
    if value is not None and not math.isnan(value):
        lookalikes = samples == value
        lookalikes &= _is_hole(lookalikes, pixels.dtype)[..., None]
        samples[lookalikes] = _neighbour(value, pixels.dtype)
    if holes is not None:
        samples[holes] = value or 0


def refuse_undeclared_fill(values: Array, dtype: np.dtype, lowest: float, highest: float) -> None:
    """Raise if the lowest or highest of the values, which may hold NaN, would swamp the rest.

    `dtype` is the type that they were stored in.
    """
    step = math.isqrt(values.size // _SAMPLE) + 1
    # A sample's gaps can only be wider, and its range narrower, so it rules most pictures out.
    for part in (values[::step, ::step], values):
        low, high, shares = _between(part, lowest, highest)
        fill = _fill_value((lowest, low, high, highest), shares, dtype)
        if fill is None and (low < high or part is values):
            return
    text = str(fill) if isinstance(fill, int) else str(values.dtype.type(fill)).removesuffix(".0")
    raise InputError(
        f"the value {text} lies far from all others, and would swamp them; if it marks missing "
        f"data, add --nodata={text}, and if it is real, --nodata=nan"
    )


def _between(values: Array, lowest: float, highest: float) -> tuple[float, float, Array]:
    """The range of the values strictly between these two, and the share that equals each."""
    low, high, counts = math.inf, -math.inf, np.zeros(2)
    for rows in row_blocks(values.shape):
        block = values[rows]
        counts += [np.count_nonzero(block == extreme) for extreme in (lowest, highest)]
        if (inner := block[(block > lowest) & (block < highest)]).size:
            low, high = min(low, inner.min().item()), max(high, inner.max().item())
    return low, high, counts / values.size


def _fill_value(levels: tuple[float, ...], shares: Array, dtype: np.dtype) -> float | None:
    lowest, low, high, highest = levels
    for fill, other in (lowest, highest), (highest, lowest):
        rest = [low, high] if low <= high else [other]
        if abs(fill) >= _HUGE and max(map(abs, rest)) * _GAP_ABOVE < abs(fill):
            return fill
    if not low < high:
        return None
    least_below, least_above = _GAP_BELOW, _GAP_ABOVE
    if -round(lowest) in _USUAL_FILLS:
        least_below = _GAP_OF_USUAL_NEGATIVE
    elif lowest < _LOWEST_IN_CT and shares[0] > _PLATEAU_SHARE:
        least_below = _GAP_OF_PLATEAU
    # The top of an integer type is saturation, and a few such pixels are hot ones.
    if highest in _USUAL_FILLS and highest != white(dtype) and shares[1] > _PLATEAU_SHARE:
        least_above = _GAP_OF_PLATEAU
    if low - lowest > least_below * (high - low):
        return lowest
    return highest if highest - high > least_above * (high - low) else None


def as_sample(value: float, dtype: np.dtype) -> float | None:
    """None if no sample of this type can have the value."""
    if dtype.kind == "f":
        limit = float(np.finfo(dtype).max)
        if limit < abs(value) < math.inf:
            is_near = abs(value) < limit * (1 + _TYPED_PRECISION)
            return math.copysign(limit, value) if is_near else None
        return float(dtype.type(value))
    is_whole = dtype.kind != "b" and math.isfinite(value) and value == int(value)
    return int(value) if is_whole and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max else None


def _matches(samples: Array, value: float) -> Array:
    if math.isnan(value):
        return np.asarray(np.isnan(samples))
    if _HUGE <= abs(value) < math.inf:
        return np.asarray(abs(samples / value - 1) < _TYPED_PRECISION)
    return np.asarray(samples == value)


def _is_hole(matches: Array, dtype: np.dtype) -> Array:
    """In 8 bits, any value is an ordinary one for a single colour, so all three must match."""
    return np.asarray(matches.all(axis=-1) if dtype.itemsize == 1 else matches.any(axis=-1))


def _neighbour(value: float, dtype: np.dtype) -> float:
    if dtype.kind == "f":
        return float(np.nextafter(dtype.type(value), dtype.type(0 if value else 1)))
    return value - 1 if value > 0 else value + 1

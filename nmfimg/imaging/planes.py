"""Between a picture and its nonnegative planes: one for gray, three for colour."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nmfimg.arrays import Array, row_blocks
from nmfimg.errors import InputError
from nmfimg.imaging.samples import store, working_type

# Brightness and two opponent colours, as rows. Unlike YCbCr's they are orthogonal and of equal
# length, so the planes' squared errors add up to the squared error in RGB, over 3.
PLANES_TO_RGB = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) * np.sqrt([[1.0], [3 / 2], [1 / 2]])

# A minimum above this many times the samples' range is lowered to that. Higher up, float32 blurs
# the detail.
_HIGHEST_PEDESTAL = 16
# With fewer rows at a time, a product spends its time on reading H.
_FEWEST_ROWS = 16


class Plane(NamedTuple):
    """`values + offset` is the plane in the picture's units."""

    values: Array
    offset: float


class FactoredPlane(NamedTuple):
    W: Array
    H: Array
    offset: float


def offset_for(lowest: float, highest: float, dtype: np.dtype, *, whole: bool = False) -> float:
    """What to subtract from samples in this range: a negative minimum, or a high pedestal.

    Some of a pedestal is left, unless `whole`: it takes up a component, but frees all the others
    from the bound at zero, which at most ranks is the better bargain for a picture.
    """
    span, working = highest - lowest, working_type(dtype).type
    if span > float(np.finfo(working).max):
        raise InputError(
            f"its values span more than {np.dtype(working)} can hold; set no-data pixels to NaN"
        )
    wanted = min(lowest, 0)
    if lowest > _HIGHEST_PEDESTAL * span > 0:
        wanted = lowest if whole else lowest - _HIGHEST_PEDESTAL * span
    offset = working(wanted)
    return float(np.nextafter(offset, -np.inf) if float(offset) > lowest else offset)


def split(pixels: Array, offset: float) -> list[Array]:
    """New float planes of the pixels less `offset`. The colour planes may be negative."""
    dtype = working_type(pixels.dtype)
    if pixels.ndim == 2:
        return [_less(pixels, offset)]
    planes = np.empty((3, *pixels.shape[:2]), dtype)
    from_rgb = (PLANES_TO_RGB / 3).astype(dtype)
    for rows in row_blocks(pixels.shape, 1 << 15):
        rgb = _less(pixels[rows], offset).reshape(-1, 3)
        planes[:, rows] = (from_rgb @ rgb.T).reshape(3, -1, pixels.shape[1])
    return list(planes)


def _less(pixels: Array, offset: float) -> Array:
    if _needs_integers(pixels.dtype, offset):
        return (pixels - int(offset)).astype(np.uint64).astype(np.float64)
    values = pixels.astype(working_type(pixels.dtype))
    if offset:
        values -= offset
    return values


def _needs_integers(dtype: np.dtype, offset: float) -> bool:
    """Whether a float could not hold both the offset and the last digits of a sample."""
    return dtype.kind != "f" and abs(offset) >= 2.0**52


def product(planes: Sequence[FactoredPlane]) -> Array:
    """The picture that the factors describe, neither rounded nor clipped."""
    values = _above_offset(planes, slice(None))
    values += planes[0].offset
    return values


def render(
    planes: Sequence[FactoredPlane], dtype: np.dtype, components: Array | None = None
) -> Array:
    """The picture that the factors describe, or some `components` of it, in this sample type."""
    shape, offset = (len(planes[0].W), planes[0].H.shape[1]), planes[0].offset
    pixels = np.empty(shape if len(planes) == 1 else (*shape, 3), dtype)
    for rows in row_blocks(shape, max((1 << 20) // len(planes), _FEWEST_ROWS * shape[1])):
        values = _above_offset(planes, rows, components)
        if _needs_integers(dtype, offset):
            _store_above(values, int(offset), pixels[rows])
            continue
        if offset:
            values += offset
        if dtype.kind == "f" and (offset or dtype != values.dtype):
            np.clip(values, np.finfo(dtype).min, np.finfo(dtype).max, out=values)
        store(values, pixels[rows])
    return pixels


def _above_offset(
    planes: Sequence[FactoredPlane], rows: slice, components: Array | None = None
) -> Array:
    """Rows of the picture, less the first plane's offset: adding that last rounds only once."""
    first = planes[0]
    dtype = np.result_type(*(plane.W for plane in planes))
    values = np.empty((len(planes), len(first.W[rows]), first.H.shape[1]), dtype)
    for plane, out in zip(planes, values, strict=True):
        np.matmul(plane.W[rows], plane.H, out=out)
        if plane is not first:
            out += plane.offset
    if components is not None:
        # The colour planes have components of their own, so each pixel keeps its hue instead.
        chosen = first.W[rows][:, components] @ first.H[components]
        values[1:] *= np.divide(chosen, values[0], out=np.ones_like(chosen), where=values[0] > 0)
        values[0] = chosen
    if len(planes) == 1:
        return values.reshape(values.shape[1:])
    rgb: Array = values.reshape(3, -1).T @ PLANES_TO_RGB.astype(values.dtype)
    return rgb.reshape(*values.shape[1:], 3)


def _store_above(values: Array, offset: int, out: Array) -> None:
    steps = np.empty(values.shape, np.uint64)
    store(values, steps)
    room = min(max(np.iinfo(out.dtype).max - offset, 0), 2**64 - 1)
    # Unsigned sums wrap around, which gives the right bits for a negative offset too.
    out[...] = np.minimum(steps, room) + np.uint64(offset % 2**64)

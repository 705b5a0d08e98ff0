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


class Plane(NamedTuple):
    """`values + offset` is the plane in the picture's units."""

    values: Array
    offset: float


class FactoredPlane(NamedTuple):
    W: Array
    H: Array
    offset: float


def split(pixels: Array) -> list[Array]:
    """New float planes, which may be negative."""
    dtype = working_type(pixels.dtype)
    if pixels.ndim == 2:
        return [pixels.astype(dtype)]
    planes = np.empty((3, *pixels.shape[:2]), dtype)
    from_rgb = (PLANES_TO_RGB / 3).astype(dtype)
    for rows in row_blocks(pixels.shape, 1 << 15):
        planes[:, rows] = (from_rgb @ pixels[rows].reshape(-1, 3).astype(dtype).T).reshape(
            3, -1, pixels.shape[1]
        )
    return list(planes)


def shift(values: Array, offset: float) -> None:
    """Subtract a lower bound from a plane, in place."""
    if float(np.fmax.reduce(values, axis=None)) - offset > float(np.finfo(values.dtype).max):
        raise InputError(
            f"its values span more than {values.dtype} can hold; set no-data pixels to NaN"
        )
    values -= offset
    # A mean of three channels may round to just below their minimum.
    np.abs(values, out=values)


def offset_note(offset: float) -> str:
    return f"offset {offset:g} subtracted, and added back"


def product(planes: Sequence[FactoredPlane], rows: slice = slice(None)) -> Array:
    """Rows of the picture that the factors describe, neither rounded nor clipped."""
    first = planes[0]
    values = np.empty((len(planes), len(first.W[rows]), first.H.shape[1]), first.W.dtype)
    for plane, out in zip(planes, values, strict=True):
        np.matmul(plane.W[rows], plane.H, out=out)
        if plane.offset:
            out += plane.offset
    if len(planes) == 1:
        return values.reshape(values.shape[1:])
    rgb: Array = values.reshape(3, -1).T @ PLANES_TO_RGB.astype(values.dtype)
    return rgb.reshape(*values.shape[1:], 3)


def render(planes: Sequence[FactoredPlane], dtype: np.dtype) -> Array:
    """The picture that the factors describe, in the given sample type."""
    shape = len(planes[0].W), planes[0].H.shape[1]
    pixels = np.empty(shape if len(planes) == 1 else (*shape, 3), dtype)
    for rows in row_blocks(shape, (1 << 20) // len(planes)):
        values = product(planes, rows)
        if dtype == np.float16:
            np.clip(values, np.finfo(dtype).min, np.finfo(dtype).max, out=values)
        store(values, pixels[rows])
    return pixels

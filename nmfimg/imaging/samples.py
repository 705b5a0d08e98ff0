"""Conversions of sample values: ranges, colour models and transparency."""

import math
from collections.abc import Callable

import numpy as np

from nmfimg.arrays import Array, row_blocks
from nmfimg.errors import InputError

_REC_601 = (0.299, 0.587, 0.114)
_YCBCR_TO_RGB = ((1, 0, 1.402), (1, -0.344136, -0.714136), (1, 1.772, 0))
_D50_WHITE = (0.96422, 1.0, 0.82521)
_D50_XYZ_TO_SRGB = (
    (3.133856, -1.616867, -0.490615),
    (-0.978768, 1.916142, 0.033454),
    (0.071945, -0.228991, 1.405243),
)


def working_type(dtype: np.dtype) -> np.dtype:
    """The smaller float type that holds every value of `dtype` exactly."""
    return np.result_type(dtype, np.float32)


def white(dtype: np.dtype) -> float:
    return 1.0 if dtype.kind == "f" else float(np.iinfo(dtype).max)


def store(values: Array, out: Array) -> None:
    """Put floats into `out`, rounded and clipped to its type. `values` is overwritten."""
    if out.dtype.kind != "f":
        limits = np.iinfo(out.dtype)
        np.rint(values, out=values)
        # The largest 64-bit integer rounds up as a float, and would wrap around.
        np.clip(values, float(limits.min), math.nextafter(limits.max + 1, 0) // 1, out=values)
    out[...] = values


def fill_range(samples: Array, highest: int, conversions: list[str]) -> Array:
    """Stretch unsigned samples that run from 0 to `highest` over all of 8, 16 or 32 bits."""
    dtype = np.min_scalar_type(highest)
    if highest == np.iinfo(dtype).max:
        return samples.astype(dtype, copy=False)
    if not highest or samples.max() > highest:
        raise InputError(f"is damaged: it has samples above its declared maximum, {highest}")
    conversions.append(f"range 0-{highest} scaled to {8 * dtype.itemsize} bits")
    return _mapped(samples, lambda block: block * (white(dtype) / highest), samples.shape, dtype)


def is_gray(rgb: Array) -> bool:
    return all(
        np.array_equal(rgb[rows, :, 0], rgb[rows, :, other], equal_nan=rgb.dtype.kind == "f")
        for rows in row_blocks(rgb.shape, 1 << 16)
        for other in (1, 2)
    )


def luma(rgb: Array) -> Array:
    if rgb.dtype == np.uint8:
        from PIL import Image

        return np.asarray(Image.fromarray(rgb).convert("L"))  # Several times faster.
    return _mapped(
        rgb, lambda block: block @ np.array(_REC_601, block.dtype), rgb.shape[:2], rgb.dtype
    )


def opaque(alpha: Array) -> float:
    """Float alpha runs to 1, unless the whole picture is on a larger scale, such as 0 to 255."""
    if alpha.dtype.kind != "f":
        return white(alpha.dtype)
    return float(alpha.max(initial=1, where=np.isfinite(alpha)))


def over_white(colour: Array, alpha: Array, *, is_premultiplied: bool) -> Array:
    top = opaque(alpha)
    flat = np.empty(colour.shape, colour.dtype)
    for rows in row_blocks(colour.shape, 1 << 16):
        cover = alpha[rows, :, None].astype(working_type(colour.dtype)) / top
        store(
            colour[rows] * (np.ones_like(cover) if is_premultiplied else cover) + top * (1 - cover),
            flat[rows],
        )
    return flat


def cmyk_to_rgb(cmyk: Array, conversions: list[str]) -> Array:
    conversions.append("CMYK to RGB")
    top = white(cmyk.dtype)
    return _mapped(
        cmyk,
        lambda ink: (top - ink[..., :3]) * (1 - ink[..., 3:4] / top),
        (*cmyk.shape[:2], 3),
        cmyk.dtype,
    )


def ycbcr_to_rgb(ycbcr: Array) -> Array:
    middle = (white(ycbcr.dtype) + 1) / 2
    return _mapped(
        ycbcr,
        lambda block: (block - (0, middle, middle)) @ np.transpose(_YCBCR_TO_RGB),
        ycbcr.shape,
        ycbcr.dtype,
    )


def lab_to_rgb(lab: Array, conversions: list[str], *, signed_ab: bool) -> Array:
    conversions.append("Lab to RGB")
    top = white(lab.dtype)
    middle = (top + 1) / 2

    def to_srgb(block: Array) -> Array:
        ab = (block[..., 1:] + middle * signed_ab) % (top + 1)
        a, b = np.moveaxis((ab - middle) * (128 / middle), -1, 0)
        y = (block[..., 0] * (100 / top) + 16) / 116
        f = np.stack([y + a / 500, y, y - b / 200], axis=-1)
        xyz = np.where(f > 6 / 29, f**3, (f - 4 / 29) * (108 / 841)) * _D50_WHITE
        linear = np.maximum(xyz @ np.transpose(_D50_XYZ_TO_SRGB), 0)
        curved = np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
        return np.asarray(top * curved)

    return _mapped(lab, to_srgb, lab.shape, lab.dtype)


def _mapped(
    samples: Array, function: Callable[[Array], Array], shape: tuple[int, ...], dtype: np.dtype
) -> Array:
    """`function` of the samples as floats, without ever holding them all as floats."""
    result = np.empty(shape, dtype)
    for rows in row_blocks(samples.shape, 1 << 16):
        store(function(samples[rows].astype(working_type(samples.dtype))), result[rows])
    return result

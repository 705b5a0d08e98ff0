"""Pixels to the bytes of a file. Only the pixel size and the RGB profile go with them."""

import io
import struct
import zlib
from typing import Any, NamedTuple

import numpy as np

from nmfimg import defaults
from nmfimg.arrays import Array
from nmfimg.errors import InputError
from nmfimg.imaging.picture import UNITS_PER_INCH, Metadata, Picture
from nmfimg.imaging.read import ImageFile


class _Capacity(NamedTuple):
    dtypes: tuple[str, ...]
    longest_side: int = 2**31 - 1


_CAPACITIES = {
    "PNG": _Capacity(("uint8", "uint16"), 1_000_000),
    "JPEG": _Capacity(("uint8",), 65500),
    "WEBP": _Capacity(("uint8",), 16383),
    "BMP": _Capacity(("uint8",)),
}
_PILLOW_OPTIONS: dict[str, dict[str, Any]] = {
    "JPEG": {"quality": 95, "subsampling": 0},
    "WEBP": {"lossless": True, "quality": 25, "method": 1},
}
_PNG_HEADER_BYTES = 33
_IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")


def natural_suffix(dtype: np.dtype, metadata: Metadata) -> str:
    return ".tif" if metadata.is_tiff or dtype.name not in _CAPACITIES["PNG"].dtypes else ".png"


def check_capacity(suffix: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
    """Refuse a format that would have to change the samples' type, or cannot hold their number."""
    name = defaults.OUTPUT_FORMATS[suffix.lower()]
    if capacity := _CAPACITIES.get(name):
        advice = f"give -o a name that ends in {natural_suffix(dtype, Metadata())}"
        if dtype.name not in capacity.dtypes:
            raise InputError(f"{name} cannot hold its {dtype.name} samples; {advice}")
        if max(shape[:2]) > capacity.longest_side:
            raise InputError(
                f"{name} cannot hold a side longer than {capacity.longest_side} pixels; {advice}"
            )


def encode(picture: Picture, suffix: str) -> bytes:
    name = defaults.OUTPUT_FORMATS[suffix.lower()]
    if name == "PNG":
        return encode_png(picture.pixels, picture.metadata)
    if name == "TIFF":
        return encode_tiff(picture.pixels, picture.metadata)
    from PIL import Image

    options = dict(_PILLOW_OPTIONS.get(name, {}), icc_profile=picture.metadata.profile)
    dpi = picture.metadata.resolution and picture.metadata.resolution.dpi()
    if dpi and max(dpi) < 2**16:
        options["dpi"] = dpi
    buffer = io.BytesIO()
    Image.fromarray(picture.pixels).save(buffer, name, **options)
    return buffer.getvalue()


def as_written(picture: Picture, suffix: str) -> Array:
    """The pixels that a reader of the file will get."""
    if defaults.OUTPUT_FORMATS[suffix.lower()] != "JPEG":
        return picture.pixels
    decoded = (
        ImageFile(io.BytesIO(encode(picture, suffix)), picture.pixels.size).read(color=True).pixels
    )
    return decoded if decoded.ndim == picture.pixels.ndim else np.dstack([decoded] * 3)


def encode_png(pixels: Array, metadata: Metadata) -> bytes:
    """Through libpng. Pillow takes twice as long, and cannot write 16-bit colour."""
    import imagecodecs
    from PIL.PngImagePlugin import putchunk

    png = imagecodecs.png_encode(
        pixels, level=1, strategy=imagecodecs.PNG.STRATEGY.RLE, filter=imagecodecs.PNG.FILTER.PAETH
    )
    chunks = io.BytesIO()
    if metadata.profile:
        putchunk(chunks, b"iCCP", b"ICC profile\0\0", zlib.compress(metadata.profile))
    if dpi := metadata.resolution and metadata.resolution.dpi():
        per_metre = [round(value / UNITS_PER_INCH["m"]) for value in dpi]
        if all(0 < value < 2**31 for value in per_metre):
            putchunk(chunks, b"pHYs", struct.pack(">IIB", *per_metre, 1))
    whole = memoryview(png)
    return b"".join([whole[:_PNG_HEADER_BYTES], chunks.getvalue(), whole[_PNG_HEADER_BYTES:]])


def has_pixels_of(png: bytes, own_png: bytes) -> bool:
    import imagecodecs

    is_alike = png[:_PNG_HEADER_BYTES] == own_png[:_PNG_HEADER_BYTES]
    try:
        return is_alike and np.array_equal(
            imagecodecs.png_decode(png), imagecodecs.png_decode(own_png)
        )
    except imagecodecs.PngError:
        return False


def encode_tiff(pixels: Array, metadata: Metadata, *, is_stack: bool = False) -> bytes:
    """An uncompressed TIFF; in ImageJ's dialect if it is a stack or has one of ImageJ's units."""
    import tifffile

    is_rgb = pixels.ndim == 3 and not is_stack
    resolution = metadata.resolution
    has_odd_unit = resolution is not None and resolution.unit not in ("inch", "cm")
    fits_imagej = pixels.dtype == np.uint8 if is_rgb else pixels.dtype.name in _IMAGEJ_TYPES
    options: dict[str, Any] = {"metadata": None}
    if fits_imagej and (is_stack or has_odd_unit):
        options = {"imagej": True, "metadata": {"axes": "ZYX"} if is_stack else {}}
        if resolution:
            options["resolution"] = resolution[:2]
            options["metadata"]["unit"] = "".join(
                letter if letter.isascii() else f"\\u{ord(letter):04X}"  # ImageJ's own escape.
                for letter in resolution.unit
            )
    elif resolution and resolution.unit == "cm":
        options.update(resolution=resolution[:2], resolutionunit="centimeter")
    elif resolution and (dpi := resolution.dpi()) and max(dpi) < 2**32:
        options.update(resolution=dpi, resolutionunit="inch")
    buffer = io.BytesIO()
    tifffile.imwrite(
        buffer,
        pixels,
        photometric="rgb" if is_rgb else "minisblack",
        iccprofile=metadata.profile,
        **options,
    )
    return buffer.getvalue()

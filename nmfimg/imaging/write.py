"""Pixels to the bytes of a file. Only the pixel size and the RGB profile go with them."""

import io
import math
import re
import struct
import zlib
from collections.abc import Iterable
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from nmfimg import defaults
from nmfimg.arrays import Array
from nmfimg.errors import InputError
from nmfimg.imaging.picture import GDAL_NODATA_TAG, GEOTIFF_TAGS, UNITS_PER_INCH, Metadata, Picture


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
_LARGEST_CLASSIC_TIFF = 2**32 - 2**25
_IMAGEJ_TYPES = ("uint8", "uint16", "int16", "float32")


def natural_suffix(dtype: np.dtype, metadata: Metadata) -> str:
    """Only a TIFF can declare no-data."""
    fits_png = dtype.name in _CAPACITIES["PNG"].dtypes and metadata.nodata is None
    return ".png" if fits_png and not metadata.is_tiff else ".tif"


def check_capacity(suffix: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
    """Refuse a format that would have to change the samples' type, or cannot hold their number."""
    name = defaults.OUTPUT_FORMATS[suffix.lower()]
    if capacity := _CAPACITIES.get(name):
        advice = f"write it as {natural_suffix(dtype, Metadata())}"
        if dtype.name not in capacity.dtypes:
            raise InputError(f"{name} cannot hold its {dtype.name} samples; {advice}")
        if max(shape[:2]) > capacity.longest_side:
            raise InputError(
                f"{name} cannot hold a side longer than {capacity.longest_side} pixels; {advice}"
            )


def encode(picture: Picture, suffix: str) -> bytes:
    check_capacity(suffix, picture.pixels.shape, picture.pixels.dtype)
    name = defaults.OUTPUT_FORMATS[suffix.lower()]
    if name == "PNG":
        return encode_png(picture.pixels, picture.metadata)
    if name == "TIFF":
        return _encode_tiff(picture)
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
    from PIL.JpegImagePlugin import JpegImageFile

    return np.asarray(JpegImageFile(io.BytesIO(encode(picture, suffix))))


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


def encode_stack(picture: Picture) -> bytes:
    """Of images × depth × height × width × colours, as a TIFF without the axes that it lacks."""
    write_stack(buffer := io.BytesIO(), [picture.pixels], len(picture.pixels), picture.metadata)
    return buffer.getvalue()


def write_stack(file: BinaryIO, pieces: Iterable[Array], count: int, metadata: Metadata) -> None:
    """The same, for `count` images that come a few at a time."""
    first = next(pieces := iter(pieces))
    _, depth, _, _, colours = first.shape
    absent = (1,) * (depth == 1) + (4,) * (colours == 1)
    axes = "I" + "Z" * (depth > 1) + "YX" + "S" * (colours > 1)
    arrays = (piece.squeeze(absent) for piece in chain([first], pieces))
    _write_tiff(
        file, arrays, (count, *first.squeeze(absent).shape[1:]), first.dtype, metadata, axes
    )


def _encode_tiff(picture: Picture) -> bytes:
    pixels, buffer = picture.pixels, io.BytesIO()
    _write_tiff(buffer, [pixels], pixels.shape, pixels.dtype, picture.metadata, "", picture.holes)
    return buffer.getvalue()


def _write_tiff(
    file: BinaryIO,
    pieces: Iterable[Array],
    shape: tuple[int, ...],
    dtype: np.dtype,
    metadata: Metadata,
    axes: str,
    holes: Array | None = None,
) -> None:
    """An uncompressed TIFF; in ImageJ's dialect if it is a stack or has one of ImageJ's units.

    `axes` are those of a stack: I for its images, then Z, Y, X and S as far as it has them.
    """
    import tifffile

    is_rgb = "S" in axes if axes else len(shape) == 3
    options: dict[str, Any] = {"photometric": "rgb" if is_rgb else "minisblack", "metadata": None}
    if metadata.georeference and axes == "IYX":  # GDAL reads one page, and its samples as bands.
        options["planarconfig"] = "separate" if shape[0] > 1 else None
    elif dtype.name in _IMAGEJ_TYPES and (axes or _has_odd_unit(metadata)):
        is_composite = is_rgb and dtype != np.uint8
        if axes or not is_composite:
            if is_composite:  # ImageJ's own colour has 8 bits.
                pieces = (np.moveaxis(piece, -1, -3) for piece in pieces)
                shape, options["photometric"] = (*shape[:-3], 3, *shape[-3:-1]), "minisblack"
                axes = axes.replace("YXS", "CYX")
            axes = axes.replace("I", "T" if "Z" in axes else "Z")
            options["description"] = _imagej_description(shape, axes, metadata)
    elif axes:
        options["metadata"] = {"axes": axes}

    is_big = math.prod(shape) * dtype.itemsize > _LARGEST_CLASSIC_TIFF
    with tifffile.TiffWriter(file, bigtiff=is_big) as writer:
        options |= _resolution_options(metadata, is_imagej="description" in options)
        options |= {"iccprofile": metadata.profile, "extratags": _gdal_tags(metadata)}
        writer.write(iter(pieces), shape=shape, dtype=dtype, **options)
        if holes is not None and metadata.nodata is None:
            writer.write(~holes, photometric="mask", subfiletype=4, metadata=None)


def _has_odd_unit(metadata: Metadata) -> bool:
    return metadata.resolution is not None and metadata.resolution.unit not in ("inch", "cm")


def _imagej_description(shape: tuple[int, ...], axes: str, metadata: Metadata) -> str:
    import tifffile

    mode = {"mode": "composite"} if "C" in axes else {}
    description = tifffile.imagej_description(shape, axes or "YXS"[: len(shape)], **mode)  # type: ignore[arg-type]
    if not metadata.resolution:
        return description
    # ImageJ's own escape, which only some releases of tifffile apply.
    unit = re.sub(r"[^ -~]", lambda match: f"\\u{ord(match[0]):04X}", metadata.resolution.unit)
    return f"{description.rstrip()}\nunit={unit}"


def _resolution_options(metadata: Metadata, *, is_imagej: bool) -> dict[str, Any]:
    if not (resolution := metadata.resolution):
        return {}
    if is_imagej or resolution.unit == "cm":
        sizes, unit = resolution[:2], "none" if is_imagej else "centimeter"
    else:
        sizes, unit = resolution.dpi() or (math.inf, math.inf), "inch"
    return {"resolution": sizes, "resolutionunit": unit} if max(sizes) < 2**32 else {}


def _gdal_tags(metadata: Metadata) -> list[Any]:
    tags = [
        (
            code,
            GEOTIFF_TAGS[code],
            len(value),
            value.encode() if isinstance(value, str) else value,
            True,
        )
        for code, value in (metadata.georeference or {}).items()
    ]
    if metadata.nodata is not None:
        tags.append((GDAL_NODATA_TAG, "s", 0, repr(metadata.nodata), True))
    return tags

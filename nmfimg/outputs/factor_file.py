"""The factor file: a plain, uncompressed, versioned `.npz`. docs/files.md gives its layout."""

import io
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from nmfimg import defaults, streams
from nmfimg.arrays import Array
from nmfimg.errors import InputError, was_raised_in
from nmfimg.imaging import nodata
from nmfimg.imaging.formats import number
from nmfimg.imaging.picture import GEOTIFF_TAGS, Metadata, Resolution
from nmfimg.imaging.planes import FactoredPlane

FORMAT_VERSION = 2
_NOT_OURS = "not an nmfimg factor file; `nmfimg factor --save-factors` makes one"
_PLANE_SUFFIXES = ("", "_1", "_2")
_LARGEST_EXTRA_BYTES = 1 << 28
_LARGEST_FACTOR = 2_000_000_000
_SAMPLE_TYPES = {np.dtype(code).name for code in "bBhHiIqQefd"}


@dataclass(frozen=True)
class Factors:
    planes: list[FactoredPlane]
    dtype: np.dtype
    metadata: Metadata
    holes: Array | None = None
    """True for each pixel of each image that is no-data."""
    layout: tuple[int, int, int, int] | None = None
    """Set by `parts`: each column of WH is an image of this depth, height, width and colours."""
    names: list[str] | None = None
    spectra: str | None = None
    """Set by `unmix`: H's rows are spectra of "samples" or of optical "density"."""


def encode(factors: Factors) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **named_arrays(factors))
    return buffer.getvalue()


def named_arrays(factors: Factors) -> dict[str, Any]:
    metadata = factors.metadata
    is_deep = factors.layout is not None and factors.layout[::3] != (1, 1)
    arrays: dict[str, Any] = {
        # Version 1 has no volumes, no colour in a stack and no no-data. Earlier releases read it.
        "format_version": 2 if is_deep or factors.holes is not None else 1,
        "dtype": factors.dtype.name,
        "is_tiff": metadata.is_tiff,
    }
    for suffix, (W, H, offset) in zip(_PLANE_SUFFIXES, factors.planes, strict=False):
        arrays |= {f"W{suffix}": W, f"H{suffix}": H, f"offset{suffix}": float(offset)}
    if metadata.resolution:
        arrays |= {
            "resolution": np.array(metadata.resolution[:2], float),
            "resolution_unit": metadata.resolution.unit,
        }
    if metadata.profile:
        arrays["icc_profile"] = np.frombuffer(metadata.profile, np.uint8)
    if metadata.nodata is not None:
        arrays["nodata"] = repr(metadata.nodata)
    if factors.holes is not None:
        arrays["holes"] = np.packbits(factors.holes)
    arrays |= {f"geotiff_{code}": value for code, value in (metadata.georeference or {}).items()}
    if factors.layout:
        arrays |= {"frame_shape": factors.layout[1:3], "names": factors.names}
        arrays |= {"depth": factors.layout[0], "colours": factors.layout[3]} if is_deep else {}
    return arrays | ({"spectra": factors.spectra} if factors.spectra else {})


def read(path: Path, max_pixels: int | None = None) -> Factors:
    limits = (max_pixels or limit for limit in (defaults.MAX_PIXELS, defaults.MAX_STACK_PIXELS))
    with streams.open_input(path) as file:
        return _decode(file, *limits)


def _decode(file: BinaryIO, max_pixels: int, max_stack_pixels: int) -> Factors:
    if file.read(2) != b"PK":
        raise InputError(_NOT_OURS)
    file.seek(0)
    try:
        with np.load(file, allow_pickle=False) as archive:
            return _factors(archive, max_stack_pixels if "frame_shape" in archive else max_pixels)
    except Exception as error:  # zipfile and NumPy answer damage with many kinds.
        if isinstance(error, MemoryError) or not was_raised_in(error, ("zipfile", "numpy.lib")):
            raise
        raise InputError(f"damaged factor file ({str(error)[:80]})") from error


def _factors(archive: Any, max_pixels: int) -> Factors:
    if not {"format_version", "W", "H", "offset"} <= set(archive):
        raise InputError(_NOT_OURS)
    version = int(_extra(archive, "format_version", "iu"))
    if not 1 <= version <= FORMAT_VERSION:
        advice = "upgrade nmfimg" if version > FORMAT_VERSION else "it is damaged"
        raise InputError(
            f"has format version {version}, and this nmfimg reads up to {FORMAT_VERSION}; {advice}"
        )
    is_colour = any(name.endswith(_PLANE_SUFFIXES[1:]) for name in archive)
    planes = [
        _plane(archive, suffix, max_pixels) for suffix in _PLANE_SUFFIXES[: 3 if is_colour else 1]
    ]
    _require(len({(len(W), H.shape[1]) for W, H, _ in planes}) == 1, "its planes differ in size")
    dtype = str(_extra(archive, "dtype", "U"))
    _require(dtype in _SAMPLE_TYPES, "its dtype is not a sample type")

    pixels, layout, names, holes = (len(planes[0].W), planes[0].H.shape[1]), None, None, None
    shape: tuple[int, ...] = pixels
    if "frame_shape" in archive:
        height, width = map(int, _extra(archive, "frame_shape", "iu", (2,)))
        depth, colours = (
            int(_extra(archive, key, "iu")) if key in archive else 1 for key in ("depth", "colours")
        )
        layout = depth, height, width, colours
        is_sound = min(layout) > 0 and colours in (1, 3) and math.prod(layout) == pixels[0]
        _require(is_sound, "its frames do not fit W")
        names, shape = _extra(archive, "names", "U", pixels[1:]).tolist(), (pixels[1], *layout[:3])
    if "holes" in archive:
        packed = _extra(archive, "holes", "u", (math.ceil(math.prod(shape) / 8),))
        holes = (
            np.unpackbits(packed.astype(np.uint8), count=math.prod(shape)).view(bool).reshape(shape)
        )
    spectra = str(_extra(archive, "spectra", "U")) if "spectra" in archive else None
    return Factors(
        planes, np.dtype(dtype), _metadata(archive, np.dtype(dtype)), holes, layout, names, spectra
    )


def _metadata(archive: Any, dtype: np.dtype) -> Metadata:
    resolution = profile = value = None
    if "resolution" in archive:
        x, y = map(float, _extra(archive, "resolution", "iuf", (2,)))
        _require(0 < x < math.inf and 0 < y < math.inf, "its resolution is not positive")
        resolution = Resolution(x, y, str(_extra(archive, "resolution_unit", "U")))
    if "icc_profile" in archive:
        profile = _extra(archive, "icc_profile", "u", None).tobytes()
    if "nodata" in archive:
        value = number(_extra(archive, "nodata", "U"))
        value = None if value is None else nodata.as_sample(value, dtype)
    georeference = {
        code: _extra(archive, name, "U" if kind == "s" else "iuf", None)
        .astype(kind.replace("s", "U"))
        .tolist()
        for code, kind in GEOTIFF_TAGS.items()
        if (name := f"geotiff_{code}") in archive
    }
    is_tiff = bool(_extra(archive, "is_tiff", "biu"))
    return Metadata(resolution, profile, is_tiff, value, georeference or None)


def _plane(archive: Any, suffix: str, max_pixels: int) -> FactoredPlane:
    (left, left_type), (right, right_type) = (
        _header(archive, f"W{suffix}"),
        _header(archive, f"H{suffix}"),
    )
    _require(
        len(left) == len(right) == 2 and left[1] == right[0] and min(*left, *right) > 0,
        "W and H do not fit together",
    )
    if left[0] * right[1] > max_pixels:
        raise InputError(
            f"describes {left[0] * right[1]:,} pixels, more than {max_pixels:,}; raise --max-pixels"
        )
    # `apply` may have had fewer images than parts.
    is_sound = "frame_shape" in archive or left[1] <= min(left[0], right[1])
    _require(is_sound, "its rank is above its shorter side")
    _require(max(map(math.prod, (left, right))) <= _LARGEST_FACTOR, "W or H is too large")
    _require(left_type.kind == right_type.kind == "f", "W and H are not floats")
    dtype = np.result_type(left_type, right_type, np.float32)
    W, H = (np.ascontiguousarray(archive[name + suffix], dtype) for name in "WH")
    offset = float(_extra(archive, f"offset{suffix}", "iuf"))
    _require(
        math.isfinite(offset) and all(X.min() >= 0 and X.max() < math.inf for X in (W, H)),
        "it has negative or non-finite entries",
    )
    return FactoredPlane(W, H, offset)


def _header(archive: Any, name: str) -> tuple[tuple[int, ...], np.dtype]:
    """An array's shape and type, so that an oversized one is refused before it is unpacked."""
    with archive.zip.open(f"{name}.npy") as member:
        _require(np.lib.format.read_magic(member) == (1, 0), f"{name} has an unknown header")
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
    return shape, dtype


def _extra(archive: Any, name: str, kinds: str, wanted: tuple[int, ...] | None = ()) -> Array:
    """A small array of one of these kinds of dtype and, unless that is None, the wanted shape."""
    shape, dtype = _header(archive, name)
    _require(dtype.kind in kinds and wanted in (None, shape), f"{name} has the wrong type or shape")
    _require(math.prod(shape) * dtype.itemsize <= _LARGEST_EXTRA_BYTES, f"{name} is too large")
    return np.asarray(archive[name])


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise InputError(f"damaged factor file: {fault}")

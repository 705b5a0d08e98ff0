"""The factor file: a plain, uncompressed, versioned `.npz`. docs/files.md gives its layout."""

import io
import math
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from nmfimg.arrays import Array
from nmfimg.errors import InputError, was_raised_in
from nmfimg.imaging.picture import Metadata, Resolution
from nmfimg.imaging.planes import FactoredPlane

FORMAT_VERSION = 1
_NOT_OURS = "not an nmfimg factor file; `nmfimg factor --save-factors` makes one"
_PLANE_SUFFIXES = ("", "_1", "_2")
_LARGEST_EXTRA_BYTES = 1 << 28
_SAMPLE_TYPES = {np.dtype(code).name for code in "bBhHiIqQefd"}


@dataclass(frozen=True)
class Factors:
    planes: list[FactoredPlane]
    dtype: np.dtype
    metadata: Metadata
    frame_shape: tuple[int, int] | None = None
    """Set by `parts`: each column of WH is then an image of this shape."""
    names: list[str] | None = None


def encode(factors: Factors) -> bytes:
    metadata = factors.metadata
    arrays: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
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
    if factors.frame_shape:
        arrays |= {"frame_shape": factors.frame_shape, "names": factors.names}
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def decode(file: BinaryIO, max_pixels: int, max_stack_pixels: int) -> Factors:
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
    if version != FORMAT_VERSION:
        advice = "upgrade nmfimg" if version > FORMAT_VERSION else "it is damaged"
        raise InputError(
            f"has format version {version}, and this nmfimg reads version {FORMAT_VERSION}; "
            f"{advice}"
        )
    is_colour = any(name.endswith(_PLANE_SUFFIXES[1:]) for name in archive)
    planes = [
        _plane(archive, suffix, max_pixels) for suffix in _PLANE_SUFFIXES[: 3 if is_colour else 1]
    ]
    _require(len({(len(W), H.shape[1]) for W, H, _ in planes}) == 1, "its planes differ in size")
    dtype = str(_extra(archive, "dtype", "U"))
    _require(dtype in _SAMPLE_TYPES, "its dtype is not a sample type")

    resolution = profile = frame_shape = names = None
    if "resolution" in archive:
        x, y = map(float, _extra(archive, "resolution", "iuf", (2,)))
        _require(0 < x < math.inf and 0 < y < math.inf, "its resolution is not positive")
        resolution = Resolution(x, y, str(_extra(archive, "resolution_unit", "U")))
    if "icc_profile" in archive:
        profile = _extra(archive, "icc_profile", "u", None).tobytes()
    if "frame_shape" in archive:
        height, width = map(int, _extra(archive, "frame_shape", "iu", (2,)))
        W, H, _ = planes[0]
        _require(height > 0 and height * width == len(W), "its frames do not fit W")
        frame_shape, names = (height, width), _extra(archive, "names", "U", H.shape[1:]).tolist()
    return Factors(
        planes,
        np.dtype(dtype),
        Metadata(resolution, profile, bool(_extra(archive, "is_tiff", "biu"))),
        frame_shape,
        names,
    )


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
    _require(left[1] <= min(left[0], right[1]), "its rank is above its shorter side")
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

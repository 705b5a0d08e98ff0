"""The frames of an animated PNG, each laid over what the earlier ones left.

Pillow blends partly transparent frames wrongly and only in 8 bits, and libpng does not blend. So
each frame is handed to the PNG reader as a file of its own, and blended here.
"""

import struct
from collections.abc import Callable, Iterator

import numpy as np

from nmfimg.arrays import Array
from nmfimg.imaging import samples as convert
from nmfimg.imaging.png import chunk

_CLEAR, _RESTORE = 1, 2


def frames(contents: bytes, decode: Callable[[bytes], Array]) -> Iterator[Array]:
    """RGBA frames. A picture that is not part of the animation counts as the first."""
    width, height = struct.unpack_from(">2I", contents, 16)
    canvas = None
    for control, data, shared in _stored_frames(contents):
        # A picture outside the animation covers the canvas, and leaves no trace on it.
        w, h, x, y, dispose, blend = (
            struct.unpack(">4x4I4x2B", control) if control else (width, height, 0, 0, _CLEAR, 0)
        )
        if x + w > width or y + h > height:
            raise ValueError("a frame lies outside the picture")
        header = chunk(b"IHDR", struct.pack(">2I", w, h) + contents[24:29])
        patch = _as_rgba(
            decode(contents[:8] + header + shared + chunk(b"IDAT", data) + chunk(b"IEND", b""))
        )
        if canvas is None:
            canvas = np.zeros((height, width, 4), patch.dtype)
        region = np.s_[y : y + h, x : x + w]
        shown = canvas.copy()
        shown[region] = _over(patch, canvas[region]) if blend else patch
        if dispose != _RESTORE:
            canvas[region] = 0 if dispose == _CLEAR else shown[region]
        yield shown


def _stored_frames(contents: bytes) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Each frame's control chunk and compressed pixels, and the chunks that all frames share."""
    control, shared, parts = b"", b"", list[bytes]()
    position, kind = 8, b""
    while kind != b"IEND":
        length, kind = struct.unpack_from(">I4s", contents, position)
        body = contents[position + 8 : position + 8 + length]
        position += length + 12
        if kind in (b"PLTE", b"tRNS"):
            shared += chunk(kind, body)
        elif kind in (b"IDAT", b"fdAT"):
            parts.append(body if kind == b"IDAT" else body[4:])
        elif kind in (b"fcTL", b"IEND"):
            if parts:
                yield control, b"".join(parts), shared
            control, parts = body, []


def _as_rgba(samples: Array) -> Array:
    samples = np.atleast_3d(samples)
    count = samples.shape[2]
    rgba = np.full((*samples.shape[:2], 4), convert.white(samples.dtype), samples.dtype)
    rgba[..., :3] = samples[..., : 3 if count > 2 else 1]
    if count in (2, 4):
        rgba[..., 3] = samples[..., -1]
    return rgba


def _over(top: Array, bottom: Array) -> Array:
    opaque = np.float32(convert.white(top.dtype))
    upper = top[..., 3:] / opaque
    lower = bottom[..., 3:] / opaque * (1 - upper)
    colour = (top[..., :3] * upper + bottom[..., :3] * lower) / np.maximum(upper + lower, 1e-9)
    return np.rint(np.dstack([colour, (upper + lower) * opaque]))

"""The frames of an animated PNG, each laid over what the earlier ones left.

Pillow and imagecodecs parse and decode them, but both get some canvases wrong: Pillow's with a
palette or a picture outside the animation, and imagecodecs' with transparency or a restored region.
"""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import Blend, Disposal

from nmfimg.arrays import Array
from nmfimg.imaging import samples as convert


def frames(contents: bytes, *, is_deep: bool) -> Iterator[Array]:
    """RGBA frames. A picture that is not part of the animation counts as the first."""
    image: Any = Image.open(io.BytesIO(contents), formats=["PNG"])
    canvas = np.zeros((image.height, image.width, 4), np.uint16 if is_deep else np.uint8)
    for index in range(image.n_frames):
        image.seek(index)
        image.blend_op = Blend.OP_SOURCE  # So that Pillow hands over the frame as it is stored.
        left, top, right, bottom = image.info.get("bbox", (0, 0, *image.size))
        region = np.s_[top:bottom, left:right]
        patch = _as_rgba(_stored(image, contents, is_deep=is_deep)[region])
        shown = canvas.copy()
        shown[region] = _over(patch, canvas[region]) if image.info.get("blend") else patch
        # A picture outside the animation leaves no trace.
        disposal = image.info.get("disposal", Disposal.OP_PREVIOUS)
        if disposal != Disposal.OP_PREVIOUS:
            canvas[region] = 0 if disposal == Disposal.OP_BACKGROUND else shown[region]
        yield shown


def _stored(image: Image.Image, contents: bytes, *, is_deep: bool) -> Array:
    if not is_deep:
        return np.asarray(image.convert("RGBA"))
    import imagecodecs

    return imagecodecs.apng_decode(contents, image.tell())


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

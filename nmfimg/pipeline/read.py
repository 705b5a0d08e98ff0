"""`nmfimg.read`."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from nmfimg import defaults
from nmfimg.arrays import Array
from nmfimg.core import validate
from nmfimg.errors import InputError
from nmfimg.imaging.read import ImageFile, opened
from nmfimg.imaging.view import Request


def read(
    path: str | os.PathLike[str],
    *,
    frame: int | None = None,
    channel: int | None = None,
    color: bool = False,
    dataset: str | int | None = None,
    nodata: float | Sequence[float] | None = None,
    max_pixels: int = defaults.MAX_PIXELS,
) -> Array:
    """The pixels that `nmfimg factor` would factor.

    Args:
        path: A file in any format that the command reads.
        frame, channel: Which page or frame, and which channel, from 0.
        color: Keep red, green and blue, instead of turning them to gray.
        dataset: Which variable, dataset, extension or series, by name or number.
        nodata: Values that are missing, beside any that the file declares.
        max_pixels: Larger pictures are refused.

    Returns:
        An upright array of height × width, or with `color` height × width × 3 unless the picture is
        gray, in the file's own sample type. If it has no-data pixels, it is a masked array.

    Raises:
        ValueError: If the file is damaged or unsupported, or needs a choice of frame or the like.
        OSError: If it cannot be opened.

    Example:
        >>> import nmfimg
        >>> nmfimg.read("sample_images/coffee.png").shape
        (400, 600)
    """
    for name, index in ("frame", frame), ("channel", channel):
        validate.count(name, 0 if index is None else index)
    fills = () if nodata is None else tuple(np.ravel(nodata).tolist())
    request = Request(None if dataset is None else str(dataset), frame, channel, color, fills)
    callers_limit = Image.MAX_IMAGE_PIXELS
    try:
        with opened(Path(path), max_pixels) as source:
            picture = ImageFile(source, request).read()
    except InputError as error:
        message = re.sub(r"--(frame|channel|dataset|nodata)[ =]", r"\1=", str(error))
        raise ValueError(f"{os.fspath(path)}: {message}") from error
    finally:
        Image.MAX_IMAGE_PIXELS = callers_limit
    pixels = np.require(picture.pixels, requirements="W")
    if (holes := picture.holes) is None:
        return pixels
    return np.ma.array(pixels, mask=holes if pixels.ndim == 2 else np.dstack([holes] * 3))

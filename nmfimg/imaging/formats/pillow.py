"""JPEG, GIF, BMP and WebP, through Pillow. The readers in `png` and `deep` build on this one."""

import math
import struct
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from nmfimg.arrays import Array
from nmfimg.imaging import samples as convert
from nmfimg.imaging.formats import (
    COLOUR_TO_GRAY,
    Decoded,
    Reader,
    too_large,
)
from nmfimg.imaging.picture import Metadata, Resolution

_ORIENTATION = 0x0112
_JPEG_EXIF_RESOLUTION = 0x011A
_PILLOW_LIMIT = 89_478_485


class PillowReader(Reader):
    def __init__(self, file: BinaryIO, format_name: str, max_pixels: int) -> None:
        self._file, self._format, self._max_pixels = file, format_name, max_pixels
        self._image: Image.Image | None = None
        image = self._opened()
        self._pixel_count = image.width * image.height
        # The further pictures of a JPEG are previews, gain maps or a second eye.
        self.frames = 1 if format_name == "JPEG" else getattr(image, "n_frames", 1)

    def pixel_count(self, frame: int) -> int:
        return self._pixel_count

    def decode(self, frame: int, channel: int, *, gray_will_do: bool) -> Decoded:
        image = self._opened()
        if self.frames == 1:
            self._image = None  # So that its pixels are freed on return.
        conversions: list[str] = []
        samples = self._samples(image, frame, conversions, gray_will_do=gray_will_do)
        return Decoded(
            samples,
            Metadata(_resolution(image), image.info.get("icc_profile")),
            _orientation(image),
            conversions=conversions,
        )

    def _opened(self) -> Image.Image:
        if self._image is None:
            # Pillow refuses twice this. It is global, so it is never set below its default.
            Image.MAX_IMAGE_PIXELS = max(_PILLOW_LIMIT, (self._max_pixels + 1) // 2)
            __import__(f"PIL.{_PLUGINS[self._format]}ImagePlugin")
            try:
                self._image = Image.open(self._file, formats=[self._format])
            except Image.DecompressionBombError:
                raise too_large(self._max_pixels) from None
        return self._image

    def _samples(
        self, image: Image.Image, frame: int, conversions: list[str], *, gray_will_do: bool
    ) -> Array:
        image.seek(frame)
        if image.width * image.height > self._max_pixels:  # A GIF's frame may outgrow its header.
            raise too_large(self._max_pixels)
        if image.mode == "CMYK":
            conversions.append("CMYK to RGB")
        if image.has_transparency_data:
            mode = "LA" if image.mode in ("1", "L", "LA") else "RGBA"
        elif image.mode in ("1", "L"):
            mode = "L"
        elif gray_will_do and (
            image.mode == "CMYK" or self._format == "JPEG" or _has_colour(image)
        ):
            conversions.append(COLOUR_TO_GRAY)
            mode = "L"
            image.draft(mode, None)  # A JPEG stores its luma, and can skip the rest.
        else:
            mode = "RGB"
        return np.asarray(image if image.mode == mode else image.convert(mode))

    def _contents(self) -> bytes:
        position = self._file.tell()
        self._file.seek(0)
        contents = self._file.read()
        self._file.seek(position)
        return contents


_PLUGINS = {
    "JPEG": "Jpeg",
    "PNG": "Png",
    "GIF": "Gif",
    "BMP": "Bmp",
    "WEBP": "WebP",
    "AVIF": "Avif",
    "JPEG2000": "Jpeg2K",
}


def _has_colour(image: Image.Image) -> bool:
    """A quick look at some pixels; if they are all gray, the caller's full check decides."""
    sample = image.resize((16, 16), Image.Resampling.NEAREST).convert("RGB")
    return not convert.is_gray(np.asarray(sample))


def _exif(image: Image.Image) -> Mapping[int, Any]:
    try:
        return Image.Image.getexif(image)  # A PNG's own method would decode the pixels again.
    except (SyntaxError, ValueError, struct.error):
        return {}  # As in any viewer, damaged metadata does not hide a sound picture.


def _orientation(image: Image.Image) -> int:
    value = _exif(image).get(_ORIENTATION)
    return value if isinstance(value, int) else 1


def _resolution(image: Image.Image) -> Resolution | None:
    # Pillow reports 72 dpi for any JPEG whose EXIF says nothing.
    if (
        image.format in ("JPEG", "MPO")
        and not image.info.get("jfif_unit")
        and _JPEG_EXIF_RESOLUTION not in _exif(image)
    ):
        return None
    x, y = map(float, image.info.get("dpi", (0, 0)))
    return Resolution(x, y) if 0 < x < math.inf and 0 < y < math.inf else None

"""JPEG, GIF, BMP and WebP, through Pillow. The readers in `png` and `deep` build on this one."""

import io
import math
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from nmfimg.arrays import Array
from nmfimg.imaging.colour import COLOUR_TO_GRAY
from nmfimg.imaging.dataset import Dataset, Page
from nmfimg.imaging.formats import Source, cut_short, too_large
from nmfimg.imaging.picture import Metadata, Resolution

_ORIENTATION = 0x0112
_JPEG_EXIF_RESOLUTION = 0x011A
_PILLOW_LIMIT = 89_478_485
_LARGEST_AVIF = 16384**2
_PLUGINS = {"WEBP": "WebP", "JPEG2000": "Jpeg2K"}


def datasets(source: Source) -> list[Dataset]:
    return [PillowReader(source).dataset()]


def picture_page(samples: Array, **fields: Any) -> Page:
    """Of gray or RGB samples, perhaps followed by alpha."""
    samples = np.atleast_3d(samples)
    model, alpha = "rgb" if samples.shape[2] > 2 else "gray", samples.shape[2] in (2, 4)
    return Page(samples, model, "straight" if alpha else None, **fields)


def frames_dataset(count: int, shape: tuple[int, int, int], page: Any, **fields: Any) -> Dataset:
    """Of `count` frames, each height × width × samples."""
    if count > 1:
        return Dataset((count, *shape), "TYXS", page, paged_axes=1, **fields)
    return Dataset(shape, "YXS", page, **fields)


class PillowReader:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._image: Image.Image | None = None
        # The further pictures of a JPEG are previews, gain maps or a second eye.
        image = self._opened()
        self._frames = 1 if source.format == "JPEG" else getattr(image, "n_frames", 1)

    def dataset(self) -> Dataset:
        image = self._opened()
        shape = image.height, image.width, Image.getmodebands(_plain_mode(image))
        return frames_dataset(self._frames, shape, self._page)

    def _page(self, frame: int) -> Page:
        image = self._opened()
        if self._frames == 1:
            self._image = None  # So that its pixels are freed on return.
        page = self._decode(image, frame)
        page.metadata = Metadata(_resolution(image), image.info.get("icc_profile"))
        page.orientation = _orientation(image)
        return page

    def _opened(self) -> Image.Image:
        if self._image is None:
            name, most = self._source.format, self._source.max_pixels
            # Pillow refuses twice this, and an AVIF of half. It is global, so is never set low.
            limit = 2 * min(most, _LARGEST_AVIF) if name == "AVIF" else (most + 1) // 2
            Image.MAX_IMAGE_PIXELS = max(_PILLOW_LIMIT, limit)
            __import__(f"PIL.{_PLUGINS.get(name, name.title())}ImagePlugin")
            try:
                self._image = Image.open(self._source.file, formats=[name])
            except Image.DecompressionBombError:
                raise too_large(most) from None
            self._header_end = self._source.file.tell()
        return self._image

    def _decode(self, image: Image.Image, frame: int) -> Page:
        image.seek(frame)
        if image.width * image.height > self._source.max_pixels:  # A GIF's frame may outgrow it.
            raise too_large(self._source.max_pixels)
        mode, notes, is_jpeg = _plain_mode(image), [], self._source.format == "JPEG"
        if is_jpeg and mode == "RGB" and self._source.gray_will_do:
            mode, notes = "L", [COLOUR_TO_GRAY]
            image.draft(mode, None)  # A JPEG stores its luma, and can skip the rest.
        samples = np.asarray(image if image.mode == mode else image.convert(mode))
        if is_jpeg and np.isin(samples[-1, -1], (127, 128)).all():
            self._require_whole_scan(image)
        if mode == "CMYK":
            return Page(samples, "cmyk")
        return picture_page(samples, conversions=notes)

    def _require_whole_scan(self, image: Image.Image) -> None:
        """libjpeg makes up middle gray where a scan ends early, unless there is no end marker."""
        contents = self._source.contents()
        scan = contents[: contents.find(b"\xff\xd9", self._header_end)]
        if not image.info.get("progressive") and scan.find(b"\xff\xda", self._header_end) < 0:
            try:
                Image.open(io.BytesIO(scan + bytes(8)), formats=["JPEG"]).load()
            except OSError:
                raise cut_short("JPEG") from None


def _plain_mode(image: Image.Image) -> str:
    if image.mode == "CMYK":
        return "CMYK"
    is_gray = image.mode in ("1", "L", "LA", "I;16")
    return ("L" if is_gray else "RGB") + "A" * image.has_transparency_data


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

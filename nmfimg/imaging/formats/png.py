"""PNG. Pillow reads the header and libpng the pixels, since Pillow narrows deep samples and makes
up missing rows.
"""

import io
import math
import struct
from collections.abc import Iterator

from PIL import Image, PngImagePlugin

from nmfimg.arrays import Array
from nmfimg.imaging.dataset import Dataset, Page
from nmfimg.imaging.formats import Source, apng, damaged, too_large
from nmfimg.imaging.formats.pillow import PillowReader, picture_page

# Editors leave more than Pillow's 1 MB of history in a PNG's text.
PngImagePlugin.MAX_TEXT_CHUNK = 32 << 20


def datasets(source: Source) -> list[Dataset]:
    return [_PngReader(source).dataset()]


class _PngReader(PillowReader):
    def __init__(self, source: Source) -> None:
        if len(head := source.file.read(25)) < 25:
            raise damaged("PNG")
        width, height, self._depth = struct.unpack(">16x2IB", head)
        # Pillow fills an animation's canvas before it looks at the size.
        if head[8:16] == b"\0\0\0\rIHDR" and width * height > source.max_pixels:
            raise too_large(source.max_pixels)
        self._animation: Iterator[tuple[int, Array]] = iter(())
        self._next_frame, self._is_verified = math.inf, False
        super().__init__(source)

    def _decode(self, image: Image.Image, frame: int) -> Page:
        if not self._is_verified:  # A lost or damaged last chunk may have held the orientation.
            Image.open(io.BytesIO(self._source.contents()), formats=["PNG"]).verify()
            self._is_verified = True
        if self._frames > 1:
            return picture_page(self._animated(frame))
        import imagecodecs

        contents = self._source.contents()
        if b"eXIf" in contents or b"Raw profile type exif" in contents:
            image.load()  # It may follow the pixels, where only a full read finds it.
        return picture_page(imagecodecs.png_decode(contents))

    def _animated(self, frame: int) -> Array:
        if frame < self._next_frame:
            frames = apng.frames(self._source.contents(), is_deep=self._depth == 16)
            self._animation = enumerate(frames)
        self._next_frame = frame + 1
        return next(samples for index, samples in self._animation if index == frame)

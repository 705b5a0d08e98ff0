"""PNG. Pillow reads the header and libpng the pixels, since Pillow narrows deep samples and makes
up missing rows.
"""

import io
import struct

from PIL import Image, PngImagePlugin

from nmfimg.imaging.dataset import Dataset, Page
from nmfimg.imaging.formats import FramesInOrder, Source, apng, damaged, too_large
from nmfimg.imaging.formats.pillow import PillowReader, picture_page

# Editors leave more than Pillow's 1 MB of history in a PNG's text.
PngImagePlugin.MAX_TEXT_CHUNK = 32 << 20


def datasets(source: Source) -> list[Dataset]:
    return [_PngReader(source).dataset()]


class _PngReader(PillowReader):
    def __init__(self, source: Source) -> None:
        if len(head := source.file.read(25)) < 25:
            raise damaged("PNG")
        width, height, depth = struct.unpack(">16x2IB", head)
        # Pillow fills an animation's canvas before it looks at the size.
        if head[8:16] == b"\0\0\0\rIHDR" and width * height > source.max_pixels:
            raise too_large(source.max_pixels)
        is_deep, self._is_verified = depth == 16, False
        self._animation = FramesInOrder(lambda: apng.frames(source.contents(), is_deep=is_deep))
        super().__init__(source)

    def _decode(self, image: Image.Image, frame: int) -> Page:
        if self._frames > 1:
            if not self._is_verified:
                _verify(self._source.contents())
                self._is_verified = True
            return picture_page(self._animation.get(frame))
        import imagecodecs

        _verify(contents := self._source.contents())
        if b"eXIf" in contents or b"Raw profile type exif" in contents:
            image.load()  # It may follow the pixels, where only a full read finds it.
        return picture_page(imagecodecs.png_decode(contents))


def _verify(contents: bytes) -> None:
    """Decoding skips the last chunks, and a lost or damaged one may have held the orientation."""
    Image.open(io.BytesIO(contents), formats=["PNG"]).verify()

"""PNG. Pillow narrows deep samples and mishandles transparency in shallow gray files, so there it
reads the header and libpng, through imagecodecs, reads the pixels.
"""

import math
import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from PIL import Image, PngImagePlugin

from nmfimg.arrays import Array
from nmfimg.imaging.formats import Decoded, apng, damaged, too_large
from nmfimg.imaging.formats.pillow import PillowReader

# Editors leave more than Pillow's 1 MB of history in a PNG's text.
PngImagePlugin.MAX_TEXT_CHUNK = 32 << 20


class PngReader(PillowReader):
    def __init__(self, file: BinaryIO, format_name: str, max_pixels: int) -> None:
        head = file.read(26)
        if len(head) < 26:
            raise damaged("PNG")
        width, height, self._depth, self._colour_type = struct.unpack(">16x2I2B", head)
        # Pillow fills an animation's canvas before it looks at the size.
        if head[8:16] == b"\0\0\0\rIHDR" and width * height > max_pixels:
            raise too_large(max_pixels)
        self._is_verified = False
        self._animation: Iterator[tuple[int, Array]] = iter(())
        self._next_frame = math.inf
        super().__init__(file, format_name, max_pixels)

    def decode(self, frame: int, channel: int, *, gray_will_do: bool) -> Decoded:
        if not self._is_verified:
            self._opened().verify()  # Decoding alone skips the checksums.
            self._image, self._is_verified = None, True
        return super().decode(frame, channel, gray_will_do=gray_will_do)

    def _samples(
        self, image: Image.Image, frame: int, conversions: list[str], *, gray_will_do: bool
    ) -> Array:
        if self.frames > 1:
            return self._animated(frame)
        is_shallow_keyed_gray = (
            self._depth < 8 and self._colour_type == 0 and "transparency" in image.info
        )
        if self._depth < 16 and not is_shallow_keyed_gray:
            return super()._samples(image, frame, conversions, gray_will_do=gray_will_do)
        import imagecodecs

        contents = self._contents()
        if re.search(b"eXIf|Raw profile type exif", contents):
            image.load()  # It may follow the pixels, where only a full read finds it.
        return np.asarray(imagecodecs.png_decode(contents))

    def _animated(self, frame: int) -> Array:
        if frame < self._next_frame:
            self._animation = enumerate(apng.frames(self._contents(), is_deep=self._depth == 16))
        self._next_frame = frame + 1
        return next(samples for index, samples in self._animation if index == frame)

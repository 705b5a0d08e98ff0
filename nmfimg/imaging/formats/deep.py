"""AVIF and JPEG 2000. Pillow reads their headers, and imagecodecs keeps their deep samples."""

import re
from typing import BinaryIO

import numpy as np
from PIL import Image

from nmfimg.arrays import Array
from nmfimg.imaging import samples as convert
from nmfimg.imaging.formats import check_coded_sizes, damaged
from nmfimg.imaging.formats.pillow import PillowReader

_JPEG2000_SAMPLINGS = rb"(?:.\x01\x01){1,4}|.\x01\x01(.\x02[\x01\x02])\1"  # Full, 4:2:2 or 4:2:0.


class AvifReader(PillowReader):
    def __init__(self, file: BinaryIO, format_name: str, max_pixels: int) -> None:
        check_coded_sizes(file, max_pixels)
        super().__init__(file, format_name, max_pixels)

    def _samples(
        self, image: Image.Image, frame: int, conversions: list[str], *, gray_will_do: bool
    ) -> Array:
        contents = self._contents()
        # Two bits of each AV1 configuration box say "more than 8 bits" and "12 bits".
        depths = [
            {0x40: 10, 0x60: 12}.get(flags[0] & 0x60, 8)
            for flags in re.findall(rb"av1C\x81.(.)", contents, re.DOTALL)
        ]
        bits = max(depths, default=8)
        # imagecodecs overruns its buffer when asked for one frame of an animation.
        if bits == 8 or self.frames > 1:
            conversions += [f"{bits} bits narrowed to 8"] if bits > 8 else []
            return super()._samples(image, frame, conversions, gray_will_do=gray_will_do)
        import imagecodecs

        samples = imagecodecs.avif_decode(contents)
        # The deep part may have been a gain map, and not the picture.
        highest = 255 if samples.dtype == np.uint8 else 2**bits - 1
        return convert.fill_range(samples, highest, conversions)


class Jpeg2000Reader(PillowReader):
    def _samples(
        self, image: Image.Image, frame: int, conversions: list[str], *, gray_will_do: bool
    ) -> Array:
        import imagecodecs

        contents = self._contents()
        # The codestream opens with three bytes per component: depth, and steps across and down.
        if (start := contents.find(b"\xff\x4f\xff\x51") + 42) < 42:
            raise damaged("JPEG2000")
        components = contents[start : start + 3 * int.from_bytes(contents[start - 2 : start])]
        if not re.fullmatch(_JPEG2000_SAMPLINGS, components, re.DOTALL):
            # OpenJPEG would print, and go on.
            raise damaged("JPEG2000", " (unsupported subsampling)")
        samples = imagecodecs.jpeg2k_decode(contents)
        if image.mode == "CMYK":
            return convert.cmyk_to_rgb(samples, conversions)
        if samples.dtype.kind != "u" or image.mode in ("P", "PA"):
            return np.asarray(samples)
        bits = (components[0] & 0x7F) + 1
        return convert.fill_range(samples, 2**bits - 1, conversions)

"""AVIF and JPEG 2000. Pillow reads their headers, and imagecodecs keeps their deep samples."""

import re

import numpy as np
from PIL import Image

from nmfimg.imaging.dataset import Dataset, Page
from nmfimg.imaging.formats import Source, check_coded_sizes, damaged
from nmfimg.imaging.formats.pillow import PillowReader, picture_page

_JPEG2000_SAMPLINGS = rb"(?:.\x01\x01){1,4}|.\x01\x01(.\x02[\x01\x02])\1"  # Full, 4:2:2 or 4:2:0.


def datasets(source: Source) -> list[Dataset]:
    if source.format == "AVIF":
        check_coded_sizes(source)
    return [(_AvifReader if source.format == "AVIF" else _Jpeg2000Reader)(source).dataset()]


class _AvifReader(PillowReader):
    def _decode(self, image: Image.Image, frame: int) -> Page:
        contents = self._source.contents()
        # Two bits of each AV1 configuration box say "more than 8 bits" and "12 bits".
        depths = [
            {0x40: 10, 0x60: 12}.get(flags[0] & 0x60, 8)
            for flags in re.findall(rb"av1C\x81.(.)", contents, re.DOTALL)
        ]
        bits = max(depths, default=8)
        # imagecodecs overruns its buffer when asked for one frame of an animation.
        if bits == 8 or self._frames > 1:
            page = super()._decode(image, frame)
            page.conversions += [f"{bits} bits narrowed to 8"] if bits > 8 else []
            return page
        import imagecodecs

        samples = imagecodecs.avif_decode(contents)
        # The deep part may have been a gain map, and not the picture.
        return picture_page(samples, highest=255 if samples.dtype == np.uint8 else 2**bits - 1)


class _Jpeg2000Reader(PillowReader):
    def _decode(self, image: Image.Image, frame: int) -> Page:
        import imagecodecs

        contents = self._source.contents()
        # The codestream opens with three bytes per component: depth, and steps across and down.
        if (start := contents.find(b"\xff\x4f\xff\x51") + 42) < 42:
            raise damaged("JPEG2000")
        components = contents[start : start + 3 * int.from_bytes(contents[start - 2 : start])]
        if not re.fullmatch(_JPEG2000_SAMPLINGS, components, re.DOTALL):
            # OpenJPEG would print, and go on.
            raise damaged("JPEG2000", " (unsupported subsampling)")
        samples = imagecodecs.jpeg2k_decode(contents)
        if image.mode == "CMYK" and samples.shape[2:] == (4,):
            return Page(samples, "cmyk")
        bits = (components[0] & 0x7F) + 1
        return picture_page(samples, highest=None if image.mode in ("P", "PA") else 2**bits - 1)

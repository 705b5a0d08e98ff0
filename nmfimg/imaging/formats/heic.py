"""HEIC, through pillow-heif. It is an extra because its wheels are under the GPL."""

from importlib.util import find_spec
from typing import BinaryIO

import numpy as np

from nmfimg.errors import InputError
from nmfimg.imaging.formats import Decoded, Reader, check_coded_sizes
from nmfimg.imaging.picture import Metadata
from nmfimg.imaging.samples import fill_range


class HeicReader(Reader):
    def __init__(self, file: BinaryIO, format_name: str, max_pixels: int) -> None:
        if not find_spec("pillow_heif"):
            raise InputError("is HEIC, which needs the extra 'heic': pip install pillow-heif")
        check_coded_sizes(file, max_pixels)
        import pillow_heif

        self._images = pillow_heif.open_heif(file, convert_hdr_to_8bit=False, hdr_to_16bit=False)
        self.frames = len(self._images)

    def pixel_count(self, frame: int) -> int:
        width, height = self._images[frame].size
        return int(width * height)

    def decode(self, frame: int, channel: int, *, gray_will_do: bool) -> Decoded:
        image = self._images[frame]
        conversions: list[str] = []
        # libheif has turned the picture upright already.
        samples = fill_range(np.asarray(image), 2 ** image.info["bit_depth"] - 1, conversions)
        metadata = Metadata(profile=image.info.get("icc_profile"))
        return Decoded(
            samples, metadata, is_premultiplied=image.premultiplied_alpha, conversions=conversions
        )

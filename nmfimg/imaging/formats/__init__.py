"""One reader per library. Each knows a file's header at once, and decodes only when asked."""

import re
import struct
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import BinaryIO

from nmfimg.arrays import Array
from nmfimg.errors import InputError
from nmfimg.imaging.picture import Metadata

COLOUR_TO_GRAY = "colour to gray"


@dataclass
class Decoded:
    """One frame as stored: gray or RGB samples, perhaps followed by alpha, not yet upright."""

    samples: Array
    metadata: Metadata = field(default_factory=Metadata)
    orientation: int = 1
    is_premultiplied: bool = False
    conversions: list[str] = field(default_factory=list)


class Reader(ABC):
    frames = 1

    def channel_count(self, frame: int) -> int:
        """Channels that are not the colours of one picture, as in a microscope's TIFF."""
        return 1

    @abstractmethod
    def pixel_count(self, frame: int) -> int: ...

    @abstractmethod
    def decode(self, frame: int, channel: int, *, gray_will_do: bool) -> Decoded: ...


def damaged(format_name: str, detail: str = "") -> InputError:
    return InputError(f"the {format_name} file is damaged, cut short or unsupported{detail}")


def check_coded_sizes(file: BinaryIO, max_pixels: int) -> None:
    """Refuse a huge AVIF or HEIC file. Their decoders call it damaged, or tell its cropped size."""
    sizes = re.findall(rb"\0\0\0\x14ispe\0{4}(.{8})", file.read(1 << 20), re.DOTALL)
    file.seek(0)
    for size in sizes:
        width, height = struct.unpack(">2I", size)
        if width * height > max_pixels:
            raise too_large(max_pixels)


def too_large(max_pixels: int) -> InputError:
    return InputError(f"has more than {max_pixels:,} pixels; raise --max-pixels to read it")

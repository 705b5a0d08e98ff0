"""One reader per library. Each knows a file's header at once, and decodes only when asked."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from nmfimg.arrays import Array
from nmfimg.errors import InputError
from nmfimg.imaging.picture import Style

COLOUR_TO_GRAY = "colour to gray (--color keeps it)"


@dataclass
class Decoded:
    """One frame as stored: gray or RGB samples, perhaps followed by alpha, not yet upright."""

    samples: Array
    style: Style = field(default_factory=Style)
    orientation: int = 1
    is_premultiplied: bool = False
    conversions: list[str] = field(default_factory=list)


class Reader(ABC):
    frames = 1
    channels = 1
    """Channels that are not the colours of one picture, as in a microscope's TIFF."""

    @abstractmethod
    def pixel_count(self, frame: int) -> int: ...

    @abstractmethod
    def decode(self, frame: int, channel: int, *, gray_will_do: bool) -> Decoded: ...


def too_large(max_pixels: int) -> InputError:
    return InputError(f"has more than {max_pixels:,} pixels; raise --max-pixels to read it")

"""What every reader hands over: labelled arrays, as stored. `view` and `colour` give them meaning.

An axis has a letter:

    Y X   the picture's rows and columns      S   the samples of one pixel
    T     time                                C   channels or bands
    Z     depth                               I   pages
    Q     unlabelled
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nmfimg.arrays import Array
from nmfimg.imaging.picture import Metadata

COLOURS_OF_MODEL = {"gray": 1, "inverted": 1, "palette": 1, "rgb": 3, "ycbcr": 3, "cmyk": 4}
COLOURS_OF_MODEL |= {"lab": 3, "signed lab": 3}


@dataclass
class Page:
    """As much of a dataset as its library decodes at once."""

    samples: Any
    """An array, or anything that gives one when sliced."""
    model: str = "gray"
    """What the first samples of a pixel are; a key of `COLOURS_OF_MODEL`."""
    alpha: str | None = None
    """What the next is: "straight" or "premultiplied" alpha, or "unknown" and not a channel."""
    highest: int | None = None
    """The declared maximum of unsigned samples."""
    palette: Array | None = None
    nodata: Sequence[float | None] = ()
    """The values that the file declares to be missing."""
    valid: Array | None = None
    """The file's own mask, over Y and X."""
    orientation: int = 1
    metadata: Metadata = field(default_factory=Metadata)
    conversions: list[str] = field(default_factory=list)


class Coordinates(NamedTuple):
    """Where each step of an axis lies, such as a time or a wavelength."""

    name: str
    unit: str
    values: Sequence[float] | Sequence[str]

    @property
    def title(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name


@dataclass
class Dataset:
    """A variable, extension or series, of which only the header has been read."""

    shape: tuple[int, ...]
    axes: str
    page: Callable[[int], Page]
    """By its number, counted over the paged axes. Pages may differ in their own sizes."""
    paged_axes: int = 0
    """How many leading axes count pages. A page has the rest."""
    name: str = ""
    number: int | None = None
    """What its own tools call it, if not its place in the file."""
    page_pixels: Callable[[int], int] | None = None
    """How many pixels decoding that page takes, where pages may differ."""
    is_read_whole: bool = False
    chunks: tuple[int, ...] = ()
    """The shape of what its library decodes at once, if it cannot read less."""
    has_bands: bool = False
    """Its S axis holds more than the colours of a picture."""
    is_picture_first: bool = False
    """MATLAB's habit: unlabelled pictures are the first two axes, and run down the columns."""
    is_side_matter: bool = False
    """A label, thumbnail or the like, which is read only when asked for."""
    coordinates: dict[int, Coordinates] = field(default_factory=dict)
    """By the position of the axis."""

    @property
    def shown_shape(self) -> tuple[int, ...]:
        """As its own library gives it: without a last axis of one sample."""
        return self.shape[:-1] if (self.axes[-1:], self.shape[-1:]) == ("S", (1,)) else self.shape

    def layout(self) -> str:
        """Such as "T=20, Y=40, X=40"."""
        shown = [
            f"{letter if letter != 'Q' else position}={size}"
            for position, (letter, size) in enumerate(
                zip(self.axes, self.shown_shape, strict=False)
            )
        ]
        return ", ".join(shown)

"""An image in memory, with the little metadata that outputs keep."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nmfimg.arrays import Array

UNITS_PER_INCH = {
    "inch": 1.0,
    "m": 0.0254,
    "cm": 2.54,
    "mm": 25.4,
    **dict.fromkeys(("um", "µm", "μm", "micron", "microns"), 25_400.0),
    "\\u00B5m": 25_400.0,  # As factor files of 0.1.0 spell µm.
    "nm": 25_400_000.0,
    **dict.fromkeys(("\u00c5", "\u212b"), 254_000_000.0),  # Å has two code points.
    "pm": 25_400_000_000.0,
}
# The codes of GeoTIFF's tags, and their types as `struct` writes them.
GEOTIFF_TAGS = {33550: "d", 33922: "d", 34264: "d", 34735: "H", 34736: "d", 34737: "s"}
GDAL_NODATA_TAG = 42113


class Resolution(NamedTuple):
    """Pixels per unit, across and down."""

    x: float
    y: float
    unit: str = "inch"

    def dpi(self) -> tuple[float, float] | None:
        scale = UNITS_PER_INCH.get(self.unit)
        return (self.x * scale, self.y * scale) if scale else None


@dataclass(frozen=True)
class Metadata:
    """How pixels are to be shown and saved."""

    resolution: Resolution | None = None
    profile: bytes | None = None
    is_tiff: bool = False
    nodata: float | None = None
    """The value that stands for a missing sample."""
    georeference: dict[int, Any] | None = None
    """GeoTIFF's tags, by their code."""

    def of_measurements(self, *, has_nan: bool) -> "Metadata":
        """For floats on the same grid, such as parts or a residual."""
        return Metadata(
            self.resolution, None, False, math.nan if has_nan else None, self.georeference
        )


@dataclass
class Picture:
    """Upright, opaque samples in their own type: height × width, or height × width × RGB.

    A stack's pictures come several at a time, with two more axes in front: image and depth.
    """

    pixels: Array
    metadata: Metadata = Metadata()
    conversions: list[str] = field(default_factory=list)
    holes: Array | None = None
    """True for each pixel that is declared to have no data; None if none is."""
    alpha: Array | None = None
    """That of a picture which had transparency, before it was laid over white."""

"""An image in memory, with the little metadata that outputs keep."""

from dataclasses import dataclass, field
from typing import NamedTuple

from nmfimg.arrays import Array

UNITS_PER_INCH = {
    "inch": 1.0,
    "m": 0.0254,
    "cm": 2.54,
    "mm": 25.4,
    "um": 25_400.0,
    "µm": 25_400.0,
    "micron": 25_400.0,
    "microns": 25_400.0,
    "\\u00B5m": 25_400.0,  # ImageJ's spelling of µm
    "nm": 25_400_000.0,
}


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


@dataclass
class Picture:
    """Upright, opaque samples in their own type: height × width, or height × width × RGB."""

    pixels: Array
    metadata: Metadata = Metadata()
    conversions: list[str] = field(default_factory=list)

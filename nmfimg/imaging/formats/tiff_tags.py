"""What a TIFF's tags and its ImageJ, OME or GeoTIFF descriptions say of a page."""

import json
import math
import re
from functools import lru_cache
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, RESUNIT

from nmfimg.arrays import Array
from nmfimg.errors import InputError
from nmfimg.imaging.dataset import COLOURS_OF_MODEL, Coordinates, Page
from nmfimg.imaging.formats import damaged, number
from nmfimg.imaging.picture import (
    GDAL_NODATA_TAG,
    GEOTIFF_TAGS,
    UNITS_PER_INCH,
    Metadata,
    Resolution,
)

RAW = "holds only a preview or camera raw data; export it as TIFF or JPEG first"
# In their files, a palette or WhiteIsZero is a table for display, over measurements.
MICROSCOPES = ("imagej", "ome", "lsm", "stk", "fluoview", "micromanager", "scanimage", "metaseries")
SLIDES = ("svs", "scn", "ndpi", "qpi", "bif", "philips")
_MODELS = {
    PHOTOMETRIC.MINISBLACK: "gray",
    PHOTOMETRIC.MINISWHITE: "inverted",
    PHOTOMETRIC.RGB: "rgb",
    PHOTOMETRIC.PALETTE: "palette",
    PHOTOMETRIC.SEPARATED: "cmyk",
    PHOTOMETRIC.YCBCR: "ycbcr",
    PHOTOMETRIC.CIELAB: "signed lab",
    PHOTOMETRIC.ICCLAB: "lab",
}
_ALPHAS = {
    EXTRASAMPLE.UNSPECIFIED: None,
    EXTRASAMPLE.ASSOCALPHA: "premultiplied",
    EXTRASAMPLE.UNASSALPHA: "straight",
}
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_UNITS = {
    RESUNIT.INCH: "inch",
    RESUNIT.CENTIMETER: "cm",
    RESUNIT.MILLIMETER: "mm",
    RESUNIT.MICROMETER: "um",
}


class OmeImage(NamedTuple):
    pixels: ElementTree.Element
    size: tuple[float, float]
    planes: int
    long_axes: int
    is_split: bool
    """Its planes lie in several files."""


def are_integers(*values: object) -> bool:
    """tifffile passes on a tag's value whatever its type."""
    return all(issubclass(kind, int | np.integer) for kind in set(map(type, values)))


def require_sound_sizes(page: Any) -> None:
    sizes = (*page.shaped, page.samplesperpixel, page.tilewidth, page.tilelength)
    if not (are_integers(*sizes) and page.size > 0 and page.dtype is not None):
        raise damaged("TIFF")


def pixels_to_decode(page: Any) -> int:
    planes = page.imagedepth * math.ceil(page.samplesperpixel / 4)
    return int(max(page.imagewidth * page.imagelength * planes, page.tilewidth * page.tilelength))


def has_bands(description: Page, page: Any) -> bool:
    colours = COLOURS_OF_MODEL[description.model] + (description.alpha is not None)
    return bool(page.samplesperpixel > colours)


def described_shape(page: Any) -> list[int] | None:
    """That of the array which tifffile was given to write."""
    try:
        shape = json.loads(page.shaped_description or "")["shape"]
    except (ValueError, KeyError, TypeError):
        return None
    return shape if isinstance(shape, list) and are_integers(*shape) else None


def described(tiff: Any, page: Any, series: int = 0, *, is_array: bool = False) -> Page:
    """All of a page but its samples."""
    model, extras = _model(tiff, page), page.extrasamples
    if page.samplesperpixel < COLOURS_OF_MODEL[model]:
        raise damaged("TIFF", " (too few samples for its colour model)")
    has_extra = page.samplesperpixel > COLOURS_OF_MODEL[model] and len(extras) > 0
    alpha = _ALPHAS.get(extras[0], "unknown") if has_extra else None
    if is_array and page.shaped[0] == 4 and model == "rgb":
        alpha = None  # tifffile takes any four frames for red, green, blue and alpha.
    orientation, profile = page.tags.valueof("Orientation"), page.iccprofile
    nodata = number(str(page.tags.valueof(GDAL_NODATA_TAG)).strip().replace(",", "."))
    if page.compression == COMPRESSION.LERC and math.isnan(nodata or 0):
        raise InputError("keeps its no-data in LERC's masks; save it with another compression")
    georeference = {code: page.tags[code].value for code in GEOTIFF_TAGS if code in page.tags}
    return Page(
        None,
        model,
        alpha,
        highest=2**page.bitspersample - 1 if isinstance(page.bitspersample, int) else None,
        palette=_palette(page) if model == "palette" else None,
        nodata=[nodata],
        orientation=orientation if isinstance(orientation, int) else 1,
        metadata=Metadata(
            _resolution(tiff, page, series),
            profile if isinstance(profile, bytes) else None,
            is_tiff=True,
            georeference=_sound_georeference(georeference),
        ),
    )


def as_measured(tiff: Any, samples: Array) -> Array:
    """ImageJ stores signed 16-bit samples as unsigned ones, with a calibration that undoes it."""
    calibration = [(tiff.imagej_metadata or {}).get(key) for key in ("cf", "c0", "c1")]
    if calibration == [0, -32768, 1] and samples.dtype.str[1:] == "u2":
        return (samples ^ np.uint16(0x8000)).view(np.int16)
    return samples


def coordinates(
    tiff: Any, axes: str, shape: tuple[int, ...], series: int
) -> dict[int, Coordinates]:
    found = {}
    if images := ome_images(tiff)[series : series + 1]:
        pixels = images[0].pixels
        steps = {
            "T": (pixels.get("TimeIncrement"), pixels.get("TimeIncrementUnit", "s")),
            "Z": (pixels.get("PhysicalSizeZ"), pixels.get("PhysicalSizeZUnit", "µm")),
        }
        found = _listed_coordinates(pixels)
    else:
        stated = tiff.imagej_metadata or {}
        steps = {
            "T": (stated.get("finterval"), _unescaped(stated.get("tunit", "s"))),
            "Z": (stated.get("spacing"), _unescaped(stated.get("zunit", stated.get("unit", "")))),
        }
    for letter, name in ("T", "time"), ("Z", "depth"):
        if letter in axes and letter not in found and (step := number(steps[letter][0])):
            values = [step * count for count in range(shape[axes.index(letter)])]
            found[letter] = Coordinates(name, steps[letter][1], values)
    return {axes.index(letter): each for letter, each in found.items() if letter in axes}


def ome_images(tiff: Any) -> list[OmeImage]:
    return _parsed_ome(tiff.ome_metadata) if tiff.is_ome else []


@lru_cache(1)
def _parsed_ome(xml: str) -> list[OmeImage]:
    try:
        root = ElementTree.fromstring(xml)
    except (ElementTree.ParseError, ValueError, LookupError):
        return []
    images = []
    for pixels in root.iterfind("{*}Image/{*}Pixels"):
        x, y, *sizes = (number(pixels.get(f"Size{letter}")) or 1 for letter in "XYZTC")
        if not are_integers(*sizes):
            return []
        if channels := len(pixels.findall("{*}Channel[@SamplesPerPixel]")):
            sizes[2] = (
                min(sizes[2], channels)
                if pixels.find("{*}Channel[@SamplesPerPixel='1']") is None
                else sizes[2]
            )
        files = {uuid.text for uuid in pixels.iterfind("{*}TiffData/{*}UUID")}
        long_axes = sum(size > 1 for size in sizes)
        images.append(OmeImage(pixels, (x, y), int(math.prod(sizes)), long_axes, len(files) > 1))
    return images


def _listed_coordinates(pixels: ElementTree.Element) -> dict[str, Coordinates]:
    found, channels = {}, pixels.findall("{*}Channel")
    planes = pixels.findall("{*}Plane[@TheC='0'][@TheZ='0']")
    planes.sort(key=lambda plane: number(plane.get("TheT")) or 0)
    if names := [name for channel in channels if (name := channel.get("Name"))]:
        found["C"] = Coordinates("channel", "", names)
    for letter, name, items, key, unit in [
        ("C", "wavelength", channels, "EmissionWavelength", "nm"),
        ("T", "time", planes, "DeltaT", "s"),
    ]:
        values = [value for item in items if (value := number(item.get(key))) is not None]
        if values and len(set(values)) == len(items):
            found[letter] = Coordinates(name, items[0].get(f"{key}Unit", unit), values)
    return found


def _model(tiff: Any, page: Any) -> str:
    if "PhotometricInterpretation" not in page.tags:  # As libtiff assumes.
        return "rgb" if page.samplesperpixel in (3, 4) else "gray"
    if page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW):
        raise InputError(RAW)
    if not (model := _MODELS.get(page.photometric)):
        name = getattr(page.photometric, "name", page.photometric)
        raise InputError(f"has the unsupported colour model {name}")
    if model in ("inverted", "palette") and any(
        getattr(tiff, f"is_{name}") for name in MICROSCOPES
    ):
        return "gray"
    # The JPEG decoder has made RGB already, if it saw the three planes together.
    is_converted = page.compression in _JPEG and page.planarconfig != PLANARCONFIG.SEPARATE
    return "rgb" if model == "ycbcr" and is_converted else model


def _palette(page: Any) -> Array:
    if np.shape(page.colormap)[:1] != (3,) or page.colormap.dtype != np.uint16:
        raise damaged("TIFF")
    table: Array = page.colormap.T
    if page.dtype.itemsize > 1:
        return table
    # Some writers leave such a table's values unscaled.
    return (table >> 8 if table.max(initial=0) > 255 else table).astype(np.uint8)


def _sound_georeference(tags: dict[int, Any]) -> dict[int, Any] | None:
    sound = {}
    for code, value in tags.items():
        if GEOTIFF_TAGS[code] == "s":
            sound[code] = value if isinstance(value, str) else ""
        elif (values := np.ravel(value)).dtype.kind in (
            "uif" if GEOTIFF_TAGS[code] == "d" else "ui"
        ):
            sound[code] = values.astype(GEOTIFF_TAGS[code]).tolist()
    return sound or None


def _resolution(tiff: Any, page: Any, series: int) -> Resolution | None:
    for image in ome_images(tiff)[series : series + 1]:
        x, y = (number(image.pixels.get(f"PhysicalSize{axis}")) for axis in "XY")
        x_unit, y_unit = (image.pixels.get(f"PhysicalSize{axis}Unit", "µm") for axis in "XY")
        is_fitting = image.size == (page.imagewidth, page.imagelength)
        if x and y and is_fitting and {x_unit, y_unit} <= UNITS_PER_INCH.keys():
            y *= UNITS_PER_INCH[x_unit] / UNITS_PER_INCH[y_unit]
            if all(2**-32 < size < 2**32 for size in (x, y)):
                return Resolution(1 / x, 1 / y, "um" if x_unit == "µm" else x_unit)
    unit = (tiff.imagej_metadata or {}).get("unit") or _UNITS.get(page.resolutionunit)
    fractions = [page.tags.valueof(f"{axis}Resolution") for axis in "XY"]
    if not unit or any(np.shape(fraction) != (2,) for fraction in fractions):
        return None
    (x, x_per), (y, y_per) = fractions
    is_sound = min(x, y, x_per, y_per) > 0
    return Resolution(x / x_per, y / y_per, _unescaped(unit)) if is_sound else None


def _unescaped(unit: object) -> str:
    """ImageJ writes µ as \\u00B5, and only some releases of tifffile undo that."""
    text = re.sub(r"\\u([0-9A-Fa-f]{4})", lambda match: chr(int(match[1], 16)), str(unit))
    return "s" if text == "sec" else text

"""TIFF, through tifffile: pages, ImageJ and OME stacks, and every sample type."""

import logging
import math
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, RESUNIT

from nmfimg.arrays import Array
from nmfimg.errors import InputError
from nmfimg.imaging import samples as convert
from nmfimg.imaging.formats import Decoded, Reader, damaged
from nmfimg.imaging.picture import UNITS_PER_INCH, Metadata, Resolution

_GRAY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_LAB = (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB)
_ALPHA = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_UNITS = {
    RESUNIT.INCH: "inch",
    RESUNIT.CENTIMETER: "cm",
    RESUNIT.MILLIMETER: "mm",
    RESUNIT.MICROMETER: "um",
}
_RAW = "holds only a preview or camera raw data; export it as TIFF or JPEG first"
_OME_UNITS = {"µm": "um", "nm": "nm", "mm": "mm", "cm": "cm", "m": "m"}
_NOT_FRAMES = ("thumbnail", "label", "macro", "overview")


class _Frame(NamedTuple):
    series: Any
    pages: list[int]
    """For each channel, its place in the series."""


class TiffReader(Reader):
    def __init__(self, file: BinaryIO, format_name: str, max_pixels: int) -> None:
        with _refusing_damage():
            # An OME file may name other files; only this one is the input.
            self._tiff = tifffile.TiffFile(file, name="input", _multifile=False)
            if not self._tiff.pages:
                raise damaged("TIFF")
            self._frames = list(_frames(self._tiff))
        if self._tiff.is_dng or not self._frames:
            raise InputError(_RAW)
        self.frames = len(self._frames)

    def channel_count(self, frame: int) -> int:
        series, pages = self._frames[frame]
        return len(pages) * _channels_in(series.keyframe)

    def pixel_count(self, frame: int) -> int:
        page = self._frames[frame].series.keyframe
        planes = page.imagedepth * math.ceil(page.samplesperpixel / 4)
        return int(
            max(page.imagewidth * page.imagelength * planes, page.tilewidth * page.tilelength)
        )

    def decode(self, frame: int, channel: int, *, gray_will_do: bool) -> Decoded:
        series, pages = self._frames[frame]
        layout = series.keyframe
        if layout.imagedepth > 1:
            raise InputError("is a tiled volume; save it as a stack of pages")
        page, sample = divmod(channel, _channels_in(layout))
        with _refusing_damage():
            stored = self._read_page(series, pages[page])
        if stored.size != layout.size:
            raise damaged("TIFF")
        stored = stored.reshape(layout.shaped)
        samples = np.moveaxis(stored[:, 0, :, :, 0], 0, -1) if len(stored) > 1 else stored[0, 0]
        if _channels_in(layout) > 1:
            samples = samples[..., sample : sample + 1]
        conversions: list[str] = []
        orientation, profile = layout.tags.valueof("Orientation"), layout.iccprofile
        return Decoded(
            _as_gray_or_rgb(samples, layout, conversions),
            Metadata(
                self._resolution(layout),
                profile if isinstance(profile, bytes) else None,
                is_tiff=True,
            ),
            orientation=orientation if isinstance(orientation, int) else 1,
            is_premultiplied=EXTRASAMPLE.ASSOCALPHA in layout.extrasamples[:1],
            conversions=conversions,
        )

    def _read_page(self, series: Any, index: int) -> Array:
        layout, handle = series.keyframe, self._tiff.filehandle
        if series.is_truncated:  # A large ImageJ stack describes its first page only.
            handle.seek(series.dataoffset + index * layout.nbytes)
            return handle.read_array(self._tiff.byteorder + layout.dtype.char, layout.size)
        page = series[index]
        if page is None:
            raise InputError("this frame is stored in another file")
        offsets, counts = page.dataoffsets, page.databytecounts
        if len(offsets) != len(counts) or not _are_integers(*offsets, *counts):
            raise damaged("TIFF")
        if any(offset + count > handle.size for offset, count in zip(offsets, counts, strict=True)):
            raise InputError("is cut short: its pixels run past the end of the file")
        return np.asarray(page.asarray())

    def _resolution(self, page: Any) -> Resolution | None:
        if resolution := _ome_resolution(self._tiff.ome_metadata or ""):
            return resolution
        unit = (self._tiff.imagej_metadata or {}).get("unit") or _UNITS.get(page.resolutionunit)
        fractions = [page.tags.valueof(f"{axis}Resolution") for axis in "XY"]
        if not unit or any(np.shape(fraction) != (2,) for fraction in fractions):
            return None
        (x, x_per), (y, y_per) = fractions
        return Resolution(x / x_per, y / y_per, str(unit)) if x and y and x_per and y_per else None


def _ome_resolution(xml: str) -> Resolution | None:
    sizes = set(re.findall(r'PhysicalSize([XY](?:Unit)?)="([^"]*)"', xml))
    stated = dict(sizes)
    if len(stated) < len(sizes):  # Its images differ in pixel size.
        return None
    try:
        x_unit, y_unit = (_OME_UNITS[stated.get(f"{axis}Unit", "µm")] for axis in "XY")
        x = 1 / float(stated["X"])
        y = UNITS_PER_INCH[y_unit] / UNITS_PER_INCH[x_unit] / float(stated["Y"])
    except (KeyError, ValueError, ZeroDivisionError):
        return None
    return Resolution(x, y, x_unit) if all(2**-32 < value < 2**32 for value in (x, y)) else None


def _series(tiff: tifffile.TiffFile) -> list[Any]:
    found: list[Any] = list(tiff.series)
    is_pyramid = len(found) == 1 and found[0].is_pyramidal and found[0].keyframe.is_tiled
    if not found or found[0].kind != "generic" or is_pyramid:
        return found
    # tifffile regroups such pages by size; a user counts them in the order of the file.
    pages: list[Any] = []
    for page in (page.aspage() for page in tiff.pages):
        # A thumbnail may carry the picture itself as a child.
        pages += (page.pages or []) if page.is_reduced else [page]
    return [tifffile.TiffPageSeries([page]) for page in pages]


def _frames(tiff: tifffile.TiffFile) -> Iterator[_Frame]:
    for series in _series(tiff):
        page = series.keyframe
        if page.is_reduced or page.is_mask or series.name.lower() in _NOT_FRAMES:
            continue
        if not (_are_integers(*page.shaped, page.tilewidth, page.tilelength) and page.size > 0):
            raise damaged("TIFF")
        count = series.size // page.size
        if series.nbytes > tiff.filehandle.size and count > len(tiff.pages):
            raise InputError("is cut short, or its other frames are stored in other files")
        # The leading axes count the pages; the others, perhaps padded with ones, lie within a page.
        leading = [math.prod(series.shape[:n]) for n in range(series.ndim + 1)].index(count)
        if "Y" in series.axes[:leading]:
            raise InputError("stores each row as a page; save it with its channels first")
        places = np.arange(count).reshape(series.shape[:leading])
        axis = series.axes[:leading].find("C")
        by_channel = np.moveaxis(places, axis, -1) if axis >= 0 else places[..., None]
        yield from (
            _Frame(series, pages) for pages in by_channel.reshape(-1, by_channel.shape[-1]).tolist()
        )


def _are_integers(*values: object) -> bool:
    """tifffile passes on a tag's value whatever its type."""
    return all(isinstance(value, int | np.integer) for value in values)


def _model(page: Any) -> Any:
    """Where the file names no colour model, the one that libtiff assumes."""
    if "PhotometricInterpretation" in page.tags:
        return page.photometric
    return PHOTOMETRIC.RGB if page.samplesperpixel in (3, 4) else PHOTOMETRIC.MINISBLACK


def _channels_in(page: Any) -> int:
    """A gray page's further samples are channels, unless it declares them as something else."""
    is_multichannel = _model(page) in _GRAY and all(
        kind == EXTRASAMPLE.UNSPECIFIED for kind in page.extrasamples
    )
    return int(page.samplesperpixel) if is_multichannel else 1


def _as_gray_or_rgb(samples: Array, page: Any, conversions: list[str]) -> Array:
    model = _model(page)
    colours = {PHOTOMETRIC.SEPARATED: 4, PHOTOMETRIC.PALETTE: 1}.get(
        model, 1 if model in _GRAY else 3
    )
    if model in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW):
        raise InputError(_RAW)
    if samples.shape[2] < colours:
        raise damaged("TIFF", " (too few samples for its colour model)")
    has_alpha = (
        bool(page.extrasamples) and page.extrasamples[0] in _ALPHA and samples.shape[2] > colours
    )
    stored = samples
    if samples.dtype.kind in "ub" and not isinstance(page.bitspersample, tuple):
        samples = convert.fill_range(
            samples, 2**page.bitspersample - 1, [] if model == PHOTOMETRIC.PALETTE else conversions
        )
    colour, alpha = samples[..., :colours], samples[..., colours : colours + has_alpha]

    if model == PHOTOMETRIC.MINISWHITE:
        # Signed and float samples are measurements, with no white to count down from.
        if colour.dtype.kind == "u":
            colour = ~colour
    elif model == PHOTOMETRIC.PALETTE:
        if np.shape(page.colormap)[:1] != (3,) or stored.max() >= page.colormap.size // 3:
            raise damaged("TIFF")
        table = page.colormap.T
        if page.bitspersample <= 8:  # Some writers leave such a table's values unscaled.
            table = (table >> 8 if table.max() > 255 else table).astype(np.uint8)
        colour = table[stored[..., 0].astype(np.uint16)]
    elif model == PHOTOMETRIC.SEPARATED:
        colour = convert.cmyk_to_rgb(colour, conversions)
    elif model in _LAB:
        colour = convert.lab_to_rgb(colour, conversions, signed_ab=model == PHOTOMETRIC.CIELAB)
    elif model == PHOTOMETRIC.YCBCR:
        # The JPEG decoder has done it already, if it saw the three planes together.
        if page.compression not in _JPEG or page.planarconfig == PLANARCONFIG.SEPARATE:
            colour = convert.ycbcr_to_rgb(colour)
    elif model not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB):
        raise InputError(f"has the unsupported colour model {getattr(model, 'name', model)}")
    return np.concatenate([colour, alpha], axis=2) if has_alpha else colour


@contextmanager
def _refusing_damage() -> Iterator[None]:
    """tifffile logs a lost tag or page and reads on, which would give a wrong picture."""
    complaints: list[str] = []
    thread = threading.get_ident()

    def collect(record: logging.LogRecord) -> bool:
        if record.thread != thread:
            return True
        # Many writers leave a private tag of no valid type, which harms nothing.
        if record.levelno >= logging.ERROR and "invalid data type" not in record.getMessage():
            complaints.append(record.getMessage())
        return False

    logger = logging.getLogger("tifffile")
    logger.addFilter(collect)
    try:
        yield
    finally:
        logger.removeFilter(collect)
    if complaints:
        raise damaged("TIFF")

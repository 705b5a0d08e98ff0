"""FITS, through astropy: images and cubes, scaled as it scales them, with the first row first."""

import math
import re
from functools import partial
from typing import Any

from astropy.io import fits

from nmfimg.imaging.dataset import Coordinates, Dataset, Page
from nmfimg.imaging.formats import LONGEST_LABELLED_AXIS, Source, cut_short, damaged, number

_LETTERS = {"C": "WAVE|AWAV|FREQ|ENER|VRAD|VOPT|VELO|LAMBDA", "T": "TIME|UTC|MJD"}


def datasets(source: Source) -> list[Dataset]:
    found, size, end = [], source.size(), 0
    for index, hdu in enumerate(fits.open(source.file, memmap=False)):
        if not hasattr(hdu, "fileinfo"):
            raise damaged("FITS")
        place = hdu.fileinfo()
        end = place["datLoc"] + place["datSpan"]
        # Only the padding of the last block may be absent.
        if end - size >= 2880 or (end > size and place["datLoc"] + hdu.size > size):
            raise cut_short("FITS")
        if hdu.is_image and hdu.shape:
            if not all(isinstance(side, int) and side >= 0 for side in hdu.shape):
                raise damaged("FITS")
            found.append(_dataset(index, hdu))
    source.file.seek(end)
    if source.file.read(8) == b"XTENSION":  # astropy drops an extension whose header is cut.
        raise cut_short("FITS")
    return found


def _dataset(index: int, hdu: Any) -> Dataset:
    header, axes, coordinates = hdu.header, "", {}
    for position, size in enumerate(hdu.shape):
        n = len(hdu.shape) - position  # FITS counts its axes from the last, and from 1.
        kind = str(header.get(f"CTYPE{n}", "")).upper()
        fitting = (key for key, kinds in _LETTERS.items() if re.match(kinds, kind))
        axes += next((key for key in fitting if key not in axes), "Q")
        first, pixel = number(header.get(f"CRVAL{n}")), number(header.get(f"CRPIX{n}", 0))
        step = number(header.get(f"CD{n}_{n}") or header.get(f"CDELT{n}"))
        step = step and step * (number(header.get(f"PC{n}_{n}")) or 1)
        is_linear = (
            axes[-1] != "Q"
            and not re.search("-(LOG|TAB|.2.)", kind)
            and size < LONGEST_LABELLED_AXIS
        )
        if is_linear and step and first is not None and pixel is not None:
            values = [first + (count + 1 - pixel) * step for count in range(size)]
            coordinates[position] = Coordinates(
                kind.lower(), str(header.get(f"CUNIT{n}", "")), values
            )
    blank, zero = number(header.get("BLANK")), number(header.get("BZERO", 0)) or 0
    page = partial(_page, hdu, None if blank is None else blank + int(zero))
    return Dataset(hdu.shape, axes, page, name=hdu.name, number=index, coordinates=coordinates)


def _page(hdu: Any, blank: float | None, _: int) -> Page:
    """astropy turns BLANK into NaN, but for unsigned samples."""
    is_float = hdu.section[(slice(0, 1),) * len(hdu.shape)].dtype.kind == "f"
    return Page(hdu.section, nodata=[math.nan if is_float else blank])

"""Reading a table of known spectra, as nmfimg or a spreadsheet has saved it."""

import csv
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nmfimg.arrays import Array
from nmfimg.errors import InputError
from nmfimg.imaging.dataset import Coordinates

_LARGEST_TABLE = 1 << 24
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_GROUPED = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
# A measured spectrum may dip below zero by this share of its peak.
_NOISE = 0.05


class Spectra(NamedTuple):
    names: list[str]
    bands: Array
    """Each band's number or wavelength."""
    values: Array
    """A row for each material."""

    def in_order_of(self, count: int, cube: Coordinates | None) -> Array:
        """The values, with a column for each of the cube's bands."""
        if len(self.bands) != count:
            raise InputError(f"it has {count} bands, but the spectra have {len(self.bands)}")
        order = np.argsort(self.bands, kind="stable")
        if np.array_equal(self.bands[order] - self.bands.min(), np.arange(count)):
            return self.values[:, order]
        if cube is None:
            return self.values
        wanted = np.array(cube.values, float)
        step = np.median(abs(np.diff(wanted)))
        for bands in slice(None), slice(None, None, -1):
            for unit in 1, 1000, 1 / 1000:
                if abs(self.bands[bands] * unit - wanted).max() <= step / 2:
                    return self.values[:, bands]
        raise InputError(
            f"its bands run from {wanted[0]:g} to {wanted[-1]:g} {cube.unit}, and do not match "
            f"those of the spectra, from {self.bands[0]:g} to {self.bands[-1]:g}"
        )


def read_spectra(path: Path) -> Spectra:
    """A row for each band: its number or wavelength, and then a column for each material."""
    if path.stat().st_size > _LARGEST_TABLE:
        raise InputError("is neither an nmfimg factor file nor a table of under 16 MB")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError("is neither an nmfimg factor file nor UTF-8 text; save it as CSV UTF-8")
    rows = max((_rows(text, separator) for separator in ";\t,| "), key=_count_of_numbers)
    first = next((place for place, (_, row) in enumerate(rows) if _is_numbers(row[:2])), None)
    if first is None:
        raise InputError("has no rows of numbers: a band's number or wavelength, then the spectra")
    body, header = rows[first:], rows[first - 1][1] if first else []
    if header and _NUMBER.fullmatch(header[0]):
        body = rows[first - 1 :]  # Not a header, but a band with a bad cell.
    width = len(body[0][1])
    for line, row in body:
        if bad := [cell for cell in row if not _NUMBER.fullmatch(cell)]:
            raise InputError(f"line {line} has {bad[0][:30]!r} where a plain number belongs")
        if len(row) != width:
            raise InputError(
                f"line {line} has {len(row)} numbers, but line {body[0][0]} has {width}"
            )
    table = _numbers(body)
    names = header[1:] if len(header) == width else [f"material_{n}" for n in range(1, width)]
    return _checked(Spectra(names, table[:, 0], table[:, 1:].T))


def _rows(text: str, separator: str) -> list[tuple[int, list[str]]]:
    """With their line numbers, and without empty rows and columns."""
    try:
        lines = csv.reader(text.splitlines(), delimiter=separator, skipinitialspace=True)
        rows = [
            (n, [cell.strip().replace("−", "-") for cell in row]) for n, row in enumerate(lines, 1)
        ]
    except csv.Error:
        return []
    used = {place for _, row in rows for place, cell in enumerate(row) if _NUMBER.fullmatch(cell)}
    # A material with a name and no values is a fault to report, unlike a column of remarks.
    texts = Counter(place for _, row in rows for place, cell in enumerate(row) if cell)
    header = next((row for _, row in rows if sum(map(bool, row)) > len(used)), [])
    if not any(map(_NUMBER.fullmatch, header)):
        used |= {place for place, cell in enumerate(header) if cell and texts[place] == 1}
    places = sorted(used)
    kept = ((line, [row[place] for place in places if place < len(row)]) for line, row in rows)
    return [(line, row) for line, row in kept if any(row)]


def _is_numbers(row: list[str]) -> bool:
    return len(row) > 1 and all(map(_NUMBER.fullmatch, row))


def _count_of_numbers(rows: list[tuple[int, list[str]]]) -> tuple[int, int]:
    """The rows that are all numbers, and those that begin so."""
    return sum(_is_numbers(row) for _, row in rows), sum(_is_numbers(row[:2]) for _, row in rows)


def _numbers(body: list[tuple[int, list[str]]]) -> Array:
    marked = {
        mark: [(line, cell) for line, row in body for cell in row if mark in cell] for mark in ".,"
    }
    if marked["."] and marked[","]:
        (_, point), (line, comma) = marked["."][0], marked[","][0]
        raise InputError(
            f"it mixes {point} with {comma} (line {line}); use one decimal mark, and no other"
        )
    for cells in marked.values():
        # Among whole numbers, 1.234 may be a thousand and more.
        is_minority = 0 < len(cells) < len(body) * (len(body[0][1]) - 1)
        if (
            is_minority
            and all(_GROUPED.fullmatch(cell) for _, cell in cells)
            and (cells is marked[","] or len(cells) > 2)
        ):
            line, cell = cells[0]
            raise InputError(
                f"{cell} on line {line} has two readings; save it with no thousands separator"
            )
    return np.array([[float(cell.replace(",", ".")) for cell in row] for _, row in body])


def _checked(spectra: Spectra) -> Spectra:
    names, bands, values = spectra
    if not np.isfinite(values).all():
        raise InputError("has a number that is too large")
    if (
        len(bands) > 1
        and abs(np.sign(np.diff(bands)).mean()) < 0.8
        and sorted(bands - bands.min()) != list(range(len(bands)))
    ):
        raise InputError("its first column must be the bands' numbers or wavelengths, in order")
    for name, spectrum in zip(names, values, strict=True):
        if spectrum.min() < -_NOISE * spectrum.max():
            raise InputError(f"the spectrum {name} is negative")
    if not values.any():
        raise InputError("its spectra are all zeros")
    return spectra._replace(values=values.clip(0))

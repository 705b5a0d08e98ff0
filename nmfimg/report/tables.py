"""Rows of cells as CSV, Markdown or aligned text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from nmfimg.errors import printable

if TYPE_CHECKING:  # A rerun of a batch writes its summary without NumPy.
    from nmfimg.imaging.dataset import Coordinates


def csv_bytes(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, for_spreadsheet: bool = False
) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(rows)
    # Excel needs a byte order mark to recognise UTF-8; scripts are better off without one.
    return text.getvalue().encode(
        "utf-8-sig" if for_spreadsheet and not text.getvalue().isascii() else "utf-8"
    )


def weights_csv(
    names: Sequence[str], coordinates: "Coordinates | None", weights: Sequence[Sequence[float]]
) -> bytes:
    """A row for each image, under its time or wavelength if known, and a column for each part."""
    title, labels = "image", map(spreadsheet_text, names)
    if coordinates:
        title, labels = (
            spreadsheet_text(coordinates.title),
            map("{:.10g}".format, coordinates.values),
        )
    header = [title, *(f"part_{number}" for number in range(1, len(weights[0]) + 1))]
    rows = (
        [label, *(f"{weight:.7g}" for weight in row)]
        for label, row in zip(labels, weights, strict=True)
    )
    return csv_bytes(header, rows, for_spreadsheet=True)


def spectra_csv(
    coordinates: "Coordinates | None", spectra: Sequence[Sequence[float]], noun: str
) -> bytes:
    """A row for each band, and a column for each material."""
    title = spreadsheet_text(coordinates.title) if coordinates else "band"
    bands = coordinates.values if coordinates else range(len(spectra[0]))
    header = [title, *(f"{noun}_{number}" for number in range(1, len(spectra) + 1))]
    rows = ([f"{x:.9g}" for x in row] for row in zip(bands, *spectra, strict=True))
    return csv_bytes(header, rows, for_spreadsheet=True)


def spreadsheet_text(text: str) -> str:
    """A cell that no spreadsheet takes for a formula or a number: those get an apostrophe."""
    text = printable(text)
    # Some locales split CSV lines at semicolons, so a formula may also begin after one.
    text = re.sub(r";(?=[\s\"]*[-=+@])", ";'", text)
    return "'" + text if re.match(r"\s*[-=+@']|[\d\s.,:/%eE+-]+$", text) else text


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|$&~#!])", r"\\\1", printable(text))


def markdown_table(
    header: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int = 1
) -> str:
    rule = [":--"] * text_columns + ["--:"] * (len(header) - text_columns)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def aligned(rows: Sequence[Sequence[str] | str]) -> list[str]:
    """The first column to the left and the rest to the right. A plain string is a whole line."""
    widths = [
        max(map(len, column))
        for column in zip(*(row for row in rows if not isinstance(row, str)), strict=True)
    ]
    gap = "  " if sum(widths) + 2 * (len(widths) - 1) <= 80 else " "
    return [
        row
        if isinstance(row, str)
        else gap.join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]

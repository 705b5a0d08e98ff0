"""A thin adapter for each library. Its `datasets(source)` reads the header, and decides nothing."""

import io
import math
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from nmfimg.arrays import Array
from nmfimg.errors import InputError
from nmfimg.imaging.dataset import Dataset, Page

NUMERIC_KINDS = "buifc"
LONGEST_LABELLED_AXIS = 1 << 24
_AXIS_NAMES = {
    "T": "t|times?|frames?",
    "C": "c|channels?|bands?|wave.*|lambda|energy.*|freq.*|spectr.*",
    "Z": "z|depth|slices?|planes?|lev(el)?",
    "Y": "y|rows?|lat(itude)?|height|lines?",
    "X": "x|col(umn)?s?|lon(gitude)?|width",
}


class Source(NamedTuple):
    file: BinaryIO
    max_pixels: int
    path: Path | None = None
    format: str = ""
    gray_will_do: bool = False
    """So a JPEG may skip its colours."""

    def size(self) -> int:
        position, size = self.file.tell(), self.file.seek(0, io.SEEK_END)
        self.file.seek(position)
        return size

    def contents(self) -> bytes:
        position = self.file.tell()
        self.file.seek(0)
        contents = self.file.read()
        self.file.seek(position)
        return contents

    def mapped(self, offset: int, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        """Raw samples, of which only those that are used get read."""
        if offset + math.prod(shape) * dtype.itemsize > self.size():
            raise cut_short(self.format)
        if isinstance(self.file, io.BytesIO) or not math.prod(shape):
            return np.frombuffer(self.contents(), dtype, math.prod(shape), offset).reshape(shape)
        return np.memmap(self.file, dtype, "r", offset, shape)


class FramesInOrder:
    """Frames that can only be decoded from the first on. Asking for an earlier one starts again."""

    def __init__(self, decode: Callable[[], Iterator[Any]]) -> None:
        self._decode = decode
        self._numbered: Iterator[tuple[int, Any]] = iter(())
        self._next = math.inf

    def get(self, index: int) -> Any:
        """None if there are fewer frames."""
        if index < self._next:
            self._numbered = enumerate(self._decode())
        self._next = index + 1
        return next((frame for number, frame in self._numbered if number == index), None)


def whole_array(
    samples: Any, axes: str = "", nodata: Sequence[float | None] = (), **fields: Any
) -> Dataset:
    """A dataset of something that has a shape and can be sliced."""
    page = Page(samples, nodata=nodata)
    return Dataset(tuple(samples.shape), axes or "Q" * len(samples.shape), lambda _: page, **fields)


def axis_letters(names: list[Any]) -> str:
    """For the names that people give to dimensions. Any other, or a repeat, is unlabelled."""
    letters = ""
    for name in names:
        fitting = (
            key for key, words in _AXIS_NAMES.items() if re.fullmatch(words, str(name).lower())
        )
        letters += next((key for key in fitting if key not in letters), "Q")
    return letters


def number(value: Any) -> float | None:
    """A header's value, if it is one number."""
    try:
        (text,) = map(str, np.ravel(value).tolist())
        return int(text) if text.lstrip("-").isdecimal() else float(text)
    except ValueError:
        return None


def damaged(format_name: str, detail: str = "") -> InputError:
    return InputError(f"the {format_name} file is damaged, cut short or unsupported{detail}")


def cut_short(format_name: str) -> InputError:
    return InputError(
        f"the {format_name} file is cut short: its header promises more than it holds"
    )


def too_large(max_pixels: int) -> InputError:
    return InputError(f"has more than {max_pixels:,} pixels; raise --max-pixels to read it")


def check_coded_sizes(source: Source) -> None:
    """Refuse a huge AVIF or HEIC file. Their decoders call it damaged, or tell its cropped size."""
    sizes = re.findall(rb"\0\0\0\x14ispe\0{4}(.{8})", source.file.read(1 << 20), re.DOTALL)
    source.file.seek(0)
    if any(math.prod(struct.unpack(">2I", size)) > source.max_pixels for size in sizes):
        raise too_large(source.max_pixels)

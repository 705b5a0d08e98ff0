"""A TIFF's pages, found in linear time, and refused if any is lost."""

import logging
import operator
import re
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import tifffile

from nmfimg.arrays import Array
from nmfimg.imaging.formats import cut_short, damaged
from nmfimg.imaging.formats.tiff_tags import are_integers

# Where the pixels lie, and labels. Pages that agree in every other tag are laid out alike.
_OWN_TAGS = {269, 270, 273, 279, 282, 283, 285, 297, 305, 306, 324, 325}
_REDUCED_OR_MASK = 0b101
_LOSSES = re.compile(
    r"fromfile|corrupted (tag|IFD)|invalid.* offset|missing|incorrect Strip|circular"
)


class Frame(NamedTuple):
    place: tuple[int, ...]
    mask: tuple[int, ...] | None = None


class Pages:
    """tifffile either takes every page to be like the first, or parses each in full."""

    def __init__(self, tiff: Any) -> None:
        self._tiff, self._like_first = tiff, dict[int, int]()
        file, form = tiff.filehandle, tiff.tiff
        order = "little" if tiff.byteorder == "<" else "big"
        offset, seen, first = tiff.pages.first.offset, set[int](), None
        while offset:
            if offset in seen:
                raise damaged("TIFF")
            file.seek(min(offset, file.size))
            length = int.from_bytes(file.read(form.tagnosize), order) * form.tagsize  # type: ignore[arg-type]
            if offset + form.tagnosize + length + form.offsetsize > file.size:
                raise cut_short("TIFF")
            entries = struct.iter_unpack(f"{tiff.byteorder}H{form.tagsize - 2}s", file.read(length))
            layout = [entry for entry in entries if entry[0] not in _OWN_TAGS]
            if layout == (first := layout if first is None else first):
                self._like_first[len(seen)] = offset
            seen.add(offset)
            (offset,) = struct.unpack(form.offsetformat, file.read(form.offsetsize))
        self._count = len(seen)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, place: tuple[int, ...]) -> Any:
        """By its number, and that of a child if it is one."""
        index, *child = place
        if index and index in self._like_first and not child:
            offset, first = self._like_first[index], self._tiff.pages.first
            return tifffile.TiffFrame(self._tiff, index, offset=offset, keyframe=first)
        page = self._tiff.pages.get(index, aspage=True)
        return page.pages[child[0]] if child else page

    def are_alike(self) -> bool:
        return len(self._like_first) == self._count and not self._tiff.pages.first.subifds

    def frames(self) -> list[Frame]:
        """In the order of the file. Thumbnails, pyramid levels and masks are not frames."""
        frames: list[Frame] = []
        first = previous = self._tiff.pages.first
        if self.are_alike() and not first.subfiletype & _REDUCED_OR_MASK:
            return [Frame((index,)) for index in range(self._count)]
        for index in range(self._count):
            page = first if index in self._like_first else self[index,]
            is_level = page.is_tiled and first.is_tiled and _is_halved(page, previous)
            if page.is_reduced:  # A thumbnail may carry the picture itself as a child.
                children = enumerate(page.pages or [])
                frames += [Frame((index, n)) for n, child in children if not child.is_reduced]
            elif page.is_mask:
                frames[-1:] = [frame._replace(mask=(index,)) for frame in frames[-1:]]
            elif not is_level:
                frames.append(Frame((index,)))
            previous = page
        return frames


def decoded(pages: list[Any]) -> Array:
    """Of one page, or of several that are alike."""
    size = pages[0].parent.filehandle.size
    offsets = [offset for page in pages for offset in page.dataoffsets]
    counts = [count for page in pages for count in page.databytecounts]
    if len(offsets) != len(counts) or not are_integers(*offsets, *counts):
        raise damaged("TIFF")
    if max(map(operator.add, offsets, counts), default=0) > size:
        raise cut_short("TIFF")
    samples = np.asarray(tifffile.tifffile.stack_pages(pages))
    if samples.size != len(pages) * pages[0].keyframe.size:
        raise damaged("TIFF")
    return samples


def _is_halved(page: Any, larger: Any) -> bool:
    sides = [(page.imagewidth, larger.imagewidth), (page.imagelength, larger.imagelength)]
    return are_integers(*sides[0], *sides[1]) and any(
        all(side < whole and abs(side - whole / step) <= 1 for side, whole in sides)
        for step in (2, 3, 4)
    )


@contextmanager
def refusing_damage() -> Iterator[None]:
    """tifffile logs a lost tag and reads on, which would give a wrong picture."""
    losses: list[str] = []
    thread = threading.get_ident()

    def collect(record: logging.LogRecord) -> bool:
        if record.thread != thread:
            return True
        # Many writers leave a private tag of no valid type, which harms nothing.
        if _LOSSES.search(message := record.getMessage()) and "invalid data type" not in message:
            losses.append(message)
        return False

    logger = logging.getLogger("tifffile")
    logger.addFilter(collect)
    try:
        yield
    finally:
        logger.removeFilter(collect)
    if losses:
        raise damaged("TIFF")

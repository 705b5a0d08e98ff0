"""A stack that is too large to hold, read again for each pass."""

import math
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import IO

import numpy as np

from nmfimg import memory
from nmfimg.arrays import Array, row_blocks
from nmfimg.core import sweeps
from nmfimg.errors import InputError, UnreadableFiles, blaming
from nmfimg.imaging import samples
from nmfimg.imaging.picture import Picture
from nmfimg.imaging.read import ImageFile, opened
from nmfimg.pipeline.scene import Scene, advised, read_mask, request_of
from nmfimg.pipeline.settings import Settings, Watcher
from nmfimg.pipeline.stack import Stack, store
from nmfimg.pipeline.stack_files import Member, StackFiles, stamp_of
from nmfimg.pipeline.weights import read_weights

NOT_IN_BLOCKS = "does not work on a stack that is read in blocks"


@dataclass
class Reader:
    """Any range of a stack's columns. A cluster's workers each get a copy."""

    members: list[Member]
    settings: Settings
    layout: tuple[int, int, int, int]
    dtype: np.dtype
    mask: Array | None
    seen: Array

    def pieces(self, wanted: range) -> Iterator[Array]:
        """Some columns at a time, as rows, in their own sample type where they can be."""
        is_whole = self.seen.all()
        for member in self.members:
            first, stop = (
                max(wanted.start, member.columns.start),
                min(wanted.stop, member.columns.stop),
            )
            if first < stop:
                with blaming(member.path) if len(self.members) > 1 else ExitStack():
                    for picture in pictures_of(member, self.settings, range(first, stop)):
                        rows = self.rows(picture)
                        yield rows if is_whole else rows.compress(self.seen, axis=1)

    def rows(self, picture: Picture) -> Array:
        pixels, shape = picture.pixels, picture.pixels.shape[1:4]
        if pixels.dtype != self.dtype:
            raise InputError(f"mixing {self.dtype} and {pixels.dtype} images {NOT_IN_BLOCKS}")
        if shape != self.layout[:3] and not (self.settings.resize and shape[0] == self.layout[0]):
            raise InputError(f"is {shape[2]}×{shape[1]}, unlike the first image; use --resize")
        if (
            picture.holes is None
            and pixels[0].size == math.prod(self.layout)
            and shape == self.layout[:3]
        ):
            return pixels.reshape(len(pixels), -1)
        values = np.empty((len(pixels), *self.layout), samples.working_type(self.dtype))
        store(picture, self.mask, values)
        return values.reshape(len(values), -1)


def pictures_of(member: Member, settings: Settings, wanted: range) -> Iterator[Picture]:
    def require_unchanged() -> None:
        if stamp_of(member.path) != member.stamp:
            raise InputError("it has changed since the run began; run again once it is complete")

    require_unchanged()
    with opened(member.path, settings.max_pixels) as source:
        image, first = ImageFile(source, request_of(settings), member.role), member.columns.start
        if member.is_read_piecemeal:
            yield from image.pictures(range(wanted.start - first, wanted.stop - first))
        else:  # A small file among many.
            for picture in image.pictures():
                some = slice(max(wanted.start - first, 0), max(wanted.stop - first, 0))
                first, holes = first + len(picture.pixels), picture.holes
                if len(pixels := picture.pixels[some]):
                    yield replace(
                        picture, pixels=pixels, holes=holes if holes is None else holes[some]
                    )
    require_unchanged()


class Progress:
    """Says which pass it is, and how long the rest should take."""

    def __init__(self, watch: Watcher | None, columns: int, passes: int) -> None:
        self._watch, self._columns, self._passes = watch, columns, passes
        self._began, self._done = time.monotonic(), 0

    def advance(self, columns: int) -> None:
        self._done += columns
        if self._watch:
            number = math.ceil(self._done / self._columns)
            passes = max(number, self._passes)
            left = (time.monotonic() - self._began) * (passes * self._columns / self._done - 1)
            self._watch(f"pass {number} of about {passes}, {timedelta(seconds=round(left))} left")


class LocalSource:
    """A compressed stack is decoded once, into a scratch file with no name to leave behind."""

    def __init__(
        self, reader: Reader, spare_bytes: float, folder: Path | None, progress: Progress
    ) -> None:
        self._reader, self._progress, self._folder = reader, progress, folder
        self.shape = reader.members[-1].columns.stop, int(np.count_nonzero(reader.seen))
        self.dtype = samples.working_type(reader.dtype)
        self._lines = min(
            sweeps.lines_at_once(self.shape[1], spare_bytes, self.dtype), self.shape[0]
        )
        self._scratch: IO[bytes] | None = None
        self._saved: list[tuple[tuple[int, ...], np.dtype]] = []

    def sweep(self, task: sweeps.Task, total_shape: tuple[int, ...]) -> tuple[Array, Array]:
        buffer = np.empty((self._lines, self.shape[1]), self.dtype)
        return sweeps.sweep(self._pieces(), 0, buffer, task, total_shape)

    def _pieces(self) -> Iterator[Array]:
        for piece in self._replayed(self._scratch) if self._scratch else self._read():
            yield piece
            self._progress.advance(len(piece))

    def _read(self) -> Iterator[Array]:
        pieces = self._reader.pieces(range(self.shape[0]))
        raw_bytes = math.prod(self.shape) * self._reader.dtype.itemsize
        stored_bytes = sum(size for member in self._reader.members for size, _ in member.stamp)
        is_slow = stored_bytes < raw_bytes or self._reader.settings.resize
        if not (is_slow and self._folder and shutil.disk_usage(self._folder).free > 2 * raw_bytes):
            yield from pieces
            return
        with blaming(f"cannot write a scratch file in {self._folder}"):
            scratch = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        for piece in pieces:
            with blaming(f"cannot write a scratch file in {self._folder}"):
                scratch.write(np.ascontiguousarray(piece).data)
            self._saved.append((piece.shape, piece.dtype))
            yield piece
        self._scratch = scratch

    def _replayed(self, scratch: IO[bytes]) -> Iterator[Array]:
        scratch.seek(0)
        for shape, dtype in self._saved:
            yield np.frombuffer(scratch.read(math.prod(shape) * dtype.itemsize), dtype).reshape(
                shape
            )


@dataclass
class Recording(Stack):
    """Its `pixels` are only the first column."""

    reader: Reader
    offset: float = 0.0

    def columns(self, wanted: range) -> Iterator[Array]:
        for piece in self.reader.pieces(wanted):
            for some in row_blocks(piece.shape, 1 << 22):
                yield np.subtract(piece[some], self.offset, dtype=self.pixels.dtype)


def open_recording(files: StackFiles, budget: float) -> Recording:
    """Reads the first image. What is missing there must be missing in all."""
    settings, first = files.settings, files.members[0]
    for member in files.members:
        size = 8 * files.pixels * len(member.columns) / len(files.names)
        if not member.is_read_piecemeal and size > budget / 4:
            cause = f"it does not fit in {memory.as_text(budget)}, nor can it be read in blocks"
            advice = "save it as TIFF, HDF5 or .npy, with the images along the first axis"
            raise UnreadableFiles({member.path: f"{cause}; {advice}"})
    with blaming(first.path) if len(files.members) > 1 else ExitStack():
        (picture,) = pictures_of(first, settings, range(1))
    depth, height, width = picture.pixels.shape[1:4]
    across, down = settings.resize or (width, height)
    layout, dtype = (depth, down, across, 3 if settings.color else 1), picture.pixels.dtype
    mask, metadata = read_mask(settings, (height, width)), picture.metadata
    if (down, across) != (height, width):
        metadata = replace(metadata, resolution=None, georeference=None)

    column = np.empty((1, *layout), samples.working_type(dtype))
    store(picture, mask, column)
    seen, weights = (
        ~np.isnan(column.ravel()),
        read_weights(settings, request_of(settings), (1, *layout[:3])),
    )
    if weights is not None:
        weights = np.broadcast_to(weights[..., None], column.shape).reshape(-1, 1)
        seen &= weights[:, 0] > 0
        weights = weights[seen]
    if not seen.any():
        raise InputError("no pixel of the first image is known: all are NaN, no-data or masked")
    missing = int(np.count_nonzero(~seen)) // layout[3] * len(files.names)
    notes = [*advised(picture.conversions), "read in blocks"]
    scene = Scene(
        column.reshape(-1, 1)[seen], None, None, (down, across), dtype, metadata, notes,
        missing, files.sha256, files.dataset, len(files.names), weights,
    )  # fmt: skip
    reader = Reader(files.members, settings, layout, dtype, mask, seen)
    return Recording(**vars(scene), names=files.names, layout=layout, seen=seen, reader=reader)

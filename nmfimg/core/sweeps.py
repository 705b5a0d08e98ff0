"""Passes over a matrix that is too large to hold: its lines come a block at a time.

A line is whatever lies together in storage: a frame of a recording, or a row of an array.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import numpy as np

from nmfimg.arrays import Array, release_pages

Task = Callable[[slice, Array, Array], Array]
"""Given which lines, a block of them that it may change, and a total to add to. It returns a row
for each line."""

_FEWEST_LINES, _AMPLE_LINES = 8, 128
_AMPLE_ENTRIES = 1 << 22


class Source(Protocol):
    shape: tuple[int, int]
    """Lines × their length."""
    dtype: np.dtype
    """The float type of the blocks."""

    def sweep(self, task: Task, total_shape: tuple[int, ...]) -> tuple[Array, Array]:
        """One pass: the rows that the task returned, and its total."""


def lines_at_once(length: int, spare_bytes: float, dtype: np.dtype) -> int:
    """With few lines in a block, a product spends its time on the factors and not on the data."""
    ample = max(_AMPLE_LINES, _AMPLE_ENTRIES // length)
    return int(max(_FEWEST_LINES, min(ample, spare_bytes / (2 * length * dtype.itemsize))))


def sweep(
    pieces: Iterable[Array], first: int, buffer: Array, task: Task, total_shape: tuple[int, ...]
) -> tuple[Array, Array]:
    """Pack the pieces, from line `first` on, into the buffer, and give each fill to the task."""
    total, outputs, filled = np.zeros(total_shape, buffer.dtype), [], 0
    for piece in pieces:
        while len(piece):
            count = min(len(piece), len(buffer) - filled)
            buffer[filled : filled + count], piece = piece[:count], piece[count:]
            if (filled := filled + count) == len(buffer):
                outputs.append(task(slice(first, first + filled), buffer, total))
                first, filled = first + filled, 0
    if filled:
        outputs.append(task(slice(first, first + filled), buffer[:filled], total))
    return np.concatenate(outputs), total


def is_lazy(M: object) -> bool:
    """A memory map, or an HDF5, Zarr or Dask array."""
    is_stored = isinstance(M, np.memmap) or (hasattr(M, "chunks") and not isinstance(M, np.ndarray))
    return is_stored and len(getattr(M, "shape", ())) == 2 and np.dtype(M.dtype).kind in "buif"  # type: ignore[attr-defined]


class Sliced:
    """Such an array as a source. Its lines run the way that it is stored."""

    def __init__(self, M: Any, spare_bytes: float, *, by_columns: bool | None = None) -> None:
        chunk = [np.max(sizes) for sizes in getattr(M, "chunks", None) or (1, M.shape[1])]
        if by_columns is None:
            is_fortran = isinstance(M, np.ndarray) and M.strides[0] < M.strides[1]
            by_columns = is_fortran or bool(chunk[1] * M.shape[0] < chunk[0] * M.shape[1])
        self._M, self.by_columns = M, by_columns
        self.shape: tuple[int, int] = M.shape[:: -1 if by_columns else 1]
        self.dtype = np.dtype(np.float64 if M.dtype == np.float64 else np.float32)
        self._lines = min(lines_at_once(self.shape[1], spare_bytes, self.dtype), self.shape[0])
        # A chunk that is read in pieces is decoded once for each.
        whole = int(chunk[by_columns])
        fits = whole * self.shape[1] * M.dtype.itemsize < spare_bytes / 2
        self._step = whole * max(1, self._lines // whole) if fits else self._lines

    def sweep(self, task: Task, total_shape: tuple[int, ...]) -> tuple[Array, Array]:
        buffer = np.empty((self._lines, self.shape[1]), self.dtype)
        return sweep(self._pieces(), 0, buffer, task, total_shape)

    def _pieces(self) -> Iterator[Array]:
        for first in range(0, self.shape[0], self._step):
            lines = slice(first, first + self._step)
            yield np.asarray(self._M[:, lines]).T if self.by_columns else np.asarray(self._M[lines])
            release_pages(self._M)

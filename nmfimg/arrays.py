"""The array type, and the way that every layer walks through a large array."""

import mmap
from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


def row_blocks(shape: tuple[int, ...], entries: int = 1 << 19) -> Iterator[slice]:
    """Runs of rows small enough that a temporary of one stays in cache."""
    step = max(1, entries // shape[1])
    return (slice(row, min(row + step, shape[0])) for row in range(0, shape[0], step))


def release_pages(array: object) -> None:
    """What has been read of a read-only memory map would otherwise count as memory in use."""
    is_read_only = getattr(array, "mode", None) == "r"
    while array is not None and not isinstance(array, mmap.mmap):
        array = getattr(array, "base", None)
    if is_read_only and array is not None and hasattr(mmap, "MADV_DONTNEED"):
        array.madvise(mmap.MADV_DONTNEED)

"""The array type, and the way that every layer walks through a large array."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]


def row_blocks(shape: tuple[int, ...], entries: int = 1 << 19) -> Iterator[slice]:
    """Runs of rows small enough that a temporary of one stays in cache."""
    step = max(1, entries // shape[1])
    return (slice(row, min(row + step, shape[0])) for row in range(0, shape[0], step))

"""Single entries of a matrix, by their rows and columns."""

from collections.abc import Callable, Iterator

import numpy as np

from nmfimg.arrays import Array, row_blocks
from nmfimg.core import tuning

Entries = tuple[Array, Array]

_NUMBERS_AT_ONCE = 1 << 16


def few(values: Array, test: Callable[[Array], Array]) -> Entries | None:
    """Those that pass the test, or None if they are many. It makes no mask of the whole."""
    if not values.flags.c_contiguous and values.flags.f_contiguous:
        found = few(values.T, test)
        return found and _by_rows(found[1], found[0])
    places, count = [], 0
    for rows in row_blocks(values.shape):
        places.append(np.flatnonzero(test(values[rows])) + rows.start * values.shape[1])
        if (count := count + len(places[-1])) > tuning.FEW_HOLES * values.size:
            return None
    return np.divmod(np.concatenate(places), values.shape[1])


def _by_rows(rows: Array, columns: Array) -> Entries:
    order = np.lexsort((columns, rows))
    return rows[order], columns[order]


def terms(W: Array, Ht: Array, entries: Entries) -> Iterator[tuple[slice, Array, Array]]:
    """The rows of W and of Hᵀ that make each entry of WH, some entries at a time."""
    for some in row_blocks((len(entries[0]), W.shape[1]), _NUMBERS_AT_ONCE):
        yield some, W.take(entries[0][some], axis=0), Ht.take(entries[1][some], axis=0)


def of_product(W: Array, Ht: Array, entries: Entries) -> Array:
    """(WH)[entries]."""
    values = np.empty(len(entries[0]), W.dtype)
    for some, left, right in terms(W, Ht, entries):
        np.einsum("ij,ij->i", left, right, out=values[some])
    return values

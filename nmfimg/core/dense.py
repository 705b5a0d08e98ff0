"""A matrix in memory."""

import numpy as np

from nmfimg.arrays import Array, row_blocks
from nmfimg.core.entries import Entries
from nmfimg.core.linalg import positive_part
from nmfimg.core.matrix import Matrix
from nmfimg.core.result import Pair
from nmfimg.parallel import product

_FINGERPRINTS_PER_RANK = 4
_COLUMNS_AT_ONCE = 128


class Dense(Matrix):
    """Stored by rows or by columns."""

    def __init__(
        self, values: Array, row_energies: Array | None = None, *, has_negatives: bool = False
    ) -> None:
        energies = _row_energies(values) if row_energies is None else row_energies
        super().__init__(values.shape, energies)
        self._values, self.has_negatives = values, has_negatives

    def times(self, Ht: Array) -> Array:
        return product(self._values, Ht)

    def transposed_times(self, W: Array) -> Array:
        return product(self._values.T, W)

    def rows(self, which: slice | Array) -> Array:
        return self._values[which]

    def mean(self) -> float:
        if not self.has_negatives:
            return super().mean()
        blocks = (positive_part(self._values[rows]) for rows in row_blocks(self.shape))
        return sum(float(block.sum(dtype=np.float64)) for block in blocks) / self._values.size

    def exact_factors(self, rank: int) -> Pair | None:
        """If M has at most `rank` different nonzero rows, or columns, they are the components."""
        if self.has_negatives:
            return None
        # Equal rows have equal energies, and equal columns agree in any row: both are quick to see.
        telling_row = self._values[self.row_energies.argmax()]
        if by_rows := _repeated_rows(self._values, self.row_energies, rank):
            return by_rows
        by_columns = _repeated_rows(self._values.T, telling_row, rank)
        return by_columns and by_columns[::-1]

    def change(self, entries: Entries, values: Array) -> None:
        gains = np.square(values, dtype=float) - np.square(self._values[entries], dtype=float)
        self._values[entries] = values
        self.row_energies += np.bincount(entries[0], gains, self.shape[0])
        self.energy += float(gains.sum())


def _repeated_rows(values: Array, fingerprints: Array, rank: int) -> Pair | None:
    sample = fingerprints[:: len(values) // (_FINGERPRINTS_PER_RANK * rank) + 1]
    if len({0, *sample.tolist()}) > rank + 1:
        return None
    components: dict[bytes, int] = {}
    W, Ht = (np.zeros((side, rank), values.dtype) for side in values.shape)
    zeros = bytes(values[0].nbytes)
    for index, row in enumerate(values):
        if (key := row.tobytes()) == zeros:
            continue
        count = len(components)
        component = components.setdefault(key, count)
        if component == rank:
            return None
        if component == count:
            Ht[:, component] = row
        W[index, component] = 1
    return W, positive_part(Ht)


def _row_energies(values: Array) -> Array:
    if values.flags.c_contiguous:
        energies: Array = np.vecdot(values, values)
        return energies
    # A running sum of many columns would lose digits in float32.
    total = np.zeros(len(values))
    for left in range(0, values.shape[1], _COLUMNS_AT_ONCE):
        columns = values[:, left : left + _COLUMNS_AT_ONCE]
        total += np.einsum("ij,ij->i", columns, columns)
    return total.astype(values.dtype)

"""The way into the matrix seam: a caller's array, checked and made safe to solve."""

from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from nmfimg.arrays import Array, row_blocks
from nmfimg.core import entries, pairs, tuning, validate
from nmfimg.core.dense import Dense
from nmfimg.core.entries import Entries
from nmfimg.core.matrix import Matrix
from nmfimg.core.sparse import Sparse

_SAMPLE_SIDE = 32


class Data:
    """A caller's M, checked. Its missing entries are 0, unless the caller has filled them."""

    def __init__(
        self,
        M: ArrayLike,
        mask: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        *,
        keep_fill: bool = False,
        in_place: bool = False,
        may_be_negative: bool = False,
    ) -> None:
        """With `in_place`, the NaN in M are overwritten until `restore` is called."""
        self.is_sparse = validate.is_sparse(M)
        values: Any = validate.sparse_2d(M) if self.is_sparse else validate.real_2d(M, "M")
        self.shape: tuple[int, int] = values.shape
        self.dtype: np.dtype = values.dtype
        self.weights = None if weights is None else validate.as_weights(weights, self.shape)
        known = None if mask is None else validate.as_known(mask, self.shape)
        if type(M) is not np.ndarray and isinstance(M, np.ma.MaskedArray):  # np.ma is slow to load
            known = _both(known, ~np.ma.getmaskarray(M))
        if self.weights is not None and not self.weights.all():
            known = _both(known, np.broadcast_to(self.weights > 0, self.shape))
        lowest, peak = _bounds(values.data if self.is_sparse else values)
        if self.is_sparse and (np.isnan(peak) or mask is not None or weights is not None):
            raise ValueError("a sparse M cannot have NaN, a mask or weights: its zeros are data")

        self.holes: Entries | None = None
        """The missing entries, if they are few."""
        self._borrowed: Array | None = None
        if np.isnan(peak) and known is None and not keep_fill:
            self.holes = entries.few(values, np.isnan)
        if self.holes:
            if in_place and values.flags.writeable:
                self._borrowed = values
            else:
                values = values.copy(order="K")
            values[self.holes] = 0
            lowest, peak = _bounds(values)
        elif np.isnan(peak):
            known = _both(known, ~np.isnan(values))
        self._known = None if known is None or known.all() else known
        if self._known is not None:
            if not self._known.any():
                raise ValueError("nothing is known: the mask, weights and NaN leave no entry of M")
            if not keep_fill:
                values = np.where(self._known, values, values.dtype.type(0))
                lowest, peak = _bounds(values)
                self.holes = entries.few(self._known, np.logical_not)

        try:
            validate.check_entries(lowest, peak, may_be_negative=may_be_negative)
        except ValueError:
            self.restore()
            raise

        self._values: Any = values
        self.is_filled, self.has_negatives = keep_fill, bool(lowest < 0)
        self.is_complete = self._known is None and not self.holes
        peak = max(peak, -float(lowest)) if self.has_negatives else peak
        self.exponent = pairs.safe_exponent(peak)
        """M is solved in units of 2 to this power."""
        self.peak = float(np.ldexp(peak, -self.exponent) if self.exponent else peak)

    def restore(self) -> None:
        if self._borrowed is not None:
            self._borrowed[self.holes] = np.nan

    @cached_property
    def known(self) -> Array | None:
        """None if every entry is."""
        if self._known is None and self.holes:
            known = np.ones(self.shape, bool)
            known[self.holes] = False
            return known
        return self._known

    @property
    def present(self) -> Array | None:
        """The entries that are fitted: the known ones, or all if the caller has filled the rest."""
        return None if self.is_filled else self.known

    def values(self, *, in_float64: bool = False) -> Array:
        """In the solver's units and float type. Only a missing entry may be changed."""
        values = self._values
        dtype = np.float64 if in_float64 or values.dtype.type is np.float64 else np.float32
        if self.is_sparse:
            values = values.copy()
            values.data = np.ldexp(values.data, -self.exponent, dtype=np.float64).astype(dtype)
            return cast(Array, values)
        if self.exponent:
            values = np.ldexp(values, -self.exponent)
        by_columns = values.flags.f_contiguous and not values.flags.c_contiguous
        return np.asarray(values, dtype, order="F" if by_columns else "C")

    def matrix(self, *, in_float64: bool = False) -> Matrix:
        kind = Sparse if self.is_sparse else Dense
        return kind(self.values(in_float64=in_float64), has_negatives=self.has_negatives)

    def has_fine_detail(self, rms: float) -> bool:
        """Whether most values differ by little beside `rms`, as on a pedestal or by a hot pixel."""
        values = self._values
        if self.is_sparse or values.itemsize == 1:
            return False
        down, across = (side // _SAMPLE_SIDE + 1 for side in self.shape)
        sample = np.sort(values[::down, ::across], axis=None)
        if sample[0] == sample[-1]:  # All that was seen is the background of a sparse picture.
            blocks = (values[rows] for rows in row_blocks(self.shape))
            others = [block[block != sample[0]][:_SAMPLE_SIDE] for block in blocks]
            sample = np.sort(np.concatenate([sample[:1], *others]))
        distinct = sample[np.append(True, sample[1:] > sample[:-1])]
        spread = distinct[3 * len(distinct) // 4] - distinct[len(distinct) // 4]
        return bool(0 < np.ldexp(spread, -self.exponent) < tuning.FINE_DETAIL * rms)


def _bounds(values: Array) -> tuple[Any, Any]:
    """The minimum if it is negative (else 0) and the maximum; both NaN if any entry is."""
    if not values.size:  # A sparse matrix of zeros.
        return 0, 0
    if values.dtype in (np.float32, np.float64):
        # Read as unsigned, floats keep their order and negative ones come last: one pass, not two.
        last = values.view(f"u{values.itemsize}").max().view(values.dtype)
        if not np.signbit(last) and not np.isnan(last):
            return 0, last
    return 0 if values.dtype.kind in "ub" else values.min(), values.max()


def _both(known: Array | None, also_known: Array) -> Array:
    return also_known if known is None else known & also_known

"""The way into the matrix seam: a caller's array, checked and made safe to solve."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from nmfimg.arrays import Array, row_blocks
from nmfimg.core import tuning, validate
from nmfimg.core.dense import Dense

# With a maximum in this range no product overflows or underflows, so M needs no scaled copy.
_SAFE_PEAKS = (2.0**-20, 2.0**20)
_SAMPLE_SIDE = 32


class Data:
    """A caller's M, checked. Its missing entries are 0, unless the caller has filled them."""

    def __init__(self, M: ArrayLike, mask: ArrayLike | None = None, *, keep_fill: bool = False):
        values = validate.real_2d(M, "M")
        known = None if mask is None else validate.as_known(mask, values.shape)
        if type(M) is not np.ndarray and isinstance(M, np.ma.MaskedArray):  # np.ma is slow to load
            known = _both(known, ~np.ma.getmaskarray(M))
        lowest, peak = _bounds(values)
        if np.isnan(peak):
            known = _both(known, ~np.isnan(values))
        if known is not None and known.all():
            known = None
        if known is not None:
            if not known.any():
                raise ValueError("nothing is known: the mask and NaN leave no entry of M")
            if not keep_fill:
                values = np.where(known, values, values.dtype.type(0))
                lowest, peak = _bounds(values)
        validate.check_entries(lowest, peak)

        self._values, self.has_negatives = values, bool(lowest < 0)
        peak = max(peak, -float(lowest)) if self.has_negatives else peak
        self.shape: tuple[int, int] = values.shape
        self.known, self.is_filled = known, keep_fill
        self.exponent = 0
        """M is solved in units of 2 to this power."""
        if peak and not _SAFE_PEAKS[0] <= peak <= _SAFE_PEAKS[1]:
            self.exponent = int(np.frexp(peak)[1])
        self.peak = float(np.ldexp(peak, -self.exponent) if self.exponent else peak)

    def matrix(self, *, in_float64: bool = False) -> Dense:
        values = self._values
        dtype = np.float64 if in_float64 or values.dtype.type is np.float64 else np.float32
        if self.exponent:
            values = np.ldexp(values, -self.exponent)
        by_columns = values.flags.f_contiguous and not values.flags.c_contiguous
        values = np.asarray(values, dtype, order="F" if by_columns else "C")
        return Dense(values, has_negatives=self.has_negatives)

    def has_fine_detail(self, rms: float) -> bool:
        """Whether most values differ by little beside `rms`, as on a pedestal or by a hot pixel."""
        values = self._values
        if values.itemsize == 1:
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
    if values.dtype in (np.float32, np.float64):
        # Read as unsigned, floats keep their order and negative ones come last: one pass, not two.
        last = values.view(f"u{values.itemsize}").max().view(values.dtype)
        if not np.signbit(last) and not np.isnan(last):
            return 0, last
    return 0 if values.dtype.kind in "ub" else values.min(), values.max()


def _both(known: Array | None, also_known: Array) -> Array:
    return also_known if known is None else known & also_known

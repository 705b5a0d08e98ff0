"""Fill missing pixels from their known neighbours."""

import numpy as np

from nmfimg.arrays import Array, row_blocks

# How many known pixels' worth of trust a scale gives to the next coarser one.
_COARSE_WEIGHT = 0.03


def interpolate(values: Array, known: Array) -> None:
    """Overwrite the (finite) pixels that are not known, by normalised convolution over a pyramid.

    Each gets a blurred mean of the known pixels near it. Where there are none, as inside a large
    hole, the same estimate on a half-size image takes over.
    """
    values *= known
    estimate = _estimate(values, known)
    estimate *= ~known
    values += estimate


def _estimate(sums: Array, weights: Array) -> Array:
    if sums.size == 1:
        mean: Array = sums / weights
        return mean
    coarse = _estimate(_halved(sums, sums.dtype), _halved(weights, sums.dtype))
    coarse *= _COARSE_WEIGHT
    height, width = sums.shape
    estimate = np.empty_like(sums)
    for rows in row_blocks(sums.shape, max(1 << 16, 16 * width)):
        band = np.arange(rows.start - 1, rows.stop + 1).clip(0, height - 1)
        numerator = sums[band] + coarse[band // 2].repeat(2, axis=1)[:, :width]
        denominator = np.add(weights[band], _COARSE_WEIGHT, dtype=sums.dtype)
        np.divide(_blurred(numerator), _blurred(denominator), out=estimate[rows])
    return estimate


def _blurred(band: Array) -> Array:
    """The filter (1, 2, 1) down and across, less the band's first and last rows."""
    pairs = band[:-1] + band[1:]
    down = pairs[:-1] + pairs[1:]
    blurred: Array = down + down
    blurred[:, 1:] += down[:, :-1]
    blurred[:, :-1] += down[:, 1:]
    return blurred


def _halved(image: Array, dtype: np.dtype) -> Array:
    """Sums over 2×2 blocks."""
    halved = image[::2, ::2].astype(dtype)
    for corner in (image[::2, 1::2], image[1::2, ::2], image[1::2, 1::2]):
        halved[: corner.shape[0], : corner.shape[1]] += corner
    return halved

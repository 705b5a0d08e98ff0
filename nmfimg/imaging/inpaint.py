"""Fill missing pixels from their known neighbours."""

import numpy as np

from nmfimg.arrays import Array

# How many known pixels' worth of trust a scale gives to the next coarser one.
_COARSE_WEIGHT = 0.015


def interpolate(values: Array, known: Array) -> None:
    """Overwrite the pixels that are not known, by normalised convolution over a pyramid.

    Each gets a blurred mean of the known pixels near it. Where there are none, as inside a large
    hole, the same estimate on a half-size image takes over.
    """
    missing = ~known
    np.copyto(values, 0, where=missing)
    np.copyto(values, _estimate(values, known.astype(values.dtype)), where=missing)


def _estimate(sums: Array, weights: Array) -> Array:
    if sums.size == 1:
        mean: Array = sums / weights
        return mean
    height, width = sums.shape
    sums, weights = _blurred(sums), _blurred(weights)
    coarse = _estimate(_halved(sums), _halved(weights))
    coarse *= _COARSE_WEIGHT
    estimate = _blurred(coarse.repeat(2, axis=0)[:height].repeat(2, axis=1)[:, :width])
    estimate += sums
    weights += _COARSE_WEIGHT
    estimate /= weights
    return estimate


def _blurred(image: Array) -> Array:
    """The binomial filter (1, 2, 1)/4 down and across, with the edges repeated."""
    padded = np.pad(image, 1, mode="edge")
    pairs = padded[:-1] + padded[1:]
    down = np.add(pairs[:-1], pairs[1:], out=padded[:-2])
    pairs = np.add(down[:, :-1], down[:, 1:], out=pairs[:-1, :-1])
    blurred: Array = pairs[:, :-1] + pairs[:, 1:]
    blurred *= 1 / 16
    return blurred


def _halved(image: Array) -> Array:
    """Sums over 2×2 blocks."""
    rows = image[::2].copy()
    rows[: len(image) // 2] += image[1::2]
    halved = rows[:, ::2].copy()
    halved[:, : image.shape[1] // 2] += rows[:, 1::2]
    return halved

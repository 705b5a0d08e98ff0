"""Resizing, for stacks of mixed sizes."""

import numpy as np
from PIL import Image

from nmfimg.arrays import Array


def resized(pixels: Array, size: tuple[int, int]) -> Array:
    """To (width, height), as float32. A pixel drawn mostly from NaN is NaN."""
    values = pixels.astype(np.float32)
    missing = np.isnan(values)
    if not missing.any():
        return _resampled(values, size)
    weights = _resampled((~missing).astype(np.float32), size)
    result: Array = _resampled(np.where(missing, 0, values), size) / np.where(
        weights > 0.5, weights, np.nan
    )
    return result


def _resampled(values: Array, size: tuple[int, int]) -> Array:
    # Bilinear never overshoots, so nonnegative data stay nonnegative.
    return np.asarray(Image.fromarray(values).resize(size, Image.Resampling.BILINEAR))

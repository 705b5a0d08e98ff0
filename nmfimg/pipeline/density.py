"""--density: transmitted light as optical density, in which stains add up (Beer and Lambert)."""

import numpy as np

from nmfimg.arrays import Array
from nmfimg.errors import InputError
from nmfimg.pipeline.stack import Stack

_WHITE_QUANTILE = 0.999
# Among this share of the brightest samples, those beyond a jump of this factor are hot.
_MOST_HOT = 0.02
_JUMP = 1.1
_MOST_PIXELS = 1 << 18
# Half of one level in 255: a sample of 0 has no finite density.
_DARKEST = 1 / 510


def to_density(stack: Stack) -> Array:
    """Changes the stack in place, and returns each band's white: the light of the bare slide."""
    light = stack.pixels
    if np.nanmin(light) < 0:
        raise InputError("--density needs transmitted light, but it has values below zero")
    some = light[:: len(light) // _MOST_PIXELS + 1]
    white = np.array([_white(band[~np.isnan(band)]) for band in some.T], light.dtype)
    if not white.all():
        raise InputError("--density needs transmitted light, but a band is black")
    light[~(light > 0).any(axis=1)] = np.nan  # No stain is that dark: it is a border.
    light /= white
    np.log10(light.clip(_DARKEST, np.inf, out=light), out=light)
    np.negative(light, out=light)
    stack.dtype, stack.metadata = (
        np.dtype(np.float32),
        stack.metadata.of_measurements(has_nan=stack.holes is not None),
    )
    stack.conversions.append(
        f"optical density, with white at {', '.join(f'{x:.4g}' for x in white[:4])}"
        + ", …" * (len(white) > 4)
    )
    return white


def _white(band: Array) -> float:
    if not len(band):
        return 1.0
    band = np.sort(band)
    first = int((1 - _MOST_HOT) * (len(band) - 1))
    jumps = np.flatnonzero(band[first + 1 :] > _JUMP * band[first:-1])
    return float(np.quantile(band[: first + 1 + jumps.min(initial=len(band))], _WHITE_QUANTILE))

"""`nmfimg.unmix`."""

from __future__ import annotations

import time
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from nmfimg.arrays import Array
from nmfimg.core import census, tuning, validate
from nmfimg.core.api import factorize, project
from nmfimg.core.diagnostics import relative_error
from nmfimg.core.result import HistoryRow, Result, StopReason


class TooLittleSignal(ValueError):
    """Only the values show this, so a command cannot check it first."""


@dataclass(frozen=True, eq=False, repr=False)
class Unmixed(Result):
    """M ≈ W @ H, where H's rows are the spectra in M's units, the commonest material first."""

    @property
    def abundances(self) -> Array:
        """W with each pixel's weights summing to 1."""
        return abundances(self.W)


def abundances(W: Array) -> Array:
    """A pixel with no signal has equal shares."""
    totals = W.sum(axis=1, keepdims=True)
    is_used = W.any(axis=0) | ~W.any()
    shares: Array = np.full_like(W, is_used / is_used.sum())
    np.divide(W, totals, out=shares, where=totals != 0)
    return shares


def unmix(M: ArrayLike, rank: int, mask: ArrayLike | None = None, seed: int | None = 0) -> Unmixed:
    """Find the spectra of the pure materials in a cube, and how much of each is in each pixel.

    Args:
        M: A row for each pixel and a column for each band. NaN is missing.
        rank: The number of materials. If M shows fewer, the spare spectra are zeros.
        mask: True where M is known.
        seed: Picks the pixels that the spectra are learnt from, if there are over 40,000.

    Returns:
        A `Result` whose H holds the spectra, in M's units, and whose W holds each pixel's weights,
        shading included. `abundances` is W with each row summing to 1.

    Raises:
        ValueError: If an argument is unusable; the message says which and why.

    Example:
        >>> import nmfimg
        >>> result = nmfimg.unmix([[4, 0, 2], [0, 6, 2], [2, 3, 2], [3, 1.5, 2]], 2)
        >>> result.H.round(3).tolist(), result.abundances[3].round(3).tolist()
        ([[4.0, 0.0, 2.0], [0.0, 6.0, 2.0]], [0.75, 0.25])
    """
    began, rng = time.perf_counter(), validate.generator(seed)
    values = validate.real_2d(M, "M")
    known = np.ones((1, 1), bool) if mask is None else validate.as_known(mask, values.shape)
    if type(M) is not np.ndarray and isinstance(M, np.ma.MaskedArray):
        known = known & ~np.ma.getmaskarray(M)
    if not known.all():
        values = np.where(known, values, np.float32(np.nan))
    H = _spectra(_sample(values, rng), validate.rank(rank, values.shape))
    W = weights_on(values, H)
    order = np.argsort(-abundances(W).sum(axis=0), kind="stable")
    W, H, error = W[:, order], H[order], relative_error(values, W, H)
    row = HistoryRow(0, time.perf_counter() - began, error, 0.0, 0.0, False)
    return Unmixed(W, H, error, StopReason.CONVERGED, [row], row.seconds)


def weights_on(M: Array, H: Array, weights: Array | None = None, loss: str = "squared") -> Array:
    """W for these spectra."""
    return project(M.T, H.T, None, None if weights is None else weights.T, loss).T.astype(H.dtype)


def _sample(values: Array, rng: np.random.Generator) -> Array:
    """Pixels with some signal, as floats."""
    kept, count = [], 0
    order = (
        rng.permutation(len(values)) if len(values) > tuning.MOST_PIXELS else np.arange(len(values))
    )
    for first in range(0, len(order), tuning.MOST_PIXELS):
        some = values[np.sort(order[first : first + tuning.MOST_PIXELS])]
        kept.append(some[(some > 0).any(axis=1)])
        if (count := count + len(kept[-1])) >= tuning.MOST_PIXELS // 2:
            break
    return np.concatenate(kept, dtype=np.float64 if values.dtype == np.float64 else np.float32)


def _spectra(pixels: Array, rank: int) -> Array:
    if np.isinf(pixels).any():
        raise ValueError("M has infinite entries")
    is_missing = np.isnan(pixels)
    bands = ~is_missing.all(axis=0)
    if min(len(pixels), bands.sum()) < rank:
        raise TooLittleSignal(f"fewer than {rank} bands, or pixels, have any signal")
    if is_missing.any():
        pixels, is_missing = pixels[:, bands], is_missing[:, bands]
        if (is_whole := ~is_missing.any(axis=1)).mean() > 0.5 and is_whole.sum() >= rank:
            pixels = pixels[is_whole]
        else:
            W, H = factorize(pixels, rank)
            pixels = np.where(is_missing, W @ H, pixels)
    unit = np.median(pixels.max(axis=1))
    spectra = np.zeros((rank, bands.size), pixels.dtype)
    pixels = census.without_an_empty_field(pixels / unit, rank)
    for row, found in zip(spectra, census.spectra(pixels, rank), strict=False):
        # A band with no data would otherwise read as an absorption line.
        row[:] = np.interp(range(bands.size), np.flatnonzero(bands), unit * found)
    return spectra

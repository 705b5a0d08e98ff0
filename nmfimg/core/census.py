"""Which pixels of a cube show materials, and how many materials they show."""

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core import materials, tuning
from nmfimg.core.linalg import unit_columns
from nmfimg.core.projection import nonnegative_least_squares
from nmfimg.core.subspace import Subspace, of_pixels


def spectra(pixels: Array, rank: int) -> Array:
    """As rows. There are fewer than `rank` if the pixels show no more."""
    subspace = of_pixels(pixels, rank)
    spreads = subspace.spreads
    if (count := _above_the_noise(spreads, rank)) < rank:
        return spectra(pixels, count)
    found = materials.spectra(*_edges_of_the_lit(pixels, subspace))

    # A spare material can cost a real one its place, and then fewer fit better.
    some = pixels[:: len(pixels) // tuning.CHECKED_PIXELS + 1] * (trust := subspace.trust)
    misfit, count = _misfit(some, found * trust), rank - 1 - rank // 10
    if count and tuning.POOR_FIT * np.sum(spreads[count:] ** 2) < misfit:
        return min(found, spectra(pixels, count), key=lambda each: _misfit(some, each * trust))
    return found


def without_an_empty_field(pixels: Array, rank: int) -> Array:
    """If nearly all pixels are dark and alike, the others, which would pass for faulty ones."""
    lengths = np.sqrt(np.vecdot(pixels, pixels))
    field, bright = np.quantile(lengths, [tuning.EMPTY_FIELD, 1 - tuning.PURE_SHARE])
    is_lit = lengths > tuning.ABOVE_THE_FIELD * field
    if field >= tuning.DARK_SHARE * bright or not 1 < rank < is_lit.sum():
        return pixels
    return pixels[is_lit] if of_pixels(pixels[lengths <= field], 1).has_plain_noise else pixels


def _edges_of_the_lit(pixels: Array, subspace: Subspace) -> tuple[Subspace, Array]:
    """A dark background has a colour of its own, and would pass for the purest of a material."""
    edges = materials.first_edges(subspace)
    dimmest = np.linalg.norm(edges @ subspace.basis.T, axis=1).min()
    is_lit = np.vecdot(pixels, pixels) > (tuning.DARK_SHARE * dimmest) ** 2
    if is_lit.mean() > 1 - tuning.PURE_SHARE or is_lit.sum() <= len(edges):
        return subspace, edges
    subspace = of_pixels(pixels[is_lit], len(edges))
    return subspace, materials.first_edges(subspace)


def _above_the_noise(spreads: Array, rank: int) -> int:
    """How many of the first `rank` directions come before a run of equally weak ones."""
    later, least = spreads[tuning.NOISE_DIRECTIONS - 1 :], tuning.LEAST_NOISE * spreads[0]
    is_noise = spreads < least
    is_noise[: len(later)] |= spreads[: len(later)] < tuning.LEVEL_SPREADS * later
    # Materials can be equally strong too, but not this weak.
    usual = max(float(np.median(spreads[rank - 1 :])), least)
    is_noise &= spreads <= min(tuning.PLAIN_NOISE * usual, tuning.STRONGEST_NOISE * spreads[0])
    return int(np.flatnonzero(is_noise).min(initial=rank))


def _misfit(pixels: Array, spectra: Array) -> float:
    """The mean squared error of a pixel, without the faulty ones."""
    parts = unit_columns(spectra.T)
    weights = nonnegative_least_squares(pixels @ parts, parts.T @ parts, np.vecdot(pixels, pixels))
    errors = np.sort(np.square(pixels - weights @ parts.T).sum(axis=1))
    return float(errors[: 1 + int((1 - tuning.ODD_SHARE) * len(errors))].mean())

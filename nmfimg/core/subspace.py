"""The few directions that a cube's spectra span, found without its faulty pixels."""

from typing import NamedTuple

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core import tuning
from nmfimg.core.linalg import gram64


class Subspace(NamedTuple):
    basis: Array
    """Bands × k. Coordinates times its transpose are spectra."""
    coordinates: Array
    """Of the sound pixels."""
    noise: float
    """The spread of the pixels along the strongest direction that is left out."""
    has_plain_noise: bool
    """What is left out is about as strong in every direction, so each material has one spectrum."""
    materials_vary: bool
    """It is not. With only a few bands to spare, neither can be told."""
    spreads: Array
    """Along every direction, the strongest first."""
    trust: Array
    """The factor on each band, in all but the basis."""


def of_pixels(pixels: Array, rank: int) -> Subspace:
    """`pixels` are rows, none of them black or incomplete."""
    pixels = pixels[~_is_saturated(pixels)]
    lengths = np.sqrt(np.vecdot(pixels, pixels))
    # Cut down to an ordinary length, no pixel can outweigh many.
    usual = float(np.quantile(lengths, 1 - tuning.ODD_SHARE))
    cuts = np.minimum(tuning.BRIGHTEST * usual / lengths, 1)[:, None]
    pixels = pixels * cuts if cuts.min() < 1 else pixels
    gram = gram64(pixels)
    is_odd = _is_odd(pixels, gram, rank)
    trust = _trust_in_bands(gram - gram64(pixels[is_odd]), rank)
    if trust.min() < 1:
        pixels, gram = pixels * trust.astype(pixels.dtype), gram * np.outer(trust, trust)
    spreads, directions = _principal(gram - gram64(pixels[is_odd]), len(pixels))
    basis = _with_rare_materials(directions[:, :rank], spreads, pixels[is_odd])

    coordinates = pixels @ basis.astype(pixels.dtype)
    misfits = np.vecdot(pixels, pixels) - np.vecdot(coordinates, coordinates)
    limit = max(tuning.FAR_MISFIT * misfits[~is_odd].max(), tuning.ROUNDING_MISFIT * usual**2)
    is_sound = misfits <= limit
    if np.count_nonzero(is_sound & is_odd):
        spreads, directions = _principal(gram - gram64(pixels[~is_sound]), len(pixels))
        basis = directions[:, :rank]
        coordinates = pixels @ basis.astype(pixels.dtype)
    rest = spreads[rank:][: tuning.NOISE_DIRECTIONS]
    least = tuning.LEAST_NOISE * usual
    can_tell = len(rest) == tuning.NOISE_DIRECTIONS
    is_plain = can_tell and rest[0] < max(tuning.PLAIN_NOISE * rest[-1], least)
    return Subspace(
        basis / trust[:, None],
        coordinates[is_sound].astype(float),
        rest.max(initial=least),
        bool(is_plain),
        can_tell and not is_plain,
        spreads,
        trust,
    )


def _is_saturated(pixels: Array) -> Array:
    """At a ceiling that several pixels share, unless so many do that it must be a true value."""
    is_at_top: Array = pixels.max(axis=1) == pixels.max()
    return is_at_top & (1 < np.count_nonzero(is_at_top) < tuning.MOST_SATURATED * len(pixels))


def _trust_in_bands(gram: Array, rank: int) -> Array:
    """Under 1 for a band that is far noisier than most, such as one that water vapour absorbs."""
    ones = np.ones(len(gram))
    if len(gram) < 2 * rank + tuning.NOISE_DIRECTIONS:
        return ones
    # A band's noise is what the other bands cannot predict of it.
    ridge = tuning.LEAST_NOISE**2 * gram.trace() / len(gram)
    noises = np.linalg.inv(gram + ridge * np.eye(len(gram))).diagonal() ** -0.5
    usual = np.median(noises)
    trust = np.where(noises > tuning.NOISY_BAND * usual, usual / noises, 1)
    if trust.min() == 1:
        return ones
    # So is a material that shows in one band alone. But without that, one would be missing.
    with_trust, without = (np.linalg.eigvalsh(gram * np.outer(x, x))[::-1] for x in (trust, ones))
    gain = tuning.PLAIN_NOISE**2 * with_trust[rank] * without[rank - 1]
    return trust if with_trust[rank - 1] * without[rank] > gain else ones


def _principal(gram: Array, count: int) -> tuple[Array, Array]:
    energies, directions = np.linalg.eigh(gram)
    return np.sqrt(energies[::-1].clip(0) / count), directions[:, ::-1]


def _is_odd(pixels: Array, gram: Array, rank: int) -> Array:
    """The pixels of the highest leverage: a direction that only a few support makes theirs high."""
    spreads, directions = _principal(gram, len(pixels))
    width = rank + tuning.OVERSAMPLING
    floor = max(spreads[:width][-1], tuning.LEAST_NOISE * spreads[0])
    coordinates = pixels @ directions[:, :width].astype(pixels.dtype)
    coordinates *= coordinates
    rest = np.vecdot(pixels, pixels) - coordinates.sum(axis=1)
    leverages = coordinates @ np.maximum(spreads[:width], floor) ** -2 + rest / floor**2
    return np.asarray(leverages > np.quantile(leverages, 1 - tuning.ODD_SHARE, method="higher"))


def _with_rare_materials(basis: Array, spreads: Array, odd: Array) -> Array:
    """A direction no stronger than noise gives way to the commonest among the odd pixels."""
    rank = basis.shape[1]
    noise = max(spreads[rank:][:1].max(initial=0), tuning.LEAST_NOISE * spreads[0])
    found = int(np.count_nonzero(spreads[:rank] > tuning.PLAIN_NOISE * noise))
    basis = basis.copy()
    for place in range(found, rank if len(odd) else 0):
        rest = odd - odd @ basis[:, :place] @ basis[:, :place].T
        lengths = np.linalg.norm(rest, axis=1, keepdims=True)
        votes = rest / np.maximum(lengths, 3 * noise * np.sqrt(len(spreads)))
        basis[:, place] = _principal(votes.T @ votes, 1)[1][:, 0]
    return basis

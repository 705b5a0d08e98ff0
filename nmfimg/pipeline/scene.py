"""What a command has read, and reading it from one image and its mask."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nmfimg import streams
from nmfimg.arrays import Array
from nmfimg.errors import InputError, blaming
from nmfimg.imaging.formats import COLOUR_TO_GRAY
from nmfimg.imaging.picture import Metadata
from nmfimg.imaging.read import ImageFile
from nmfimg.imaging.samples import is_gray
from nmfimg.outputs.ownership import sha256
from nmfimg.pipeline.settings import Settings


@dataclass
class Scene:
    pixels: Array
    """Of an image: height × width, or height × width × RGB, in their own type."""
    known: Array | None
    """False where an image's pixel is missing; None if none is."""
    shape: tuple[int, int]
    """One picture's height and width."""
    dtype: np.dtype
    """The sample type of the input, and of its reconstruction."""
    metadata: Metadata
    conversions: list[str]
    missing_pixels: int
    sha256: str


def read_image(source: Path, settings: Settings) -> Scene:
    with streams.open_input(source) as file:
        image = ImageFile(file, settings.max_pixels)
        image.pixel_count(settings.frame)  # Refuse a huge file before reading it to the end.
        digest = sha256(file)
        picture = image.read(settings.frame, settings.channel, color=settings.color)
    pixels, metadata = picture.pixels, picture.metadata
    known = known_pixels(pixels, read_mask(settings, pixels.shape))
    missing = 0
    if known is not None:
        pixels, missing = _blanked(pixels, known), known.size - int(np.count_nonzero(known))
        metadata = metadata if pixels.ndim == 3 else replace(metadata, profile=None)
    conversions = [
        f"{note} (--color keeps it)" if note == COLOUR_TO_GRAY else note
        for note in picture.conversions
    ]
    shape = len(pixels), pixels.shape[1]
    return Scene(pixels, known, shape, pixels.dtype, metadata, conversions, missing, digest)


def read_mask(settings: Settings, shape: tuple[int, ...]) -> Array | None:
    """True where the mask is not black."""
    if settings.mask is None:
        return None
    with blaming(f"--mask {settings.mask}"), streams.open_input(settings.mask) as file:
        image = ImageFile(file, settings.max_pixels)
        for count, noun in (image.frames, "frames"), (image.channel_count(0), "channels"):
            if count > 1:
                raise InputError(f"has {count} {noun}; a mask is one picture")
        pixels = image.read(color=True).pixels
        if pixels.shape[:2] != shape[:2]:
            raise InputError(
                f"is {pixels.shape[1]}×{pixels.shape[0]}, but the image is {shape[1]}×{shape[0]}"
            )
        known = np.asarray(np.atleast_3d((pixels > 0) | (pixels < 0)).any(axis=2))
        if not known.any():
            raise InputError("is all black, so no pixel is known")
        return known


def known_pixels(pixels: Array, mask: Array | None) -> Array | None:
    """What the mask and NaN leave; None if that is everything."""
    known = mask
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        numbers = ~np.isnan(np.atleast_3d(pixels)).any(axis=2)
        known = numbers if mask is None else numbers & mask
        if np.isinf(pixels[known]).any():
            raise InputError("has infinite pixels; set them to NaN, or cover them with --mask")
    return None if known is None or known.all() else known


def _blanked(pixels: Array, known: Array) -> Array:
    """Every missing pixel set to a known one, so that what was there can influence nothing."""
    if not known.any():
        raise InputError("has no known pixel: all are NaN or masked")
    stand_in = pixels[np.unravel_index(known.argmax(), known.shape)]
    pixels = np.where(known if pixels.ndim == 2 else known[..., None], pixels, stand_in)
    return pixels[..., 0].copy() if pixels.ndim == 3 and is_gray(pixels) else pixels

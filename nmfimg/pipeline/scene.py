"""What a command has read, and reading it from one image and its mask."""

from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from nmfimg.arrays import Array
from nmfimg.errors import InputError, blaming
from nmfimg.imaging import masks, nodata
from nmfimg.imaging.colour import COLOUR_TO_GRAY
from nmfimg.imaging.picture import Metadata
from nmfimg.imaging.read import ImageFile, opened
from nmfimg.imaging.samples import is_gray
from nmfimg.imaging.view import Request
from nmfimg.outputs.ownership import input_sha256
from nmfimg.pipeline.settings import Settings
from nmfimg.pipeline.weights import read_weights

INFINITE = "has infinite pixels; set them to NaN, or hide them with --mask or --nodata"


@dataclass
class Scene:
    pixels: Array
    """Of an image: height × width, or height × width × RGB, in their own type."""
    known: Array | None
    """False where an image's pixel is missing; None if none is."""
    holes: Array | None
    """True where it is missing because it is no-data, which it is again in the output."""
    shape: tuple[int, int]
    """One picture's height and width."""
    dtype: np.dtype
    """The sample type of the input, and of its reconstruction."""
    metadata: Metadata
    conversions: list[str]
    missing_pixels: int
    sha256: str
    dataset: str
    frame_count: int
    """How many --frame could choose from."""
    weights: Array | None
    """Of an image, one for each pixel; of a stack, a column or all of them."""


def request_of(settings: Settings) -> Request:
    return Request(**{field.name: getattr(settings, field.name) for field in fields(Request)})


def advised(conversions: list[str]) -> list[str]:
    return [note + " (--color keeps it)" * (note == COLOUR_TO_GRAY) for note in conversions]


def read_image(path: Path, settings: Settings) -> Scene:
    with opened(path, settings.max_pixels) as source:
        image = ImageFile(source, request_of(settings))  # Refuses a huge file before it is hashed.
        digest, picture = input_sha256(path, source.file), image.read()
    pixels, metadata, holes = picture.pixels, picture.metadata, picture.holes
    shape = len(pixels), pixels.shape[1]

    mask = read_mask(settings, shape)
    weights = read_weights(settings, request_of(settings), (1, 1, *shape))
    if weights is not None and not (weights := weights[0, 0]).all():
        mask = weights > 0 if mask is None else mask & (weights > 0)
    missing = holes if mask is None else nodata.either(holes, ~mask)
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        missing = nodata.either(missing, np.isnan(np.atleast_3d(pixels)).any(axis=2))
        if np.isinf(pixels if missing is None else pixels[~missing]).any():
            raise InputError(INFINITE)
    known = None if missing is None else ~missing
    if known is not None:
        pixels = _blanked(pixels, known)
        metadata = metadata if pixels.ndim == 3 else replace(metadata, profile=None)
    count = 0 if missing is None else int(np.count_nonzero(missing))
    notes = advised(picture.conversions)
    return Scene(
        pixels,
        known,
        holes,
        shape,
        pixels.dtype,
        metadata,
        notes,
        count,
        digest,
        image.chosen,
        image.view.frame_count,
        weights,
    )


def read_mask(settings: Settings, shape: tuple[int, ...]) -> Array | None:
    """True where --mask or --holes leaves a pixel known."""
    if (path := settings.mask or settings.holes) is None:
        return None
    option = "--mask" if settings.mask else "--holes"
    with blaming(f"{option} {path}"), opened(path, settings.max_pixels) as source:
        try:
            picture = ImageFile(source, Request(color=True)).read()
        except InputError as error:  # Its advice is about options that choose within the input.
            cause, is_choice, _ = str(error).partition("; choose")
            raise InputError(f"{cause}; a mask is one picture" if is_choice else cause) from error
        height, width = picture.pixels.shape[:2]
        if (height, width) != shape:
            raise InputError(f"is {width}×{height}, but the image is {shape[1]}×{shape[0]}")
        return masks.known_pixels(picture, marks_holes=not settings.mask)


def _blanked(pixels: Array, known: Array) -> Array:
    """Every missing pixel set to a known one, so that what was there can influence nothing."""
    if not known.any():
        raise InputError("has no known pixel: all are NaN, no-data or masked")
    stand_in = pixels[np.unravel_index(known.argmax(), known.shape)]
    pixels = np.where(known if pixels.ndim == 2 else known[..., None], pixels, stand_in)
    return pixels[..., 0].copy() if pixels.ndim == 3 and is_gray(pixels) else pixels

"""An input image made ready to factor: its known pixels, its planes and its scale for PSNR."""

import math
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nmfimg.arrays import Array
from nmfimg.errors import InputError
from nmfimg.imaging import metrics, planes
from nmfimg.imaging.inpaint import interpolate
from nmfimg.imaging.picture import Picture
from nmfimg.imaging.read import ImageFile
from nmfimg.imaging.samples import is_gray
from nmfimg.jobs import files, threads
from nmfimg.jobs.settings import Settings


@dataclass
class Subject:
    picture: Picture
    known: Array | None
    planes: list[planes.Plane]
    plane_rms: list[float]
    """Of each plane's known values, to turn its relative error into the picture's units."""
    rms: float
    """Of the picture's known samples, less any offset: what `relative_error` is relative to."""
    peak: float

    @property
    def shorter_side(self) -> int:
        return int(min(self.picture.pixels.shape[:2]))

    def threads(self, rank: int) -> AbstractContextManager[None]:
        return threads.at_most(threads.worth_using(self.planes[0].values.size, rank))

    def score(self, relative_errors: list[float]) -> tuple[float, float]:
        """The whole picture's relative error and PSNR, from the relative error of each plane."""
        rms_error = math.hypot(*np.multiply(relative_errors, self.plane_rms))
        return rms_error / (self.rms or 1.0), metrics.psnr_of_rms(rms_error, self.peak)

    def psnr(self, pixels: Array) -> float:
        return metrics.psnr(self.picture.pixels, pixels, self.peak, self.known)


def read_picture(source: Path, settings: Settings) -> tuple[Picture, str]:
    """The picture, and the SHA-256 of its file."""
    with files.open_input(source) as file:
        image = ImageFile(file, settings.max_pixels)
        image.pixel_count(settings.frame)  # Refuse a huge file before reading it to the end.
        sha256 = files.sha256_of_file(file)
        return image.read(settings.frame, settings.channel, color=settings.color), sha256


def read_mask(settings: Settings, shape: tuple[int, ...]) -> Array | None:
    """True where the mask is not black."""
    if settings.mask is None:
        return None
    with files.blaming(f"--mask {settings.mask}"), files.open_input(settings.mask) as file:
        image = ImageFile(file, settings.max_pixels)
        if image.frames > 1:
            raise InputError(f"has {image.frames} frames; a mask is one picture")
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


def prepare(picture: Picture, settings: Settings) -> Subject:
    known = known_pixels(picture.pixels, read_mask(settings, picture.pixels.shape))
    if known is not None:
        picture = _with_missing_blanked(picture, known)
    pixels = picture.pixels
    lowest, highest = pixels.min().item(), pixels.max().item()
    offset = planes.offset_for(lowest, highest, pixels.dtype)
    if offset:
        picture.conversions.append(planes.offset_note(offset))

    layers = planes.split(pixels, offset)
    rms_before_shift = [metrics.rms(values, known) for values in layers]
    ready = [planes.Plane(layers[0], offset)]
    for chroma in layers[1:]:
        ready.append(planes.Plane(chroma, float(chroma.min())))
        chroma -= ready[-1].offset
    if known is not None:
        for values in layers:
            interpolate(values, known)
    plane_rms = rms_before_shift[:1] + [metrics.rms(values, known) for values in layers[1:]]
    peak = settings.data_range or metrics.default_peak(pixels.dtype, lowest, highest)
    return Subject(picture, known, ready, plane_rms, math.hypot(*rms_before_shift), peak)


def _with_missing_blanked(picture: Picture, known: Array) -> Picture:
    """Every missing pixel set to a known one, so that what was there can influence nothing."""
    if not known.any():
        raise InputError("has no known pixel: all are NaN or masked")
    stand_in = picture.pixels[np.unravel_index(known.argmax(), known.shape)]
    where = known if picture.pixels.ndim == 2 else known[..., None]
    pixels, style = np.where(where, picture.pixels, stand_in), picture.style
    if pixels.ndim == 3 and is_gray(pixels):
        pixels, style = pixels[..., 0].copy(), replace(style, profile=None)
    missing = known.size - np.count_nonzero(known)
    return Picture(pixels, style, [*picture.conversions, f"{missing:,} missing pixels filled"])

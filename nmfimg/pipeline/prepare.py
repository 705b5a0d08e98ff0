"""An image or a stack as nonnegative matrices, with the scale that errors are measured on."""

import math
from dataclasses import dataclass

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core.diagnostics import is_signed
from nmfimg.errors import InputError
from nmfimg.imaging import metrics, nodata, planes
from nmfimg.imaging.inpaint import interpolate
from nmfimg.pipeline.scene import Scene
from nmfimg.pipeline.settings import Settings
from nmfimg.pipeline.stack import Stack

_FEWEST_LEVELS = 1 << 16


@dataclass
class Matrices:
    scene: Scene
    planes: list[planes.Plane]
    """One for gray or a stack, and three for colour."""
    plane_rms: list[float]
    """Of each plane's known values, to turn its relative error into the input's units."""
    rms: float
    """Of the known samples, less any offset: what `relative_error` is relative to."""
    peak: float
    conversions: list[str]

    @property
    def largest_rank(self) -> int:
        return int(min(self.scene.pixels.shape[:2]))

    def rank(self, settings: Settings) -> int:
        rank, limit = settings.rank_for(self.largest_rank), "its shorter side"
        if isinstance(self.scene, Stack):
            is_tall = len(self.scene.names) == self.largest_rank
            limit = f"the number of {'images' if is_tall else 'pixels'}"
        if rank > self.largest_rank:
            raise InputError(
                f"rank {rank} is more than {limit} ({self.largest_rank}); lower --rank, "
                "or give a share such as 50%"
            )
        return rank

    def plane_ranks(self, rank: int) -> list[int]:
        """A colour plane gets a quarter of the rank, rising near the top so that 100% is exact."""
        chroma = max(1, rank // 4, 4 * rank - 3 * self.largest_rank)
        return [rank, chroma, chroma][: len(self.plane_rms)]

    def score(self, relative_errors: list[float]) -> tuple[float, float]:
        """The whole input's relative error and PSNR, from the relative error of each plane."""
        rms_error = math.hypot(*np.multiply(relative_errors, self.plane_rms))
        return rms_error / (self.rms or 1.0), metrics.psnr_of_rms(rms_error, self.peak)

    def psnr(self, pixels: Array) -> float:
        return metrics.psnr(self.scene.pixels, pixels, self.peak, self.scene.known)

    def ssim(self, pixels: Array) -> float | None:
        return metrics.ssim(self.scene.pixels, pixels, self.peak, self.scene.known)


def prepare(scene: Scene, settings: Settings) -> Matrices:
    """An image's holes are interpolated here. A stack's stay NaN, for the fit to complete."""
    pixels, known, is_stack = scene.pixels, scene.known, isinstance(scene, Stack)
    conversions = list(scene.conversions)
    extremes = (np.fmin, np.fmax) if is_stack else (np.minimum, np.maximum)
    lowest, highest = (extreme.reduce(pixels, axis=None).item() for extreme in extremes)
    if scene.dtype.itemsize > 1 and not any(map(math.isnan, settings.nodata)):
        nodata.refuse_undeclared_fill(
            pixels.T if is_stack else pixels, scene.dtype, lowest, highest
        )
    offset = planes.offset_for(lowest, highest, pixels.dtype, whole=is_stack)
    if (
        is_stack
        and lowest < 0 < highest
        and not is_signed(pixels, settings.rank_for(min(pixels.shape)))
    ):
        offset = 0.0  # Shifting noise would bias the parts.
        conversions.append("values below zero fitted as noise")
    if is_stack:  # It is float already, and too large to copy.
        _require_held_by_floats(scene.dtype, lowest, highest)
        layers = [np.subtract(pixels, offset, out=pixels) if offset else pixels]
    else:
        layers = planes.split(pixels, offset)

    rms_before_shift = [metrics.rms(values, known) for values in layers]
    offsets = [offset, *(float(chroma.min()) for chroma in layers[1:])]
    for chroma, shift in zip(layers[1:], offsets[1:], strict=True):
        chroma -= shift
    if known is not None:
        for values in layers:
            interpolate(values, known)

    if scene.missing_pixels:
        conversions.append(f"{scene.missing_pixels:,} missing pixels filled")
        count = (
            len(scene.names) * math.prod(scene.layout[:3])
            if isinstance(scene, Stack)
            else math.prod(scene.shape)
        )
        conversions.append(f"{100 * scene.missing_pixels / count:.3g}% of the pixels are missing")
    if offset:
        conversions.append(f"offset {offset:.8g} subtracted, and added back")
    return Matrices(
        scene,
        list(map(planes.Plane, layers, offsets)),
        rms_before_shift[:1] + [metrics.rms(chroma, known) for chroma in layers[1:]],
        math.hypot(*rms_before_shift),
        settings.data_range or metrics.default_peak(scene.dtype, lowest, highest),
        conversions,
    )


def _require_held_by_floats(dtype: np.dtype, lowest: float, highest: float) -> None:
    spacing = math.ulp(highest)
    if dtype.kind != "f" and spacing > 1 and highest - lowest < _FEWEST_LEVELS * spacing:
        raise InputError(
            "its 64-bit values differ only in digits that a float cannot hold; "
            "subtract their minimum first"
        )

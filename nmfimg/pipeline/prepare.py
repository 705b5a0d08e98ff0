"""An image or a stack as nonnegative matrices, with the scale that errors are measured on."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core.diagnostics import is_signed
from nmfimg.errors import InputError
from nmfimg.imaging import metrics, nodata, planes
from nmfimg.imaging.inpaint import interpolate
from nmfimg.outputs.record import Record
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
    offset: float
    in_blocks: object = None
    """What `factorize` takes in place of the plane, if that is too large to hold."""

    @property
    def largest_rank(self) -> int:
        return _largest_rank(self.scene)

    def rank(self, settings: Settings) -> int:
        return checked_rank(self.scene, settings)

    def plane_ranks(self, rank: int) -> list[int]:
        """A colour plane gets a quarter of the rank, rising near the top so that 100% is exact."""
        chroma = max(1, rank // 4, 4 * rank - 3 * self.largest_rank)
        return [rank, chroma, chroma][: len(self.plane_rms)]

    def score(self, relative_errors: list[float]) -> tuple[float, float]:
        """The whole input's relative error and PSNR, from the relative error of each plane."""
        rms_error = math.hypot(*np.multiply(relative_errors, self.plane_rms))
        return rms_error / (self.rms or 1.0), metrics.psnr_of_rms(rms_error, self.peak)

    def record(self, source: Path, settings: Settings, error: float, psnr: float) -> Record:
        """Of a product with this relative error and PSNR."""
        return replace(
            settings.record(source, "ok"),
            width=self.scene.shape[1],
            height=self.scene.shape[0],
            dataset=self.scene.dataset or None,
            largest_rank=self.largest_rank,
            relative_error=error,
            psnr=psnr if math.isfinite(psnr) else None,
            conversions=self.conversions,
            missing_pixels=self.scene.missing_pixels,
            offset=self.offset,
            input_sha256=self.scene.sha256,
            settings=settings.recorded(self.largest_rank),
        )

    def psnr(self, pixels: Array) -> float:
        return metrics.psnr(self.scene.pixels, pixels, self.peak, self.scene.known)

    def ssim(self, pixels: Array) -> float | None:
        """None with missing pixels: its windows would hold too few to mean the same."""
        is_whole = self.scene.known is None
        return metrics.ssim(self.scene.pixels, pixels, self.peak) if is_whole else None


def _largest_rank(scene: Scene) -> int:
    return int(min(scene.size if isinstance(scene, Stack) else scene.shape))


def checked_rank(scene: Scene, settings: Settings) -> int:
    largest = _largest_rank(scene)
    rank, limit = settings.rank_for(largest), "its shorter side"
    if isinstance(scene, Stack):
        limit = f"the number of {'images' if len(scene.names) == largest else 'pixels'}"
    if rank > largest:
        raise InputError(
            f"rank {rank} is more than {limit} ({largest}); lower --rank, "
            "or give a share such as 50%"
        )
    return rank


def prepare(scene: Scene, settings: Settings, offset: float | None = None) -> Matrices:
    """An image's holes are interpolated here, unless it has weights. A stack's stay NaN.

    `offset` is that of saved parts. Otherwise it follows from the data.
    """
    pixels, known, is_stack = scene.pixels, scene.known, isinstance(scene, Stack)
    extremes = (np.fmin, np.fmax) if is_stack else (np.minimum, np.maximum)
    lowest, highest = (extreme.reduce(pixels, axis=None).item() for extreme in extremes)
    offset = checked_offset(scene, settings, lowest, highest, offset)
    if is_stack:  # It is float already, and too large to copy.
        layers = [np.subtract(pixels, offset, out=pixels) if offset else pixels]
    else:
        layers = planes.split(pixels, offset)

    rms_before_shift = [_rms(values, scene) for values in layers]
    offsets = [offset, *(float(chroma.min()) for chroma in layers[1:])]
    for chroma, shift in zip(layers[1:], offsets[1:], strict=True):
        chroma -= shift
    plane_rms = rms_before_shift[:1] + [_rms(chroma, scene) for chroma in layers[1:]]
    if known is not None and scene.weights is None:
        for values in layers:
            interpolate(values, known)

    peak = settings.data_range or metrics.default_peak(scene.dtype, lowest, highest)
    matrices, rms = list(map(planes.Plane, layers, offsets)), math.hypot(*rms_before_shift)
    return Matrices(scene, matrices, plane_rms, rms, peak, notes(scene, lowest, offset), offset)


def notes(scene: Scene, lowest: float, offset: float) -> list[str]:
    conversions = list(scene.conversions)
    if lowest < 0 and not offset:
        conversions.append("values below zero fitted as noise")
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
    return conversions


def checked_offset(
    scene: Scene, settings: Settings, lowest: float, highest: float, offset: float | None = None
) -> float:
    """Refuses values that cannot be fitted as they are."""
    is_stack, may_have_fill = isinstance(scene, Stack), scene.dtype.itemsize > 1
    if (
        may_have_fill
        and settings.loss != "robust"
        and not settings.weights
        and not any(map(math.isnan, settings.nodata))
    ):
        values = scene.pixels.T if is_stack else scene.pixels
        nodata.refuse_undeclared_fill(values, scene.dtype, lowest, highest)
    if settings.loss == "poisson" and (lowest < 0 or offset):
        cause = f"its least value is {lowest:g}" if lowest < 0 else "the parts have an offset"
        raise InputError(f"--loss poisson needs counts, but {cause}")
    if is_stack:
        _require_held_by_floats(scene.dtype, lowest, highest)
    return _offset(scene, settings, lowest, highest) if offset is None else offset


def _offset(scene: Scene, settings: Settings, lowest: float, highest: float) -> float:
    """Shifting counts would change their noise, and shifting noise would bias the parts."""
    pixels, is_stack = scene.pixels, isinstance(scene, Stack)
    if settings.loss == "poisson":
        return 0.0
    may_be_noise = (is_stack or scene.weights is not None) and pixels.ndim == 2
    if may_be_noise and lowest < 0 < highest:
        # The sign of a value with a low weight says little.
        trusted = (
            pixels if scene.weights is None else pixels * np.sqrt(scene.weights, dtype=np.float32)
        )
        if not is_signed(trusted, settings.rank_for(min(pixels.shape))):
            return 0.0
    return planes.offset_for(lowest, highest, pixels.dtype, whole=is_stack)


def _rms(values: Array, scene: Scene) -> float:
    if scene.weights is None:
        return metrics.rms(values, scene.known)
    roots = np.sqrt(scene.weights / scene.weights.max(), dtype=values.dtype)
    ones = np.where(np.isnan(values), values, 1)
    return metrics.rms(values * roots, scene.known) / metrics.rms(ones * roots, scene.known)


def _require_held_by_floats(dtype: np.dtype, lowest: float, highest: float) -> None:
    spacing = math.ulp(highest)
    if dtype.kind != "f" and spacing > 1 and highest - lowest < _FEWEST_LEVELS * spacing:
        raise InputError(
            "its 64-bit values differ only in digits that a float cannot hold; "
            "subtract their minimum first"
        )

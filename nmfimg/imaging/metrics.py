"""PSNR and SSIM."""

import math

import numpy as np

from nmfimg.arrays import Array, row_blocks
from nmfimg.imaging.samples import working_type

_SSIM_WINDOW = 7
_SMALLEST_SSIM_PEAK = 1e-17


def default_peak(dtype: np.dtype, lowest: float, highest: float) -> float:
    """255 for 8-bit samples, else the range of the data; for a constant, its size."""
    return 255.0 if dtype.itemsize == 1 else float(highest - lowest or abs(highest) or 1)


def rms(values: Array, known: Array | None = None) -> float:
    """The root mean square of the float values that are known and not NaN, at any scale."""
    if known is None and values.flags.f_contiguous:
        values = values.T
    norm, count = 0.0, 0
    for rows in row_blocks(values.shape, 1 << 17):
        block = values[rows] if known is None else values[rows] * known[rows]
        count += block.size if known is None else int(np.count_nonzero(known[rows]))
        if math.isnan(block_norm := _norm(block)):
            numbers = block[~np.isnan(block)]
            count -= block.size - numbers.size
            block_norm = _norm(numbers)
        norm = math.hypot(norm, block_norm)
    return norm / math.sqrt(count)


def psnr_of_rms(rms_error: float, peak: float) -> float:
    return 20 * (math.log10(peak) - math.log10(rms_error)) if rms_error else math.inf


def psnr(original: Array, copy: Array, peak: float, known: Array | None = None) -> float:
    """Over the known pixels; infinite only if they are equal."""
    norm = 0.0
    for rows in row_blocks(original.shape, 1 << 16):
        with np.errstate(over="ignore", invalid="ignore"):  # No-data may be any value.
            difference = np.atleast_3d(_difference(original[rows], copy[rows]))
        if known is not None:
            np.copyto(difference, 0, where=~known[rows, :, None])
        norm = math.hypot(norm, _norm(difference.reshape(len(difference), -1)))
    count = original.size * (1 if known is None else np.count_nonzero(known) / known.size)
    return psnr_of_rms(norm, peak) + 10 * math.log10(count)


def _difference(a: Array, b: Array) -> Array:
    """a − b as floats, up to its sign."""
    dtype = np.result_type(a, b)
    if dtype.kind != "f" and dtype.itemsize == 8:  # As floats, they would lose their last digits.
        exact: Array = (np.maximum(a, b) - np.minimum(a, b)).view(np.uint64)
        return exact.astype(np.float64)
    difference: Array = np.subtract(
        a, b, dtype=np.float64 if dtype.kind == "f" else working_type(dtype)
    )
    return difference


def _norm(block: Array) -> float:
    """The root of the sum of squares, even where the squares overflow or underflow."""
    with np.errstate(over="ignore", under="ignore"):
        norm = math.sqrt(np.vecdot(block, block).sum(dtype=np.float64))
    if 1e-10 < norm < 1e15 or math.isnan(norm):
        return norm
    largest = float(abs(block).max(initial=0))
    return largest and largest * float(np.linalg.norm(block.astype(np.float64) / largest))


def ssim(original: Array, copy: Array, peak: float) -> float | None:
    """Wang et al.'s index as scikit-image computes it by default; None if no window fits."""
    if min(original.shape[:2]) < _SSIM_WINDOW:
        return None
    # Far below the samples, the peak has no effect but to make their squares overflow.
    peak = max(peak, _SMALLEST_SSIM_PEAK * max(abs(float(copy.min())), abs(float(copy.max()))))
    margin = _SSIM_WINDOW // 2
    total, count = 0.0, 0
    for rows in row_blocks(
        (len(original) - 2 * margin, original.shape[1]), max(1 << 16, 32 * original.shape[1])
    ):
        band = slice(rows.start, rows.stop + 2 * margin)
        x, y = (np.divide(image[band], peak, dtype=np.float64) for image in (original, copy))
        index = _ssim_map(x, y)
        total += float(index.sum(dtype=np.float64))
        count += index.size
    return min(total / count, 1.0)


def _ssim_map(x: Array, y: Array) -> Array:
    # Centred, the variances survive float32 even on a high pedestal.
    centre = float(x.mean())
    x, y = (x - centre).astype(np.float32), (y - centre).astype(np.float32)
    mean_x, mean_y = _window_means(x), _window_means(y)
    unbias = _SSIM_WINDOW**2 / (_SSIM_WINDOW**2 - 1)
    variances = unbias * (_window_means(x * x + y * y) - mean_x * mean_x - mean_y * mean_y)
    covariance = unbias * (_window_means(x * y) - mean_x * mean_y)
    mean_x += centre
    mean_y += centre
    luminance = (2 * mean_x * mean_y + 0.01**2) / (mean_x * mean_x + mean_y * mean_y + 0.01**2)
    index: Array = luminance * (2 * covariance + 0.03**2) / (variances + 0.03**2)
    return index


def _window_means(image: Array) -> Array:
    for _ in range(2):
        twos = image[:-1] + image[1:]
        fours = twos[:-2] + twos[2:]
        image = (fours[:-3] + twos[4:-1] + image[6:]).swapaxes(0, 1)
    return image / _SSIM_WINDOW**2

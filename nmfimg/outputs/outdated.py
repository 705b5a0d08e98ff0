"""Stored results that a fault of an earlier release may have spoilt. A rerun redoes them."""

from pathlib import Path

from nmfimg import defaults
from nmfimg.outputs.record import Record

_PHOTO_SUFFIXES = defaults.INPUT_SUFFIXES - {".tif", ".tiff"}
_HIGHEST_SOUND_RANK = 128
# The reconstruction of a photograph takes more than this as a PNG; that of a block pattern, less.
_PHOTO_BITS_PER_PIXEL = 1.5
# PSNR's peak over the samples' RMS is smaller than this only on a pedestal.
_LEAST_CONTRAST = 0.5


def may_be_wrong(record: Record, image: Path) -> bool:
    """Of 0.1.0's results, only those of an ordinary photograph at an ordinary rank are trusted.

    It could go wrong at high ranks, on pedestals and block patterns, and with the classic solver,
    masks, channels, stacks and TIFF files.
    """
    if record.version != "0.1.0":
        return False
    settings = record.settings or {}
    if record.images or not (record.rank and record.psnr and record.relative_error):
        return True
    pixels = (record.width or 0) * (record.height or 0)
    return not (
        (record.solver, record.stop_reason) == ("adm", "converged")
        and record.rank <= _HIGHEST_SOUND_RANK
        and all(settings.get(key) is None for key in ("mask_sha256", "data_range", "channel"))
        and Path(record.source or "").suffix.lower() in _PHOTO_SUFFIXES
        and image.suffix == ".png"
        and 8 * image.stat().st_size >= _PHOTO_BITS_PER_PIXEL * pixels
        and record.relative_error >= _LEAST_CONTRAST * 10 ** (-abs(record.psnr) / 20)
    )

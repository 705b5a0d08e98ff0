"""Open an image file by its content, and read its frames as upright, opaque pictures."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from typing import BinaryIO

import numpy as np

from nmfimg.arrays import Array, row_blocks
from nmfimg.errors import InputError, was_raised_in
from nmfimg.imaging import samples as convert
from nmfimg.imaging.formats import COLOUR_TO_GRAY, Decoded, Reader, damaged, too_large
from nmfimg.imaging.picture import Picture

# Signature, format, and the reader's module and class. A module is imported only when needed.
_FORMATS = (
    (rb"\xff\xd8\xff", "JPEG", "pillow", "PillowReader"),
    (rb"\x89PNG", "PNG", "png", "PngReader"),
    (rb"II[*+]\0|MM\0[*+]", "TIFF", "tiff", "TiffReader"),
    (rb"P[1-6]\s", "Netpbm", "netpbm", "NetpbmReader"),
    (rb"GIF8", "GIF", "pillow", "PillowReader"),
    (rb"BM.{12}.\0\0\0", "BMP", "pillow", "PillowReader"),
    (rb"RIFF....WEBP", "WEBP", "pillow", "PillowReader"),
    (rb"....ftyp(....){0,6}avi[fs]", "AVIF", "deep", "AvifReader"),
    (rb"....ftyp(hei|hev|mif1|msf1)", "HEIC", "heic", "HeicReader"),
    (rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51", "JPEG2000", "deep", "Jpeg2000Reader"),
)
_DECODERS = ("PIL", "tifffile", "imagecodecs", "netpbmfile", "pillow_heif")

# The decoders' remarks on harmless quirks would otherwise reach the terminal.
for _library in ("imagecodecs", "tifffile"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


class ImageFile:
    """An open file whose header has been read."""

    def __init__(self, file: BinaryIO, max_pixels: int) -> None:
        file.seek(0)
        head = file.read(64)
        file.seek(0)
        if not head:
            raise InputError("the file is empty")
        match = next((entry for entry in _FORMATS if re.match(entry[0], head, re.DOTALL)), None)
        if match is None:
            raise InputError(
                "not a JPEG, PNG, TIFF, GIF, BMP, WebP, AVIF, HEIC, JPEG 2000 or PGM/PPM image"
            )
        _, self._format, module, class_name = match
        self._max_pixels = max_pixels
        reader_class = getattr(import_module(f"nmfimg.imaging.formats.{module}"), class_name)
        with self._decoding():
            self._reader: Reader = reader_class(file, self._format, max_pixels)
        self.frames = self._reader.frames

    def pixel_count(self, frame: int | None = None) -> int:
        """The size of a frame, from the header. Refuses a frame that is absent or too large."""
        with self._decoding():
            count = self._reader.pixel_count(_chosen(frame, self.frames, "frame"))
        if count > self._max_pixels:
            raise too_large(self._max_pixels)
        if count <= 0:
            raise InputError("has no pixels")
        return count

    def channel_count(self, frame: int) -> int:
        with self._decoding():
            return self._reader.channel_count(frame)

    def read(
        self, frame: int | None = None, channel: int | None = None, *, color: bool = False
    ) -> Picture:
        self.pixel_count(frame)
        stored_channel = 0
        if (count := self.channel_count(frame or 0)) > 1:
            stored_channel, channel = _chosen(channel, count, "channel"), None
        with self._decoding():
            decoded = self._reader.decode(
                frame or 0, stored_channel, gray_will_do=not color and channel is None
            )
            return _finished(decoded, channel, color=color)

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        """Decoders answer damage with any exception at all, and warn of harmless things.

        An exception from nmfimg's own code is no sign of damage, and passes as the bug that it is.
        """
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        except Exception as error:
            if isinstance(error, MemoryError) or not was_raised_in(error, _DECODERS):
                raise
            # Their words help a user only where they name a feature or a limit.
            detail = " ".join(str(error).split())
            is_helpful = re.search("not supported|nsupported (?!operand)|requires|limit", detail)
            raise damaged(self._format, f" ({detail[:100]})" if is_helpful else "") from error


def _chosen(index: int | None, count: int, noun: str) -> int:
    choices = f"--{noun} 0 to {count - 1}" if count > 1 else f"--{noun} 0"
    if index is None and count > 1:
        raise InputError(f"has {count} {noun}s; choose one with {choices}")
    if index is not None and index >= count:
        raise InputError(f"has no {noun} {index}; it has {count} ({choices})")
    return index or 0


def _finished(decoded: Decoded, channel: int | None, *, color: bool) -> Picture:
    pixels, metadata, conversions = (
        np.atleast_3d(decoded.samples),
        decoded.metadata,
        decoded.conversions,
    )
    if pixels.dtype.kind not in "uif":
        raise InputError(f"has {pixels.dtype} samples, which are not real numbers")
    if pixels.shape[2] in (2, 4):
        pixels, alpha = pixels[..., :-1], pixels[..., -1]
        if (alpha < convert.opaque(alpha)).any():
            pixels = convert.over_white(pixels, alpha, is_premultiplied=decoded.is_premultiplied)
            conversions.append("transparency laid over white")

    if channel is not None:
        pixels = pixels[..., _chosen(channel, pixels.shape[2], "channel")]
    elif pixels.shape[2] == 1 or convert.is_gray(pixels):
        pixels = pixels[..., 0]
    elif not color:
        pixels = convert.luma(pixels)
        conversions.append(COLOUR_TO_GRAY)

    if pixels.ndim == 2 or (metadata.profile or b"")[16:20] != b"RGB ":
        metadata = replace(metadata, profile=None)
    if 5 <= decoded.orientation <= 8 and (resolution := metadata.resolution):
        metadata = replace(metadata, resolution=resolution._replace(x=resolution.y, y=resolution.x))
    return Picture(_upright(pixels, decoded.orientation), metadata, conversions)


def _upright(pixels: Array, orientation: int) -> Array:
    """Apply an EXIF or TIFF orientation, and lay the result out row by row in native byte order."""
    if 5 <= orientation <= 8:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    if pixels.flags.c_contiguous and pixels.dtype.isnative:
        return pixels
    upright = np.empty(pixels.shape, pixels.dtype.newbyteorder("="))
    # Narrow strips keep a transposing copy in cache.
    width = pixels.shape[1]
    for columns in row_blocks((width, 1), 256 if 5 <= orientation <= 8 else width):
        upright[:, columns] = pixels[:, columns]
    return upright

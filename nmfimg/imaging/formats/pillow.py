"""JPEG, PNG, GIF, BMP, WebP, AVIF and JPEG 2000, through Pillow.

Pillow narrows deep PNG and JPEG 2000 samples and mishandles transparency in shallow gray PNGs, so
there it reads the header and imagecodecs reads the pixels.
"""

import math
from typing import BinaryIO

import numpy as np
from PIL import Image, UnidentifiedImageError

from nmfimg.arrays import Array
from nmfimg.errors import InputError
from nmfimg.imaging import samples as convert
from nmfimg.imaging.formats import COLOUR_TO_GRAY, Decoded, Reader, too_large
from nmfimg.imaging.picture import Resolution, Style

_ORIENTATION = 0x0112
_JPEG_EXIF_RESOLUTION = 0x011A


class PillowReader(Reader):
    def __init__(self, file: BinaryIO, format_name: str, max_pixels: int) -> None:
        self._file, self._format, self._max_pixels = file, format_name, max_pixels
        self._image: Image.Image | None = None
        image = self._opened()
        self._pixel_count = image.width * image.height
        # The further pictures of a JPEG are previews, gain maps or a second eye.
        self.frames = 1 if format_name == "JPEG" else getattr(image, "n_frames", 1)

    def pixel_count(self, frame: int) -> int:
        return self._pixel_count

    def decode(self, frame: int, channel: int, *, gray_will_do: bool) -> Decoded:
        image = self._opened()
        image.seek(frame)
        if self.frames == 1:
            self._image = None  # So that its pixels are freed on return.
        conversions: list[str] = []
        samples = self._samples(image, frame, conversions, gray_will_do=gray_will_do)
        profile = image.info.get("icc_profile") if image.mode != "CMYK" else None
        return Decoded(
            samples,
            Style(_resolution(image), profile),
            self._orientation(image),
            conversions=conversions,
        )

    def _opened(self) -> Image.Image:
        if self._image is None:
            # Pillow refuses twice this number, also where it meets it in a later frame.
            Image.MAX_IMAGE_PIXELS = (self._max_pixels + 1) // 2
            __import__(f"PIL.{_PLUGINS[self._format]}ImagePlugin")
            try:
                self._image = Image.open(self._file, formats=[self._format])
            except Image.DecompressionBombError:
                raise too_large(self._max_pixels) from None
            except UnidentifiedImageError:
                raise InputError(f"damaged or unsupported {self._format} header") from None
        return self._image

    def _samples(
        self, image: Image.Image, frame: int, conversions: list[str], *, gray_will_do: bool
    ) -> Array:
        if image.mode == "CMYK":
            conversions.append("CMYK to RGB")
        if image.has_transparency_data:
            mode = "LA" if image.mode in ("1", "L", "LA") else "RGBA"
        elif image.mode in ("1", "L"):
            mode = "L"
        elif gray_will_do and (
            image.mode == "CMYK" or self._format == "JPEG" or _has_colour(image)
        ):
            conversions.append(COLOUR_TO_GRAY)
            mode = "L"
            image.draft(mode, None)  # A JPEG stores its luma, and can skip the rest.
        else:
            mode = "RGB"
        return np.asarray(image if image.mode == mode else image.convert(mode))

    def _orientation(self, image: Image.Image) -> int:
        return (
            int(image.getexif().get(_ORIENTATION, 1))
            if "exif" in image.info or "xmp" in image.info
            else 1
        )

    def _contents(self) -> bytes:
        position = self._file.tell()
        self._file.seek(0)
        contents = self._file.read()
        self._file.seek(position)
        return contents


class PngReader(PillowReader):
    def __init__(self, file: BinaryIO, format_name: str, max_pixels: int) -> None:
        self._depth, self._colour_type = file.read(26)[24:]
        self._is_verified = False
        super().__init__(file, format_name, max_pixels)

    def decode(self, frame: int, channel: int, *, gray_will_do: bool) -> Decoded:
        if not self._is_verified:
            self._opened().verify()  # Decoding alone skips the checksums.
            self._image, self._is_verified = None, True
        return super().decode(frame, channel, gray_will_do=gray_will_do)

    def _samples(
        self, image: Image.Image, frame: int, conversions: list[str], *, gray_will_do: bool
    ) -> Array:
        is_shallow_keyed_gray = (
            self._depth < 8 and self._colour_type == 0 and "transparency" in image.info
        )
        if self._depth < 16 and not is_shallow_keyed_gray:
            return super()._samples(image, frame, conversions, gray_will_do=gray_will_do)
        import imagecodecs

        contents = self._contents()
        if b"eXIf" in contents:
            image.getexif()  # It may follow the pixels, where only a full read finds it.
        if self.frames > 1:
            return np.asarray(imagecodecs.apng_decode(contents, index=frame))
        return np.asarray(imagecodecs.png_decode(contents))


class Jpeg2000Reader(PillowReader):
    def _samples(
        self, image: Image.Image, frame: int, conversions: list[str], *, gray_will_do: bool
    ) -> Array:
        import imagecodecs

        contents = self._contents()
        samples = imagecodecs.jpeg2k_decode(contents)
        if image.mode == "CMYK":
            return convert.cmyk_to_rgb(samples, conversions)
        if samples.dtype.kind != "u" or image.mode in ("P", "PA"):
            return np.asarray(samples)
        # The first component's depth, less one, is byte 42 of the codestream.
        bits = (contents[contents.index(b"\xff\x4f\xff\x51") + 42] & 0x7F) + 1
        return convert.fill_range(samples, 2**bits - 1, conversions)


_PLUGINS = {
    "JPEG": "Jpeg",
    "PNG": "Png",
    "GIF": "Gif",
    "BMP": "Bmp",
    "WEBP": "WebP",
    "AVIF": "Avif",
    "JPEG2000": "Jpeg2K",
}


def _has_colour(image: Image.Image) -> bool:
    """A quick look at some pixels; if they are all gray, the caller's full check decides."""
    sample = image.resize((16, 16), Image.Resampling.NEAREST).convert("RGB")
    return not convert.is_gray(np.asarray(sample))


def _resolution(image: Image.Image) -> Resolution | None:
    # Pillow reports 72 dpi for any JPEG whose EXIF says nothing.
    if (
        image.format in ("JPEG", "MPO")
        and not image.info.get("jfif_unit")
        and _JPEG_EXIF_RESOLUTION not in image.getexif()
    ):
        return None
    x, y = map(float, image.info.get("dpi", (0, 0)))
    return Resolution(x, y) if 0 < x < math.inf and 0 < y < math.inf else None

"""JPEG, PNG, GIF, BMP, WebP, AVIF and JPEG 2000, through Pillow.

Pillow narrows deep PNG, AVIF and JPEG 2000 samples and mishandles transparency in shallow gray
PNGs, so there it reads the header and imagecodecs reads the pixels.
"""

import io
import math
import re
import struct
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, PngImagePlugin

from nmfimg.arrays import Array
from nmfimg.imaging import samples as convert
from nmfimg.imaging.formats import (
    COLOUR_TO_GRAY,
    Decoded,
    Reader,
    apng,
    check_coded_sizes,
    too_large,
)
from nmfimg.imaging.picture import Resolution, Style

_ORIENTATION = 0x0112
_JPEG_EXIF_RESOLUTION = 0x011A
_PILLOW_LIMIT = 89_478_485
_JPEG2000_SAMPLINGS = rb"(?:.\x01\x01){1,4}|.\x01\x01(.\x02[\x01\x02])\1"  # Full, 4:2:2 or 4:2:0.

# Editors leave more than Pillow's 1 MB of history in a PNG's text.
PngImagePlugin.MAX_TEXT_CHUNK = 32 << 20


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
        if self.frames == 1:
            self._image = None  # So that its pixels are freed on return.
        conversions: list[str] = []
        samples = self._samples(image, frame, conversions, gray_will_do=gray_will_do)
        return Decoded(
            samples,
            Style(_resolution(image), image.info.get("icc_profile")),
            _orientation(image),
            conversions=conversions,
        )

    def _opened(self) -> Image.Image:
        if self._image is None:
            # Pillow refuses twice this. It is global, so it is never set below its default.
            Image.MAX_IMAGE_PIXELS = max(_PILLOW_LIMIT, (self._max_pixels + 1) // 2)
            __import__(f"PIL.{_PLUGINS[self._format]}ImagePlugin")
            try:
                self._image = Image.open(self._file, formats=[self._format])
            except Image.DecompressionBombError:
                raise too_large(self._max_pixels) from None
        return self._image

    def _samples(
        self, image: Image.Image, frame: int, conversions: list[str], *, gray_will_do: bool
    ) -> Array:
        image.seek(frame)
        if image.width * image.height > self._max_pixels:  # A GIF's frame may outgrow its header.
            raise too_large(self._max_pixels)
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

    def _contents(self) -> bytes:
        position = self._file.tell()
        self._file.seek(0)
        contents = self._file.read()
        self._file.seek(position)
        return contents


class PngReader(PillowReader):
    def __init__(self, file: BinaryIO, format_name: str, max_pixels: int) -> None:
        head = file.read(26)
        width, height, self._depth, self._colour_type = struct.unpack(">16x2I2B", head)
        # Pillow fills an animation's canvas before it looks at the size.
        if head[8:16] == b"\0\0\0\rIHDR" and width * height > max_pixels:
            raise too_large(max_pixels)
        self._is_verified = False
        self._animation: Iterator[tuple[int, Array]] = iter(())
        self._next_frame = math.inf
        super().__init__(file, format_name, max_pixels)

    def decode(self, frame: int, channel: int, *, gray_will_do: bool) -> Decoded:
        if not self._is_verified:
            self._opened().verify()  # Decoding alone skips the checksums.
            self._image, self._is_verified = None, True
        return super().decode(frame, channel, gray_will_do=gray_will_do)

    def _samples(
        self, image: Image.Image, frame: int, conversions: list[str], *, gray_will_do: bool
    ) -> Array:
        if self.frames > 1:
            return self._animated(frame)
        is_shallow_keyed_gray = (
            self._depth < 8 and self._colour_type == 0 and "transparency" in image.info
        )
        if self._depth < 16 and not is_shallow_keyed_gray:
            return super()._samples(image, frame, conversions, gray_will_do=gray_will_do)
        import imagecodecs

        contents = self._contents()
        if re.search(b"eXIf|Raw profile type exif", contents):
            image.load()  # It may follow the pixels, where only a full read finds it.
        return np.asarray(imagecodecs.png_decode(contents))

    def _animated(self, frame: int) -> Array:
        def still(contents: bytes) -> Array:
            reader = PngReader(io.BytesIO(contents), self._format, self._max_pixels)
            return reader.decode(0, 0, gray_will_do=False).samples

        if frame < self._next_frame:
            self._animation = enumerate(apng.frames(self._contents(), still))
        self._next_frame = frame + 1
        for index, samples in self._animation:
            if index == frame:
                return samples
        raise ValueError("it has fewer frames than it declares")


class AvifReader(PillowReader):
    def __init__(self, file: BinaryIO, format_name: str, max_pixels: int) -> None:
        check_coded_sizes(file, max_pixels)
        super().__init__(file, format_name, max_pixels)

    def _samples(
        self, image: Image.Image, frame: int, conversions: list[str], *, gray_will_do: bool
    ) -> Array:
        contents = self._contents()
        # Two bits of each AV1 configuration box say "more than 8 bits" and "12 bits".
        depths = [
            {0x40: 10, 0x60: 12}.get(flags[0] & 0x60, 8)
            for flags in re.findall(rb"av1C\x81.(.)", contents, re.DOTALL)
        ]
        bits = max(depths, default=8)
        # imagecodecs overruns its buffer when asked for one frame of an animation.
        if bits == 8 or self.frames > 1:
            conversions += [f"{bits} bits narrowed to 8"] if bits > 8 else []
            return super()._samples(image, frame, conversions, gray_will_do=gray_will_do)
        import imagecodecs

        samples = imagecodecs.avif_decode(contents)
        # The deep part may have been a gain map, and not the picture.
        highest = 255 if samples.dtype == np.uint8 else 2**bits - 1
        return convert.fill_range(samples, highest, conversions)


class Jpeg2000Reader(PillowReader):
    def _samples(
        self, image: Image.Image, frame: int, conversions: list[str], *, gray_will_do: bool
    ) -> Array:
        import imagecodecs

        contents = self._contents()
        # The codestream opens with three bytes per component: depth, and steps across and down.
        start = contents.index(b"\xff\x4f\xff\x51") + 42
        components = contents[start : start + 3 * int.from_bytes(contents[start - 2 : start])]
        if not re.fullmatch(_JPEG2000_SAMPLINGS, components, re.DOTALL):
            raise ValueError("unsupported subsampling")  # OpenJPEG would print, and go on.
        samples = imagecodecs.jpeg2k_decode(contents)
        if image.mode == "CMYK":
            return convert.cmyk_to_rgb(samples, conversions)
        if samples.dtype.kind != "u" or image.mode in ("P", "PA"):
            return np.asarray(samples)
        bits = (components[0] & 0x7F) + 1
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


def _exif(image: Image.Image) -> Mapping[int, Any]:
    try:
        return Image.Image.getexif(image)  # A PNG's own method would decode the pixels again.
    except (SyntaxError, ValueError, struct.error):
        return {}  # As in any viewer, damaged metadata does not hide a sound picture.


def _orientation(image: Image.Image) -> int:
    value = _exif(image).get(_ORIENTATION)
    return value if isinstance(value, int) else 1


def _resolution(image: Image.Image) -> Resolution | None:
    # Pillow reports 72 dpi for any JPEG whose EXIF says nothing.
    if (
        image.format in ("JPEG", "MPO")
        and not image.info.get("jfif_unit")
        and _JPEG_EXIF_RESOLUTION not in _exif(image)
    ):
        return None
    x, y = map(float, image.info.get("dpi", (0, 0)))
    return Resolution(x, y) if 0 < x < math.inf and 0 < y < math.inf else None

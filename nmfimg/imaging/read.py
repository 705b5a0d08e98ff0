"""Open a file by its content, and read the pictures that a user asks for."""

import io
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from nmfimg import streams
from nmfimg.errors import InputError, was_raised_in
from nmfimg.imaging import bundle, colour
from nmfimg.imaging.dataset import Dataset
from nmfimg.imaging.formats import Source, cut_short, damaged, too_large
from nmfimg.imaging.picture import Picture
from nmfimg.imaging.view import Request, Role, View


class _Format(NamedTuple):
    name: str
    module: str
    """In `formats`, with a function `datasets(source)`. It is imported only when needed."""
    signature: bytes
    library: str = ""
    """What it needs of an extra."""


_VIDEO = (
    rb"....(ftyp|moov|mdat|wide)|RIFF....AVI |\x1aE\xdf\xa3|OggS|FLV|0&\xb2u|\0\0\x01[\xb3\xba]"
)
_FORMATS = (
    _Format("JPEG", "pillow", rb"\xff\xd8\xff"),
    _Format("PNG", "png", rb"\x89PNG"),
    _Format("TIFF", "tiff", rb"II[*+]\0|MM\0[*+]"),
    _Format("Netpbm", "netpbm", rb"P[1-6]\s"),
    _Format("GIF", "pillow", rb"GIF8"),
    _Format("BMP", "pillow", rb"BM.{12}.\0\0\0"),
    _Format("WEBP", "pillow", rb"RIFF....WEBP"),
    _Format("AVIF", "deep", rb"....ftyp(....){0,6}avi[fs]"),
    _Format("HEIC", "heic", rb"....ftyp(hei|hev|mif1|msf1)", "pillow_heif"),
    _Format("JPEG2000", "deep", rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51"),
    _Format("NumPy", "npy", rb"\x93NUMPY|PK\x03\x04"),
    _Format("MATLAB 7.3", "hdf5", rb"MATLAB 7\.3", "h5py"),
    _Format("MATLAB", "mat", rb"MATLAB|.{124}(\0\x01IM|\x01\0MI)"),
    _Format("HDF5", "hdf5", rb"(.{512})?\x89HDF\r\n", "h5py"),
    _Format("FITS", "fits", rb"SIMPLE  =", "astropy"),
    _Format("video", "video", _VIDEO + rb"|YUV4MPEG|(G.{187}){3}|(....G.{187}){3}", "av"),
)
_ENVI = _Format("ENVI", "envi", b"", "spectral")
_ZARR = _Format("Zarr", "zarr", b"", "zarr")
_EXTRAS = {"pillow_heif": "heic", "av": "video"}
_NOT_READ = {
    rb".{128}DICM": "is DICOM, which nmfimg does not read; export it as TIFF",
    rb"ENVI": "is an ENVI header with no data file beside it",
    rb"\x1f\x8b": "is compressed with gzip; unpack it first",
    rb"....ftypcrx ": "holds camera raw data; export it as TIFF or JPEG first",
    rb"\Z": "the file is empty",
}
_DECODERS = (
    *("PIL", "tifffile", "imagecodecs", "netpbmfile", "zipfile", "scipy.io"),
    *("numpy.lib.format", "numpy.lib._format_impl", "numpy.lib._npyio"),
    *(entry.library for entry in (*_FORMATS, _ENVI, _ZARR) if entry.library),
)

# The decoders' remarks on harmless quirks would otherwise reach the terminal.
for _library in ("imagecodecs", "tifffile"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


class ImageFile:
    """An open file whose header has been read, and whose axes have been given their parts."""

    def __init__(self, source: Source, request: Request, role: Role = "picture") -> None:
        self._format, self._request = _format_of(source), request
        if (library := self._format.library) and not find_spec(library):
            extra = _EXTRAS.get(library, "science")
            raise InputError(
                f"is {self._format.name}, which needs the extra '{extra}': "
                f"pip install {library.replace('_', '-')}"
            )
        wants_gray = not request.color and request.channel is None and not request.nodata
        source = source._replace(
            format=self._format.name, gray_will_do=wants_gray and role != "stack"
        )
        adapter = import_module(f"nmfimg.imaging.formats.{self._format.module}")
        with self._decoding():
            datasets: list[Dataset] = adapter.datasets(source)
            self.view = View(datasets, request, role)
            self.pixels_at_once = self.view.pixels_at_once()
        if self.pixels_at_once > source.max_pixels:
            raise too_large(source.max_pixels)
        self.chosen = self.view.dataset.name if len(datasets) > 1 else ""
        """The name of the dataset, where there was a choice."""

    def pictures(self, wanted: range | None = None) -> Iterator[Picture]:
        """The columns of a stack, some at a time."""
        blocks = self.view.blocks(wanted)
        while True:
            with self._decoding():
                if not (block := next(blocks, None)):
                    return
                picture = colour.interpret(*block, self.view, self._request)
            yield picture

    def read(self) -> Picture:
        """The one picture."""
        (picture,) = self.pictures()
        holes, alpha = (None if x is None else x[0, 0] for x in (picture.holes, picture.alpha))
        return replace(
            picture, pixels=colour.laid_out(picture.pixels[0, 0]), holes=holes, alpha=alpha
        )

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
            name, detail = self._format.name, " ".join(str(error).split())
            if re.search("truncated file|could not read bytes", detail):
                raise cut_short(name) from error
            is_helpful = re.search("not supported|nsupported (?!operand)|requires|limit", detail)
            raise damaged(name, f" ({detail[:100]})" if is_helpful else "") from error


@contextmanager
def opened(path: Path, max_pixels: int) -> Iterator[Source]:
    if bundle.is_zarr(path):
        yield Source(io.BytesIO(), max_pixels, path)
    else:
        with streams.open_input(path) as file:
            yield Source(file, max_pixels, None if streams.is_stream(path) else path)


def _format_of(source: Source) -> _Format:
    if source.path and bundle.is_zarr(source.path):
        return _ZARR
    source.file.seek(0)
    head = source.file.read(1024)
    source.file.seek(0)
    if source.path and bundle.envi_pair(source.path):
        return _ENVI
    for signature, message in _NOT_READ.items():
        if re.match(signature, head, re.DOTALL):
            raise InputError(message)
    for entry in _FORMATS:
        if re.match(entry.signature, head, re.DOTALL):
            return entry
    raise InputError(
        "not a JPEG, PNG, TIFF, GIF, BMP, WebP, AVIF, HEIC, JPEG 2000 or PGM/PPM image, "
        "nor a NumPy, MATLAB, HDF5, FITS, ENVI, Zarr or video file"
    )

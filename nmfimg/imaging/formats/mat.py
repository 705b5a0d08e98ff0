"""MATLAB's `.mat` up to version 7, through SciPy. Version 7.3 is HDF5."""

import io
import struct
import zlib
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import scipy.io

from nmfimg.errors import InputError
from nmfimg.imaging.dataset import Dataset, Page
from nmfimg.imaging.formats import Source, cut_short, damaged

_NUMERIC_CLASSES = {"double", "single", "logical"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_HEADER_BYTES, _OPENING_BYTES = 128, 4096
_DESCRIPTION = b"MATLAB 5.0 MAT-file, written by nmfimg".ljust(116)
_LARGEST_VARIABLE = 2**31
# Codes from MathWorks' "MAT-File Format".
_COMPRESSED, _COMPLEX = 15, 0x800
_NUMERIC_CLASS_CODES = range(5, 16)
_NUMBER_TYPES = (1, 2, 3, 4, 5, 6, 7, 9, 12, 13)


def encode(variables: Mapping[str, Any]) -> bytes:
    """Numbers as doubles, which is what MATLAB's users expect, and lists of text as cell arrays."""
    arrays = {
        name: np.array(value, object if isinstance(value, list) else np.float64)
        for name, value in variables.items()
    }
    if max(array.nbytes for array in arrays.values()) >= _LARGEST_VARIABLE:
        raise InputError("a .mat file holds up to 2 GB in a variable; export it as .csv")
    buffer = io.BytesIO()
    scipy.io.savemat(buffer, arrays)
    buffer.seek(0)
    buffer.write(_DESCRIPTION)  # SciPy's has the time, so that no two exports would be alike.
    return buffer.getvalue()


def datasets(source: Source) -> list[Dataset]:
    complex_names = _checked_complex_names(source)

    def page(name: str, shape: tuple[int, ...], _: int) -> Page:
        if name in complex_names:
            raise InputError("has complex samples, which are not real numbers")
        # MATLAB stores whole doubles as small integers; `mat_dtype` gives what it would load.
        samples = scipy.io.loadmat(source.file, variable_names=[name], mat_dtype=True).get(name)
        if getattr(samples, "shape", None) != shape:
            raise damaged("MATLAB")
        return Page(samples.toarray() if hasattr(samples, "toarray") else samples)

    return [
        Dataset(
            shape,
            "Q" * len(shape),
            partial(page, name, shape),
            name=name,
            is_read_whole=True,
            is_picture_first=True,
        )
        for name, shape, kind in scipy.io.whosmat(source.file)
        if kind in (*_NUMERIC_CLASSES, "sparse") and min(shape, default=0) >= 0
    ]


def _checked_complex_names(source: Source) -> set[str]:
    """Look at the opening of each variable, which SciPy trusts even if it crashes on it."""
    order = "<" if source.file.read(_HEADER_BYTES).endswith(b"IM") else ">"
    end, size, names = _HEADER_BYTES, source.size(), set()
    while end + 8 <= size:
        source.file.seek(end)
        kind, length = struct.unpack(f"{order}2I", source.file.read(8))
        if (end := end + 8 + length) > size:
            raise cut_short("MATLAB")
        try:
            opening = source.file.read(min(length, _OPENING_BYTES))
            if kind == _COMPRESSED:
                opening = zlib.decompressobj().decompress(opening, _OPENING_BYTES)[8:]
            (flags,) = struct.unpack_from(f"{order}I", opening, 8)
            if flags & 0xFF in _NUMERIC_CLASS_CODES:
                _, _, (_, name), (stored_as, _) = islice(_elements(opening, order), 4)
                if stored_as not in _NUMBER_TYPES:
                    raise damaged("MATLAB")
                names |= {name.decode("latin-1")} if flags & _COMPLEX else set()
        except (struct.error, zlib.error):
            raise damaged("MATLAB") from None
    source.file.seek(0)
    return names


def _elements(data: bytes, order: str) -> Iterator[tuple[int, bytes]]:
    """The type and bytes of each: flags, dimensions, name, then the samples."""
    start = 0
    while True:
        kind, length = struct.unpack_from(f"{order}2I", data, start)
        if kind >> 16:  # A short one shares eight bytes with its tag.
            yield kind & 0xFFFF, data[start + 4 : start + 4 + (kind >> 16)]
            start += 8
        else:
            yield kind, data[start + 8 : start + 8 + length]
            start += 8 + -length % 8 + length

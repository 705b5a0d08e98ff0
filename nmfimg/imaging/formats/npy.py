"""NumPy's `.npy` and `.npz`. Nothing is ever unpickled."""

import math
import zipfile
from functools import partial
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from nmfimg.errors import InputError
from nmfimg.imaging.dataset import Dataset, Page
from nmfimg.imaging.formats import NUMERIC_KINDS, Source, cut_short, damaged, whole_array


def datasets(source: Source) -> list[Dataset]:
    is_archive = source.file.read(2) == b"PK"
    source.file.seek(0)
    if is_archive:
        return _members(source)
    shape, is_by_columns, dtype = _header(source.file)
    if dtype.kind not in NUMERIC_KINDS:
        raise InputError("holds objects, text or records, not an array of numbers")
    samples = source.mapped(source.file.tell(), shape[::-1] if is_by_columns else shape, dtype)
    return [whole_array(samples.T if is_by_columns else samples)]


def _members(source: Source) -> list[Dataset]:
    if not zipfile.is_zipfile(source.file):
        raise cut_short("ZIP or NumPy")
    archive, found = zipfile.ZipFile(source.file), []

    def page(name: str, _: int) -> Page:
        with archive.open(name) as member:
            return Page(npy_format.read_array(member, allow_pickle=False))

    for entry in archive.infolist():
        if entry.filename.endswith(".npy"):
            with archive.open(entry) as member:
                shape, _, dtype = _header(member)
            if dtype.kind in NUMERIC_KINDS:
                if math.prod(shape) * dtype.itemsize > entry.file_size:
                    raise cut_short("NumPy")
                name, read = entry.filename.removesuffix(".npy"), partial(page, entry.filename)
                found.append(Dataset(shape, "Q" * len(shape), read, name=name, is_read_whole=True))
    return found


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    is_first = npy_format.read_magic(file) == (1, 0)
    read = npy_format.read_array_header_1_0 if is_first else npy_format.read_array_header_2_0
    shape, is_by_columns, dtype = read(file)
    if min(shape, default=0) < 0:
        raise damaged("NumPy")
    return shape, is_by_columns, dtype

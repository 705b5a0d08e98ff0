"""MATLAB's `.mat` up to version 7, through SciPy. Version 7.3 is HDF5."""

import struct
from functools import partial

import scipy.io

from nmfimg.imaging.dataset import Dataset, Page
from nmfimg.imaging.formats import Source, cut_short, damaged

NUMERIC_CLASSES = {"double", "single", "logical"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_HEADER_BYTES = 128


def datasets(source: Source) -> list[Dataset]:
    _require_whole(source)

    def page(name: str, shape: tuple[int, ...], _: int) -> Page:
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
        if kind in (*NUMERIC_CLASSES, "sparse") and min(shape, default=0) >= 0
    ]


def _require_whole(source: Source) -> None:
    """Each variable states its length. SciPy finds out only after it has unpacked the rest."""
    order = "<" if source.file.read(_HEADER_BYTES).endswith(b"IM") else ">"
    end, size = _HEADER_BYTES, source.size()
    while end + 8 <= size:
        source.file.seek(end + 4)
        end += 8 + struct.unpack(f"{order}I", source.file.read(4))[0]
    if end > size:
        raise cut_short("MATLAB")
    source.file.seek(0)

"""Inputs that are several files: a Zarr folder, or ENVI data and its header. Loads no NumPy."""

import os
from pathlib import Path

_ZARR_MARKERS = ("zarr.json", ".zarray", ".zgroup")
_ENVI_DATA_SUFFIXES = ("", ".img", ".dat", ".raw", ".bin", ".bsq", ".bil", ".bip", ".cube", ".envi")


def is_zarr(path: Path) -> bool:
    return os.path.isdir(path) and any(os.path.isfile(path / marker) for marker in _ZARR_MARKERS)


def envi_pair(path: Path) -> tuple[Path, Path] | None:
    """The header and the data, given either."""
    if path.suffix.lower() == ".hdr":
        suffixes = (*_ENVI_DATA_SUFFIXES, *map(str.upper, _ENVI_DATA_SUFFIXES))
        pairs = [(path, path.parent / (path.stem + suffix)) for suffix in suffixes]
    else:
        stems = [path.name, path.stem] if path.suffix.lower() in _ENVI_DATA_SUFFIXES else []
        pairs = [(path.parent / (stem + end), path) for stem in stems for end in (".hdr", ".HDR")]
    for header, data in pairs:
        if os.path.isfile(header) and os.path.isfile(data):
            with header.open("rb") as file:
                if b"ENVI" in file.read(8):
                    return header, data
    return None


def files_of(path: Path) -> list[Path]:
    """Every file that is read when `path` is."""
    if is_zarr(path):
        return sorted(file for file in path.rglob("*") if file.is_file())
    return list(envi_pair(path) or [path])

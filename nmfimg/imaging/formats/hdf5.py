"""HDF5 through h5py, with the habits of MATLAB 7.3, HyperSpy and netCDF."""

from dataclasses import replace
from typing import Any

import h5py

from nmfimg.errors import InputError
from nmfimg.imaging.dataset import Coordinates, Dataset, Page
from nmfimg.imaging.formats import (
    LONGEST_LABELLED_AXIS,
    NUMERIC_KINDS,
    Source,
    axis_letters,
    number,
)


def datasets(source: Source) -> list[Dataset]:
    file, names = h5py.File(source.file, "r"), list[str]()
    file.visit_links(names.append)
    is_hyperspy = "Experiments" in file and _text(file, "file_format") == "HyperSpy"
    describe = _variable if source.format != "HDF5" else _signal if is_hyperspy else _labelled
    found, seen = [], set()
    for name in names:
        is_external = isinstance(file.get(name, getlink=True), h5py.ExternalLink)
        array = None if is_external else file.get(name)
        is_numeric = (
            isinstance(array, h5py.Dataset) and array.shape and array.dtype.kind in NUMERIC_KINDS
        )
        if is_numeric and _text(array, "MATLAB_class") != "char":
            dataset = replace(describe(array), name=str(name))
            # A second name for the same array is no second candidate.
            found.append(replace(dataset, is_side_matter=dataset.is_side_matter or array in seen))
            seen.add(array)
    return found


class _Transposed:
    """MATLAB writes its arrays by columns, so HDF5 sees their axes in reverse."""

    def __init__(self, array: Any) -> None:
        self._array, self.shape = array, array.shape[::-1]

    def __getitem__(self, index: Any) -> Any:
        return self._array[index if index is ... else index[::-1]].T


def _plain(array: Any, samples: Any = None, axes: str = "") -> Dataset:
    def page(_: int) -> Page:
        # HDF5 would make up zeros for a file that it cannot open.
        sources = array.virtual_sources() if array.is_virtual else []
        others = {each.file_name for each in sources} | {each[0] for each in array.external or []}
        if others - {"."}:
            raise InputError(
                f"its samples are stored in other files; name those, such as {max(others)}"
            )
        fills = [number(array.attrs.get(key)) for key in ("_FillValue", "missing_value")]
        return Page(array if samples is None else samples, nodata=fills)

    shape = array.shape if samples is None else samples.shape
    return Dataset(shape, axes or "Q" * len(shape), page, chunks=array.chunks or ())


def _variable(array: Any) -> Dataset:
    dataset = _plain(array, _Transposed(array))
    return replace(
        dataset,
        chunks=dataset.chunks[::-1],
        is_picture_first=True,
        is_side_matter=str(array.name).startswith("/#"),
    )


def _labelled(array: Any) -> Dataset:
    names, coordinates = [], {}
    for position, axis in enumerate(array.dims):
        scale = axis[0] if len(axis) else None
        names.append(axis.label or (str(scale.name).rpartition("/")[2] if scale else ""))
        is_usable = scale and scale.dtype.kind in "uif" and scale.shape == (array.shape[position],)
        if (
            scale
            and is_usable
            and scale.size < LONGEST_LABELLED_AXIS
            and "not a netCDF" not in _text(scale, "NAME")
        ):
            coordinates[position] = Coordinates(names[-1], _text(scale, "units"), scale[:].tolist())
    return replace(_plain(array, axes=axis_letters(names)), coordinates=coordinates)


def _signal(array: Any) -> Dataset:
    """HyperSpy keeps a group for each axis beside the data: navigation first, then the signal."""
    axes = [array.parent.get(f"axis-{position}") for position in range(array.ndim)]
    if not str(array.name).endswith("/data") or not all(
        isinstance(axis, h5py.Group) for axis in axes
    ):
        return replace(_plain(array), is_side_matter=True)
    coordinates = {}
    for position, (axis, size) in enumerate(zip(axes, array.shape, strict=True)):
        offset, scale = (number(axis.attrs.get(key)) for key in ("offset", "scale"))
        if offset is not None and scale and _text(axis, "units") and size < LONGEST_LABELLED_AXIS:
            values = [offset + scale * step for step in range(size)]
            coordinates[position] = Coordinates(
                _text(axis, "name") or "axis", _text(axis, "units"), values
            )
    signal_axes = sum(_text(axis, "navigate") == "False" for axis in axes)
    return replace(_plain(array), coordinates=coordinates, is_picture_first=signal_axes != 2)


def _text(item: Any, key: str) -> str:
    value = item.attrs.get(key, "")
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return "" if text in ("_None_", "<undefined>") else text

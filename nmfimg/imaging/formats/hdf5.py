"""HDF5 through h5py, with the habits of MATLAB 7.3, HyperSpy and netCDF."""

from dataclasses import replace
from typing import Any

import h5py

from nmfimg.imaging.dataset import Coordinates, Dataset
from nmfimg.imaging.formats import Source, axis_letters, number, whole_array
from nmfimg.imaging.picture import Metadata

_LONGEST_AXIS = 1 << 24


def datasets(source: Source) -> list[Dataset]:
    file, arrays = h5py.File(source.file, "r"), []

    def collect(_: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape and item.dtype.kind in "buifc":
            arrays.append(item)

    file.visititems(collect)
    if source.format != "HDF5":
        return [_variable(array) for array in arrays if _text(array, "MATLAB_class") != "char"]
    is_hyperspy = _text(file, "file_format") == "HyperSpy"
    return [(_signal if is_hyperspy else _labelled)(array) for array in arrays]


class _Transposed:
    """MATLAB writes its arrays by columns, so HDF5 sees their axes in reverse."""

    def __init__(self, array: Any) -> None:
        self._array, self.shape = array, array.shape[::-1]

    def __getitem__(self, index: Any) -> Any:
        return self._array[index if index is ... else index[::-1]].T


def _plain(array: Any, samples: Any = None, axes: str = "") -> Dataset:
    fill = next(
        (array.attrs[key] for key in ("_FillValue", "missing_value") if key in array.attrs), None
    )
    return whole_array(
        array if samples is None else samples,
        axes,
        name=str(array.name).removeprefix("/"),
        chunks=array.chunks or (),
        page={"metadata": Metadata(nodata=number(fill))},
    )


def _variable(array: Any) -> Dataset:
    dataset = _plain(array, _Transposed(array))
    return replace(
        dataset,
        chunks=dataset.chunks[::-1],
        is_picture_first=True,
        is_side_matter=dataset.name.startswith("#"),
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
            and scale.size < _LONGEST_AXIS
            and "not a netCDF" not in _text(scale, "NAME")
        ):
            coordinates[position] = Coordinates(names[-1], _text(scale, "units"), scale[:].tolist())
    return replace(_plain(array, axes=axis_letters(names)), coordinates=coordinates)


def _signal(array: Any) -> Dataset:
    """HyperSpy keeps a group for each axis beside the data: navigation first, then the signal."""
    axes = [array.parent.get(f"axis-{position}") for position in range(array.ndim)]
    if not array.name.endswith("/data") or not all(isinstance(axis, h5py.Group) for axis in axes):
        return replace(_plain(array), is_side_matter=True)
    coordinates = {}
    for position, (axis, size) in enumerate(zip(axes, array.shape, strict=True)):
        offset, scale = (number(axis.attrs.get(key)) for key in ("offset", "scale"))
        if offset is not None and scale and _text(axis, "units") and size < _LONGEST_AXIS:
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

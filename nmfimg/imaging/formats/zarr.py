"""Zarr folders, with the habits of xarray and OME-Zarr."""

import base64
import re
import struct
from typing import Any

import zarr

from nmfimg.errors import InputError
from nmfimg.imaging.dataset import Coordinates, Dataset
from nmfimg.imaging.formats import (
    LONGEST_LABELLED_AXIS,
    NUMERIC_KINDS,
    Source,
    axis_letters,
    number,
    whole_array,
)


def datasets(source: Source) -> list[Dataset]:
    root = zarr.open(zarr.storage.LocalStore(str(source.path), read_only=True), mode="r")
    members = {"": root} | (dict(root.members(None)) if isinstance(root, zarr.Group) else {})
    arrays = {
        name: array
        for name, array in sorted(members.items())
        if isinstance(array, zarr.Array) and array.dtype.kind in NUMERIC_KINDS
    }
    if any(
        "pickle" in repr(array.filters + array.compressors).lower() for array in arrays.values()
    ):
        raise InputError("is pickled, and could run code; save it with another codec")
    return [_dataset(name, array, members) for name, array in arrays.items()]


def _dataset(name: str, array: Any, members: dict[str, Any]) -> Dataset:
    folder, _, level = name.rpartition("/")
    levels, ome_axes = _pyramid(members.get(folder, array).attrs.asdict())
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    names = names or (ome_axes if level in levels else None)
    names = (
        names if isinstance(names, list | tuple) and len(names) == array.ndim else [""] * array.ndim
    )
    coordinates = {}
    for position, axis in enumerate(names):
        scale = members.get(f"{folder}/{axis}".lstrip("/"))
        is_usable = isinstance(scale, zarr.Array) and scale.dtype.kind in "uif"
        if (
            scale
            and is_usable
            and scale.shape == (array.shape[position],) < (LONGEST_LABELLED_AXIS,)
        ):
            unit = str(scale.attrs.get("units", ""))
            coordinates[position] = Coordinates(str(axis), unit, scale[:].tolist())
    return whole_array(
        array,
        axis_letters(list(names)),
        name=name,
        chunks=array.chunks,
        is_side_matter=level in levels[1:] or name.startswith("labels/"),
        coordinates=coordinates,
        nodata=_fills(array),
    )


def _fills(array: Any) -> list[float | None]:
    """xarray's fill value is Zarr's own in format 2. In format 3, a float's is in base 64."""
    stated = array.attrs.get("_FillValue")
    if isinstance(stated, str) and re.fullmatch("[A-Za-z0-9+/]{11}=", stated):
        stated = struct.unpack("<d", base64.b64decode(stated))
    own = number(array.fill_value) if "_ARRAY_DIMENSIONS" in array.attrs else None
    return [number(stated), own or None, number(array.attrs.get("missing_value"))]


def _pyramid(attributes: dict[str, Any]) -> tuple[list[str], list[Any]]:
    """OME-Zarr's levels, the largest first, and the names of their axes."""
    try:
        pyramid = attributes.get("ome", attributes)["multiscales"][0]
        names = [
            axis["name"] if isinstance(axis, dict) else axis
            for axis in pyramid.get("axes", "tczyx")
        ]
        return [level["path"] for level in pyramid["datasets"]], names
    except (KeyError, IndexError, TypeError, AttributeError):
        return [], []

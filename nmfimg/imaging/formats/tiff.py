"""TIFF, through tifffile: which pages form which series, along which axes."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import tifffile

from nmfimg.arrays import Array
from nmfimg.errors import InputError
from nmfimg.imaging.dataset import Dataset, Page
from nmfimg.imaging.formats import Source, cut_short, damaged, number
from nmfimg.imaging.formats import tiff_directories as directories
from nmfimg.imaging.formats import tiff_tags as tags

_SIDE_MATTER = ("thumbnail", "label", "macro", "overview")
# Only tifffile knows how the pages of these relate. ImageJ's and OME's word is checked here.
_LEFT_TO_TIFFFILE = {*tags.MICROSCOPES, *tags.SLIDES} - {"imagej", "ome"}
_MOST_ABSENT_PLANES = 1 << 20


def datasets(source: Source) -> list[Dataset]:
    with directories.refusing_damage():
        # An OME file may name other files; only this one is the input.
        tiff = tifffile.TiffFile(source.file, name="input", _multifile=False)
        if not tiff.pages:
            raise damaged("TIFF")
        if tiff.is_dng:
            raise InputError(tags.RAW)
        tags.require_sound_sizes(tiff.pages.first)
        is_plain = not any(getattr(tiff, f"is_{name}") for name in _LEFT_TO_TIFFFILE)
        pages = directories.Pages(tiff) if is_plain else None
        if pages is None or _describes_its_pages(tiff, len(pages)):
            found = [series for series in tiff.series if not series.keyframe.is_reduced]
            if pages is None or all(series.kind not in ("generic", "uniform") for series in found):
                each = [_series(source, tiff, series, place) for place, series in enumerate(found)]
                if pages is not None and len(each) > 1 and tiff.is_shaped and pages.are_alike():
                    # A recording may have been appended in blocks.
                    each.append(replace(_plain_pages(tiff, pages), name="pages"))
                return each
        return [_plain_pages(tiff, pages)]


def _describes_its_pages(tiff: Any, count: int) -> bool:
    """An editor may leave a description that no longer fits. So may a cut, which is refused."""
    first = tiff.pages.first
    if tiff.is_ome:
        images = tags.ome_images(tiff)
        planes = sum(image.planes for image in images)
        is_split = any(image.is_split for image in images)
        is_tangled = len(images) > 1 or any(image.long_axes > 1 for image in images)
        if planes > count and is_split and is_tangled:
            raise InputError("its other frames are stored in other files; save it as one file")
        if planes > count + _MOST_ABSENT_PLANES:
            raise InputError(f"its header promises {planes:,} planes, but it holds {count:,}")
        return (
            bool(images)
            and planes <= count
            and images[0].size == (first.imagewidth, first.imagelength)
        )
    if tiff.is_imagej:
        sizes = [
            number(tiff.imagej_metadata.get(key, 1)) or 1
            for key in ("channels", "slices", "frames")
        ]
        promised = number(tiff.imagej_metadata.get("images", 1)) or 1
        promised = max(promised, math.prod(sizes) // first.samplesperpixel)
    elif shape := tags.described_shape(first):
        promised, rest = divmod(math.prod(shape), first.size)
        if rest or (promised == 1 and count > 1):  # Pages that were appended one by one.
            return False
    else:
        return False
    # A large stack has one directory, before all its pixels. An editor leaves nothing after them.
    if count == 1 < promised and first.is_contiguous and first.offset < first.dataoffsets[0]:
        held = (tiff.filehandle.size - first.dataoffsets[0]) / first.nbytes
        if 1 < held < promised:
            raise cut_short("TIFF")
        return bool(held >= promised)
    return bool(promised == count or (promised < count and not tiff.is_imagej))


def _series(source: Source, tiff: Any, series: Any, place: int) -> Dataset:
    layout, shape, axes = series.keyframe, tuple(series.shape), series.axes
    tags.require_sound_sizes(layout)
    if "S" not in axes and layout.samplesperpixel > 1:  # Its writer has named them as channels.
        description = replace(tags.described(tiff, layout, place), model="gray", alpha=None)
    else:
        description = tags.described(tiff, layout, place, is_array=series.kind == "shaped")
    count = series.size // layout.size
    counts = [math.prod(shape[:n]) for n in range(len(shape) + 1)]
    if count not in counts or len(axes) != len(shape):
        raise damaged("TIFF")
    paged = counts.index(count)

    def page(index: int) -> Page:
        with directories.refusing_damage():
            if (stored := series[index]) is None:
                raise InputError("this frame is stored in another file")
            samples = directories.decoded([stored]).reshape(shape[paged:])
        return replace(description, samples=tags.as_measured(tiff, samples))

    def whole(_: int) -> Page:
        dtype = np.dtype(tiff.byteorder + layout.dtype.char)
        samples = source.mapped(series.dataoffset, shape, dtype)
        return replace(description, samples=tags.as_measured(tiff, samples))

    is_raw = count > 1 and layout.is_final and series.dataoffset is not None
    return Dataset(
        shape,
        "".join(
            letter if letter in "TCZYXSI" else "C" if letter == "E" and "C" not in axes else "Q"
            for letter in axes
        ),
        whole if is_raw else page,
        paged_axes=0 if is_raw else paged,
        name=series.name,
        page_pixels=lambda _: tags.pixels_to_decode(layout),
        has_bands=tags.has_bands(description, layout),
        is_side_matter=series.name.lower() in _SIDE_MATTER or layout.is_mask,
        coordinates=tags.coordinates(tiff, axes, shape, place),
    )


def _plain_pages(tiff: Any, pages: directories.Pages) -> Dataset:
    """Each page has its own size, compression and palette."""
    frames = pages.frames()
    if not frames:
        raise InputError(tags.RAW)
    first = pages[frames[0].place].keyframe
    tags.require_sound_sizes(first)
    is_planar, is_deep = first.shaped[0] > 1, first.imagedepth > 1
    described = partial(tags.described, tiff)
    first_description = described(first)

    def arranged(samples: Array) -> Array:
        """From tifffile's axes: pages, planes, depth, Y, X and samples."""
        if samples.shape[2] > 1 and not is_deep:
            raise InputError("mixes pictures and volumes")
        samples = np.moveaxis(tags.as_measured(tiff, samples), 1, -1)
        samples = samples.reshape(*samples.shape[:4], -1)[:, slice(None) if is_deep else 0]
        return np.moveaxis(samples, -1, 1) if is_planar else samples

    def run_of_pages(which: slice) -> Array:
        with directories.refusing_damage():
            stored = [pages[frame.place] for frame in frames[which]]
            return arranged(directories.decoded(stored).reshape(-1, *first.shaped))

    def page(index: int) -> Page:
        with directories.refusing_damage():
            stored, mask = pages[frames[index].place], frames[index].mask
            tags.require_sound_sizes(layout := stored.keyframe)
            samples = directories.decoded([stored]).reshape(1, *layout.shaped)
            valid = None if mask is None else directories.decoded([pages[mask]]) != 0
        if valid is not None and valid.shape != layout.shaped[2:4]:
            raise damaged("TIFF", " (its mask has another size)")
        description = first_description if layout is first else described(layout)
        return replace(description, samples=arranged(samples)[0], valid=valid)

    def pixels(index: int) -> int:
        tags.require_sound_sizes(layout := pages[frames[index].place].keyframe)
        return tags.pixels_to_decode(layout)

    sizes = {"I": len(frames), "Z": first.imagedepth, "S": first.samplesperpixel}
    sizes |= {"Y": first.imagelength, "X": first.imagewidth}
    axes = "I" * (len(frames) > 1) + "S" * is_planar + "Z" * is_deep + "YX" + "S" * (not is_planar)
    is_uniform = len(frames) > 1 and pages.are_alike()
    uniform = replace(first_description, samples=_Runs(run_of_pages))
    return Dataset(
        tuple(sizes[letter] for letter in axes),
        axes,
        (lambda _: uniform) if is_uniform else page,
        paged_axes=int(len(frames) > 1 and not is_uniform),
        page_pixels=pixels,
        has_bands=tags.has_bands(first_description, first),
    )


class _Runs:
    """Pages that are alike, as one array. Decoding many in one call is several times faster."""

    def __init__(self, read: Callable[[slice], Array]) -> None:
        self._read = read

    def __getitem__(self, index: tuple[Any, ...]) -> Array:
        first, *rest = index
        is_run = isinstance(first, slice)
        pages = self._read(first if is_run else slice(first, first + 1))
        return pages[slice(None) if is_run else 0, *rest]

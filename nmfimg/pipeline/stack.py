"""Reading a stack as one matrix, with a column for each image, frame, band or volume."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from nmfimg.arrays import Array, row_blocks
from nmfimg.errors import InputError, UnreadableFiles
from nmfimg.imaging import samples
from nmfimg.imaging.inpaint import interpolate
from nmfimg.imaging.picture import Picture
from nmfimg.imaging.resize import resized
from nmfimg.pipeline.scene import INFINITE, Scene, advised, read_mask, request_of
from nmfimg.pipeline.settings import Watcher
from nmfimg.pipeline.stack_files import StackFiles
from nmfimg.pipeline.weights import read_weights


@dataclass
class Stack(Scene):
    """Its `pixels` are floats, a column for each image, with NaN where one is missing.

    Its `holes` have a row for each image.
    """

    names: list[str]
    layout: tuple[int, int, int, int]
    """One column's depth, height, width and colours."""
    seen: Array
    """The entries of a column that some image knows. Only they have a row."""

    @property
    def size(self) -> tuple[int, int]:
        """Of the matrix."""
        return len(self.pixels), len(self.names)

    def columns(self, wanted: range) -> Iterator[Array]:
        """Those of the matrix, a few at a time, as rows."""
        for some in row_blocks((len(wanted), len(self.pixels)), 1 << 22):
            yield self.pixels[:, wanted.start : wanted.stop][:, some].T

    def as_images(self, columns: Array) -> Array:
        """A matrix like `pixels` as float32 images, with NaN where none is known."""
        images = np.full((columns.shape[1], len(self.seen)), np.nan, np.float32)
        images[:, slice(None) if self.seen.all() else self.seen] = columns.T
        return images.reshape(-1, *self.layout)

    def whole_parts(self, W: Array, H: Array) -> tuple[Array, Array]:
        """No image can complete a pixel that all of them lack, so each part's neighbours do."""
        if self.seen.all():
            return W, H
        parts, seen = np.zeros((len(H), len(self.seen)), W.dtype), self.seen.reshape(self.layout)
        parts[:, self.seen] = W.T
        for z, colour in zip(*np.nonzero(seen.any(axis=(1, 2))), strict=True):
            for part in parts.reshape(-1, *self.layout):
                interpolate(part[z, :, :, colour], seen[z, :, :, colour])
        lengths = np.maximum(np.linalg.norm(parts, axis=1, keepdims=True), 1)
        H = H * lengths
        order = np.argsort(-np.linalg.norm(H.astype(np.float64), axis=1), kind="stable")
        return np.ascontiguousarray((parts / lengths)[order].T), H[order]


def read_stack(files: StackFiles, watch: Watcher | None) -> Stack:
    """Raises with the name of every file that cannot be read."""
    names, settings = files.names, files.settings
    images, holes, mask, notes = None, None, None, dict[str, None]()
    shapes: list[tuple[int, ...]] = []
    dtypes: list[np.dtype] = []
    for path, picture in files.pictures():
        count, depth, height, width = picture.pixels.shape[:4]
        if images is None:
            mask, metadata = read_mask(settings, (height, width)), picture.metadata
            across, down = settings.resize or (width, height)
            layout = depth, down, across, 3 if settings.color else 1
            images = np.zeros((len(names), *layout), samples.working_type(picture.pixels.dtype))
            if (down, across) != (height, width):
                metadata = replace(metadata, resolution=None, georeference=None)
        images = images.astype(np.result_type(images, picture.pixels.dtype), copy=False)
        columns = slice(len(shapes), len(shapes) + count)
        shapes += [(depth, height, width)] * count
        dtypes += [picture.pixels.dtype] * count
        notes |= dict.fromkeys(picture.conversions)
        if watch:
            watch(f"reading {len(shapes)} of {len(names)}")
        with files.noting_failure(path):
            if len(shapes) > len(names) or depth != layout[0]:
                raise InputError("its depth or channels differ from those of the first image")
            if (height, width) != (down, across):
                if not settings.resize:
                    continue
                notes[f"resized to {across}×{down}"] = None
            declared = store(picture, mask, images[columns])
            if declared is not None:
                holes = np.zeros(images.shape[:4], bool) if holes is None else holes
                holes[columns] = declared

    if files.unreadable:
        raise UnreadableFiles(files.unreadable)
    if images is None or len(names) < 2 - files.may_be_one or len(shapes) < len(names):
        advice = "for one image, use `nmfimg factor`, and for a cube saved as a matrix, --shape WxH"
        advice = advice if settings.frame is None else "leave out --frame"
        if settings.spectral:
            raise InputError("has only one band; for a cube saved as a matrix, give --shape WxH")
        raise InputError(f"parts needs at least two images or frames; {advice}")
    if not settings.resize:
        _require_one_size(names, [shape[1:] for shape in shapes])
    conversions, rows = advised(list(notes)), images.reshape(len(names), -1)
    dtype = _put_on_one_scale(rows, dtypes, conversions)
    may_have_nan = holes is not None or mask is not None or dtype.kind == "f"
    if len(set(dtypes)) > 1 or (holes is not None and metadata.nodata is None):
        metadata = replace(metadata, nodata=math.nan if dtype.kind == "f" else None)
    weights = read_weights(settings, request_of(settings), images.shape[:4])
    if weights is not None:
        weights = np.broadcast_to(weights[..., None], (len(weights), *layout)).reshape(
            len(weights), -1
        )
        np.copyto(rows, np.nan, where=weights == 0)
    rows, seen, missing = _without_unseen_pixels(
        rows, may_have_nan=may_have_nan or weights is not None
    )
    weights = weights if weights is None else weights[:, seen].T
    if missing >= rows.shape[1] and (
        blank := np.count_nonzero(np.isnan(np.fmax.reduce(rows, axis=1)))
    ):
        conversions.append(
            f"{blank:,} of the images have no known pixel, so their weights mean nothing"
        )
    scene = Scene(
        rows.T, None, holes, (down, across), dtype, metadata, conversions,
        missing // layout[3], files.sha256, files.dataset, len(names), weights,
    )  # fmt: skip
    return Stack(**vars(scene), names=names, layout=layout, seen=seen)


def store(picture: Picture, mask: Array | None, out: Array) -> Array | None:
    """As floats in `out`, with NaN for what is missing. Returns which of that is no-data."""
    pixels, holes = picture.pixels, picture.holes
    if mask is not None and mask.shape != pixels.shape[2:4]:
        raise InputError(f"is {pixels.shape[3]}×{pixels.shape[2]}, unlike the mask")
    shape = (*pixels.shape[:4], out.shape[4])
    values = out if shape == out.shape else np.empty(shape, out.dtype)
    values[...] = pixels if pixels.ndim == 5 else pixels[..., None]
    for missing in (holes, None if mask is None else ~mask):
        if missing is not None:
            np.copyto(values, np.nan, where=missing[..., None])
    if pixels.dtype.kind == "f" and np.isinf(values).any():
        raise InputError(INFINITE)
    if values is out:
        return holes
    for index, z, colour in np.ndindex(len(out), out.shape[1], out.shape[4]):
        plane = values[index, z, :, :, colour]
        out[index, z, :, :, colour] = resized(plane, (out.shape[3], out.shape[2]))
    return None if holes is None else np.isnan(out[..., 0])


def _require_one_size(names: list[str], shapes: list[tuple[int, ...]]) -> None:
    ((height, width), _), *_ = Counter(shapes).most_common(1)
    odd = [
        (name, shape) for name, shape in zip(names, shapes, strict=True) if shape != (height, width)
    ]
    if odd:
        name, (odd_height, odd_width) = odd[0]
        others = f" (and {len(odd) - 1} more differ)" if len(odd) > 1 else ""
        raise InputError(
            f"{name} is {odd_width}×{odd_height}{others}, but most are {width}×{height}; "
            f"use --resize {width}x{height}"
        )


def _put_on_one_scale(rows: Array, dtypes: list[np.dtype], conversions: list[str]) -> np.dtype:
    """Give every image the white of the deepest type, which is returned. A float's white is 1."""
    deepest = max(dtypes, key=lambda dtype: (dtype.kind == "f", dtype.itemsize, dtype.kind == "i"))
    if len(set(dtypes)) > 1:
        if deepest.kind == "u" and any(dtype.kind == "i" for dtype in dtypes):
            deepest = np.dtype(np.float32)
        scales = [samples.white(deepest) / samples.white(dtype) for dtype in dtypes]
        rows *= np.array(scales, rows.dtype)[:, None]
        conversions.append(f"mixed depths scaled to {deepest}")
    return deepest


def _without_unseen_pixels(rows: Array, *, may_have_nan: bool) -> tuple[Array, Array, int]:
    """The pixels that some image knows, packed in place; which those are; and the count of NaN."""
    if not may_have_nan:
        return rows, np.ones(rows.shape[1], bool), 0
    seen, missing = np.zeros(rows.shape[1], bool), 0
    for block in row_blocks(rows.shape):
        holes = np.isnan(rows[block])
        seen |= ~holes.all(axis=0)
        missing += int(np.count_nonzero(holes))
    count = int(np.count_nonzero(seen))
    if not count:
        raise InputError("no pixel is known: all are NaN, no-data or masked")
    packed = rows.reshape(-1)[: len(rows) * count].reshape(-1, count)
    if not seen.all():
        for index, image in enumerate(rows):
            packed[index] = image[seen]
    return packed, seen, missing

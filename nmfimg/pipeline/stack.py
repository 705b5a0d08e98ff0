"""Reading many images, or the frames of one file, as one matrix with a column for each."""

import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from nmfimg.arrays import Array, row_blocks
from nmfimg.errors import InputError, UnreadableFiles, describe
from nmfimg.imaging import samples
from nmfimg.imaging.inpaint import interpolate
from nmfimg.imaging.picture import Picture
from nmfimg.imaging.read import ImageFile
from nmfimg.imaging.resize import resized
from nmfimg.outputs.ownership import sha256
from nmfimg.pipeline.scene import Scene, known_pixels, read_mask
from nmfimg.pipeline.settings import Settings, Watcher


@dataclass
class Stack(Scene):
    """Its `pixels` are floats, a column for each image, with NaN where one is missing."""

    names: list[str]
    seen: Array
    """The pixels that some image knows. Only they have a row."""

    def whole_parts(self, W: Array, H: Array) -> tuple[Array, Array]:
        """No image can complete a pixel that all of them lack, so each part's neighbours do."""
        if self.seen.all():
            return W, H
        parts = np.zeros((len(H), len(self.seen)), W.dtype)
        parts[:, self.seen] = W.T
        for part in parts:
            interpolate(part.reshape(self.shape), self.seen.reshape(self.shape))
        lengths = np.maximum(np.linalg.norm(parts, axis=1, keepdims=True), 1)
        H = H * lengths
        order = np.argsort(-np.linalg.norm(H.astype(np.float64), axis=1), kind="stable")
        return np.ascontiguousarray((parts / lengths)[order].T), H[order]


class StackFiles:
    """The files of a stack, whose headers and bytes have been read but not their pixels."""

    def __init__(self, paths: Sequence[Path], settings: Settings) -> None:
        self._paths, self._settings = paths, settings
        self._frames: Sequence[int | None] = [settings.frame]
        self.unreadable: dict[Path, str] = {}
        digests, pixels = [], 0
        for path in paths:
            with self._noting_failure(path), path.open("rb") as file:
                image = ImageFile(file, settings.max_pixels)
                if len(paths) == 1 and settings.frame is None:
                    self._frames = range(image.frames)
                count = image.pixel_count(self._frames[0])
                pixels += len(self._frames) * math.prod(settings.resize or [count])
                if pixels <= settings.max_pixels:
                    digests.append(sha256(file))
            if pixels > settings.max_pixels:
                raise InputError(
                    f"the images have more than {settings.max_pixels:,} pixels in all; "
                    "use --resize WxH, or raise --max-pixels"
                )
        self._names = _from_shared_folder(paths)
        listing = repr(list(zip(self._names, digests, strict=False))).encode()
        self.sha256 = digests[0] if len(digests) == 1 else sha256(listing)
        if len(self._frames) > 1:
            self._names = [f"frame {index}" for index in self._frames]

    def read(self, watch: Watcher | None) -> Stack:
        """Raises with the name of every file that cannot be read."""
        names, size = self._names, self._settings.resize
        rows, mask, shapes, dtypes, notes = None, None, [], [], dict[str, None]()
        for index, (path, picture) in enumerate(self._pictures()):
            if watch:
                watch(f"reading {index + 1} of {len(names)}")
            pixels = picture.pixels
            if rows is None:
                shape = (size[1], size[0]) if size else (len(pixels), pixels.shape[1])
                mask, metadata = read_mask(self._settings, pixels.shape), picture.metadata
                if shape != pixels.shape:
                    metadata = replace(metadata, resolution=None)
                rows = np.empty((len(names), math.prod(shape)), samples.working_type(pixels.dtype))
            shapes.append(pixels.shape)
            dtypes.append(pixels.dtype)
            notes |= dict.fromkeys(picture.conversions)
            rows = rows.astype(np.result_type(rows, pixels.dtype), copy=False)
            with self._noting_failure(path):
                pixels = _with_nan_for_missing(pixels, mask)
                if size and pixels.shape != shape:
                    pixels = resized(pixels, size)
                    notes[f"resized to {size[0]}×{size[1]}"] = None
                if pixels.shape == shape:
                    rows[index] = pixels.ravel()

        if self.unreadable:
            raise UnreadableFiles(self.unreadable)
        if rows is None or len(names) < 2:
            is_chosen = self._settings.frame is not None
            advice = "leave out --frame" if is_chosen else "for one image, use `nmfimg factor`"
            raise InputError(f"parts needs at least two images or frames; {advice}")
        if not size:
            _require_one_size(names, shapes)
        conversions = list(notes)
        dtype = _put_on_one_scale(rows, dtypes, conversions)
        rows, seen, missing = _without_unseen_pixels(rows)
        return Stack(
            rows.T, None, shape, dtype, metadata, conversions, missing, self.sha256, names, seen
        )

    def _pictures(self) -> Iterator[tuple[Path, Picture]]:
        for path in self._paths:
            if path not in self.unreadable:
                with self._noting_failure(path), path.open("rb") as file:
                    image = ImageFile(file, self._settings.max_pixels)
                    for frame in self._frames:
                        yield path, image.read(frame, self._settings.channel)

    @contextmanager
    def _noting_failure(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (InputError, OSError) as error:
            self.unreadable[path] = describe(error)


def _from_shared_folder(paths: Sequence[Path]) -> list[str]:
    """Each path from the folder that they all share."""
    steps = [Path(os.path.abspath(path)).parts for path in paths]
    folders = zip(*(path[:-1] for path in steps), strict=False)
    shared = sum(1 for _ in takewhile(lambda names: len(set(names)) == 1, folders))
    return ["/".join(path[shared:]) for path in steps]


def _with_nan_for_missing(pixels: Array, mask: Array | None) -> Array:
    if mask is not None and mask.shape != pixels.shape:
        raise InputError(f"is {pixels.shape[1]}×{pixels.shape[0]}, unlike the mask")
    if (known := known_pixels(pixels, mask)) is None:
        return pixels
    return np.where(known, pixels.astype(samples.working_type(pixels.dtype)), np.nan)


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


def _without_unseen_pixels(rows: Array) -> tuple[Array, Array, int]:
    """The pixels that some image knows, packed in place; which those are; and the count of NaN."""
    seen, missing = np.zeros(rows.shape[1], bool), 0
    for block in row_blocks(rows.shape):
        holes = np.isnan(rows[block])
        seen |= ~holes.all(axis=0)
        missing += int(np.count_nonzero(holes))
    count = int(np.count_nonzero(seen))
    if not count:
        raise InputError("no pixel is known: all are NaN or masked")
    packed = rows.reshape(-1)[: len(rows) * count].reshape(-1, count)
    if not seen.all():
        for index, image in enumerate(rows):
            packed[index] = image[seen]
    return packed, seen, missing

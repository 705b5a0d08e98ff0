"""Many images, or the frames of one file, as one matrix with a row per image."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from nmfimg.arrays import Array
from nmfimg.errors import InputError, describe
from nmfimg.imaging import samples
from nmfimg.imaging.picture import Picture, Style
from nmfimg.imaging.read import ImageFile
from nmfimg.imaging.resize import resized
from nmfimg.jobs import files
from nmfimg.jobs.discover import discover, natural_order
from nmfimg.jobs.fit import Watcher
from nmfimg.jobs.settings import Settings
from nmfimg.jobs.subject import known_pixels, read_mask


@dataclass
class Stack:
    values: Array
    """Images × pixels, with NaN where a pixel is missing."""
    shape: tuple[int, int]
    names: list[str]
    dtype: np.dtype
    style: Style
    conversions: list[str]
    is_one_file: bool


@dataclass
class Sources:
    """The files of a stack, as far as their headers and bytes tell."""

    paths: list[Path]
    sha256: str
    frames: int
    """Of the one file, if there is only one and it is a stack; otherwise 1."""
    faults: dict[Path, str] = field(default_factory=dict)


def find_sources(
    arguments: Sequence[Path],
    settings: Settings,
    size: tuple[int, int] | None,
    passed_over: Counter[str],
) -> Sources:
    found = sorted(discover(arguments, passed_over), key=lambda item: natural_order(item.path))
    sources = Sources([], "", 1, {item.path: describe(item.error) for item in found if item.error})
    sources.paths = list(dict.fromkeys(item.path for item in found if not item.error))
    digests, pixels = [], 0
    for path in sources.paths:
        try:
            with path.open("rb") as file:
                image = ImageFile(file, settings.max_pixels)
                if len(sources.paths) == 1:
                    sources.frames = image.frames
                count = image.pixel_count(0 if len(sources.paths) == 1 else settings.frame)
                pixels += sources.frames * (size[0] * size[1] if size else count)
                if pixels > settings.max_pixels:
                    break
                digests.append(files.sha256_of_file(file))
        except (InputError, OSError) as error:
            sources.faults[path] = describe(error)
    if pixels > settings.max_pixels:
        raise InputError(
            f"the images have more than {settings.max_pixels:,} pixels in all; "
            "use --resize WxH, or raise --max-pixels"
        )
    listing = repr(list(zip(_names(sources.paths), digests, strict=False)))
    sources.sha256 = (
        digests[0] if len(digests) == 1 else hashlib.sha256(listing.encode()).hexdigest()
    )
    return sources


def read_stack(
    sources: Sources, settings: Settings, size: tuple[int, int] | None, watch: Watcher | None
) -> Stack:
    names = (
        [f"frame {index}" for index in range(sources.frames)]
        if sources.frames > 1
        else _names(sources.paths)
    )
    stack, mask, dtypes, conversions = None, None, [], dict[str, None]()
    shapes = []
    for index, (path, picture) in enumerate(_pictures(sources, settings)):
        if watch:
            watch(f"reading {index + 1} of {len(names)}")
        pixels = picture.pixels
        if stack is None:
            shape = (size[1], size[0]) if size else (pixels.shape[0], pixels.shape[1])
            mask = read_mask(settings, pixels.shape)
            style = (
                replace(picture.style, resolution=None) if shape != pixels.shape else picture.style
            )
            values = np.empty((len(names), shape[0] * shape[1]), samples.working_type(pixels.dtype))
            stack = Stack(values, shape, names, pixels.dtype, style, [], sources.frames > 1)
        try:
            if mask is not None and mask.shape != pixels.shape:
                raise InputError(f"is {pixels.shape[1]}×{pixels.shape[0]}, unlike the mask")
            known = known_pixels(pixels, mask)
        except InputError as error:
            sources.faults[path] = str(error)
            continue
        dtypes.append(pixels.dtype)
        shapes.append(pixels.shape)
        conversions |= dict.fromkeys(picture.conversions)
        if known is not None:
            pixels = np.where(known, pixels.astype(stack.values.dtype), np.nan)
        if pixels.shape != stack.shape:
            if size is None:
                continue
            pixels = resized(pixels, size)
            conversions[f"resized to {size[0]}×{size[1]}"] = None
        stack.values[index] = pixels.ravel()

    if sources.faults:
        raise UnreadableFiles(sources.faults)
    if stack is None or len(names) < 2:
        raise InputError(
            "parts needs at least two images or frames; for one image, use `nmfimg factor`"
        )
    if size is None:
        _require_one_size(names, shapes)
    stack.conversions = list(conversions)
    _put_on_one_scale(stack, dtypes)
    return stack


class UnreadableFiles(InputError):
    def __init__(self, faults: dict[Path, str]) -> None:
        super().__init__("; ".join(f"{path}: {fault}" for path, fault in faults.items()))
        self.faults = faults


def _pictures(sources: Sources, settings: Settings) -> Iterator[tuple[Path, Picture]]:
    """Every picture that can be read. The others are added to `sources.faults`."""
    for path in sources.paths:
        if path in sources.faults:
            continue
        try:
            with path.open("rb") as file:
                image = ImageFile(file, settings.max_pixels)
                for frame in range(sources.frames) if sources.frames > 1 else [settings.frame]:
                    yield path, image.read(frame, settings.channel)
        except (InputError, OSError) as error:
            sources.faults[path] = describe(error)


def _names(paths: list[Path]) -> list[str]:
    """Each path from the folder that they all share."""
    absolute = [os.path.abspath(path) for path in paths]
    root = os.path.commonpath([os.path.dirname(path) for path in absolute]) if paths else ""
    return [path[len(root) :].lstrip("/") for path in absolute]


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


def _put_on_one_scale(stack: Stack, dtypes: list[np.dtype]) -> None:
    """Give every image the white of the deepest type; that of a float is 1."""
    if len(set(dtypes)) > 1:
        stack.dtype = max(
            dtypes, key=lambda dtype: (dtype.kind == "f", dtype.itemsize, dtype.kind == "i")
        )
        if stack.dtype.kind == "u" and any(dtype.kind == "i" for dtype in dtypes):
            stack.dtype = np.dtype(np.float32)
        scales = [samples.white(stack.dtype) / samples.white(dtype) for dtype in dtypes]
        stack.values *= np.array(scales, stack.values.dtype)[:, None]
        stack.conversions.append(f"mixed depths scaled to {stack.dtype}")

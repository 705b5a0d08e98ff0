"""Which dataset of a file is meant, and which of its unlabelled axes are the picture's."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nmfimg.errors import InputError
from nmfimg.imaging.dataset import Dataset, Page

_MOST_LISTED = 40


def chosen_dataset(datasets: Sequence[Dataset], wanted: str | None) -> Dataset:
    """The one named or numbered, or the only one that is plausible."""
    numbers = [place if each.number is None else each.number for place, each in enumerate(datasets)]
    numbered = list(zip(numbers, datasets, strict=True))
    if not datasets:
        raise InputError("holds no array of numbers")
    if wanted is None:
        large = [pair for pair in numbered if sum(size > 1 for size in pair[1].shape) > 1]
        found = [pair for pair in large if not pair[1].is_side_matter] or large or numbered
        problem = f"has {len(found)} datasets"
    else:
        found = [pair for pair in numbered if pair[1].name == wanted.removeprefix("/")]
        found = found or [pair for pair in numbered if pair[1].name.lower() == wanted.lower()]
        found = found or [pair for pair in numbered if str(pair[0]) == wanted]
        problem = f"has {len(found) or 'no'} dataset{'s' * bool(found)} called {wanted}"
    if len(found) != 1:
        listed = [
            f"{number}: {f'{each.name} ' * bool(each.name)}({'×'.join(map(str, each.shown_shape))})"
            for number, each in found or numbered
        ]
        listed[_MOST_LISTED:] = ["…"] * (len(listed) > _MOST_LISTED)
        raise InputError(
            f"{problem}; choose with --dataset, by number or name: {', '.join(listed)}"
        )
    dataset = found[0][1]
    if len(dataset.shape) < 2:
        raise InputError(f"its array has {len(dataset.shape)} axes, and a picture needs two")
    if not math.prod(dataset.shape):
        raise InputError("has no pixels")
    return dataset


def position(dataset: Dataset, number: str) -> int:
    """Of the axis with this number; from the end if it is negative."""
    count = len(dataset.shown_shape)
    if not -count <= int(number) < count:
        raise InputError(f"has no axis {number} (its axes are {dataset.layout()})")
    return int(number) % count


def odd_axis(dataset: Dataset) -> str | None:
    """The number of the one unlabelled axis of a cube that differs from two equal ones."""
    shape = dataset.shown_shape
    odd = [place for place, size in enumerate(shape) if shape.count(size) == 1]
    is_unlabelled = not set(dataset.axes) & set("CSTZ") and len(shape) == 3
    return str(odd[0]) if is_unlabelled and len(odd) == 1 and shape[odd[0]] > 1 else None


def with_picture_axes(
    dataset: Dataset, axis: str | None, *, expects_rgb: bool, has_channels: bool
) -> Dataset:
    """The picture is the last two unlabelled axes, or in MATLAB's order the first two."""
    axes, shape = list(dataset.axes), dataset.shape
    names = (axis or "").split(",")
    named = [position(dataset, name) for name in names if name.lstrip("-").isdecimal()]
    long = [place for place, size in enumerate(shape) if size > 1]
    if len(long) == 3 and any(axes[place] in "YX" for place in named):
        axes = [
            "Q" if place in long or letter in "YX" else letter for place, letter in enumerate(axes)
        ]
    elif "Y" in axes and "X" in axes:
        return dataset

    axes = [letter.replace("Y", "Q").replace("X", "Q") for letter in axes]
    open_ = [place for place, letter in enumerate(axes) if letter == "Q" and place not in named]
    if len(open_) < 2:
        open_ = [place for place in range(len(axes)) if place not in named]
    if len(open_) < 2:
        raise InputError("is a 2-D matrix; give the size of its pictures with --shape WxH")
    if len(set(open_) & set(long)) > 1:
        open_ = [place for place in open_ if place in long]
    # Three or four entries at the end are a pixel's, as in Python's imaging libraries.
    is_short = shape[open_[-1]] <= 4 < shape[open_[-3]] if len(open_) > 2 else False
    if is_short and (not dataset.is_picture_first if len(long) > 3 else expects_rgb):
        axes[open_.pop()] = "C"
    y, x = open_[:2] if dataset.is_picture_first else open_[-2:]
    axes[y], axes[x] = "Y", "X"
    threes = [place for place in open_ if axes[place] == "Q" and shape[place] == 3]
    if has_channels and len(threes) == 1 and len(long) > 3 and "C" not in axes:
        axes[threes[0]] = "C"
    return replace(dataset, axes="".join(axes))


def folded(matrix: Dataset, size: tuple[int, int], axis: str | None) -> tuple[Dataset, int]:
    """The cube that was saved as this 2-D matrix, and the axis of it that counts the pictures."""
    (width, height), shape = size, matrix.shown_shape
    if len(shape) != 2 or matrix.paged_axes:
        raise InputError(f"--shape is for a 2-D matrix, but its axes are {matrix.layout()}")
    candidates = [place for place in (0, 1) if shape[1 - place] == width * height]
    if axis and axis.lstrip("-").isdecimal():
        candidates = [place for place in candidates if place == position(matrix, axis)]
    if not candidates:
        raise InputError(
            f"--shape {width}x{height} is {width * height:,} pixels, but it is a "
            f"{shape[0]}×{shape[1]} matrix" + f", read along --axis {axis}" * bool(axis)
        )
    if len(candidates) > 1:
        raise InputError("is square, so say which axis gives the columns: --axis 0 or --axis 1")
    (along,) = candidates

    def page(_: int) -> Page:
        stored = matrix.page(0)
        rows = np.moveaxis(np.asarray(stored.samples[...]).reshape(shape), along, 0)
        if matrix.is_picture_first:
            return replace(stored, samples=rows.reshape(-1, width, height).swapaxes(1, 2))
        return replace(stored, samples=rows.reshape(-1, height, width))

    coordinates = {0: matrix.coordinates[along]} if along in matrix.coordinates else {}
    cube = replace(matrix, shape=(shape[along], height, width), axes="IYX", page=page)
    return replace(cube, coordinates=coordinates, is_read_whole=True), along

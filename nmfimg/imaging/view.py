"""The one place that decides what each axis is for, from the header alone.

Nothing is dropped or pooled without the user's word: an axis that is neither the picture's, nor
chosen, nor the columns' is an error that lists them all.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from nmfimg.arrays import Array, release_pages
from nmfimg.errors import InputError, SeveralFrames
from nmfimg.imaging import labels
from nmfimg.imaging.dataset import Coordinates, Dataset, Page

Role = Literal["picture", "stack", "piece", "sequel"]
"""A file gives one picture, all the columns of a stack, or some of them beside other files.

A sequel is a piece that follows one with many frames.
"""

_SAMPLES_OF_A_PIXEL = 4
_SAMPLES_AT_ONCE = 1 << 23
_UNNAMED = "QI"
_NOUNS = {"T": "frame", "C": "channel", "S": "channel", "Z": "slice"}


@dataclass(frozen=True)
class Request:
    """The options that say what to read."""

    dataset: str | None = None
    frame: int | None = None
    channel: int | None = None
    color: bool = False
    nodata: tuple[float, ...] = ()
    axis: str | None = None
    shape: tuple[int, int] | None = None
    spectral: bool = False
    """The columns are bands, so of three unlabelled axes they are the one unlike the others."""


class View:
    """Each axis of the chosen dataset is fixed, or is the columns, depth, Y, X or samples."""

    def __init__(self, datasets: Sequence[Dataset], request: Request, role: Role) -> None:
        dataset = labels.chosen_dataset(datasets, request.dataset)
        self._folded_along: int | None = None
        if request.shape:
            dataset, self._folded_along = labels.folded(dataset, request.shape, request.axis)
            request = replace(request, axis=None)
        if role == "sequel" and dataset.axes == "SYX":  # tifffile takes 3 or 4 frames for colours.
            request = (
                replace(request, axis="0") if request == Request(nodata=request.nodata) else request
            )
        if request.spectral and not (request.axis or request.shape):
            request = replace(request, axis=labels.odd_axis(dataset))
        dataset = labels.with_picture_axes(
            dataset,
            request.axis,
            expects_rgb=request.color or role == "picture",
            has_channels=request.color or request.channel is not None,
        )
        self.dataset, self.role = dataset, role
        self.sample: int | None = None
        """The chosen one on the S axis. Only a page knows how many it has."""
        self._fixed = dict.fromkeys(range(len(dataset.axes)), 0)
        self._picture = [dataset.axes.index(letter) for letter in "YX"]
        self._samples = [dataset.axes.index("S")] if "S" in dataset.axes else []
        self._depth: list[int] = []

        free = [
            position
            for position, letter in enumerate(dataset.axes)
            if letter not in "YXS" and dataset.shape[position] > 1
        ]
        self._columns = self._named_columns(request.axis, free, role) if request.axis else []
        free = [position for position in free if position not in self._columns]
        self._choose_channel(request, free)
        if role != "picture" and not request.axis:
            self._columns = self._evident_columns(request, free, role)
        self._choose_frame(request, [p for p in free if p not in self._columns], role)

        self._samples = [position for position in self._samples if position not in self._columns]
        for position in (*self._columns, *self._depth, *self._picture, *self._samples):
            del self._fixed[position]

    @property
    def count(self) -> int:
        """Of columns."""
        return self._size(self._columns)

    @property
    def depth(self) -> int:
        return self._size(self._depth)

    @property
    def column_axes(self) -> str:
        """Such as "T", or "0" for an unlabelled axis."""
        axes = self.dataset.axes
        if self._folded_along is not None and self._columns:
            return str(self._folded_along)
        return ",".join(str(p) if axes[p] == "Q" else axes[p] for p in self._columns)

    @property
    def has_samples_as_columns(self) -> bool:
        return "S" in self.column_axes

    def column_noun(self) -> str:
        return _NOUNS.get(self.column_axes, "frame")

    def coordinates(self) -> Coordinates | None:
        found = self.dataset.coordinates.get(self._columns[0]) if len(self._columns) == 1 else None
        return found if found and len(found.values) == self.count else None

    def pixels_of_picture(self) -> int:
        return self._size(self._picture)

    def pixels_at_once(self) -> int:
        """The most that reading one picture decodes."""
        dataset = self.dataset
        if dataset.page_pixels is None:
            samples = (
                math.prod(dataset.shape) if dataset.is_read_whole else math.prod(dataset.chunks)
            )
            return max(self.pixels_of_picture(), samples // _SAMPLES_OF_A_PIXEL)
        first = [self._fixed.get(position, 0) for position in range(self.dataset.paged_axes)]
        return dataset.page_pixels(self._page_number(first))

    def blocks(self, wanted: range | None = None) -> Iterator[tuple[Page, Array]]:
        """Stored samples, as columns × depth × Y × X × samples, with a page to describe them.

        A range of columns can be `wanted` only if `is_read_piecemeal`.
        """
        dataset, fixed = self.dataset, self._fixed
        paged, within = range(dataset.paged_axes), range(dataset.paged_axes, len(dataset.axes))
        outer = [position for position in paged if position in self._columns]
        inner = [position for position in paged if position not in (*outer, *fixed)]
        index = [fixed.get(position, slice(None)) for position in within]
        kept = [*inner, *(position for position in within if position not in fixed)]
        groups = [self._columns, self._depth, self._picture[:1], self._picture[1:], self._samples]
        places = [
            [kept.index(position) for position in group if position in kept] for group in groups
        ]

        columns = self._each(outer)
        if wanted and outer:
            columns = itertools.islice(columns, wanted.start, wanted.stop)
        for column, run in itertools.product(columns, self._runs(wanted)):
            part = tuple(index if run is None else [run, *index[1:]])
            steps = (fixed | column | step for step in self._each(inner))
            pages = [dataset.page(self._page_number([at[p] for p in paged])) for at in steps]
            arrays = [np.asarray(page.samples[part]) for page in pages]
            if len({array.shape for array in arrays}) > 1:
                raise InputError("its pages differ in size, so they cannot form one picture")
            samples = np.stack(arrays) if inner else arrays[0]
            samples = samples.reshape(*(dataset.shape[p] for p in inner), *arrays[0].shape)
            shape = [math.prod(samples.shape[place] for place in group) for group in places]
            yield pages[0], samples.transpose(*itertools.chain(*places)).reshape(shape)
            release_pages(pages[0].samples)

    @property
    def is_read_piecemeal(self) -> bool:
        """Whether any range of columns can be had without the rest."""
        if self.dataset.paged_axes:
            return all(position < self.dataset.paged_axes for position in self._columns)
        return self.count == 1 or (self._columns == [0] and self.is_read_in_runs)

    @property
    def is_read_in_runs(self) -> bool:
        """Whether a few columns can be had without the rest."""
        return self._columns[:1] == [0] and not self.dataset.is_read_whole

    def _runs(self, wanted: range | None) -> Sequence[slice | None]:
        """Of an array's first axis, so that it is never in memory twice."""
        if self.dataset.paged_axes or not self.is_read_in_runs:
            return [None]
        count, *rest = self.dataset.shape
        chunk = max((1, *self.dataset.chunks[:1]))
        step = chunk * max(1, _SAMPLES_AT_ONCE // (chunk * math.prod(rest)))
        wanted = wanted or range(count)
        edges = [
            wanted.start,
            *range((wanted.start // step + 1) * step, wanted.stop, step),
            wanted.stop,
        ]
        return list(itertools.starmap(slice, itertools.pairwise(edges)))

    def _named_columns(self, axis: str, free: list[int], role: Role) -> list[int]:
        axes, columns = self.dataset.axes, []
        for name in axis.split(","):
            if name.lstrip("-").isdecimal():
                columns.append(labels.position(self.dataset, name))
            elif (
                name == "C"
                and not any(axes[p] == "C" for p in free)
                and self._size(self._samples) > 1
            ):
                columns += self._samples
            elif name in axes:
                columns.append(axes.index(name))
            elif len(unnamed := [p for p in free if axes[p] in _UNNAMED]) == 1:
                columns += unnamed
            elif role == "stack":  # Of many files, each may be one step along that axis.
                raise self._error(f"has no axis {name}")
        if set(columns) & set(self._picture):
            raise self._error(f"--axis {axis} is the picture's own")
        return sorted(set(columns))

    def _choose_channel(self, request: Request, free: list[int]) -> None:
        """Takes the axis that it settles out of `free`."""
        axes, shape = self.dataset.axes, self.dataset.shape
        channels = [position for position in free if axes[position] == "C"]
        samples = [position for position in self._samples if position not in self._columns]
        if request.channel is not None:
            if not (channels or samples) and request.frame is None:
                channels = [position for position in free if axes[position] == "Q"][-1:]
            if channels:
                self._fixed[channels[0]] = checked(request.channel, shape[channels[0]], "channel")
                free.remove(channels[0])
            elif self.has_samples_as_columns or (
                "C" in self.column_axes and self._size(samples) == 1
            ):
                raise InputError("its channels are the columns, so --channel cannot choose one")
            else:
                self.sample = request.channel
        elif request.color and channels and shape[channels[0]] == 3 and self._size(samples) == 1:
            self._samples = channels[:1]
            free.remove(channels[0])

    def _evident_columns(self, request: Request, free: list[int], role: Role) -> list[int]:
        """The only axis beside the picture's. Colours count only where there is no other."""
        are_samples_open = request.channel is None and not request.color
        is_alone = not free and role == "stack" and request.frame is None
        if request.frame is not None:
            free = [position for position in free if self.dataset.axes[position] == "C"]
        if are_samples_open and (self.dataset.has_bands or is_alone):
            free = free + [p for p in self._samples if self.dataset.shape[p] > 1]
        # Across many files, only frames are evidently one long series.
        if role != "stack" and len(free) == 1 and (letter := self.dataset.axes[free[0]]) in "CSZ":
            advice = "with --axis C, or choose one with --channel"
            if letter == "Z":
                advice = (
                    "with --axis Z, choose one with --frame, or keep volumes whole with --axis T"
                )
            raise self._error(
                f"has {self._size(free)} {_NOUNS[letter]}s; make them columns {advice}"
            )
        if len(free) > 1:
            raise self._error(
                "has several axes that could give the columns; name one with --axis, "
                "and choose along another with --channel or --frame"
            )
        return free

    def _choose_frame(self, request: Request, free: list[int], role: Role) -> None:
        """--frame counts over all the axes that are left, in the file's order."""
        axes = self.dataset.axes
        channels = [position for position in free if axes[position] == "C"]
        frames = [position for position in free if position not in channels]
        self.frame_count = self._size(frames)
        if request.frame is not None:
            frame = checked(request.frame, self._size(frames), "frame", self.dataset)
            steps = np.unravel_index(frame, [self.dataset.shape[p] for p in frames] or [1])
            self._fixed |= dict(zip(frames, map(int, steps), strict=False))
        elif role != "picture" and len(frames) == 1 and axes[frames[0]] in "ZQ":
            self._depth = frames
        elif frames:
            checked(None, self._size(frames), "frame", self.dataset)
        if channels:
            checked(None, self._size(channels), "channel", self.dataset)

    def _size(self, positions: Sequence[int]) -> int:
        return math.prod(self.dataset.shape[position] for position in positions)

    def _each(self, positions: list[int]) -> Iterator[dict[int, int]]:
        ranges = (range(self.dataset.shape[position]) for position in positions)
        return (dict(zip(positions, steps, strict=True)) for steps in itertools.product(*ranges))

    def _page_number(self, steps: Sequence[int]) -> int:
        number = 0
        for step, size in zip(steps, self.dataset.shape, strict=False):
            number = number * size + step
        return number

    def _error(self, message: str) -> InputError:
        return InputError(f"{message} (its axes are {self.dataset.layout()})")


def checked(index: int | None, count: int, noun: str, dataset: Dataset | None = None) -> int:
    """The frame or channel that was chosen, or the only one."""
    choices = f"--{noun} 0 to {count - 1}" if count > 1 else f"--{noun} 0"
    if index is None and count > 1:
        axes = f" (its axes are {dataset.layout()})" if dataset else ""
        kind = SeveralFrames if dataset else InputError
        raise kind(f"has {count} {noun}s; choose one with {choices}{axes}")
    if index is not None and index >= count:
        raise InputError(f"has no {noun} {index}; it has {count} ({choices})")
    return index or 0

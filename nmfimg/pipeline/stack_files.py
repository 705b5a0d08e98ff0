"""The files of a stack, as far as their headers and bytes tell: its columns and their labels."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from nmfimg.errors import InputError, describe
from nmfimg.imaging import bundle
from nmfimg.imaging.dataset import Coordinates
from nmfimg.imaging.picture import Picture
from nmfimg.imaging.read import ImageFile, opened
from nmfimg.imaging.view import Role, View
from nmfimg.outputs.ownership import input_sha256, sha256
from nmfimg.pipeline.scene import request_of
from nmfimg.pipeline.settings import Settings

_MOST_COLUMNS = 10_000_000


class Member(NamedTuple):
    """One file of a stack."""

    path: Path
    role: Role
    columns: range
    is_read_piecemeal: bool
    stamp: tuple[tuple[int, int], ...]
    """What tells that it has changed."""


def stamp_of(path: Path) -> tuple[tuple[int, int], ...]:
    return tuple(
        (status.st_size, status.st_mtime_ns) for status in map(os.stat, bundle.files_of(path))
    )


class StackFiles:
    def __init__(
        self,
        paths: Sequence[Path],
        settings: Settings,
        keeper: ExitStack,
        *,
        may_be_one: bool = False,
    ) -> None:
        """A single file stays open in `keeper`, since finding its pages may have taken long."""
        self._paths, self.settings, self.may_be_one = paths, settings, may_be_one
        self._request = request_of(settings)
        self._roles: dict[Path, Role] = {}
        self.unreadable: dict[Path, str] = {}
        self.names: list[str] = []
        """One for each column."""
        self.axis = self.dataset = ""
        self._only: ImageFile | None = None
        self.members: list[Member] = []
        self.pixels = 0
        """In all, with each colour counted."""
        coordinates, labels = [], _from_shared_folder(paths)
        for path, label in zip(paths, labels, strict=True):
            with self.noting_failure(path), ExitStack() as closer:
                self._roles[path] = (
                    "stack" if len(paths) == 1 else "sequel" if self.axis else "piece"
                )
                image = self._open(path, closer)
                if may_be_one and _is_one_colour_picture(image.view, settings):
                    self._roles[path] = "piece"
                    image = self._open(path, closer)
                if len(paths) == 1:
                    self._only = image
                    keeper.push(closer.pop_all())
                self.pixels += _pixels(image.view, settings)
                columns = range(len(self.names), len(self.names) + image.view.count)
                if self.pixels <= settings.max_pixels and columns.stop <= _MOST_COLUMNS:
                    role, is_piecemeal = self._roles[path], image.view.is_read_piecemeal
                    self.members.append(Member(path, role, columns, is_piecemeal, stamp_of(path)))
                    coordinates.append(image.view.coordinates())
                    self.names += _column_names(
                        image.view, label if len(paths) > 1 or image.view.count == 1 else ""
                    )
                    self.axis = self.axis or image.view.column_axes
                    self.dataset = self.dataset or image.chosen
                elif self.pixels <= settings.max_pixels:
                    raise InputError(f"brings the images to more than {_MOST_COLUMNS:,}")
            if self.pixels > settings.max_pixels:
                raise InputError(
                    f"the images have more than {settings.max_pixels:,} pixels in all; "
                    "use --resize WxH, or raise --max-pixels"
                )
        self._labels = labels
        self.coordinates = _joined(coordinates)

    @cached_property
    def sha256(self) -> str:
        """It reads every byte, so whatever the headers rule out should be refused first."""
        digests = []
        for member in self.members:
            with self.noting_failure(member.path):
                digests.append(input_sha256(member.path))
        listing = repr(list(zip(self._labels, digests, strict=False))).encode()
        return digests[0] if len(digests) == 1 else sha256(listing)

    def pictures(self) -> Iterator[tuple[Path, Picture]]:
        """Of every file that can be read, some columns at a time."""
        for path in self._paths:
            if path not in self.unreadable:
                with self.noting_failure(path), ExitStack() as closer:
                    image = self._only or self._open(path, closer)
                    for picture in image.pictures():
                        yield path, picture

    def _open(self, path: Path, closer: ExitStack) -> ImageFile:
        source = closer.enter_context(opened(path, self.settings.max_pixels))
        return ImageFile(source, self._request, self._roles[path])

    @contextmanager
    def noting_failure(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (InputError, OSError) as error:
            self.unreadable[path] = describe(error)


def _is_one_colour_picture(view: View, settings: Settings) -> bool:
    return view.has_samples_as_columns and not (view.dataset.has_bands or settings.axis)


def _pixels(view: View, settings: Settings) -> int:
    """Columns are resized as they are read, unless they come all at once."""
    stored = view.pixels_of_picture()
    each = math.prod(settings.resize or [stored])
    each = each if view.count == 1 or view.is_read_in_runs else max(each, stored)
    return view.count * view.depth * each * (3 if settings.color else 1)


def _column_names(view: View, file: str) -> list[str]:
    if view.count == 1:
        return [file]
    if not file and (known := view.coordinates()):
        values = (value if isinstance(value, str) else f"{value:.6g}" for value in known.values)
        return [f"{value} {known.unit}".strip() for value in values]
    return [f"{file} {view.column_noun()} {index}".lstrip() for index in range(view.count)]


def _joined(pieces: list[Coordinates | None]) -> Coordinates | None:
    """Numbers for all the columns. A clock that starts again in each file is made to run on."""
    values: list[float] = []
    for piece in pieces:
        if not (piece and pieces[0] and piece.title == pieces[0].title):
            return None
        own = [value for value in piece.values if not isinstance(value, str)]
        if len(own) < len(piece.values):
            return None
        restarts = piece.name == "time" and len(values) > 1 and own[0] == 0
        start = 2 * values[-1] - values[-2] if restarts else 0
        values += [start + value for value in own]
    return pieces[0]._replace(values=values) if pieces and pieces[0] else None


def _from_shared_folder(paths: Sequence[Path]) -> list[str]:
    """Each path from the folder that they all share."""
    steps = [Path(os.path.abspath(path)).parts for path in paths]
    folders = zip(*(path[:-1] for path in steps), strict=False)
    shared = sum(1 for _ in takewhile(lambda names: len(set(names)) == 1, folders))
    return ["/".join(path[shared:]) for path in steps]

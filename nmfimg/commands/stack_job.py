"""What the commands on a stack share: the folder of results, and the files that each writes."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nmfimg import defaults, memory
from nmfimg.arrays import Array
from nmfimg.core.blockwise import solver_bytes
from nmfimg.core.sweeps import Source
from nmfimg.errors import InputError, UnreadableFiles, blaming
from nmfimg.imaging import write
from nmfimg.imaging.picture import Picture
from nmfimg.imaging.planes import FactoredPlane
from nmfimg.outputs import atomic, factor_file
from nmfimg.outputs.atomic import Streamed
from nmfimg.outputs.names import FOLDER_RECORD
from nmfimg.outputs.overwrite import OutputSet
from nmfimg.outputs.record import Record
from nmfimg.parallel import product
from nmfimg.pipeline.recording import (
    NOT_IN_BLOCKS,
    LocalSource,
    Progress,
    Reader,
    Recording,
    open_recording,
)
from nmfimg.pipeline.settings import Settings, Watcher
from nmfimg.pipeline.stack import Stack, read_stack
from nmfimg.pipeline.stack_files import StackFiles
from nmfimg.report.tables import weights_csv

# Of the stack, as floats, that a run in memory holds.
_COPIES = {"plain": 1.2, "auto": 2.3, "weighted": 6.5}
_BYPRODUCTS = ("log.csv", "plot.png", "ranks.csv")


class Opened(NamedTuple):
    stack: Stack
    files: StackFiles
    outputs: OutputSet
    budget: float = 0.0
    """The bytes that a `Recording` may use."""

    def wants(self, name: str) -> bool:
        return any(path.name == name for path in self.outputs.paths)


@dataclass(frozen=True)
class StackJob:
    source: Path
    """The first argument, which stands for them all in the record."""
    paths: Sequence[Path]
    settings: Settings
    out_dir: Path
    plot: bool = False
    residual: bool = False
    force: bool = False
    memory: float | None = None
    cluster: Callable[[Reader, Progress], Source] | None = None
    """Makes a source on a cluster's workers."""
    began: float = field(default_factory=time.perf_counter)

    def open(
        self, results: Sequence[str], optional: Mapping[str, bool], watch: Watcher | None
    ) -> Opened | Record:
        """The stack, or the stored record if there is nothing to do."""
        with ExitStack() as keeper:
            files = StackFiles(
                self.paths,
                self.settings,
                keeper,
                may_be_one=bool(self.settings.parts) and not self.settings.spectral,
            )
            budget = self._budget_for_blocks(files, has_residual=optional["residual.tif"])
            outputs = OutputSet(
                record_path=self.out_dir / FOLDER_RECORD,
                asked_for=[
                    self.out_dir / name for name in (*results, *filter(optional.get, optional))
                ],
                optional=[self.out_dir / name for name in optional],
                byproducts=[self.out_dir / name for name in _BYPRODUCTS],
                inputs=self.settings.inputs(self.source, *self.paths),
                input_sha256=files.sha256,
                changed_options=self.settings.changed_options,
                force=self.force,
                needs_kkt=self.settings.kkt,
                replaces_all=True,
            )
            if not files.unreadable:  # Otherwise reading fails, and names them all.
                if record := outputs.unchanged():
                    return replace(record, input=str(self.source), output=str(self.out_dir))
                outputs.check()
            if not budget or files.unreadable:
                return Opened(read_stack(files, watch), files, outputs)
            return Opened(open_recording(files, budget), files, outputs, budget)

    def source_of(
        self, stack: Recording, spare_bytes: float, passes: int, watch: Watcher | None
    ) -> Source:
        progress = Progress(watch, len(stack.names), passes)
        if self.cluster:
            return self.cluster(stack.reader, progress)
        folders = self.out_dir.absolute(), *self.out_dir.absolute().parents
        folder = next(filter(Path.exists, folders)) if passes > 1 else None
        return LocalSource(stack.reader, spare_bytes, folder, progress)

    def _budget_for_blocks(self, files: StackFiles, *, has_residual: bool) -> float:
        """0 if the stack fits in memory. Raises if it does not, and blocks will not do either."""
        settings, count = self.settings, max(len(files.names), 1)
        shape = max(files.pixels // count, 1), count
        if has_residual:
            with blaming("--residual"):
                atomic.require_room(self.out_dir, 4 * files.pixels)
        is_plain = settings.loss == "squared" and not settings.weights
        copies = _COPIES[
            "weighted" if not is_plain else "auto" if settings.rank == "auto" else "plain"
        ]
        rank = 0 if settings.parts or settings.rank == "auto" else settings.rank_for(min(shape))
        wanted = 4 * copies * files.pixels + solver_bytes(shape, min(rank, *shape), 4)
        budget = memory.budget(self.memory, math.inf if self.cluster else wanted)
        if wanted <= budget and not self.cluster:
            return 0.0
        if files.unreadable:
            raise UnreadableFiles(files.unreadable)
        unfit = {
            "unmixing": settings.spectral,
            f"--loss {settings.loss}": settings.loss != "squared" and not settings.parts,
            "--solver adm-classic": settings.solver != defaults.SOLVER,
            "--kkt": settings.kkt,
        }
        cause = f"and it needs {memory.as_text(wanted)} of memory, not {memory.as_text(budget)}"
        for name in filter(unfit.get, unfit):
            raise InputError(
                f"{name} {NOT_IN_BLOCKS}, {'as on a cluster' if self.cluster else cause}"
            )
        return budget

    def write(
        self, opened: Opened, record: Record, contents: Mapping[str, bytes | Streamed]
    ) -> Record:
        record = replace(
            record,
            output=str(self.out_dir),
            images=len(opened.stack.names),
            axis=opened.files.axis or None,
            seconds=time.perf_counter() - self.began,
        )
        return opened.outputs.write(
            record, {self.out_dir / name: data for name, data in contents.items()}
        )


def factor_files(
    opened: Opened, plane: FactoredPlane, spectra: str | None = None
) -> dict[str, bytes | Streamed]:
    """`plane` has a row for every pixel."""
    stack = opened.stack
    factors = factor_file.Factors(
        [plane], stack.dtype, stack.metadata, stack.holes, stack.layout, stack.names, spectra
    )
    contents: dict[str, bytes | Streamed] = {
        "factors.npz": factor_file.encode(factors),
        "weights.csv": weights_csv(stack.names, opened.files.coordinates, plane.H.T.tolist()),
    }
    if opened.wants("residual.tif"):
        contents["residual.tif"] = _residual(stack, plane)
    return contents


def _residual(stack: Stack, plane: FactoredPlane) -> Streamed:
    W, count = plane.W if stack.seen.all() else plane.W[stack.seen], len(stack.names)

    def images() -> Iterator[Array]:
        first = 0
        for rows in stack.columns(range(count)):
            model = product(W, plane.H[:, first : (first := first + len(rows))].astype(W.dtype))
            yield stack.as_images(rows.T - model)

    metadata = stack.metadata.of_measurements(has_nan=bool(stack.missing_pixels))
    return Streamed(
        lambda file: write.write_stack(file, images(), count, metadata), 4 * len(plane.W) * count
    )


def float_stack(stack: Stack, images: Array) -> bytes:
    metadata = stack.metadata.of_measurements(has_nan=bool(np.isnan(images.min())))
    return write.encode_stack(Picture(images, metadata))

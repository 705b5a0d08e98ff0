"""What the commands on a stack share: the folder of results, and the files that each writes."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nmfimg.arrays import Array
from nmfimg.imaging import write
from nmfimg.imaging.picture import Picture
from nmfimg.imaging.planes import FactoredPlane
from nmfimg.outputs import factor_file
from nmfimg.outputs.names import FOLDER_RECORD
from nmfimg.outputs.overwrite import OutputSet
from nmfimg.outputs.record import Record
from nmfimg.pipeline.settings import Settings, Watcher
from nmfimg.pipeline.stack import Stack, read_stack
from nmfimg.pipeline.stack_files import StackFiles
from nmfimg.report.tables import weights_csv

_BYPRODUCTS = ("log.csv", "plot.png", "ranks.csv")


class Opened(NamedTuple):
    stack: Stack
    files: StackFiles
    outputs: OutputSet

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
            )
            if not files.unreadable:  # Otherwise reading fails, and names them all.
                if record := outputs.unchanged():
                    return replace(record, input=str(self.source), output=str(self.out_dir))
                outputs.check()
            return Opened(read_stack(files, watch), files, outputs)

    def write(self, opened: Opened, record: Record, contents: Mapping[str, bytes]) -> Record:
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
) -> dict[str, bytes]:
    """`plane` has a row for every pixel."""
    stack = opened.stack
    factors = factor_file.Factors(
        [plane], stack.dtype, stack.metadata, stack.holes, stack.layout, stack.names, spectra
    )
    contents = {
        "factors.npz": factor_file.encode(factors),
        "weights.csv": weights_csv(stack.names, opened.files.coordinates, plane.H.T.tolist()),
    }
    if opened.wants("residual.tif"):
        residual = (plane.H.T @ plane.W[stack.seen].T).T
        np.subtract(stack.pixels, residual, out=residual)
        contents["residual.tif"] = float_stack(stack, stack.as_images(residual))
    return contents


def float_stack(stack: Stack, images: Array) -> bytes:
    metadata = stack.metadata.of_measurements(has_nan=bool(np.isnan(images.min())))
    return write.encode_stack(Picture(images, metadata))

"""`parts`: factor a stack with each image as one column, and write the parts and their weights."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nmfimg.arrays import Array
from nmfimg.imaging import write
from nmfimg.imaging.dataset import Coordinates
from nmfimg.imaging.picture import Metadata, Picture
from nmfimg.imaging.planes import FactoredPlane
from nmfimg.outputs import factor_file
from nmfimg.outputs.factor_file import Factors
from nmfimg.outputs.names import FOLDER_RECORD
from nmfimg.outputs.overwrite import OutputSet
from nmfimg.outputs.record import Record
from nmfimg.parallel import own_threads
from nmfimg.pipeline.fit import fit
from nmfimg.pipeline.prepare import prepare
from nmfimg.pipeline.settings import Settings, Watcher
from nmfimg.pipeline.stack import Stack, read_stack
from nmfimg.pipeline.stack_files import StackFiles
from nmfimg.report.log import log_csv
from nmfimg.report.montage import montage
from nmfimg.report.tables import weights_csv

_RESULTS = ("parts.png", "parts.tif", "factors.npz", "weights.csv")
_SAMPLES_SHOWN = 6


@dataclass(frozen=True)
class PartsJob:
    source: Path
    """The first argument, which stands for them all in the record."""
    paths: Sequence[Path]
    settings: Settings
    out_dir: Path
    plot: bool = False
    force: bool = False


@own_threads()
def run(job: PartsJob, watch: Watcher | None = None) -> Record:
    began, settings = time.perf_counter(), job.settings
    with ExitStack() as keeper:
        files = StackFiles(job.paths, settings, keeper)
        outputs = _outputs(job, files.sha256)
        if not files.unreadable:  # Otherwise reading fails, and names them all.
            if record := outputs.unchanged():
                return replace(record, input=str(job.source), output=str(job.out_dir))
            outputs.check()
        stack = read_stack(files, watch)

    log, plot = outputs.byproducts
    matrices = prepare(stack, settings)
    fitted = fit(matrices, matrices.rank(settings), settings, watch)
    kkt_residual = fitted.kkt_residual()
    W, H, offset = fitted.planes[0]
    W, H, _ = plane = FactoredPlane(*stack.whole_parts(W, H), offset)

    contents = {log: log_csv(fitted.log)}
    if not fitted.failure:
        contents = (
            dict(zip(outputs.paths, _results(stack, plane, files.coordinates), strict=False))
            | contents
        )
        if plot in outputs.paths:
            from nmfimg.report.parts_figure import parts_figure

            courses = H if files.axis else None
            contents[plot] = parts_figure(
                _samples(stack, W, H), courses, files.coordinates, fitted.log
            )
    record = replace(
        replace(fitted, planes=[plane]).record(job.source),
        output=str(job.out_dir),
        images=len(stack.names),
        axis=files.axis or None,
        kkt_residual=kkt_residual,
        zero_share=1 - np.count_nonzero(W) / W.size,
        seconds=time.perf_counter() - began,
    )
    return outputs.write(record, contents)


def _outputs(job: PartsJob, input_sha256: str) -> OutputSet:
    log, plot = job.out_dir / "log.csv", job.out_dir / "plot.png"
    return OutputSet(
        record_path=job.out_dir / FOLDER_RECORD,
        asked_for=[*(job.out_dir / name for name in _RESULTS), log, *[plot] * job.plot],
        optional=[plot],
        byproducts=[log, plot],
        inputs=job.settings.inputs(job.source, *job.paths),
        input_sha256=input_sha256,
        changed_options=job.settings.changed_options,
        force=job.force,
        needs_kkt=job.settings.kkt,
    )


def _results(stack: Stack, plane: FactoredPlane, coordinates: Coordinates | None) -> list[bytes]:
    """The contents of `_RESULTS`, in order."""
    parts = np.array(plane.W.T, np.float32, order="C").reshape(-1, *stack.layout)
    lengths = np.linalg.norm(plane.H.astype(np.float64), axis=1)
    metadata = Metadata(stack.metadata.resolution, georeference=stack.metadata.georeference)
    if stack.holes is not None and (always := stack.holes.all(axis=0)).any():
        parts[:, always], metadata = np.nan, replace(metadata, nodata=math.nan)
    factors = Factors([plane], stack.dtype, stack.metadata, stack.holes, stack.layout, stack.names)
    return [
        montage(np.nan_to_num(_flattened(parts)), lengths / (lengths.sum() or 1.0)),
        write.encode_stack(Picture(parts, metadata)),
        factor_file.encode(factors),
        weights_csv(stack.names, coordinates, plane.H.T.tolist()),
    ]


def _samples(stack: Stack, W: Array, H: Array) -> list[tuple[str, Array, Array]]:
    """A few images, evenly spread, each with its reconstruction."""
    samples = []
    for index in np.unique(np.linspace(0, len(stack.names) - 1, _SAMPLES_SHOWN).astype(int)):
        pair = np.stack([np.full(len(W), np.nan), W @ H[:, index]])
        pair[0, stack.seen] = stack.pixels[:, index]
        original, copy = _flattened(pair.reshape(2, *stack.layout))
        samples.append((stack.names[index], original, copy))
    return samples


def _flattened(images: Array) -> Array:
    """To be shown: a volume as its brightest values along the depth; gray with no last axis."""
    flat: Array = np.fmax.reduce(images, axis=1)
    return flat if flat.shape[3] == 3 else flat[..., 0]

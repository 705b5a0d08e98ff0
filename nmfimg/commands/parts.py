"""`parts`: factor a stack with each image as one column, and write the parts and their weights."""

from dataclasses import replace

import numpy as np

from nmfimg.arrays import Array
from nmfimg.commands.stack_job import Opened, StackJob, factor_files, float_stack
from nmfimg.core import in_blocks
from nmfimg.imaging.planes import FactoredPlane
from nmfimg.outputs.atomic import Streamed
from nmfimg.outputs.record import Record
from nmfimg.parallel import own_threads
from nmfimg.pipeline.fit import Fit, fit
from nmfimg.pipeline.prepare import Matrices, checked_rank, prepare
from nmfimg.pipeline.prepare_blocks import prepare_blocks
from nmfimg.pipeline.recording import Recording
from nmfimg.pipeline.settings import Watcher
from nmfimg.pipeline.stack import Stack
from nmfimg.report.log import log_csv, ranks_csv
from nmfimg.report.montage import montage

RESULTS = ("parts.png", "parts.tif", "factors.npz", "weights.csv", "log.csv")
_SAMPLES_SHOWN = 6
_USUAL_PASSES = 5


@own_threads()
def run(job: StackJob, watch: Watcher | None = None) -> Record:
    settings = job.settings
    results = [*RESULTS, *["ranks.csv"] * (settings.rank == "auto")]
    opened = job.open(results, {"plot.png": job.plot, "residual.tif": job.residual}, watch)
    if isinstance(opened, Record):
        return opened

    matrices = _prepared(job, opened, watch)
    fitted = fit(matrices, matrices.rank(settings), settings, watch)
    kkt_residual = fitted.kkt_residual()
    W, H, offset = fitted.planes[0]
    W, H, _ = plane = FactoredPlane(*opened.stack.whole_parts(W, H), offset)
    record = replace(
        replace(fitted, planes=[plane]).record(job.source),
        kkt_residual=kkt_residual,
        zero_share=1 - np.count_nonzero(W) / W.size,
    )
    contents = {} if fitted.failure else _results(opened, plane, fitted)
    return job.write(opened, record, contents | {"log.csv": log_csv(fitted.log)})


def _prepared(job: StackJob, opened: Opened, watch: Watcher | None) -> Matrices:
    stack, settings = opened.stack, job.settings
    if not isinstance(stack, Recording):
        return prepare(stack, settings)
    rank = 0 if settings.rank == "auto" else checked_rank(stack, settings)
    spare = in_blocks.spare_bytes(stack.size, rank, stack.pixels.itemsize, opened.budget)
    source = job.source_of(stack, spare, _USUAL_PASSES, watch)
    return prepare_blocks(stack, source, rank, settings, opened.budget)


def _results(opened: Opened, plane: FactoredPlane, fitted: Fit) -> dict[str, bytes | Streamed]:
    contents = {**part_pictures(opened.stack, plane), **factor_files(opened, plane)}
    scores, files = fitted.results[0].rank_scores, opened.files
    if opened.wants("ranks.csv"):
        contents["ranks.csv"] = ranks_csv(scores)
    if opened.wants("plot.png"):
        from nmfimg.report.parts_figure import parts_figure

        samples, courses = _samples(opened.stack, plane.W, plane.H), plane.H if files.axis else None
        contents["plot.png"] = parts_figure(samples, courses, files.coordinates, fitted.log, scores)
    return contents


def part_pictures(stack: Stack, plane: FactoredPlane) -> dict[str, bytes]:
    parts = np.array(plane.W.T, np.float32, order="C").reshape(-1, *stack.layout)
    lengths = np.linalg.norm(plane.H.astype(np.float64), axis=1)
    if stack.holes is not None:
        parts[:, stack.holes.all(axis=0)] = np.nan
    return {
        "parts.png": montage(np.nan_to_num(_flattened(parts)), lengths / (lengths.sum() or 1.0)),
        "parts.tif": float_stack(stack, parts),
    }


def _samples(stack: Stack, W: Array, H: Array) -> list[tuple[str, Array, Array]]:
    """A few images, evenly spread, each with its reconstruction."""
    samples = []
    for index in np.unique(np.linspace(0, len(stack.names) - 1, _SAMPLES_SHOWN).astype(int)):
        pair = np.stack([np.full(len(W), np.nan), W @ H[:, index]])
        pair[0, stack.seen] = next(stack.columns(range(index, index + 1)))[0]
        original, copy = _flattened(pair.reshape(2, *stack.layout))
        samples.append((stack.names[index], original, copy))
    return samples


def _flattened(images: Array) -> Array:
    """To be shown: a volume as its brightest values along the depth; gray with no last axis."""
    flat: Array = np.fmax.reduce(images, axis=1)
    return flat if flat.shape[3] == 3 else flat[..., 0]

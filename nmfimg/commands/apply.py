"""`apply`: the weights of new images on saved parts, or of a new cube on known spectra."""

import math
import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from nmfimg.arrays import Array
from nmfimg.commands import unmix
from nmfimg.commands.stack_job import StackJob, factor_files
from nmfimg.core.api import project
from nmfimg.core.diagnostics import relative_error
from nmfimg.core.unmixing import weights_on
from nmfimg.errors import InputError, blaming
from nmfimg.imaging.metrics import default_peak
from nmfimg.imaging.planes import FactoredPlane
from nmfimg.outputs import factor_file
from nmfimg.outputs.factor_file import Factors
from nmfimg.outputs.record import Record
from nmfimg.parallel import own_threads
from nmfimg.pipeline.density import to_density
from nmfimg.pipeline.prepare import Matrices, notes, prepare
from nmfimg.pipeline.recording import Recording
from nmfimg.pipeline.scene import INFINITE
from nmfimg.pipeline.settings import Watcher
from nmfimg.pipeline.spectra_table import Spectra, read_spectra
from nmfimg.pipeline.stack import Stack

_COPIES_OF_PARTS = 5
_COPIES_OF_BLOCK = 2


@own_threads()
def run(job: StackJob, watch: Watcher | None = None) -> Record:
    assert job.settings.parts
    with blaming(job.settings.parts):
        saved = _read(job.settings.parts, job.settings.max_pixels)
    if isinstance(saved, Spectra) or saved.spectra:
        return _on_spectra(job, saved, watch)
    if job.settings.density:
        raise InputError("--density needs spectra, but PARTS holds the parts of images")
    return _on_parts(job, saved, watch)


def _read(path: Path, max_pixels: int) -> Factors | Spectra:
    if not zipfile.is_zipfile(path) and path.suffix.lower() != ".npz":
        return read_spectra(path)
    saved = factor_file.read(path, max_pixels)
    if saved.layout is None:
        raise InputError("holds the factors of one picture; apply needs those of parts or unmix")
    return saved


def _on_parts(job: StackJob, saved: Factors, watch: Watcher | None) -> Record:
    assert saved.layout
    job = replace(job, settings=replace(job.settings, color=saved.layout[3] == 3))
    opened = job.open(("factors.npz", "weights.csv"), {"residual.tif": job.residual}, watch)
    if isinstance(opened, Record):
        return opened

    stack, (W, _, offset) = opened.stack, saved.planes[0]
    stack.conversions += _differences(stack, saved)
    if isinstance(stack, Recording):
        H, record = _in_blocks(job, stack, opened.budget, W[stack.seen], offset, watch)
        return job.write(opened, record, factor_files(opened, FactoredPlane(W, H, offset)))
    matrices = prepare(stack, job.settings, offset)
    if saved.holes is not None:  # Where no image had data, the parts are only interpolated.
        stack.pixels[saved.holes.all(axis=0).repeat(stack.layout[3])[stack.seen]] = np.nan
        if np.isnan(stack.pixels).all():
            raise InputError("it has data only where the parts have none")
    H = project(stack.pixels, W[stack.seen], weights=stack.weights, loss=job.settings.loss)

    record = _record(job, matrices, W[stack.seen], H)
    return job.write(opened, record, factor_files(opened, FactoredPlane(W, H, offset)))


def _in_blocks(
    job: StackJob, stack: Recording, budget: float, W: Array, offset: float, watch: Watcher | None
) -> tuple[Array, Record]:
    """One pass, since each image is a problem of its own."""
    settings, stack.offset = job.settings, offset
    spare = (budget - _COPIES_OF_PARTS * 8 * W.size) / (
        _COPIES_OF_BLOCK if settings.loss == "squared" else 8 * _COPIES_OF_BLOCK
    )
    task = partial(_project_block, W, offset, stack.weights, settings.loss)
    rows, _ = job.source_of(stack, spare, 1, watch).sweep(task, (0,))
    lowest, highest = np.nanmin(rows[:, 0]), np.nanmax(rows[:, 1])
    misfit, whole, count = rows[:, 2:5].sum(axis=0)
    peak, rms = (
        settings.data_range or default_peak(stack.dtype, lowest, highest),
        math.sqrt(whole / count),
    )
    matrices = Matrices(stack, [], [rms], rms, peak, notes(stack, lowest, offset), offset)
    H = rows[:, 5:].T
    return H, _described(job, matrices, math.sqrt(misfit / (whole or 1.0)), len(H))


def _project_block(
    W: Array, offset: float, weights: Array | None, loss: str, _: slice, block: Array, __: Array
) -> Array:
    """For each image: its range; its squared error, energy and weight; and its row of Hᵀ."""
    lowest, highest = np.fmin.reduce(block, axis=1), np.fmax.reduce(block, axis=1)
    if np.isinf([lowest, highest]).any():
        raise InputError(INFINITE)
    if loss == "poisson" and (offset or (lowest < 0).any()):
        raise InputError("--loss poisson needs counts, with no offset and none below zero")
    block -= offset
    is_blank = np.isnan(lowest).all()
    H = np.zeros((W.shape[1], len(block))) if is_blank else project(block.T, W, None, weights, loss)
    trust = np.ones(len(W)) if weights is None else weights[:, 0] / weights.max()
    misfits, sums = block - H.T.astype(W.dtype) @ W.T, []
    for values in np.square(misfits, out=misfits), np.square(block), ~np.isnan(block):
        sums.append(
            np.nan_to_num(values.astype(block.dtype, copy=False), copy=False)
            @ trust.astype(block.dtype)
        )
    return np.column_stack([lowest, highest, *sums, H.T])


def _on_spectra(job: StackJob, saved: Factors | Spectra, watch: Watcher | None) -> Record:
    if isinstance(saved, Factors):
        if job.settings.density and saved.spectra != "density":
            raise InputError("--density needs spectra that were found with it")
        H, job = (
            saved.planes[0].H,
            replace(job, settings=replace(job.settings, density=saved.spectra == "density")),
        )
        saved = Spectra([], np.arange(H.shape[1]), H)
    elif all(name.startswith("density_") for name in saved.names):
        job = replace(job, settings=replace(job.settings, density=True))
    job = replace(job, settings=replace(job.settings, spectral=True))
    results = "factors.npz", "weights.csv", "abundances.tif"
    opened = job.open(results, {"residual.tif": job.residual}, watch)
    if isinstance(opened, Record):
        return opened

    stack = opened.stack
    H = saved.in_order_of(len(stack.names), opened.files.coordinates)
    if job.settings.density:
        to_density(stack)
    matrices = prepare(stack, job.settings, offset=0.0)
    weights = (
        stack.weights
        if stack.weights is None
        else np.broadcast_to(stack.weights, stack.pixels.shape)
    )
    W = weights_on(stack.pixels, H, weights, job.settings.loss)
    contents = unmix.map_files(opened, *unmix.mapped(stack, W, H), job)
    return job.write(opened, _record(job, matrices, W, H), contents)


def _record(job: StackJob, matrices: Matrices, W: Array, H: Array) -> Record:
    error = relative_error(matrices.scene.pixels, W, H, matrices.scene.weights)
    return _described(job, matrices, error, len(H))


def _described(job: StackJob, matrices: Matrices, error: float, rank: int) -> Record:
    record = matrices.record(job.source, job.settings, *matrices.score([error]))
    return replace(record, rank=rank, init=None, solver=None, seed=None)


def _differences(stack: Stack, saved: Factors) -> list[str]:
    """Notes on those that only change the weights' units. Others are errors."""
    assert saved.layout
    if stack.layout != saved.layout:
        sizes = (
            f"{w}×{h}" + f"×{depth}" * (depth > 1)
            for depth, h, w, _ in (stack.layout, saved.layout)
        )
        advice = f"; use --resize {saved.layout[2]}x{saved.layout[1]} if they show the same field"
        raise InputError(
            "its images are {}, but the parts are {}".format(*sizes)
            + advice * (stack.layout[0] == saved.layout[0])
        )
    notes, offset = [], saved.planes[0].offset
    if stack.dtype != saved.dtype:
        difference = f"its samples are {stack.dtype}, but the parts were made from {saved.dtype}"
        if offset:
            raise InputError(
                f"{difference}, with an offset of {offset:g} in those units; convert it"
            )
        notes.append(f"{difference}, so the weights may be in other units than theirs")
    new, old = (
        metadata.resolution and metadata.resolution.dpi()
        for metadata in (stack.metadata, saved.metadata)
    )
    if new and old and not np.allclose(new, old, rtol=0.01):
        notes.append(f"its pixels are {old[0] / new[0]:.3g} times as wide as the parts'")
    return notes

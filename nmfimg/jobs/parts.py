"""`parts`: factor a stack with each image as one column, and write the parts and their weights."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nmfimg.arrays import Array, row_blocks
from nmfimg.core.api import factorize
from nmfimg.core.diagnostics import kkt_residual
from nmfimg.core.result import HistoryRow, Result
from nmfimg.errors import InputError
from nmfimg.imaging import metrics, planes, write
from nmfimg.imaging.inpaint import interpolate
from nmfimg.imaging.picture import Style
from nmfimg.jobs import factor_file, threads
from nmfimg.jobs.discover import FOLDER_RECORD
from nmfimg.jobs.fit import Watcher
from nmfimg.jobs.plan import mask_hash
from nmfimg.jobs.settings import Settings
from nmfimg.jobs.stack import Stack, find_sources, read_stack
from nmfimg.jobs.store import Claim, Record
from nmfimg.report.log import log_csv, log_rows
from nmfimg.report.montage import montage
from nmfimg.report.tables import csv_bytes, spreadsheet_text

_OUTPUTS = ("parts.png", "parts.tif", "factors.npz", "weights.csv", "log.csv")
_PLOT = "plot.png"


@dataclass(frozen=True)
class PartsJob:
    arguments: Sequence[Path]
    settings: Settings
    out_dir: Path
    size: tuple[int, int] | None = None
    plot: bool = False
    force: bool = False


def run(job: PartsJob, passed_over: Counter[str], watch: Watcher | None = None) -> Record:
    began = time.perf_counter()
    settings = job.settings
    sources = find_sources(job.arguments, settings, job.size, passed_over)
    mask_sha256, resize = mask_hash(settings), job.size and f"{job.size[0]}x{job.size[1]}"
    claim = Claim(
        record_path=job.out_dir / FOLDER_RECORD,
        outputs=[job.out_dir / name for name in _OUTPUTS + (_PLOT,) * job.plot],
        inputs=[job.arguments[0], *sources.paths, *filter(None, [settings.mask])],
        input_sha256=sources.sha256,
        settings=lambda record: (
            settings.recorded(record.get("largest_rank", 1), mask_sha256) | {"resize": resize}
        ),
        force=job.force,
        is_named=True,
    )
    place = {"input": str(job.arguments[0]), "output": str(job.out_dir)}
    if not sources.faults:
        if record := claim.finished_record():
            return record | place | {"status": "unchanged"}
        if not job.plot and claim.owns(job.out_dir / _PLOT):
            return run(replace(job, plot=True), Counter(), watch)  # Keep the figure in step.
        claim.check()

    stack = read_stack(sources, settings, job.size, watch)
    seen, offset, peak = _drop_unseen_and_shift(stack, settings)
    M = stack.values.T
    rank = settings.checked_rank(
        min(M.shape), "the number of images" if M.shape[1] <= len(M) else "the number of pixels"
    )

    def report(row: HistoryRow) -> None:
        if watch:
            watch(f"rank {rank}, iteration {row.iteration}, error {row.relative_error:.2%}")

    with threads.at_most(threads.worth_using(M.size, rank)):
        result = factorize(M, rank, callback=report, **settings.solver_options())
    data_rms = metrics.rms(stack.values)

    def score(errors: list[float]) -> tuple[float, float]:
        return errors[0], metrics.psnr_of_rms(errors[0] * data_rms, peak)

    W, H = _whole_parts(result, seen, stack.shape)
    log = log_rows([result.history], score)
    parts = np.ascontiguousarray(W.T).reshape(rank, *stack.shape)
    lengths = np.linalg.norm(H.astype(np.float64), axis=1)
    factors = factor_file.Factors(
        [planes.FactoredPlane(W, H, offset)], stack.dtype, stack.style, stack.shape, stack.names
    )
    contents = {
        "parts.png": montage(parts, lengths / (lengths.sum() or 1.0)),
        "parts.tif": write.encode_tiff(
            parts.astype(np.float32, copy=False), Style(stack.style.resolution), is_stack=True
        ),
        "factors.npz": factor_file.encode(factors),
        "weights.csv": _weights_csv(stack, H),
        "log.csv": log_csv(log),
    }
    if job.plot:
        from nmfimg.report.figures import parts_figure

        samples = _samples(stack, seen, W, H)
        contents[_PLOT] = parts_figure(samples, H if stack.is_one_file else None, log)

    psnr = score([result.relative_error])[1]
    record = {
        "status": "ok",
        **place,
        "error": None,
        "width": stack.shape[1],
        "height": stack.shape[0],
    } | {
        "images": len(stack.names),
        "rank": rank,
        "largest_rank": min(M.shape),
        "init": settings.init,
        "solver": settings.solver,
        "seed": settings.seed,
        "iterations": result.iterations,
        "stop_reason": str(result.stop_reason),
        "relative_error": result.relative_error,
        "psnr": psnr if math.isfinite(psnr) else None,
        "kkt_residual": None if settings.sparsity else kkt_residual(M, result.W, result.H),
        "zero_share": 1 - np.count_nonzero(W) / W.size,
        "storage_ratio": (W.size + H.size) / (len(W) * H.shape[1]),
        "offset": offset,
        "seconds": time.perf_counter() - began,
        "init_seconds": result.init_seconds,
        "solve_seconds": result.solve_seconds,
        "conversions": stack.conversions,
    }
    return claim.commit(record, {job.out_dir / name: data for name, data in contents.items()})


def _drop_unseen_and_shift(stack: Stack, settings: Settings) -> tuple[Array, float, float]:
    """Keep the pixels that some image knows, and make them nonnegative, both in place.

    Returns which pixels those are, the offset, and the peak for PSNR.
    """
    values = stack.values
    seen = np.zeros(values.shape[1], bool)
    missing = 0
    for rows in row_blocks(values.shape):
        holes = np.isnan(values[rows])
        seen |= ~holes.all(axis=0)
        missing += int(np.count_nonzero(holes))
    if not seen.any():
        raise InputError("no pixel is known: all are NaN or masked")
    if missing:
        stack.conversions.append(f"{missing:,} missing pixels filled")
    if not seen.all():
        count = int(np.count_nonzero(seen))
        packed = values.reshape(-1)[: len(values) * count].reshape(-1, count)
        for index, image in enumerate(values):
            packed[index] = image[seen]
        stack.values = values = packed
    lowest, highest = (
        float(np.fmin.reduce(values, axis=None)),
        float(np.fmax.reduce(values, axis=None)),
    )
    if lowest < 0:
        planes.shift(values, lowest)
        stack.conversions.append(f"offset {lowest:g} subtracted, and added back")
    return (
        seen,
        min(lowest, 0.0),
        settings.data_range or metrics.default_peak(stack.dtype, lowest, highest),
    )


def _whole_parts(result: Result, seen: Array, shape: tuple[int, int]) -> tuple[Array, Array]:
    """No image can complete a pixel that all of them lack, so each part's neighbours do."""
    if seen.all():
        return result.W, result.H
    parts = np.zeros((len(result.H), len(seen)), result.W.dtype)
    parts[:, seen] = result.W.T
    for part in parts:
        interpolate(part.reshape(shape), seen.reshape(shape))
    lengths = np.maximum(np.linalg.norm(parts, axis=1, keepdims=True), 1)
    H = result.H * lengths
    order = np.argsort(-np.linalg.norm(H.astype(np.float64), axis=1), kind="stable")
    return np.ascontiguousarray((parts / lengths)[order].T), H[order]


def _weights_csv(stack: Stack, H: Array) -> bytes:
    header = ["image", *(f"part_{number}" for number in range(1, len(H) + 1))]
    rows = (
        [spreadsheet_text(name), *(f"{weight:.7g}" for weight in weights.tolist())]
        for name, weights in zip(stack.names, H.T, strict=True)
    )
    return csv_bytes(header, rows, for_spreadsheet=True)


def _samples(stack: Stack, seen: Array, W: Array, H: Array) -> list[tuple[str, Array, Array]]:
    """A few images, evenly spread, each with its reconstruction."""
    samples = []
    for index in np.unique(np.linspace(0, len(stack.names) - 1, 6).astype(int)):
        original = np.full(len(seen), np.nan)
        original[seen] = stack.values[index]
        samples.append(
            (
                stack.names[index],
                original.reshape(stack.shape),
                (W @ H[:, index]).reshape(stack.shape),
            )
        )
    return samples

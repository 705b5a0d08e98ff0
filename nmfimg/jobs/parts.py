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
from nmfimg.core.result import Result
from nmfimg.errors import InputError
from nmfimg.imaging import metrics, planes, write
from nmfimg.imaging.inpaint import interpolate
from nmfimg.imaging.picture import Style
from nmfimg.jobs import factor_file, threads
from nmfimg.jobs.discover import FOLDER_RECORD
from nmfimg.jobs.fit import Fit, Watcher, combined, narrator
from nmfimg.jobs.plan import mask_hash
from nmfimg.jobs.settings import Settings
from nmfimg.jobs.stack import Sources, Stack, find_sources, read_stack
from nmfimg.jobs.store import Claim, Record
from nmfimg.report.log import log_csv
from nmfimg.report.montage import montage
from nmfimg.report.tables import csv_bytes, spreadsheet_text

_OUTPUTS = ("parts.png", "parts.tif", "factors.npz", "weights.csv", "log.csv")
_PLOT = "plot.png"
_FEWEST_LEVELS = 1 << 16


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
    claim = _claim(job, sources)
    place = {"input": str(job.arguments[0]), "output": str(job.out_dir)}
    if not sources.faults:
        if record := claim.finished_record():
            return record | place | {"status": "unchanged"}
        if claim.owns(job.out_dir / _PLOT):  # An earlier figure must be kept in step.
            job = replace(job, plot=True)
            claim = _claim(job, sources)
        claim.check()

    stack = read_stack(sources, settings, job.size, watch)
    seen = _drop_unseen_pixels(stack)
    fitted, kkt = _fit(stack, seen, settings, watch)
    contents = (
        {"log.csv": log_csv(fitted.log)} if fitted.failure else _contents(job, stack, seen, fitted)
    )
    W = fitted.planes[0].W
    record = {
        **place,
        **fitted.record(),
        "width": stack.shape[1],
        "height": stack.shape[0],
        "images": len(stack.names),
        "largest_rank": min(stack.values.shape),
        "init": settings.init,
        "solver": settings.solver,
        "seed": settings.seed,
        "kkt_residual": kkt,
        "zero_share": 1 - np.count_nonzero(W) / W.size,
        "seconds": time.perf_counter() - began,
        "conversions": stack.conversions,
    }
    return claim.commit(record, {job.out_dir / name: data for name, data in contents.items()})


def _claim(job: PartsJob, sources: Sources) -> Claim:
    mask_sha256 = mask_hash(job.settings)

    def settings(record: Record) -> Record:
        resize = job.size and f"{job.size[0]}x{job.size[1]}"
        return job.settings.recorded(record.get("largest_rank", 1), mask_sha256) | {
            "resize": resize
        }

    return Claim(
        record_path=job.out_dir / FOLDER_RECORD,
        outputs=[job.out_dir / name for name in _OUTPUTS + (_PLOT,) * job.plot],
        inputs=job.settings.inputs(job.arguments[0], *sources.paths),
        input_sha256=sources.sha256,
        settings=settings,
        force=job.force,
        is_named=True,
    )


def _fit(
    stack: Stack, seen: Array, settings: Settings, watch: Watcher | None
) -> tuple[Fit, float | None]:
    """The fit, and its KKT residual unless a penalty makes that meaningless."""
    M = stack.values.T
    rank = settings.checked_rank(
        min(M.shape), "the number of images" if M.shape[1] <= len(M) else "the number of pixels"
    )
    lowest, highest = (float(extreme.reduce(M, axis=None)) for extreme in (np.fmin, np.fmax))
    spacing = math.ulp(highest)
    if stack.dtype.kind != "f" and spacing > 1 and highest - lowest < _FEWEST_LEVELS * spacing:
        raise InputError(
            "its 64-bit values differ only in digits that a float cannot hold; "
            "subtract their minimum first"
        )
    if offset := planes.offset_for(lowest, highest, M.dtype, whole=True):
        M -= offset
        stack.conversions.append(planes.offset_note(offset))
    peak = settings.data_range or metrics.default_peak(stack.dtype, lowest, highest)

    with threads.at_most(threads.worth_using(M.size, rank)):
        result = factorize(
            M, rank, callback=narrator(watch, f"rank {rank}"), **settings.solver_options()
        )
        kkt = None if settings.sparsity else kkt_residual(M, result.W, result.H)
        rms = metrics.rms(stack.values)
    plane = planes.FactoredPlane(*_whole_parts(result, seen, stack.shape), offset)

    def score(errors: list[float]) -> tuple[float, float]:
        return errors[0], metrics.psnr_of_rms(errors[0] * rms, peak)

    return combined([result], [plane], score, settings), kkt


def _contents(job: PartsJob, stack: Stack, seen: Array, fitted: Fit) -> dict[str, bytes]:
    W, H, _ = fitted.planes[0]
    parts = np.ascontiguousarray(W.T, np.float32).reshape(-1, *stack.shape)
    lengths = np.linalg.norm(H.astype(np.float64), axis=1)
    factors = factor_file.Factors(fitted.planes, stack.dtype, stack.style, stack.shape, stack.names)
    contents = {
        "parts.png": montage(parts, lengths / (lengths.sum() or 1.0)),
        "parts.tif": write.encode_tiff(parts, Style(stack.style.resolution), is_stack=True),
        "factors.npz": factor_file.encode(factors),
        "weights.csv": _weights_csv(stack, H),
        "log.csv": log_csv(fitted.log),
    }
    if job.plot:
        from nmfimg.report.figures import parts_figure

        weights = H if stack.is_one_file else None
        contents[_PLOT] = parts_figure(_samples(stack, seen, W, H), weights, fitted.log)
    return contents


def _drop_unseen_pixels(stack: Stack) -> Array:
    """Keep, in place, the pixels that some image knows; and say which those are."""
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
        stack.values = packed
    return seen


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
        copy = W @ H[:, index]
        samples.append(
            (stack.names[index], original.reshape(stack.shape), copy.reshape(stack.shape))
        )
    return samples

"""`factor`, for one input: read, fit, encode, store."""

import os
import time
from dataclasses import replace
from pathlib import Path

from nmfimg.arrays import Array
from nmfimg.core.diagnostics import kkt_residual
from nmfimg.errors import InputError
from nmfimg.imaging import write
from nmfimg.imaging.picture import Picture
from nmfimg.jobs import factor_file, files, store, target
from nmfimg.jobs.files import STREAM
from nmfimg.jobs.fit import Fit, Watcher, fit, render
from nmfimg.jobs.plan import Job
from nmfimg.jobs.store import Record
from nmfimg.jobs.subject import Subject, prepare, read_picture
from nmfimg.report.log import log_csv


class _FailedFit(Exception):
    def __init__(self, fit: Fit) -> None:
        self.fit = fit


def run(job: Job, watch: Watcher | None = None) -> tuple[Record, bytes | None]:
    """The record, and what is due on standard output. A failure before the fit is raised."""
    began = time.perf_counter()
    picture, input_sha256 = read_picture(job.source, job.settings)
    natural_suffix = write.natural_suffix(picture.pixels.dtype, picture.style)
    image_path = job.image_path(natural_suffix)
    suffix = natural_suffix if image_path == STREAM else image_path.suffix
    write.check_capacity(suffix, picture.pixels.shape, picture.pixels.dtype)

    claim = None
    if job.output != STREAM:
        claim = job.claim(input_sha256, natural_suffix)
        if record := job.unchanged(claim):
            return record, None
        # An earlier run's factors or figure must not stay beside an image that they do not match.
        job = replace(
            job,
            save_factors=job.save_factors or claim.owns(job.path(".npz")),
            plot=job.plot or claim.owns(job.path(".plot.png")),
        )
        claim = job.claim(input_sha256, natural_suffix)
        claim.check()
    elif job.log:
        files.check_writable(job.log, job.inputs())
        if os.path.lexists(job.log) and not job.force:
            raise InputError(f"{job.log} is in the way; --force replaces it")

    subject = prepare(picture, job.settings)
    del picture
    try:
        fitted, pixels, psnr = _solve(subject, job, suffix, watch)
    except _FailedFit as failed:
        # The log shows what went wrong, and no picture can be mistaken for a result.
        outcome: Record = failed.fit.record() | {"psnr": None}
        log_path = job.log_path()
        contents = {log_path: log_csv(failed.fit.log)} if log_path else {}
    else:
        with subject.threads(fitted.rank):
            pairs = zip(subject.planes, fitted.planes, strict=True)
            kkt = max(kkt_residual(plane.values, W, H) for plane, (W, H, _) in pairs)
        subject.planes.clear()  # The largest arrays; encoding can use their room.
        contents = _encoded(job, subject, fitted, pixels, image_path, suffix)
        outcome = replace(fitted, psnr=psnr).record()
        outcome |= {"output": str(image_path), "kkt_residual": kkt}
    record = job.record(
        conversions=subject.picture.conversions, seconds=time.perf_counter() - began, **outcome
    )
    streamed = contents.pop(STREAM, None)
    if claim:
        return claim.commit(record, contents), streamed
    if contents:
        store.write_without_record(contents, job.inputs(), force=job.force)
    return record, streamed


def _solve(
    subject: Subject, job: Job, suffix: str, watch: Watcher | None
) -> tuple[Fit, Array, float]:
    def attempt(rank: int) -> tuple[float, tuple[Fit, Array, float]]:
        with subject.threads(rank):
            fitted = fit(subject, rank, job.settings, watch)
            if fitted.failure:
                raise _FailedFit(fitted)
            pixels = render(fitted.planes, subject.picture.pixels.dtype)
            psnr = subject.psnr(write.as_written(Picture(pixels), suffix))
        return psnr, (fitted, pixels, psnr)

    if job.settings.psnr:
        return target.search(subject, job.settings.psnr, attempt)
    return attempt(job.settings.checked_rank(subject.shorter_side))[1]


def _encoded(
    job: Job, subject: Subject, fitted: Fit, pixels: Array, image_path: Path, suffix: str
) -> dict[Path, bytes]:
    style = subject.picture.style
    contents = {image_path: write.encode(Picture(pixels, style), suffix)}
    if log_path := job.log_path():
        contents[log_path] = log_csv(fitted.log)
    if job.save_factors:
        contents[job.path(".npz")] = factor_file.encode(
            factor_file.Factors(fitted.planes, pixels.dtype, style)
        )
    if job.plot:
        from nmfimg.report.figures import factor_figure

        title = f"{job.source.name}, rank {fitted.rank}"
        contents[job.path(".plot.png")] = factor_figure(
            title, subject.picture.pixels, pixels, subject.known, fitted.log
        )
    return contents

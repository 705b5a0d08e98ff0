"""`factor`, for one input."""

import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nmfimg.arrays import Array
from nmfimg.commands.factor_job import FactorJob
from nmfimg.imaging import nodata, planes, write
from nmfimg.imaging.picture import Picture
from nmfimg.outputs import factor_file
from nmfimg.outputs.record import Record
from nmfimg.parallel import beside, own_threads
from nmfimg.pipeline.fit import Fit, fit
from nmfimg.pipeline.prepare import Matrices, prepare
from nmfimg.pipeline.rank_search import smallest_rank_reaching
from nmfimg.pipeline.scene import read_image
from nmfimg.pipeline.settings import Settings, Watcher
from nmfimg.report.log import log_csv, ranks_csv


class _Reconstruction(NamedTuple):
    fit: Fit
    pixels: Array
    psnr: float
    """Of the pixels that a reader of the written file will get."""


class _FailedFit(Exception):
    def __init__(self, fit: Fit) -> None:
        self.fit = fit


@own_threads()
def run(job: FactorJob, watch: Watcher | None = None) -> Record:
    """A dry run takes the same steps, up to the fit. A failure before the fit is raised."""
    began, settings = time.perf_counter(), job.settings
    scene = read_image(job.source, settings)
    if scene.frame_count == 1:
        job = job.for_a_still()
        settings = job.settings
    default_suffix = job.format or write.natural_suffix(scene.dtype, scene.metadata)
    image = job.output or job.path(default_suffix)
    suffix = image.suffix or default_suffix
    write.check_capacity(suffix, scene.shape, scene.dtype)
    outputs = job.outputs(scene.sha256, image)
    if record := job.unchanged(outputs):
        return record
    outputs.check()

    matrices = prepare(scene, settings)
    rank = matrices.rank(settings)
    if job.dry_run:
        return replace(settings.record(job.source), output=str(image))
    try:
        result = _reconstruction(matrices, rank, settings, suffix, watch)
    except _FailedFit as failed:
        # The log shows what went wrong, and no picture can be mistaken for a result.
        record = replace(failed.fit.record(job.source), psnr=None)
        contents = {job.log_path: log_csv(failed.fit.log)}
    else:
        record = replace(result.fit, psnr=result.psnr).record(job.source)
        # Encoding keeps only one core busy.
        picture = Picture(result.pixels, scene.metadata, holes=scene.holes)
        encoded = beside(lambda: write.encode(picture, suffix))
        record = replace(record, output=str(image), kkt_residual=result.fit.kkt_residual())
        matrices.planes.clear()  # The largest arrays; what follows can use their room.
        contents = {outputs.paths[0]: encoded(), **_extras(job, outputs.paths, result)}
    return outputs.write(replace(record, seconds=time.perf_counter() - began), contents)


def _reconstruction(
    matrices: Matrices, rank: int, settings: Settings, suffix: str, watch: Watcher | None
) -> _Reconstruction:
    def attempt(rank: int) -> tuple[float, _Reconstruction]:
        fitted = fit(matrices, rank, settings, watch)
        if fitted.failure:
            raise _FailedFit(fitted)
        scene = matrices.scene
        pixels = planes.render(fitted.planes, scene.dtype)
        nodata.restore(pixels, scene.holes, scene.metadata.nodata)
        psnr = matrices.psnr(write.as_written(Picture(pixels), suffix))
        return psnr, _Reconstruction(fitted, pixels, psnr)

    if settings.psnr:
        return smallest_rank_reaching(matrices, settings.psnr, attempt)
    return attempt(rank)[1]


def _extras(job: FactorJob, paths: list[Path], result: _Reconstruction) -> dict[Path, bytes]:
    """The log, and the other files that are asked for."""
    fitted, pixels, scene = result.fit, result.pixels, result.fit.matrices.scene
    contents, scores = {job.log_path: log_csv(fitted.log)}, fitted.results[0].rank_scores
    if (path := job.path(".ranks.csv")) in paths:
        contents[path] = ranks_csv(scores)
    if (path := job.path(".residual.tif")) in paths:
        residual = (scene.pixels - planes.product(fitted.planes)).astype(np.float32, copy=False)
        if scene.known is not None:
            residual[~scene.known] = np.nan
        metadata = scene.metadata.of_measurements(has_nan=scene.known is not None)
        contents[path] = write.encode(Picture(residual, metadata), ".tif")
    if (path := job.path(".npz")) in paths:
        factors = factor_file.Factors(fitted.planes, scene.dtype, scene.metadata, scene.holes)
        contents[path] = factor_file.encode(factors)
    if (path := job.path(".plot.png")) in paths:
        from nmfimg.report.factor_figure import factor_figure

        shown = planes.render(fitted.planes, scene.dtype) if scene.holes is not None else pixels
        title = f"{job.source.name}, rank {len(fitted.planes[0].H)}"
        contents[path] = factor_figure(
            title,
            scene.pixels,
            scene.known,
            shown,
            result.psnr,
            fitted.planes[0],
            fitted.log,
            scores,
        )
    return contents

"""`unmix`: the spectra of a cube's pure materials, and a map of each."""

from dataclasses import replace

import numpy as np

from nmfimg.arrays import Array
from nmfimg.commands import parts
from nmfimg.commands.stack_job import Opened, StackJob, factor_files, float_stack
from nmfimg.core import unmixing
from nmfimg.errors import InputError
from nmfimg.imaging import write
from nmfimg.imaging.picture import Metadata
from nmfimg.imaging.planes import FactoredPlane
from nmfimg.outputs.atomic import Streamed
from nmfimg.outputs.record import Record
from nmfimg.parallel import own_threads
from nmfimg.pipeline.density import to_density
from nmfimg.pipeline.prepare import prepare
from nmfimg.pipeline.settings import Watcher
from nmfimg.pipeline.stack import Stack
from nmfimg.report.log import log_csv, log_rows
from nmfimg.report.tables import spectra_csv

_MOST_STAINS = 100


@own_threads()
def run(job: StackJob, watch: Watcher | None = None) -> Record:
    settings = job.settings
    assert isinstance(settings.rank, int)
    stains = [
        f"stain_{n}.png" for n in range(1, min(settings.rank, _MOST_STAINS) + 1)
    ] * settings.density
    results = [*parts.RESULTS, "spectra.csv", "abundances.tif", "plot.png", "plot.svg", *stains]
    opened = job.open(results, {"residual.tif": job.residual}, watch)
    if isinstance(opened, Record):
        return opened

    stack = opened.stack
    if settings.density:
        to_density(stack)
    matrices = prepare(stack, settings, offset=0.0)
    if settings.rank > len(stack.names):
        raise InputError(f"rank {settings.rank} is more than its {len(stack.names)} bands")
    try:
        result = unmixing.unmix(stack.pixels, settings.rank, seed=settings.seed)
    except unmixing.TooLittleSignal as error:
        raise InputError(str(error)) from error

    if (count := result.H.any(axis=1).sum()) < settings.rank:
        matrices.conversions.append(
            f"only {count} of {settings.rank} materials can be told apart; the rest are zeros"
        )
    plane, maps = mapped(stack, result.W, result.H)
    contents = {**parts.part_pictures(stack, plane), **map_files(opened, plane, maps, job)}
    contents |= {
        "spectra.csv": spectra_csv(
            opened.files.coordinates,
            result.H.tolist(),
            "density" if settings.density else "material",
        ),
        "log.csv": log_csv(log_rows([result.history], matrices.score)),
        **_figures(opened, result, maps, settings.density),
        **{name: _stain(stack, plane, index) for index, name in enumerate(stains)},
    }
    record = matrices.record(job.source, settings, *matrices.score([result.relative_error]))
    return job.write(opened, replace(record, rank=result.rank, init=None, solver=None), contents)


def mapped(stack: Stack, W: Array, H: Array) -> tuple[FactoredPlane, Array]:
    """The factors with a row for every pixel, and the abundances, with NaN where one is missing."""
    whole, shares = np.zeros((len(stack.seen), len(H)), W.dtype), unmixing.abundances(W)
    whole[stack.seen] = W
    shares[np.isnan(stack.pixels).all(axis=1)] = np.nan
    return FactoredPlane(whole, H, 0.0), stack.as_images(shares)


def map_files(
    opened: Opened, plane: FactoredPlane, maps: Array, job: StackJob
) -> dict[str, bytes | Streamed]:
    kind = "density" if job.settings.density else "samples"
    return factor_files(opened, plane, kind) | {"abundances.tif": float_stack(opened.stack, maps)}


def _figures(
    opened: Opened, result: unmixing.Unmixed, maps: Array, is_density: bool
) -> dict[str, bytes]:
    from nmfimg.report.drawing import saved
    from nmfimg.report.unmix_figure import unmix_figure

    brightness = opened.stack.as_images(result.W.sum(axis=1, keepdims=True))
    middle = maps.shape[1] // 2
    unit = "optical density" if is_density else "value, in the data's units"
    figure = unmix_figure(
        result.H,
        opened.files.coordinates,
        unit,
        maps[:, middle, ..., 0],
        brightness[0, middle, ..., 0],
    )
    return {f"plot.{suffix}": saved(figure, suffix, dpi=200) for suffix in ("png", "svg")}


def _stain(stack: Stack, plane: FactoredPlane, index: int) -> bytes:
    """The slide as it would look with only this stain: in colour if there are three bands."""
    spectrum = plane.H[index] if plane.H.shape[1] == 3 else plane.H[index].mean(keepdims=True)
    amounts = plane.W[:, index].reshape(stack.layout)[stack.layout[0] // 2]
    light = np.rint(255 * 10 ** -(amounts * spectrum)).astype(np.uint8)
    return write.encode_png(
        light if len(spectrum) == 3 else light[..., 0], Metadata(stack.metadata.resolution)
    )

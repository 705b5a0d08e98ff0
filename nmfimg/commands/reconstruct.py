"""`reconstruct`: a factor file back to an image, or to the images of a stack."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from nmfimg import defaults, streams
from nmfimg.arrays import Array
from nmfimg.errors import InputError
from nmfimg.imaging import planes, write
from nmfimg.imaging.picture import Picture
from nmfimg.outputs import factor_file, guards, names
from nmfimg.outputs.factor_file import Factors
from nmfimg.parallel import own_threads

_FRAMES_AT_ONCE = 64


@dataclass(frozen=True)
class ReconstructJob:
    source: Path
    output: Path | None = None
    out_dir: Path | None = None
    frame: int | None = None
    max_pixels: int | None = None
    force: bool = False


@own_threads()
def run(job: ReconstructJob) -> list[Path]:
    """Returns where it wrote."""
    limits = (job.max_pixels or limit for limit in (defaults.MAX_PIXELS, defaults.MAX_STACK_PIXELS))
    with streams.open_input(job.source) as file:
        factors = factor_file.decode(file, *limits)
    count = len(factors.names) if factors.names else 1
    if job.frame is not None and job.frame >= count:
        raise InputError(f"has no frame {job.frame}; it has {count}")

    name, suffix = (
        names.input_name(job.source),
        write.natural_suffix(factors.dtype, factors.metadata),
    )
    if factors.names and job.frame is None and job.output is None:
        folder = job.out_dir or job.source.parent / (name + names.FRAMES_SUFFIX)
        paths = [folder / name for name in names.frame_names(factors.names, suffix)]
        images = (write.encode(picture, suffix) for picture in _each_frame(factors))
    else:
        name += suffix if job.frame is None else f"-frame{job.frame}{suffix}"
        paths = [job.output or (job.out_dir or job.source.parent) / name]
        images = (_encoded(factors, job.frame, path.suffix) for path in paths)

    if streams.is_stream(paths[0]):
        guards.check_writable(paths[0], [job.source])
        streams.write_stream(paths[0], next(images))
    else:
        contents = zip(paths, images, strict=True)
        guards.write_unrecorded(contents, paths[0], [job.source], force=job.force)
    return paths


def _encoded(factors: Factors, frame: int | None, suffix: str) -> bytes:
    """`suffix` is empty for a stream."""
    if factors.frame_shape and frame is None:
        if suffix and defaults.OUTPUT_FORMATS[suffix.lower()] != "TIFF":
            raise InputError(
                "holds many images; give -o a name that ends in .tif, or use --frame or --out-dir"
            )
        return write.encode_tiff(_frames(factors, slice(None)), factors.metadata, is_stack=True)
    if factors.frame_shape and frame is not None:
        pixels = _frames(factors, slice(frame, frame + 1))[0]
    else:
        pixels = planes.render(factors.planes, factors.dtype)
    suffix = suffix or write.natural_suffix(factors.dtype, factors.metadata)
    write.check_capacity(suffix, pixels.shape, factors.dtype)
    return write.encode(Picture(pixels, factors.metadata), suffix)


def _each_frame(factors: Factors) -> Iterator[Picture]:
    for first in range(0, len(factors.names or ()), _FRAMES_AT_ONCE):
        for pixels in _frames(factors, slice(first, first + _FRAMES_AT_ONCE)):
            yield Picture(pixels, factors.metadata)


def _frames(factors: Factors, which: slice) -> Array:
    W, H, offset = factors.planes[0]
    frames = planes.render([planes.FactoredPlane(H.T[which], W.T, offset)], factors.dtype)
    return frames.reshape(-1, *factors.frame_shape or ())

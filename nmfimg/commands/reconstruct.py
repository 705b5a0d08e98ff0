"""`reconstruct`: a factor file back to an image, or to the images of a stack."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from nmfimg import defaults, streams
from nmfimg.arrays import Array, row_blocks
from nmfimg.errors import InputError
from nmfimg.imaging import nodata, planes, write
from nmfimg.imaging.picture import Picture
from nmfimg.outputs import factor_file, guards, names
from nmfimg.outputs.atomic import Streamed
from nmfimg.outputs.factor_file import Factors
from nmfimg.parallel import own_threads

_PIXELS_AT_ONCE = 1 << 24


@dataclass(frozen=True)
class ReconstructJob:
    source: Path
    output: Path | None = None
    out_dir: Path | None = None
    frame: int | None = None
    components: Sequence[range] | None = None
    max_pixels: int | None = None
    force: bool = False


@own_threads()
def run(job: ReconstructJob) -> list[Path]:
    """Returns where it wrote."""
    factors = factor_file.read(job.source, job.max_pixels)
    count = len(factors.names) if factors.names else 1
    if job.frame is not None and job.frame >= count:
        raise InputError(f"has no frame {job.frame}; it has {count}")

    name, chosen = names.input_name(job.source), None
    if job.components:
        chosen = _indices(job.components, len(factors.planes[0].H))
        name += names.components_tag(job.components)
    suffix = write.natural_suffix(factors.dtype, factors.metadata)
    if factors.layout and factors.layout[0] > 1:
        suffix = ".tif"  # Each image is a volume.
    if factors.names and job.frame is None and job.output is None:
        folder = job.out_dir or job.source.parent / (name + names.FRAMES_SUFFIX)
        paths = [folder / name for name in names.frame_names(factors.names, suffix)]
        images = (_encoded_frames(picture, suffix) for picture in _each_frame(factors, chosen))
    else:
        name += suffix if job.frame is None else f"-frame{job.frame}{suffix}"
        paths = [job.output or (job.out_dir or job.source.parent) / name]
        images = (_encoded(factors, chosen, job.frame, path.suffix, suffix) for path in paths)

    is_one_stack = factors.layout and job.frame is None and job.output
    if (
        is_one_stack
        and defaults.OUTPUT_FORMATS.get(paths[0].suffix.lower()) == "TIFF"
        and count > 1
    ):
        guards.write_unrecorded(
            [(paths[0], _streamed(factors, chosen))], paths[0], [job.source], force=job.force
        )
    elif streams.is_stream(paths[0]):
        guards.check_writable(paths, [job.source])
        streams.write_stream(paths[0], next(images))
    else:
        contents = zip(paths, images, strict=True)
        guards.write_unrecorded(contents, paths[0], [job.source], force=job.force)
    return paths


def _indices(components: Sequence[range], rank: int) -> Array | None:
    """None if they are all."""
    if (last := max(run[-1] for run in components)) >= rank:
        raise InputError(f"has no component {last}; it has {rank} (--components 0-{rank - 1})")
    indices = np.unique(np.concatenate([np.array(run) for run in components]))
    return indices if len(indices) < rank else None


def _encoded(
    factors: Factors, chosen: Array | None, frame: int | None, suffix: str, natural_suffix: str
) -> bytes:
    """`suffix` is empty for a stream."""
    if factors.layout and frame is None:
        return _encoded_frames(_frames(factors, chosen, slice(None)), suffix or ".tif")
    if factors.layout and frame is not None:
        picture = _frames(factors, chosen, slice(frame, frame + 1))
        return _encoded_frames(picture, suffix or natural_suffix)
    pixels = planes.render(factors.planes, factors.dtype, chosen)
    nodata.restore(pixels, factors.holes, factors.metadata.nodata)
    picture = Picture(pixels, factors.metadata, holes=factors.holes)
    return write.encode(picture, suffix or natural_suffix)


def _streamed(factors: Factors, chosen: Array | None) -> Streamed:
    W, H, _ = factors.planes[0]
    pieces = (picture.pixels for picture in _some_frames(factors, chosen))
    size = len(W) * H.shape[1] * factors.dtype.itemsize
    return Streamed(
        lambda file: write.write_stack(file, pieces, H.shape[1], factors.metadata), size
    )


def _some_frames(factors: Factors, chosen: Array | None) -> Iterator[Picture]:
    W, H, _ = factors.planes[0]
    return (
        _frames(factors, chosen, some) for some in row_blocks((H.shape[1], len(W)), _PIXELS_AT_ONCE)
    )


def _encoded_frames(picture: Picture, suffix: str) -> bytes:
    count, depth, _, _, colours = picture.pixels.shape
    if count == depth == 1:
        pixels = picture.pixels[0, 0] if colours > 1 else picture.pixels[0, 0, :, :, 0]
        holes = None if picture.holes is None else picture.holes[0, 0]
        return write.encode(replace(picture, pixels=pixels, holes=holes), suffix)
    if defaults.OUTPUT_FORMATS[suffix.lower()] != "TIFF":
        advice = ", or use --frame or --out-dir" * (depth == 1)
        raise InputError(f"holds many images; give -o a name that ends in .tif{advice}")
    return write.encode_stack(picture)


def _each_frame(factors: Factors, chosen: Array | None) -> Iterator[Picture]:
    for some in _some_frames(factors, chosen):
        for index, pixels in enumerate(some.pixels):
            holes = None if some.holes is None else some.holes[index, None]
            yield replace(some, pixels=pixels[None], holes=holes)


def _frames(factors: Factors, chosen: Array | None, which: slice) -> Picture:
    W, H, offset = factors.planes[0]
    frames = planes.render([planes.FactoredPlane(H.T[which], W.T, offset)], factors.dtype, chosen)
    frames = frames.reshape(-1, *factors.layout or ())
    holes = None if factors.holes is None else factors.holes[which]
    nodata.restore(frames, holes, factors.metadata.nodata)
    return Picture(frames, factors.metadata, holes=holes)

"""`reconstruct`: a factor file back to an image, or to the images of a stack."""

from pathlib import Path

from nmfimg import defaults
from nmfimg.arrays import Array
from nmfimg.errors import InputError
from nmfimg.imaging import planes, write
from nmfimg.imaging.picture import Picture
from nmfimg.jobs import factor_file, files, store
from nmfimg.jobs.factor_file import Factors
from nmfimg.jobs.files import STREAM
from nmfimg.jobs.fit import render

_FRAMES_AT_ONCE = 64


def run(
    source: Path,
    output: Path | None,
    out_dir: Path | None,
    frame: int | None,
    max_pixels: int | None,
    *,
    force: bool,
) -> tuple[list[Path], bytes | None]:
    """The files written, and what is due on standard output."""
    with files.open_input(source) as file:
        factors = factor_file.decode(
            file, max_pixels or defaults.MAX_PIXELS, max_pixels or defaults.MAX_STACK_PIXELS
        )
    count = len(factors.names or [source])
    if frame is not None and frame >= count:
        raise InputError(f"has no frame {frame}; it has {count}")
    folder, name = out_dir or source.parent, "stdin" if source == STREAM else source.name
    suffix = write.natural_suffix(factors.dtype, factors.style)

    if factors.frame_shape and frame is None and output is None:
        return _write_each(
            factors, out_dir or folder / f"{name}.images", suffix, source, force=force
        ), None
    output = output or folder / (name + ("" if frame is None else f"-frame{frame}") + suffix)
    data = _encoded(
        factors, frame, suffix if output == STREAM else output.suffix, is_stream=output == STREAM
    )
    if output == STREAM:
        return [], data
    store.write_without_record({output: data}, [source], force=force)
    return [output], None


def _encoded(factors: Factors, frame: int | None, suffix: str, *, is_stream: bool) -> bytes:
    if factors.frame_shape is None:
        W, H, _ = factors.planes[0]
        write.check_capacity(suffix, (len(W), H.shape[1]), factors.dtype)
        return write.encode(Picture(render(factors.planes, factors.dtype), factors.style), suffix)
    if frame is not None:
        write.check_capacity(suffix, factors.frame_shape, factors.dtype)
        return write.encode(
            Picture(_frames(factors, slice(frame, frame + 1))[0], factors.style), suffix
        )
    if not is_stream and defaults.OUTPUT_FORMATS[suffix.lower()] != "TIFF":
        raise InputError(
            "holds many images; give -o a name that ends in .tif, or use --frame or --out-dir"
        )
    return write.encode_tiff(_frames(factors, slice(None)), factors.style, is_stack=True)


def _write_each(
    factors: Factors, folder: Path, suffix: str, source: Path, *, force: bool
) -> list[Path]:
    names = factors.names or []
    # A name in the file is only a label: numbered and flattened, it cannot leave the folder.
    labels = (
        "".join(c if c.isalnum() or c in "._-" else "_" for c in name)[-50:] for name in names
    )
    paths = [
        folder / f"{index:0{len(str(len(names)))}}-{label}{suffix}"
        for index, label in enumerate(labels)
    ]
    for first in range(0, len(paths), _FRAMES_AT_ONCE):
        batch = slice(first, first + _FRAMES_AT_ONCE)
        encoded = (
            write.encode(Picture(pixels, factors.style), suffix)
            for pixels in _frames(factors, batch)
        )
        store.write_without_record(
            dict(zip(paths[batch], encoded, strict=True)), [source], force=force
        )
    return paths


def _frames(factors: Factors, which: slice) -> Array:
    W, H, offset = factors.planes[0]
    frames = render([planes.FactoredPlane(H.T[which], W.T, offset)], factors.dtype)
    return frames.reshape(-1, *factors.frame_shape or ())

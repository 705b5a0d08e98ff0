"""`export`: a factor file's W and H, for MATLAB, Octave or a spreadsheet."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from nmfimg.arrays import Array
from nmfimg.outputs import factor_file, guards

_LAYOUT = ("frame_shape", "names", "depth", "colours")


def run(source: Path, output: Path, max_pixels: int | None, *, force: bool) -> list[Path]:
    """Returns where it wrote."""
    stored = factor_file.named_arrays(factor_file.read(source, max_pixels))
    planes = {name: stored[name] for name in stored if name.split("_")[0] in ("W", "H", "offset")}
    if output.suffix.lower() == ".mat":
        from nmfimg.imaging.formats.mat import encode

        contents = {output: encode(planes | {key: stored[key] for key in _LAYOUT if key in stored})}
    else:
        contents = _tables(planes, output)
    guards.write_unrecorded(contents.items(), next(iter(contents)), [source], force=force)
    return list(contents)


def _tables(planes: dict[str, Any], output: Path) -> dict[Path, bytes]:
    """An offset of 0 needs no file, unless an earlier one would be left to mislead."""
    paths = {name: output.with_suffix(f".{name}{output.suffix}") for name in planes}
    return {
        paths[name]: _table(np.atleast_2d(values))
        for name, values in planes.items()
        if np.ndim(values) or values or paths[name].exists()
    }


def _table(values: Array) -> bytes:
    """Numbers alone, with enough digits to come back as they are."""
    buffer = io.BytesIO()
    np.savetxt(buffer, values, "%.9g" if values.dtype == np.float32 else "%.17g", delimiter=",")
    return buffer.getvalue()

"""ENVI's raw cubes and their text headers, through Spectral Python."""

import math

import numpy as np
from spectral.io import envi

from nmfimg.imaging import bundle
from nmfimg.imaging.dataset import Coordinates, Dataset
from nmfimg.imaging.formats import Source, damaged, number, whole_array

_AXES = {"bsq": "CYX", "bil": "YCX", "bip": "YXC"}
_UNITS = {"nanometers": "nm", "micrometers": "µm", "unknown": ""}


def datasets(source: Source) -> list[Dataset]:
    pair = source.path and bundle.envi_pair(source.path)
    assert pair
    header = envi.read_envi_header(str(pair[0]))
    envi.check_compatibility(header)
    layout, axes = envi.gen_params(header), _AXES.get(str(header["interleave"]).lower())
    sizes = {"C": layout.nbands, "Y": layout.nrows, "X": layout.ncols}
    if not axes or min(layout.offset, *sizes.values()) < 0:
        raise damaged("ENVI")
    with pair[1].open("rb") as file:
        shape, dtype = tuple(sizes[letter] for letter in axes), np.dtype(layout.dtype)
        stored = source._replace(file=file).mapped(layout.offset, shape, dtype)

    wavelengths = [number(text) or math.nan for text in header.get("wavelength", [])]
    unit = str(header.get("wavelength units", ""))
    bands = Coordinates("wavelength", _UNITS.get(unit.lower(), unit), wavelengths)
    return [
        # In the order that Spectral Python gives, whatever the file's.
        whole_array(
            stored.transpose([axes.index(letter) for letter in "YXC"]),
            "YXC",
            coordinates={2: bands} if all(map(math.isfinite, wavelengths)) else {},
            nodata=[number(header.get("data ignore value"))],
        )
    ]

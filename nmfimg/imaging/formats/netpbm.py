"""PBM, PGM and PPM, through netpbmfile, which is quick at every maxval and keeps 16-bit colour."""

import io
import re

from netpbmfile import NetpbmFile

from nmfimg.errors import InputError
from nmfimg.imaging.dataset import Dataset, Page
from nmfimg.imaging.formats import Source, damaged
from nmfimg.imaging.formats.pillow import picture_page

_GAP = rb"(?:\s|#[^\r\n]*+)++"
_HEADER = re.compile(rb"P[14](?:%s\d+){2}|P[2356](?:%s\d+){3}" % (_GAP, _GAP))


def datasets(source: Source) -> list[Dataset]:
    file, header = source.file, _HEADER.match(source.file.read(1 << 16))
    if header and b"#" in header[0]:  # netpbmfile allows comments in some places only.
        file = io.BytesIO(re.sub(_GAP, b" ", header[0]) + source.contents()[header.end() :])
    file.seek(0)
    netpbm = NetpbmFile(file)
    shape = netpbm.height, netpbm.width, netpbm.depth
    count = netpbm.height * netpbm.width * netpbm.depth

    size = file.seek(-1, 2) + 1
    # Netpbm's own tools refuse this too: the last number may have lost digits.
    if netpbm.magicnumber in ("P2", "P3") and file.read(1).isdigit():
        raise InputError("is cut short, or lacks the line break after its last number")
    # netpbmfile would take a further image's header for pixels.
    file.seek(min(size, netpbm.dataoffset + count * netpbm.dtype.itemsize))
    if netpbm.frames > 1 or (netpbm.magicnumber in ("P5", "P6") and file.read(1) == b"P"):
        raise InputError("holds several Netpbm images in a row; split it with pnmsplit")

    def page(_: int) -> Page:
        if (samples := netpbm.asarray()).size != count:
            raise damaged("Netpbm")
        samples = ~samples if samples.dtype == bool else samples  # In a PBM, 1 is ink.
        return picture_page(samples.reshape(shape), highest=netpbm.maxval)

    return [Dataset(shape, "YXS", page)]

"""PBM, PGM and PPM, through netpbmfile, which is quick at every maxval and keeps 16-bit colour."""

from typing import BinaryIO

from netpbmfile import NetpbmFile

from nmfimg.errors import InputError
from nmfimg.imaging.formats import Decoded, Reader, damaged
from nmfimg.imaging.samples import fill_range


class NetpbmReader(Reader):
    def __init__(self, file: BinaryIO, format_name: str, max_pixels: int) -> None:
        self._netpbm = netpbm = NetpbmFile(file)
        size = file.seek(-1, 2) + 1
        # Netpbm's own tools refuse this too: the last number may have lost digits.
        if netpbm.magicnumber in ("P2", "P3") and file.read(1).isdigit():
            raise InputError("is cut short, or lacks the line break after its last number")
        # netpbmfile would take a further image's header for pixels.
        is_binary = netpbm.magicnumber in ("P5", "P6")
        file.seek(
            min(
                size, netpbm.dataoffset + self.pixel_count(0) * netpbm.depth * netpbm.dtype.itemsize
            )
        )
        if netpbm.frames > 1 or (is_binary and file.read(1) == b"P"):
            raise InputError("holds several Netpbm images in a row; split it with pnmsplit")

    def pixel_count(self, frame: int) -> int:
        return self._netpbm.width * self._netpbm.height

    def decode(self, frame: int, channel: int, *, gray_will_do: bool) -> Decoded:
        netpbm = self._netpbm
        samples = netpbm.asarray()
        if samples.size != self.pixel_count(0) * netpbm.depth:
            raise damaged("Netpbm")
        samples = samples.reshape(netpbm.height, netpbm.width, netpbm.depth)
        if samples.dtype == bool:
            samples = ~samples  # In a PBM, 1 is ink.
        conversions: list[str] = []
        return Decoded(fill_range(samples, netpbm.maxval, conversions), conversions=conversions)

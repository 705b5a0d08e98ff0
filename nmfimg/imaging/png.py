"""A PNG encoder. Pillow's takes longer than the factorization, and cannot write 16-bit colour.

It is quick because every row uses one filter, computed by NumPy, and bands of rows are deflated
side by side. The bands do not depend on the number of cores, so neither do the bytes.
"""

import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from nmfimg.arrays import Array, row_blocks
from nmfimg.imaging.picture import Style

_PAETH = 4
_INCHES_PER_METRE = 1 / 0.0254


def encode_png(pixels: Array, style: Style) -> bytes:
    height, width = pixels.shape[:2]
    colour_type = 2 if pixels.ndim == 3 else 0
    header = struct.pack(">IIBBBBB", width, height, 8 * pixels.itemsize, colour_type, 0, 0, 0)
    parts = [b"\x89PNG\r\n\x1a\n", chunk(b"IHDR", header)]
    if style.profile:
        parts.append(chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(style.profile)))
    if dpi := style.resolution and style.resolution.dpi():
        per_metre = [round(value * _INCHES_PER_METRE) for value in dpi]
        if all(0 < value < 2**31 for value in per_metre):
            parts.append(chunk(b"pHYs", struct.pack(">IIB", *per_metre, 1)))

    lines = (
        np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">"))
        .reshape(height, -1)
        .view(np.uint8)
    )
    pixel_bytes = lines.shape[1] // width
    bands = list(row_blocks(lines.shape, 1 << 18))
    checksum = zlib.adler32(b"")
    parts.append(chunk(b"IDAT", b"\x78\x01"))
    with ThreadPoolExecutor(min(8, len(bands))) as pool:
        for filtered, deflated in pool.map(lambda rows: _band(lines, rows, pixel_bytes), bands):
            checksum = zlib.adler32(filtered.data, checksum)
            parts.append(deflated)
    empty_last_block = b"\x03\x00"
    parts += [chunk(b"IDAT", empty_last_block + struct.pack(">I", checksum)), chunk(b"IEND", b"")]
    return b"".join(parts)


def _band(lines: Array, rows: slice, pixel_bytes: int) -> tuple[Array, bytes]:
    # Paeth's filter predicts a byte by the one to its left, above it or in the corner between.
    padded = np.zeros((rows.stop - rows.start + 1, lines.shape[1] + pixel_bytes), np.int16)
    padded[0 if rows.start else 1 :, pixel_bytes:] = lines[max(0, rows.start - 1) : rows.stop]
    corner = padded[:-1, :-pixel_bytes]
    left, above = padded[1:, :-pixel_bytes] - corner, padded[:-1, pixel_bytes:] - corner
    left_miss, above_miss, corner_miss = abs(above), abs(left), abs(left + above)
    use_left = left_miss <= np.minimum(above_miss, corner_miss)
    left *= use_left
    above *= (above_miss <= corner_miss) & ~use_left
    filtered = np.full((len(corner), lines.shape[1] + 1), _PAETH, np.uint8)
    np.subtract(lines[rows], (corner + left + above).astype(np.uint8), out=filtered[:, 1:])
    deflate = zlib.compressobj(1, wbits=-15, memLevel=9, strategy=zlib.Z_RLE)
    # A sync flush ends on a byte boundary, so that the bands join into one stream.
    return filtered, chunk(
        b"IDAT", deflate.compress(filtered.data) + deflate.flush(zlib.Z_SYNC_FLUSH)
    )


def chunk(kind: bytes, data: bytes) -> bytes:
    return b"".join(
        [
            struct.pack(">I", len(data)),
            kind,
            data,
            struct.pack(">I", zlib.crc32(data, zlib.crc32(kind))),
        ]
    )

"""Random animated PNGs, against the format's rules worked in floats."""

import struct
import zlib

import numpy as np
import pytest
from test_formats import chunk, frame_count, read

PALETTE = np.random.default_rng(0).integers(0, 256, (256, 4), np.uint8)
SAMPLES_OF_COLOUR_TYPE = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}


def as_rgba(samples, colour_type):
    if colour_type == 3:
        return PALETTE[samples[..., 0]] / 255
    values, rgba = samples / np.iinfo(samples.dtype).max, np.ones((*samples.shape[:2], 4))
    rgba[..., :3] = values[..., : 3 if colour_type & 2 else 1]
    rgba[..., 3] = values[..., -1] if colour_type & 4 else 1
    return rgba


def animation(rng, depth, colour_type):
    """A file of 9×7 pixels, and its frames with the colours multiplied by alpha."""

    def patch(height, width):
        shape = (height, width, SAMPLES_OF_COLOUR_TYPE[colour_type])
        samples = rng.integers(0, 2**depth, shape).astype(f">u{depth // 8}")
        rgba = as_rgba(samples, colour_type)
        rgba[..., :3] *= rgba[..., 3:]
        return zlib.compress(b"".join(b"\0" + row.tobytes() for row in samples)), rgba

    chunks = [(b"IHDR", struct.pack(">2I5B", 9, 7, depth, colour_type, 0, 0, 0))]
    chunks.append((b"acTL", struct.pack(">2I", 4, 0)))
    if colour_type == 3:
        chunks += [(b"PLTE", PALETTE[:, :3].tobytes()), (b"tRNS", PALETTE[:, 3].tobytes())]
    frames, canvas, numbers = [], np.zeros((7, 9, 4)), iter(range(99))
    if rng.random() < 0.5:  # A picture outside the animation.
        data, rgba = patch(7, 9)
        chunks.append((b"IDAT", data))
        frames.append(rgba)
    for index in range(4):
        width, height, x, y = (4, 3, *rng.integers(0, 4, 2)) if index else (9, 7, 0, 0)
        (data, rgba), dispose, blend = patch(height, width), rng.integers(3), rng.integers(2)
        control = next(numbers), width, height, x, y, 1, 10, dispose, blend
        chunks.append((b"fcTL", struct.pack(">5I2H2B", *control)))
        chunks.append((b"fdAT", next(numbers).to_bytes(4) + data) if frames else (b"IDAT", data))
        region = np.s_[y : y + height, x : x + width]
        frames.append(canvas.copy())
        frames[-1][region] = rgba + blend * canvas[region] * (1 - rgba[..., 3:])
        canvas[region] = (frames[-1][region], 0, canvas[region])[dispose]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*c) for c in [*chunks, (b"IEND", b"")]), frames


@pytest.mark.parametrize(
    ("depth", "colour_type"),
    [(8, 3), *((depth, kind) for depth in (8, 16) for kind in (0, 2, 4, 6))],
)
def test_frames_are_composited(depth, colour_type, capfd):
    for seed in range(20):
        contents, frames = animation(np.random.default_rng(seed), depth, colour_type)
        top = 2**depth - 1
        assert frame_count(contents) == len(frames)
        for index in [*range(len(frames)), 1]:
            over_white = top * (frames[index][..., :3] + 1 - frames[index][..., 3:])
            found = np.atleast_3d(read(contents, index))
            assert abs(found - over_white).max() < 2.5
    assert not capfd.readouterr().err

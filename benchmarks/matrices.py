"""The matrices that are raced, in groups. All are float32, scaled to 0–1."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from benchmarks import common

SMALL_RANKS, LARGE_RANKS = (8, 16, 32, 64), (16, 32, 64, 128)
CAMERA_PIXELS = 7.9e6


class Group(NamedTuple):
    label: str
    matrices: dict
    ranks: tuple


def text_page(rng):
    page = Image.new("L", (800, 1000), "white")
    letters = list("etaoinshrdlucmfwyp    ")
    lines = ("".join(rng.choice(letters, 85)) for _ in range(40))
    ImageDraw.Draw(page).text(
        (30, 30), "\n".join(lines), font=ImageFont.load_default(18), spacing=6
    )
    return np.asarray(page, np.float32) / 255


def line_art(rng):
    page = Image.new("L", (900, 700), "white")
    draw = ImageDraw.Draw(page)
    for shape in [draw.ellipse, draw.rectangle] * 12:
        shape(
            np.sort(rng.integers(0, page.size, (2, 2)), axis=0).ravel().tolist(), outline=0, width=2
        )
        draw.line(rng.integers(0, page.size, (2, 2)).ravel().tolist(), fill=0, width=2)
    return np.asarray(page, np.float32) / 255


def star_field(rng, count=500):
    widths = rng.uniform(0.7, 2, count)
    down, across = (
        np.exp(-(((np.arange(side)[:, None] - rng.uniform(0, side, count)) / widths) ** 2) / 2)
        for side in (768, 1024)
    )
    sky = (down * rng.uniform(0.1, 1, count)) @ across.T
    return (np.clip(sky, 0, 1) * 255).round().astype(np.float32) / 255


def shuffled(M, rng):
    return M[np.ix_(*map(rng.permutation, M.shape))]


def faces(data):
    return np.array([common.gray(path).ravel() for path in sorted(data.glob("orl/*/*.pgm"))]).T


def groups(data):
    """The first two are the headline's."""
    rng = np.random.default_rng(2027)
    kodak = {path.name: common.gray(path) for path in common.kodak(data)}
    large = {path.name: common.gray(path) for path in sorted((data / "large").iterdir())}
    camera = {name: M for name, M in large.items() if M.size >= CAMERA_PIXELS}
    drawn = {name: M for name, M in large.items() if name not in camera}
    drawn |= {"text": text_page(rng), "line art": line_art(rng)}
    small_photo, large_photo = next(iter(kodak.values())), min(camera.values(), key=np.size)
    noise = {"small": (512, 768), "large": (2000, 3000)}
    return [
        Group("photos of 8 to 16 MP", camera, LARGE_RANKS),
        Group("Kodak photos", kodak, SMALL_RANKS),
        Group("Kodak photos at high ranks", dict(list(kodak.items())[::3]), (128, 256)),
        Group("ORL faces", {"400 faces": faces(data)}, (25, 49)),
        Group("screenshot, text, line art", drawn, SMALL_RANKS),
        Group("stars", {str(index): star_field(rng) for index in range(2)}, SMALL_RANKS),
        Group(
            "noise", {name: rng.random(shape, "f4") for name, shape in noise.items()}, SMALL_RANKS
        ),
        Group(
            "shuffled photos",
            {"small": shuffled(small_photo, rng), "large": shuffled(large_photo, rng)},
            SMALL_RANKS,
        ),
    ]

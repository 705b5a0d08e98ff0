"""Kinds of matrix for the sweep. Each takes a generator and a shape, and gives float64 values."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

SAMPLES = Path(__file__).parent.parent / "sample_images"
KINDS = {}


def kind(function):
    KINDS[function.__name__.replace("_", " ")] = function
    return function


def _sample(name, m, n):
    with Image.open(SAMPLES / name) as image:
        return np.asarray(image.convert("L").resize((n, m), Image.LANCZOS), float)


def _grid(m, n):
    return np.linspace(0, 1, m)[:, None], np.linspace(0, 1, n)[None]


def _enlarged(small, m, n):
    return small[np.arange(m) * len(small) // m][:, np.arange(n) * small.shape[1] // n] * 1.0


def _spots(rng, m, n, count, width):
    down, across = (
        np.exp(-(((np.arange(side)[:, None] - rng.uniform(0, side, count)) / width) ** 2) / 2)
        for side in (m, n)
    )
    return (down * rng.uniform(0.2, 1, count)) @ across.T


@kind
def photo(rng, m, n):
    return _sample("camera.png", m, n)


@kind
def second_photo(rng, m, n):
    return _sample("coffee.png", m, n)


@kind
def text(rng, m, n):
    return _sample("text.png", m, n)


@kind
def blurred_photo(rng, m, n):
    return gaussian_filter(photo(rng, m, n), 3)


@kind
def noisy_photo(rng, m, n):
    return (photo(rng, m, n) + rng.normal(0, 25, (m, n))).clip(0, 255)


@kind
def dark_photo(rng, m, n):
    return (photo(rng, m, n) / 60).round()


@kind
def ink(rng, m, n):
    return 255.0 * (photo(rng, m, n) > 40)


@kind
def silhouette(rng, m, n):
    return 1.0 * (photo(rng, m, n) < 60)


@kind
def dithered(rng, m, n):
    return 1.0 * (rng.random((m, n)) * 255 < photo(rng, m, n))


@kind
def shuffled_photo(rng, m, n):
    return photo(rng, m, n)[rng.permutation(m)][:, rng.permutation(n)]


@kind
def enlarged_photo(rng, m, n):
    return _enlarged(photo(rng, m // 4 + 1, n // 4 + 1), m, n)


@kind
def tiled_photo(rng, m, n):
    return np.tile(photo(rng, m // 3 + 1, n // 3 + 1), (3, 3))[:m, :n]


@kind
def black_border(rng, m, n):
    top, left = m // 4, n // 4
    return np.pad(photo(rng, m - 2 * top, n - 2 * left), ((top, top), (left, left)))


@kind
def high_dynamic_range(rng, m, n):
    return 10 ** (photo(rng, m, n) / 50)


@kind
def low_pedestal(rng, m, n):
    return 3000 + photo(rng, m, n)


@kind
def high_pedestal(rng, m, n):
    return 101325 + photo(rng, m, n) / 51


@kind
def hot_pixels(rng, m, n):
    values = photo(rng, m, n)
    values[rng.integers(m, size=3), rng.integers(n, size=3)] = 65535
    return values


@kind
def tiny_values(rng, m, n):
    return second_photo(rng, m, n) * 1e-25


@kind
def huge_values(rng, m, n):
    return text(rng, m, n) * 1e25


@kind
def uniform_noise(rng, m, n):
    return rng.random((m, n))


@kind
def heavy_tails(rng, m, n):
    return rng.lognormal(0, 2, (m, n))


@kind
def coin_flips(rng, m, n):
    return 1.0 * (rng.random((m, n)) < 0.5)


@kind
def sparse_noise(rng, m, n):
    return rng.random((m, n)) * (rng.random((m, n)) < 0.02)


@kind
def photon_counts(rng, m, n):
    return 1.0 * rng.poisson(photo(rng, m, n) / 200)


@kind
def stars(rng, m, n):
    return _spots(rng, m, n, (m + n) // 4 + 1, 1.2)


@kind
def stars_on_sky(rng, m, n):
    return 1.0 * rng.poisson(100 + 2000 * stars(rng, m, n))


@kind
def dust(rng, m, n):
    return (255 - 200 * stars(rng, m, n)).clip(0).round()


@kind
def cells(rng, m, n):
    return _spots(rng, m, n, 12, min(m, n) / 15)


@kind
def constant(rng, m, n):
    return np.full((m, n), 7.0)


@kind
def black(rng, m, n):
    return np.zeros((m, n))


@kind
def gradient(rng, m, n):
    y, x = _grid(m, n)
    return y + x


@kind
def rings(rng, m, n):
    y, x = _grid(m, n)
    return (127.5 + 127.5 * np.cos(40 * np.hypot(y - 0.4, x - 0.5))).round()


@kind
def diagonal_waves(rng, m, n):
    y, x = _grid(m, n)
    return (127.5 + 127.5 * np.sin(25 * y + 17 * x)).round()


@kind
def disc(rng, m, n):
    y, x = _grid(m, n)
    return 1.0 * (np.hypot(y - 0.5, x - 0.5) < 0.4)


@kind
def checkerboard(rng, m, n):
    return np.indices((m, n)).sum(axis=0) % 2.0


@kind
def equal_blocks(rng, m, n):
    return _enlarged(np.eye(6), m, n)


@kind
def unequal_blocks(rng, m, n):
    return _enlarged(np.diag(rng.uniform(0.1, 1, 20)), m, n)


@kind
def pixel_art(rng, m, n):
    return _enlarged(rng.integers(0, 256, (16, 16)), m, n)


@kind
def barcode(rng, m, n):
    return _enlarged(rng.integers(0, 2, (21, 21)), m, n)


@kind
def identity(rng, m, n):
    return np.eye(m, n)


@kind
def band(rng, m, n):
    y, x = _grid(m, n)
    return np.exp(-(((y - x) * 20) ** 2))


@kind
def triangle(rng, m, n):
    y, x = _grid(m, n)
    return 1.0 * (y >= x)


@kind
def hilbert(rng, m, n):
    return 1 / (1 + np.indices((m, n)).sum(axis=0))


@kind
def planted(rng, m, n):
    return rng.random((m, 8)) @ rng.random((8, n))


@kind
def planted_sparse(rng, m, n):
    W, H = (rng.random(shape) * (rng.random(shape) < 0.3) for shape in ((m, 12), (12, n)))
    return W @ H


@kind
def planted_with_noise(rng, m, n):
    return planted(rng, m, n) + 0.05 * rng.random((m, n))


@kind
def unequal_rows(rng, m, n):
    return rng.random((m, n)) * 10 ** rng.uniform(-3, 0, (m, 1))


@kind
def word_counts(rng, m, n):
    topics = rng.dirichlet(np.full(10, 0.2), m) @ rng.dirichlet(np.full(n, 0.1), 10)
    return 1.0 * rng.poisson(200 * topics)

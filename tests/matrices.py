"""Matrices that several test files use, and a float64 measure of error."""

import numpy as np
from conftest import SAMPLES, pixels

import nmfimg

CAMERA = pixels(SAMPLES / "camera.png")


def true_error(M, W, H, known=True):
    M = np.asarray(M, np.float64)
    scale = M.max() or 1
    residual = (M / scale - (W.astype(np.float64) @ H.astype(np.float64)) / scale) * known
    return np.linalg.norm(residual) / (np.linalg.norm(M / scale * known) or 1)


def decibels(error, other):
    return 20 * np.log10(error / other)


def worst_estimate(M, rank, known=True, **options):
    """In dB. A run that is stopped at a row gives its best pair so far, to be measured."""
    worst = 0
    for last in (0, 1, 2, 4, 8, 12, 16, 24):
        result = nmfimg.factorize(
            M, rank, callback=lambda row, last=last: row[0] == last, **options
        )
        logged = min(row.relative_error for row in result.history)
        worst = max(worst, abs(decibels(logged, true_error(M, result.W, result.H, known))))
    return worst


def stars(seed=0, count=200, shape=(300, 400)):
    rng = np.random.default_rng(seed)
    down, across = (
        np.exp(-((np.arange(side)[:, None] - rng.uniform(0, side, count)) ** 2) / 3)
        for side in shape
    )
    return ((down * rng.uniform(0.2, 1, count)) @ across.T).astype(np.float32)


def awkward():
    rng = np.random.default_rng(0)
    small = CAMERA[::3, ::3].astype(np.float32)
    return {
        "black": np.zeros((150, 170)),
        "constant": np.full((150, 170), 7, np.uint8),
        "one row": rng.random((1, 50)),
        "one column": rng.random((50, 1)),
        "one pixel": np.ones((1, 1)),
        "rank deficient": (rng.random((150, 2)) @ rng.random((2, 170))).astype(np.float32),
        "black border": np.pad(small, 60),
        "very sparse": (rng.random((200, 300)) < 0.001).astype(np.float32),
        "few columns": np.pad(rng.random((150, 3)), ((0, 0), (80, 80))),
        "very dark": (small > 250).astype(np.uint8),
        "two levels": small > 100,
        "checkerboard": np.indices((150, 170)).sum(axis=0) % 2,
        "diagonal": np.eye(150, dtype=np.float32),
        "pedestal": small + 30_000,
        "tiny": small * np.float32(1e-22),
        "huge": small * np.float32(1e18),
        "beyond float32": small.astype(np.float64) * 1e200,
        "hot pixel": np.where(np.arange(small.size).reshape(small.shape) == 999, 1e9, small),
        "by columns": np.asfortranarray(small),
        "strided": CAMERA[::-3, ::2],
        "big-endian": small.astype(">f4"),
    }

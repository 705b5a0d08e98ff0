"""Stacks with known parts. `python tests/planted.py FOLDER` writes the sample stack and cube."""

import itertools
import sys

import numpy as np
import tifffile


def blobs(seed=0, frames=60, side=48):
    """Four overlapping blobs that flash and fade, with noise: (stack, blobs, time courses)."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:side, :side] / side
    centres = [(0.35, 0.35), (0.4, 0.6), (0.62, 0.42), (0.66, 0.68)]
    shapes = np.array([np.exp(-((y - cy) ** 2 + (x - cx) ** 2) / 0.022) for cy, cx in centres])
    age = np.arange(frames)[:, None] - rng.permutation(frames - 3)[:16].reshape(4, 1, 4)
    courses = np.where(age >= 0, np.exp(-abs(age) / 2), 0).sum(axis=2)
    stack = 120 * np.einsum("kt,kyx->tyx", courses, shapes) + rng.normal(0, 1, (frames, side, side))
    return np.clip(stack, 0, 255).round().astype(np.uint8), shapes, courses


def swimmer():
    """Four limbs in every mix of four positions each: (256 images, 16 limbs)."""
    limbs = np.zeros((4, 4, 32, 32))
    for limb, (top, left) in enumerate(itertools.product((8, 24), repeat=2)):
        for position, (down, across) in enumerate([(0, 1), (1, 1), (1, 0), (-1, -1)]):
            steps = np.arange(1, 7)
            limbs[limb, position, top + down * steps, left + across * steps] = 1
    poses = itertools.product(range(4), repeat=4)
    stack = np.array([limbs[range(4), pose].sum(axis=0) for pose in poses])
    return (255 * stack).astype(np.uint8), limbs.reshape(16, 32, 32)


def cube(side=64, bands=24):
    """Three dyes in overlapping patterns, as photon counts: bands × y × x."""
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:side, :side] / side - 0.5
    radius = np.hypot(x, y)
    maps = [
        np.exp(-(((radius - 0.33) / 0.07) ** 2)),
        np.exp(-((np.hypot(x + 0.1, y + 0.08) / 0.2) ** 4)),
        np.sin(9 * (x - 0.6 * y)).clip(0) ** 2,
    ]
    steps = np.arange(bands) - np.array([[5], [9], [14]])
    spectra = np.exp(-((steps / np.where(steps < 0, 3, 6)) ** 2)) * [[210], [160], [130]]
    return rng.poisson(np.einsum("kb,kyx->byx", spectra, maps)).astype(np.uint16)


if __name__ == "__main__":
    for name, stack, axes in ("blobs", blobs()[0], "TYX"), ("dyes", cube(), "CYX"):
        path = f"{sys.argv[1]}/{name}.tif"
        tifffile.imwrite(path, stack, imagej=True, compression="zlib", metadata={"axes": axes})

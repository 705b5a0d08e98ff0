"""Generated data whose truth is known. The tests use them too."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def planted(rng, shape, rank, power=3):
    """A product of nonnegative factors, with a mean of 1. A higher power makes them sparser."""
    product = rng.random((shape[0], rank)) ** power @ rng.random((rank, shape[1])) ** power
    return product / product.mean()


def with_noise(rng, clean, decibels):
    """At this ratio of signal to noise."""
    return clean + rng.normal(0, np.sqrt(np.mean(clean**2)) * 10 ** (-decibels / 20), clean.shape)


def clip(rng, picture, frames=100, drift=0, noise=2, boxes=4):
    """A fixed camera's background, and the same with moving boxes and noise: frames × y × x."""
    height, width = picture.shape
    times = np.linspace(0, 1, frames)[:, None, None]
    background = (0.7 * picture + 20) * (1 + 0.15 * drift * np.sin(5 * times))
    background = background + 40 * drift * times * np.linspace(0, 1, width)
    seen, side = background.copy(), height // 5
    for _ in range(boxes):
        origin, angle, level = rng.random(2) * picture.shape, rng.uniform(0, 7), rng.uniform(0, 255)
        for index, frame in enumerate(seen):
            place = origin + side / 10 * index * np.array([np.sin(angle), np.cos(angle)])
            y, x = (place % (height - side, width - side)).astype(int)
            frame[y : y + side, x : x + side] = level
    return background, (seen + rng.normal(0, noise, seen.shape)).clip(0, 255).round().astype("u1")


def as_columns(frames):
    return frames.reshape(len(frames), -1).T


def divergence(M, V):
    M, V = np.asarray(M, float), np.asarray(V, float).clip(1e-30)
    return float(np.sum(M * np.log(np.where(M > 0, M, 1) / V) - M + V))


def cells(rng, background, count=8, side=64, frames=300):
    """Photon counts of flashing cells, pixels × frames, and each cell's footprint as a row."""
    y, x = np.indices((side, side)).reshape(2, 1, -1)
    places = (
        (rng.permutation(16)[:count, None] // [4, 1] % 4 + rng.uniform(0.2, 0.8, (count, 2)))
        * side
        / 4
    )
    footprints = np.exp(-((y - places[:, :1]) ** 2 + (x - places[:, 1:]) ** 2) / 18)
    spikes = (rng.random((count, frames)) < 0.03) * rng.uniform(600, 2400, (count, 1))
    traces = np.array([np.convolve(row, 0.85 ** np.arange(30))[:frames] for row in spikes])
    return rng.poisson(background + footprints.T @ traces).astype(np.float32), footprints


def mixture(rng, spectra, kind, pixels=10_000, decibels=35):
    """Shaded mixtures, pixels × bands, and their abundances. `kind` is pure, mixed or rare."""
    concentrations = np.full(len(spectra), 0.3)
    concentrations[0] = 0.02 if kind == "rare" else 0.3
    abundances = rng.dirichlet(concentrations, 6 * pixels if kind == "mixed" else pixels)
    abundances = abundances[abundances.max(axis=1) <= (0.75 if kind == "mixed" else 1)][:pixels]
    clean = abundances @ spectra * rng.uniform(0.5, 1.2, (len(abundances), 1))
    return with_noise(rng, clean, decibels), abundances


def matched_angles(found, truth):
    """In degrees, for each true row; and which found row is its match."""
    found, truth = (
        X / np.linalg.norm(X, axis=1, keepdims=True).clip(1e-30) for X in (found, truth)
    )
    angles = np.degrees(np.arccos((truth @ found.T).clip(-1, 1)))
    rows, matches = linear_sum_assignment(angles)
    return angles[rows, matches], matches


def recording(path, frames, side=512, count=40):
    """Calcium imaging as a uint16 `.npy`: flashing cells on an uneven background, with noise."""
    rng, axis = np.random.default_rng(0), np.arange(side)
    down, across = (
        np.exp(-((axis - rng.uniform(0, side, (count, 1))) ** 2) / (side / 6)) for _ in "yx"
    )
    shapes = np.einsum("ky,kx->kyx", down, across).reshape(count, -1).astype("f4")
    background = (400 + 200 * np.outer(np.sin(axis / side * 3), axis / side)).ravel().astype("f4")
    spikes = (rng.random((count, frames)) < 0.01) * rng.uniform(200, 900, (count, 1))
    traces = np.array([np.convolve(row, 0.9 ** np.arange(50))[:frames] for row in spikes], "f4")
    with open(path, "wb") as file:
        header = {"descr": "<u2", "fortran_order": False, "shape": (frames, side, side)}
        np.lib.format.write_array_header_1_0(file, header)
        for first in range(0, frames, 100):
            clean = background + traces[:, first : first + 100].T @ shapes
            clean += np.sqrt(clean) * rng.standard_normal(clean.shape, "f4")
            file.write(clean.astype("<u2").tobytes())

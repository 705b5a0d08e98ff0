"""Generated data whose truth is known. The tests use them too."""

import numpy as np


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

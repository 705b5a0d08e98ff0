"""The spectra of the pure materials in a cube of pixels × bands.

Least squares does not identify them: any wider cone fits as well. But the pixels lie in the cone of
the true spectra, within their k leading singular directions, and they show where it is.

- Its edges are the purest pixels. Sets of those are found by smoothed successive projection
  (Nadisic, Gillis and Kervazo), and then by each pixel's share of each material.
- If no pixel is pure, many lie outside that cone. Each face that they cross is then moved out to
  the layer of pixels that lack its opposite material.
"""

import numpy as np

from nmfimg.arrays import Array
from nmfimg.core import tuning
from nmfimg.core.linalg import positive_part
from nmfimg.core.subspace import Subspace


def _set_size(subspace: Subspace) -> int:
    share = tuning.PURE_SHARE if subspace.has_plain_noise else tuning.TYPICAL_SHARE
    return max(1, round(share * len(subspace.coordinates)))


def first_edges(subspace: Subspace) -> Array:
    """In the subspace's coordinates."""
    Y, count = subspace.coordinates, _set_size(subspace)
    edges = _by_successive_projection(Y, count)
    for _ in range(tuning.PURITY_ROUNDS):
        edges = _means(Y, _bright_and_pure(Y, edges, count))
    return edges


def spectra(subspace: Subspace, edges: Array) -> Array:
    """As rows, each as bright as its material is in the cube."""
    Y, noise, count = subspace.coordinates, subspace.noise, _set_size(subspace)
    # Where a material's spectrum varies, its most extreme pixels are not its typical ones.
    for _ in range(0 if subspace.materials_vary else tuning.PURITY_ROUNDS):
        edges = _means(Y, _purest(Y, edges, count, noise, tuning.PURITY_SIGMAS))
    if subspace.has_plain_noise:
        edges = _widened(Y, edges, noise)
    return positive_part(_as_bright_as_the_pixels(Y, edges, noise) @ subspace.basis.T)


def _by_successive_projection(Y: Array, count: int) -> Array:
    rest, sets = Y.copy(), []
    for _ in range(Y.shape[1]):
        # Not the very furthest pixel, which may be a faulty one.
        far = np.argpartition(-np.vecdot(rest, rest), count // 4)[count // 4]
        sets.append(_highest(rest @ rest[far], count))
        direction = rest[sets[-1]].mean(axis=0)
        rest -= np.outer(rest @ direction, direction / (direction @ direction or 1.0))
    return _means(Y, np.array(sets))


def _bright_and_pure(Y: Array, edges: Array, count: int) -> Array:
    """Pixels with much of one material and little of the others. Dark ones are mostly noise."""
    amounts = np.linalg.pinv(_unit(edges)).T @ Y.T
    return _highest(amounts - abs(amounts).sum(axis=0) / 2, count)


def _purest(Y: Array, edges: Array, count: int, noise: float, sigmas: float) -> Array:
    """Pixels with the highest share of each material, less this many σ of that share."""
    axis = _unit(Y.mean(axis=0, keepdims=True))[0]
    brightness, normals = Y @ axis, np.linalg.pinv(edges / (edges @ axis).clip(1e-30)[:, None]).T
    doubts = sigmas * noise * np.linalg.norm(normals, axis=1, keepdims=True)
    is_lit = brightness > tuning.LIT_SIGMAS * noise
    shares = (normals @ Y.T - doubts) / np.where(is_lit, brightness, 1)
    return _highest(np.where(is_lit, shares, -np.inf), count)


def _widened(Y: Array, edges: Array, noise: float) -> Array:
    """The edges of the cone whose faces lie in the outermost layers of pixels."""
    normals = _unit(np.linalg.pinv(edges).T)
    outside = (normals @ Y.T < -tuning.OUTSIDE_SIGMAS * noise).mean(axis=1)
    if len(edges) < 3 or outside.sum() < tuning.OUTSIDE_SHARE:
        return edges
    for _ in range(tuning.FACE_ROUNDS):
        for face in np.flatnonzero(outside > tuning.OUTSIDE_SHARE / len(edges)):
            layer = Y[Y @ normals[face] < tuning.LAYER_SIGMAS * noise]
            others = np.delete(normals, face, axis=0)
            gram = layer.T @ layer
            # The ridge holds the face still where the layer is too small to tilt it.
            stiffness = (
                others @ (gram + tuning.FACE_RIDGE * noise**2 * np.eye(len(gram))) @ others.T
            )
            tilt = np.linalg.lstsq(stiffness, others @ gram @ normals[face])[0]
            normals[face] = _unit((normals[face] - tilt @ others)[None])[0]
    wider, narrow = _unit(np.linalg.pinv(normals).T), _unit(edges)
    # A material that is both rare and never pure leaves its faces too little to rest on.
    size = np.linalg.norm(narrow - narrow.mean(axis=0), axis=1).max()
    is_sound = np.linalg.norm(wider - narrow, axis=1).max() < tuning.FURTHEST_MOVE * size
    return wider if is_sound else edges


def _as_bright_as_the_pixels(Y: Array, edges: Array, noise: float) -> Array:
    """So that the weights of the pixels that are richest in each material add up to 1."""
    richest = _means(Y, _purest(Y, edges, max(1, round(tuning.TYPICAL_SHARE * len(Y))), noise, 0))
    weights = richest @ np.linalg.pinv(edges)
    scales = np.linalg.lstsq(weights, np.ones(len(edges)))[0]
    own = 1 / abs(weights).sum(axis=1).clip(1e-30)
    return np.asarray(
        edges / np.where(scales > own / tuning.BRIGHTNESS_RANGE, scales, own)[:, None]
    )


def _highest(scores: Array, count: int) -> Array:
    return np.argpartition(scores, -count)[..., -count:]


def _means(Y: Array, sets: Array) -> Array:
    return np.asarray(Y[sets].mean(axis=1))


def _unit(rows: Array) -> Array:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-300))

"""Sparsity finds sources, and minimises one objective in both solvers."""

import numpy as np
import pytest
import scipy.io
from conftest import records
from matrices import CAMERA

import nmfimg
from benchmarks import scenes, unmixing
from nmfimg import defaults
from nmfimg.core import sparsity, tuning


def cosines(W, truth):
    return np.cos(np.radians(scenes.matched_angles(W.T, truth)[0]))


@pytest.mark.parametrize("background", [0, 100, 2000, 20_000])
def test_cells_are_found_on_any_background(background):
    M, footprints = scenes.cells(np.random.default_rng(background), background)
    W, H = nmfimg.factorize(M, 9, sparsity=0.6)
    assert cosines(W, footprints).min() > 0.9
    assert np.linalg.norm(H, axis=1).min() > 0


@pytest.mark.parametrize("noise", [0, 2, 8])
def test_all_parts_of_the_swimmer_are_found(data, noise):
    frames = scipy.io.loadmat(data / "science/swimmer.mat")["Y"].transpose(2, 0, 1)
    courses, owners = np.unique(frames.reshape(256, -1).T, axis=0, return_inverse=True)
    truth = np.array([owners == index for index, course in enumerate(courses) if course.max() > 1])
    np.save("in.npy", frames + np.random.default_rng(0).normal(0, noise, frames.shape))
    (record,) = records("parts", "in.npy", "-r", 17, "--sparsity", 0.6, "--out-dir", "out")
    assert (record["init"], record["stop_reason"], len(truth)) == ("spa", "converged", 17)
    assert cosines(np.load("out/factors.npz")["W"], 1.0 * truth).min() > 0.95


@pytest.mark.parametrize("strength", [0.6, 1])
def test_no_material_is_erased(data, strength):
    _, H = nmfimg.factorize(unmixing.scene(data, "Samson")[0], 3, sparsity=strength)
    assert np.linalg.norm(H, axis=1).min() > 0.03 * np.linalg.norm(H)


@pytest.mark.parametrize("solver", defaults.SOLVERS)
def test_both_solvers_end_at_a_stationary_point_of_the_stated_objective(solver, monkeypatch):
    monkeypatch.setattr(sparsity, "refitted", lambda loss, W, Ht: (W, Ht))
    M = CAMERA[::8, ::8] / 255
    W, H = result = nmfimg.factorize(M, 4, solver=solver, sparsity=0.3, tol=0, max_iter=600)
    s = np.linalg.svd(M, compute_uv=False)[1:4]
    l1, lengths = (
        tuning.STRONGEST_L1 * 0.3**2 * np.sqrt(np.mean(s**2) / 64),
        np.linalg.norm(H, axis=1),
    )
    R = W @ H - M
    assert result.objective == pytest.approx(np.sum(R**2) + 2 * l1 * W.sum(axis=0) @ lengths)
    assert abs(np.minimum(W, R @ H.T + l1 * lengths)).max() < 1e-3 * l1 * lengths.max()
    assert (
        abs(np.minimum(H, W.T @ R + l1 * (W.sum(axis=0) / lengths)[:, None] * H)).max() < 1e-2 * l1
    )


def test_spare_parts_on_a_bright_background_still_fit_to_the_noise():
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:40, :48]
    centres = (8, 8), (8, 30), (20, 20), (32, 10), (30, 38)
    W = np.stack([np.exp(-((y - a) ** 2 + (x - b) ** 2) / 12).ravel() for a, b in centres], axis=1)
    H = rng.exponential(100, (5, 900)) * (rng.random((5, 900)) < 0.2)
    M = W @ H + rng.normal(20_000, 3, (1920, 900))
    W, H = nmfimg.factorize(M, 9, sparsity=0.6)
    assert np.std(M - W @ H) < 3.3

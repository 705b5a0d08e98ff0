"""Coarse levels: their algebra, when they are used, and that they lose nothing."""

import numpy as np
import pytest
from matrices import CAMERA, decibels, stars, true_error
from PIL import Image

import nmfimg
from nmfimg import defaults
from nmfimg.core import level
from nmfimg.core.coarse import Coarse
from nmfimg.core.data import Data
from nmfimg.core.problem import pose

PHOTO = np.asarray(Image.fromarray(CAMERA).resize((1003, 701), Image.BICUBIC), np.float32) / 255
DOWN, ACROSS = np.indices(PHOTO.shape, sparse=True)


def block_means(M, block):
    """M with each block set to its mean, one block at a time."""
    means = np.empty(M.shape)
    for top in range(0, M.shape[0], block[0]):
        for left in range(0, M.shape[1], block[1]):
            where = np.s_[top : top + block[0], left : left + block[1]]
            means[where] = M[where].mean(dtype=float)
    return means


def block_of(M, rank):
    matrix = level.coarsest(
        pose(Data(M), rank, np.random.default_rng(0), may_approximate=True)
    ).matrix
    return (matrix.down.length, matrix.across.length) if isinstance(matrix, Coarse) else (1, 1)


def on_the_matrix(M, rank):
    """A run that uses no level, as its start is given."""
    return nmfimg.factorize(M, rank, nmfimg.nndsvd(M, rank))


@pytest.mark.parametrize("seed", range(12))
def test_a_level_is_the_block_means_and_its_errors_are_the_matrixs(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 60, 2) if seed else (400, 3001)
    M = np.asarray(rng.random(shape), order="CF"[seed % 2])
    block = tuple(rng.integers(1 if seed else 3, 13, 2).tolist())
    coarse = Coarse(Data(M).matrix(), block)
    left, right = coarse.full_size(coarse.rows(slice(None)), np.eye(coarse.shape[1]))
    np.testing.assert_allclose(left @ right.T, block_means(M, block))

    pair = [rng.random((side, 3)) for side in coarse.shape]
    W, Ht = coarse.full_size(*pair)
    assert coarse.error(*pair) == pytest.approx(true_error(M, W, Ht.T))


def test_the_strongest_hidden_pattern_is_a_singular_value():
    M = (PHOTO + 0.2 * (DOWN % 2) * (ACROSS % 3 == 0))[:301, :403].astype(float)
    problem = pose(Data(M), 5, np.random.default_rng(0), may_approximate=True)
    coarse_problem = problem.on(coarse := Coarse(problem.matrix, (4, 6)))
    U, V = coarse.full_size(*coarse_problem.svd[::2])
    detail = M - block_means(M, (4, 6))
    detail -= U @ (U.T @ detail)
    expected = np.linalg.norm(detail - detail @ V @ V.T, 2) ** 2
    found = level._strongest_hidden(problem.matrix, coarse, coarse_problem)
    assert found == pytest.approx(expected, rel=0.01)


def test_only_smooth_axes_are_averaged():
    rng = np.random.default_rng(0)
    rows, columns = map(rng.permutation, PHOTO.shape)
    assert min(block_of(PHOTO, 8)) > 2
    assert block_of(PHOTO[rows], 16)[0] == 1 < block_of(PHOTO[rows], 16)[1]
    assert block_of(PHOTO[:, columns], 16)[1] == 1 < block_of(PHOTO[:, columns], 16)[0]
    assert block_of(PHOTO[rows][:, columns], 8) == (1, 1)
    assert block_of(rng.random(PHOTO.shape), 8) == (1, 1)
    assert block_of(PHOTO, 200) == (1, 1)


def patterned(name):
    rng, M = np.random.default_rng(0), PHOTO.copy()
    if name == "hot pixels":
        M[tuple(rng.integers(M.shape, size=(5, 2)).T)] = 20
    elif name == "bad rows":
        M[rng.integers(len(M), size=6)] = 2 * rng.random((6, M.shape[1]))
    elif name == "bad columns":
        M[:, rng.integers(M.shape[1], size=6)] = 2 * rng.random((len(M), 6))
    elif name == "mosaic":
        M *= np.array([[0.7, 1], [1, 0.8]])[DOWN % 2, ACROSS % 2]
    elif name == "grating":
        M *= 1 + 0.2 * np.sin(1.9 * ACROSS + 1.1 * DOWN)
    else:
        M += name * ((DOWN + ACROSS) % 2)
    return M


@pytest.mark.parametrize("rank", [8, 30])
@pytest.mark.parametrize(
    "name", ["hot pixels", "bad rows", "bad columns", "mosaic", "grating", 0.02, 0.05, 0.2]
)
def test_a_pattern_that_averaging_hides_is_still_found(name, rank):
    M = patterned(name)
    best = min(nmfimg.factorize(M, rank, seed=seed).relative_error for seed in range(2))
    assert decibels(best, on_the_matrix(M, rank).relative_error) < 0.1


def test_without_the_check_such_a_pattern_would_be_lost(monkeypatch):
    monkeypatch.setattr(level, "_strongest_hidden", lambda *_: 0.0)
    M = patterned(0.2)
    assert decibels(nmfimg.factorize(M, 8).relative_error, on_the_matrix(M, 8).relative_error) > 1


@pytest.mark.parametrize(
    "M",
    [PHOTO, PHOTO.T, PHOTO - 0.1, PHOTO.astype(float) * 1e-30, stars(shape=(700, 900))],
    ids=["photo", "by columns", "negative", "tiny", "stars"],
)
def test_a_level_loses_nothing(M):
    losses = []
    for rank in (1, 3, 12, 25, 40):
        result = nmfimg.factorize(M, rank)
        assert result.relative_error == pytest.approx(true_error(M, result.W, result.H), rel=1e-3)
        losses.append(decibels(result.relative_error, on_the_matrix(M, rank).relative_error))
    assert np.mean(losses) < 0.04  # A single pair of runs can find different minima.


def test_smooth_factors_are_fitted_far_below_the_levels_own_error():
    rng = np.random.default_rng(0)
    W, Ht = (
        np.sin(np.arange(side)[:, None] * rng.uniform(0.01, 0.1, 4)) ** 4 for side in (700, 900)
    )
    assert block_of(W @ Ht.T, 4) != (1, 1)
    assert nmfimg.factorize(W @ Ht.T, 4).relative_error < 1e-4


@pytest.mark.parametrize("last", [0, 1, 7])
@pytest.mark.parametrize("init", defaults.STARTS)
def test_every_start_is_on_the_same_level_and_its_rows_are_true(init, last):
    result = nmfimg.factorize(PHOTO, 20, init, callback=lambda row: row.iteration == last)
    product = result.W @ result.H
    (down, across), row = block_of(PHOTO, 20), min(result.history, key=lambda row: row[2])
    repeated = product[::down, ::across][DOWN // down, ACROSS // across]
    np.testing.assert_allclose(product, repeated, rtol=1e-5)
    assert not row.estimated
    assert row.relative_error == pytest.approx(true_error(PHOTO, result.W, result.H), rel=1e-3)


def test_the_start_is_the_nndsvd_of_the_block_means():
    start = nmfimg.factorize(PHOTO, 6, callback=lambda row: True)
    W, H = nmfimg.nndsvd(block_means(PHOTO, block_of(PHOTO, 6)), 6)
    np.testing.assert_allclose(start.W @ start.H, W @ H, atol=0.03)


@pytest.mark.parametrize(
    "options",
    [
        {"max_iter": 3},
        {"tol": 5},
        {"tol": 0, "max_iter": 40},
        {"target_error": 0.2},
        {"target_error": 1},
        {"max_time": 1e-9},
    ],
)
def test_a_run_ends_on_the_matrix_so_is_not_blocky(options):
    W = nmfimg.factorize(PHOTO, 20, **options).W
    assert (W[:-1] != W[1:]).any(axis=1).all()


def test_filled_holes_are_fitted_on_a_level_and_left_out_of_the_error():
    known = np.random.default_rng(0).random(PHOTO.shape) < 0.5
    for last in (3, 500):
        stop = lambda row, last=last: row.iteration == last  # noqa: E731
        result = nmfimg.factorize(PHOTO, 20, mask=known, keep_fill=True, callback=stop)
        expected = true_error(PHOTO, result.W, result.H, known)
        assert result.relative_error == pytest.approx(expected, rel=1e-3)

"""Weights, the Poisson and robust losses, regularised completion and sparse matrices."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from matrices import CAMERA, true_error
from references import poisson_multiplicative, weighted_multiplicative

import nmfimg
from benchmarks import scenes
from nmfimg import defaults

SHAPE = 90, 70
every_start = pytest.mark.parametrize("init", defaults.STARTS)
both_solvers = pytest.mark.parametrize("solver", defaults.SOLVERS)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def random_pair(rng, rank=4):
    return rng.random((SHAPE[0], rank)), rng.random((rank, SHAPE[1]))


def chi_squared(M, weights, W, H):
    return np.sum(weights * (M - W @ H) ** 2)


@every_start
@both_solvers
@pytest.mark.parametrize("share_known", [1, 0.8])
def test_weights_reach_the_naive_minimum_and_log_it(rng, init, solver, share_known):
    weights = rng.lognormal(0, 1.5, SHAPE) * rng.lognormal(0, 2, (SHAPE[0], 1))
    M = abs(scenes.planted(rng, SHAPE, 4) + 0.05 * rng.standard_normal(SHAPE) / weights**0.5)
    weights *= rng.random(SHAPE) < share_known
    naive = chi_squared(M, weights, *weighted_multiplicative(M, weights, *random_pair(rng), 600))
    result = nmfimg.factorize(M, 4, init, solver, weights=weights, regularize=False)
    assert result.stop_reason == "converged"
    assert result.objective == pytest.approx(chi_squared(M, weights, *result), rel=1e-6)
    assert result.objective == min(row.objective for row in result.history) < 1.03 * naive
    assert result.relative_error**2 == pytest.approx(result.objective / np.sum(weights * M**2))


@pytest.mark.parametrize("shape", [(SHAPE[0], 1), (1, SHAPE[1]), (1, 1)])
def test_weights_along_one_axis_only_scale_the_matrix(rng, shape):
    M, weights = rng.random(SHAPE), 10.0 ** rng.uniform(-6, 6, shape)
    ours = nmfimg.factorize(M, 3, weights=weights)
    scaled = nmfimg.factorize(M * weights**0.5, 3)
    assert chi_squared(M, weights, *ours) == pytest.approx(ours.objective)
    assert ours.relative_error == pytest.approx(scaled.relative_error, rel=5e-3)


def test_noise_below_zero_does_not_bias_a_weighted_fit(rng):
    clean, sigmas = scenes.planted(rng, (300, 200), 2), rng.choice([0.3, 30], (300, 200))
    W, H = nmfimg.factorize(clean + rng.normal(0, sigmas), 2, weights=sigmas**-2.0)
    assert abs((W @ H - clean).mean()) < 0.01
    assert true_error(clean, W, H) < 0.06


def test_a_weight_of_zero_is_a_mask(rng):
    M, known = rng.random(SHAPE), rng.random(SHAPE) < 0.6
    weighted = nmfimg.factorize(np.where(known, M, np.inf), 3, weights=7.0 * known)
    assert pytest.approx(nmfimg.factorize(M, 3, mask=known).H) == weighted.H


@every_start
@pytest.mark.parametrize(("mean", "share_known"), [(0.5, 1), (50, 1), (50, 0.8), (1e5, 1)])
def test_poisson_reaches_the_naive_divergence_and_logs_it(rng, init, mean, share_known):
    M, known = rng.poisson(mean * scenes.planted(rng, SHAPE, 4)), rng.random(SHAPE) < share_known
    W, H = poisson_multiplicative(M, 1.0 * known, *random_pair(rng), 300)
    result = nmfimg.factorize(M, 4, init, loss="poisson", mask=known, regularize=False)
    ours, naive = (scenes.divergence(M[known], V[known]) for V in (result.W @ result.H, W @ H))
    assert result.objective == pytest.approx(ours, rel=0.01)
    assert ours < 1.03 * naive
    assert result.relative_error == pytest.approx(true_error(M, *result, known), rel=2e-3)


@pytest.fixture(scope="module", params=[0, 1], ids=["steady", "drifting"])
def clip(request):
    pair = scenes.clip(np.random.default_rng(1), CAMERA[::10, ::10], 60, drift=request.param)
    return request.param, *map(scenes.as_columns, pair)


def decibels(truth, other):
    return 10 * np.log10(255**2 / np.mean((truth - other) ** 2))


@pytest.mark.parametrize("spare", [0, 1, 4])
def test_robust_finds_the_background_even_with_spare_components(clip, spare):
    drift, truth, M = clip
    W, H = nmfimg.factorize(M, 1 + drift + spare, loss="robust")
    median = decibels(truth, np.median(M, axis=1, keepdims=True))
    assert decibels(truth, W @ H) > median + 8 * drift


@every_start
@pytest.mark.parametrize(("solver", "share_known"), [("adm", 1), ("adm", 0.7), ("adm-classic", 1)])
def test_robust_is_the_fit_without_the_outliers(rng, init, solver, share_known):
    M, known = (
        scenes.with_noise(rng, scenes.planted(rng, SHAPE, 2, 1), 35),
        rng.random(SHAPE) < share_known,
    )
    is_wild = rng.random(SHAPE) < 0.03
    W, H = weighted_multiplicative(M.clip(0), known & ~is_wild, *random_pair(rng, 2), 1000)
    result = nmfimg.factorize(M + 50 * is_wild, 2, init, solver, loss="robust", mask=known)
    assert true_error(W @ H, *result) < 0.015
    assert result.objective == pytest.approx(chi_squared(M, known & ~is_wild, W, H), rel=0.2)
    assert result.relative_error == pytest.approx(true_error(M + 50 * is_wild, *result, known))


@pytest.mark.parametrize("rank", [6, 40])
@pytest.mark.parametrize("only_spikes", [None, True])
def test_hot_pixels_do_not_bend_a_photo(rng, rank, only_spikes):
    photo = CAMERA[::2, ::2].astype(np.float32)
    hot = np.where(rng.random(photo.shape) < 0.001, 60_000, photo)
    W, H = nmfimg.factorize(hot, rank, loss="robust", only_spikes=only_spikes)
    assert decibels(photo, W @ H) > decibels(photo, np.matmul(*nmfimg.factorize(photo, rank))) - 0.3


@both_solvers
def test_few_samples_are_not_overfitted_and_the_error_to_expect_is_reported(rng, solver):
    M, known = CAMERA[::2, ::2], rng.random((256, 256)) < 0.05
    ours, plain = (
        nmfimg.factorize(M, 10, solver=solver, mask=known, regularize=on) for on in (1, 0)
    )
    error = true_error(M, *ours, ~known)
    assert error < 0.85 * true_error(M, *plain, ~known)
    assert ours.held_out_error == pytest.approx(error, rel=0.2)


@pytest.mark.parametrize("corner", [(60, 70), (0, 0), (150, 20), (20, 150)])
def test_a_large_hole_is_hardly_ever_worse_than_the_mean(corner):
    M, known = CAMERA[::2, ::2].astype(float), np.ones((256, 256), bool)
    known[corner[0] :, corner[1] :][:100, :100] = False
    W, H = nmfimg.factorize(M, 20, mask=known)
    assert np.linalg.norm((W @ H - M)[~known]) < 1.15 * np.linalg.norm(M[~known] - M[known].mean())


def test_one_nan_needs_no_copy_in_place_and_is_put_back(rng):
    M = scenes.planted(rng, (4000, 1000), 3).astype(np.float32)
    truth, M[7, 9] = M[7, 9], np.nan
    tracemalloc.start()
    W, H = nmfimg.factorize(M, 3, in_place=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.3 * M.nbytes
    assert np.isnan(M[7, 9])
    assert W[7] @ H[:, 9] == pytest.approx(truth, rel=0.01)


@pytest.mark.parametrize(
    "options", [{"loss": "poisson"}, {"loss": "robust"}, {"weights": 1}, {"mask": 0.3}]
)
def test_each_loss_has_its_own_stationary_point(rng, options):
    M = rng.poisson(30 * scenes.planted(rng, SHAPE, 3)).astype(float)
    if "weights" in options:
        options = {"weights": rng.lognormal(0, 1, SHAPE)}
    if "mask" in options:
        options = {"mask": rng.random(SHAPE) < 0.1}
    result = nmfimg.factorize(M, 3, tol=0, max_iter=400, kkt="end", **options)
    assert result.kkt_residual < 3e-4


@pytest.mark.parametrize("seed", range(60))
def test_strange_inputs_give_finite_factors_and_true_errors(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 3, 9, 40], 2)
    M = rng.poisson(rng.choice([0.02, 1, 100]), shape) * rng.choice(
        [0, 1, 1e-25, 1e25], p=[0.1, 0.5, 0.2, 0.2]
    )
    M = np.asarray(M, rng.choice(["f4", "f8"]), order=rng.choice(["C", "F"]))
    known = rng.random(shape) < rng.choice([0.1, 0.7, 1])
    known[0, 0] = True
    weights = 10.0 ** rng.uniform(-3, 3, shape) * rng.choice([1e-200, 1, 1e200])
    for options in {}, {"loss": "poisson"}, {"loss": "robust"}, {"weights": weights}:
        for rank in 1, int(min(shape)), "auto":
            before = M.copy()
            result = nmfimg.factorize(M, rank, mask=known, max_iter=30, **options)
            assert np.array_equal(M, before)
            assert all(np.isfinite(X).all() and X.min() >= 0 for X in result)
            assert not result.failed
            roots = known * np.sqrt(weights / weights.max() if "weights" in options else 1)
            unit = float(M.max()) or 1
            misfit = np.linalg.norm((M / unit - result.W.astype(float) @ result.H / unit) * roots)
            whole = np.linalg.norm(M / unit * roots) or 1
            assert result.relative_error == pytest.approx(misfit / whole, rel=0.01, abs=2e-4)
        assert np.isfinite(nmfimg.project(M, result.W, known, **options)).all()


@pytest.mark.parametrize(
    "kind", [scipy.sparse.csr_matrix, scipy.sparse.csc_array, scipy.sparse.coo_array]
)
@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_a_sparse_matrix_is_fitted_as_its_dense_copy(rng, kind, loss):
    M = rng.poisson(0.3 * scenes.planted(rng, (200, 150), 4, power=10))
    ours, dense = (nmfimg.factorize(each, 4, loss=loss) for each in (kind(M), M))
    assert ours.relative_error == pytest.approx(true_error(M, *ours), rel=1e-3)
    assert ours.relative_error == pytest.approx(dense.relative_error, rel=0.01)
    assert nmfimg.project(kind(M), ours.W, loss=loss) == pytest.approx(
        nmfimg.project(M, ours.W, loss=loss), abs=0.05
    )


@every_start
def test_a_sparse_matrix_is_never_dense(rng, init):
    M = scipy.sparse.coo_array(
        (rng.random(9000), rng.integers(0, 20_000, (2, 9000))), (20_000,) * 2
    )
    tracemalloc.start()
    nmfimg.factorize(M, 3, init, max_iter=10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": -np.ones(SHAPE)}, "not negative"),
        ({"weights": np.full(SHAPE, np.inf)}, "finite"),
        ({"weights": np.ones((70, 90))}, "shape"),
        ({"weights": np.zeros(SHAPE)}, "nothing is known"),
        ({"weights": np.ones(SHAPE), "loss": "poisson"}, "cannot go with"),
        ({"loss": "poisson"}, "negative entries"),
        ({"loss": "poisson", "solver": "adm-classic"}, "cannot go with"),
        ({"loss": "l1"}, "one of squared"),
    ],
)
def test_bad_input_is_named(rng, options, message):
    with pytest.raises(ValueError, match=message):
        nmfimg.factorize(rng.random(SHAPE) - 0.1, 2, **options)


@pytest.mark.parametrize("ratio", [1e4, 1e6, 1e8])
def test_a_few_heavy_weights_do_not_starve_the_rest(rng, ratio):
    clean, is_heavy = scenes.planted(rng, (200, 150), 4), rng.random((200, 150)) < 0.002
    weights = np.where(is_heavy, ratio, 1)
    result = nmfimg.factorize(clean + rng.normal(0, 0.02 / weights**0.5), 4, weights=weights)
    assert true_error(clean, *result) < 0.01


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize("rank", [1, 3, "auto"])
def test_robust_follows_a_strong_gain_without_noise(rng, noise, rank):
    gains = np.linspace(0.6, 1.2, 60)
    truth, M = (
        gains * scenes.as_columns(x)
        for x in scenes.clip(rng, CAMERA[::10, ::10].round(-1), 60, noise=0)
    )
    W, H = nmfimg.factorize(M + rng.normal(0, noise, M.shape), rank, loss="robust")
    assert decibels(truth, W @ H) > 50


def test_robust_keeps_sparse_signal_that_its_rank_explains(rng):
    blocks = scipy.sparse.block_diag(
        [rng.random((50, 1)) * rng.random(40) for _ in range(5)]
    ).toarray()
    sources = np.kron(np.eye(5), np.ones((30, 1)))[:, :4] @ (rng.random((4, 80)) < 0.4) + 0.2
    for M, rank in (blocks, 5), (sources + rng.normal(0, 0.01, sources.shape), 8):
        assert nmfimg.factorize(M, rank, loss="robust", only_spikes=False).relative_error < 0.03


def test_auto_on_counts_on_few_columns_and_on_zeros(rng):
    assert nmfimg.factorize(rng.poisson(2 * scenes.planted(rng, (400, 100), 5)), "auto").rank == 5
    assert nmfimg.factorize(scenes.planted(rng, (2000, 4), 3), "auto").rank == 3
    assert nmfimg.factorize(np.zeros((400, 100)), "auto").rank == 1

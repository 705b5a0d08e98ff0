"""What `factorize` promises for any input."""

import numpy as np
import pytest
from matrices import CAMERA, awkward, decibels, stars, true_error, worst_estimate

import nmfimg
from nmfimg import StopReason, defaults
from nmfimg.core.diagnostics import svd_errors, truncated_svd

AWKWARD = awkward()
SMALL = CAMERA[::4, ::4]
both_solvers = pytest.mark.parametrize("solver", defaults.SOLVERS)


def check_result(M, rank, result):
    W, H = result.W, result.H
    assert (W.shape, H.shape) == ((len(M), rank), (rank, M.shape[1]))
    needs_float64 = M.dtype == np.float64 or M is AWKWARD["hot pixel"]
    assert W.dtype == H.dtype == (np.float64 if needs_float64 else np.float32)
    for factor in (W, H):
        assert np.isfinite(factor).all()
        assert not np.signbit(factor).any()
    assert result.relative_error == pytest.approx(
        true_error(M, W, H), rel=1e-3, abs=3 * float(np.finfo(W.dtype).eps)
    )
    exact_rows = [row.relative_error for row in result.history if not row.estimated]
    assert result.relative_error <= min(exact_rows) * 1.01
    lengths = np.linalg.norm(W, axis=0)
    np.testing.assert_allclose(lengths[lengths > 0], 1, rtol=1e-4)
    assert (np.diff(np.linalg.norm(H / (H.max() or 1), axis=1)) < 1e-5).all()


@both_solvers
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_matrices(name, solver):
    M = AWKWARD[name]
    before = M.copy()
    for init in defaults.STARTS:
        rank = min(6, *M.shape)
        check_result(M, rank, nmfimg.factorize(M, rank, init=init, solver=solver, max_iter=40))
    np.testing.assert_array_equal(M, before)


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_matrices_come_near_the_svd_limit(name):
    M = AWKWARD[name]
    rank = min(6, *M.shape)
    s = np.linalg.svd(M / np.float64(M.max() or 1), compute_uv=False)
    limit = np.linalg.norm(s[rank:]) / (np.linalg.norm(s) or 1)
    assert limit * 0.999 - 1e-7 <= nmfimg.factorize(M, rank).relative_error <= 1.15 * limit + 3e-5


@pytest.mark.parametrize("seed", range(25))
def test_properties_of_random_problems(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 200, 2)
    M = (
        rng.random(shape) ** rng.uniform(1, 8) * (rng.random(shape) < rng.uniform(0.05, 1))
    ).astype(rng.choice(["f4", "f8"]))
    rank = int(rng.integers(1, min(shape) // 2 + 1))
    options = {
        "init": str(rng.choice(list(defaults.STARTS))),
        "solver": defaults.SOLVERS[seed % 2],
        "seed": seed,
    }
    result = nmfimg.factorize(M, rank, **options)
    check_result(M, rank, result)
    s = np.linalg.svd(M.astype(float), compute_uv=False)
    assert result.relative_error >= np.linalg.norm(s[rank:]) / np.linalg.norm(s) * (1 - 1e-4)
    np.testing.assert_array_equal(nmfimg.factorize(M, rank, **options).W, result.W)


@both_solvers
@pytest.mark.parametrize("init", defaults.STARTS)
@pytest.mark.parametrize("scale", [1e-20, 1 / 255, 1e20])
def test_scale_changes_nothing(scale, init, solver):
    plain, scaled = (
        nmfimg.factorize(SMALL * factor, 9, init=init, solver=solver) for factor in (1.0, scale)
    )
    assert scaled.iterations == plain.iterations
    np.testing.assert_allclose(scaled.W, plain.W, atol=1e-6)
    np.testing.assert_allclose(scaled.H / scale, plain.H, atol=1e-3)


@pytest.mark.parametrize("M", [SMALL[:40], SMALL[:, :40]], ids=["wide", "tall"])
def test_full_rank_is_exact(M):
    result = nmfimg.factorize(M, 40)
    assert result.stop_reason == StopReason.EXACT
    np.testing.assert_allclose(result.W @ result.H, M, rtol=3e-7)


@pytest.mark.parametrize("order", "CF")
def test_error_is_true_on_long_rows_in_either_order(order):
    rng = np.random.default_rng(0)
    M = rng.random((40, 2)) @ rng.random((2, 100_000)) + 0.1 * rng.random((40, 100_000))
    M = np.asarray((1000 * M).round(), np.float32, order=order)
    check_result(M, 2, nmfimg.factorize(M, 2))


@pytest.mark.parametrize("noise", [1e-1, 1e-2, 1e-3, 1e-4, 1e-5])
def test_error_is_true_near_an_exact_fit(noise):
    rng = np.random.default_rng(0)
    M = (rng.random((700, 3)) @ rng.random((3, 900)) + noise * rng.random((700, 900))).astype(
        np.float32
    )
    check_result(M, 4, nmfimg.factorize(M, 4))


@pytest.mark.parametrize(
    "M",
    [
        CAMERA,
        255 - 255 * (CAMERA < 30),
        stars(),
        2 - stars(1),
        np.eye(500) + np.eye(500, k=1),
        np.full((900, 900), 0.9, "f4") - np.eye(900, dtype="f4") / 9,
    ],
    ids=["photo", "ink", "stars", "dust", "band", "nearly white"],
)
@pytest.mark.parametrize("rank", [4, 24])
def test_the_history_is_within_a_tenth_of_a_db(M, rank):
    assert worst_estimate(M, rank) < 0.1


def test_a_matrix_that_is_not_smooth_uses_the_sketch_and_finishes_on_the_matrix():
    order = np.random.default_rng(0).permutation(len(CAMERA))
    history = nmfimg.factorize(CAMERA[order][:, order], 16).history
    assert history[5].estimated
    assert not history[-1].estimated


@both_solvers
@pytest.mark.parametrize("scale", [1, 1e20])
def test_a_given_start_is_used_and_not_modified(solver, scale):
    M = SMALL * np.float32(scale)
    first = nmfimg.factorize(M, 8)
    W, H = first.W.copy(), first.H.copy()
    second = nmfimg.factorize(M, 8, init=(W, H), solver=solver)
    assert second.history[0].relative_error == pytest.approx(first.relative_error, rel=1e-3)
    assert second.history[3].relative_error < first.relative_error * 1.05
    np.testing.assert_array_equal(W, first.W)
    np.testing.assert_array_equal(H, first.H)


@pytest.mark.parametrize(
    ("M", "options", "message"),
    [
        (SMALL, {"rank": 129}, "larger than the shorter side"),
        (SMALL, {"rank": 0}, "rank must be"),
        (SMALL, {"rank": 2.5}, "rank must be"),
        (-1.0 * SMALL, {}, "negative"),
        (SMALL + np.inf, {}, "infinite"),
        (SMALL * np.nan, {}, "nothing is known"),
        (np.zeros((0, 3)), {}, "empty"),
        (np.zeros(3), {}, "2 dimensions"),
        (SMALL + 0j, {}, "real numbers"),
        (np.full((99, 99), 3e38, "f4"), {}, "overflows"),
        (SMALL, {"init": "best"}, "init must be one of"),
        (SMALL, {"init": (np.ones((128, 3)), np.ones((3, 128)))}, "must have shapes"),
        (SMALL, {"init": (-np.ones((128, 2)), np.ones((2, 128)))}, "nonnegative"),
        (SMALL, {"solver": "hals"}, "solver must be one of"),
        (SMALL, {"tol": float("nan")}, "tol must be"),
        (SMALL, {"tol": None}, "tol must be"),
        (SMALL, {"tol": 10**400}, "tol must be"),
        (SMALL, {"sparsity": None}, "sparsity must be"),
        (SMALL, {"solver": None}, "solver must be"),
        (SMALL, {"init": 3}, "init must be"),
        (SMALL, {"seed": 1.5}, "seed must be"),
        (SMALL, {"callback": 1}, "callback must be"),
        (SMALL, {"keep_fill": "no"}, "keep_fill must be"),
        (SMALL, {"mask": SMALL / 255}, "cannot weight"),
        (SMALL, {"mask": SMALL}, "cannot weight"),
        (SMALL, {"mask": np.full(SMALL.shape, 0.5)}, "cannot weight"),
        (SMALL, {"mask": np.where(SMALL > 99, np.nan, 1)}, "true and false"),
        (SMALL, {"alpha": 1.0}, "adm-classic"),
        (SMALL, {"sparsity": 2}, "at most 1"),
        (SMALL, {"mask": np.ones((3, 3))}, "mask has shape"),
    ],
)
def test_bad_arguments_are_named(M, options, message):
    with pytest.raises(ValueError, match=message):
        nmfimg.factorize(M, **{"rank": 2} | options)


@pytest.mark.parametrize(
    "M", [CAMERA[:300], CAMERA[:, :300], CAMERA[:60, :60]], ids=["wide", "tall", "small"]
)
def test_svd_limits_match_lapack(M):
    s = np.linalg.svd(M.astype(float), compute_uv=False)
    exact = np.sqrt(np.cumsum(s[::-1] ** 2)[::-1] / (s**2).sum())
    assert abs(decibels(true_error(M, *truncated_svd(M, 20)), exact[20])) < 0.005
    assert abs(decibels(svd_errors(M, 40)[:31], exact[:31])).max() < 0.2

"""Each reason to stop, and which of them are failures: in the rule, the library and the command."""

import json
from pathlib import Path

import numpy as np
import pytest
from conftest import SAMPLES, factor, records
from conftest import nmfimg as command
from matrices import CAMERA, decibels, true_error

import nmfimg
from nmfimg import StopReason, defaults
from nmfimg.core.result import HistoryRow
from nmfimg.core.stopping import Limits, State, stop_reason

SMALL = CAMERA[::4, ::4]
TOO_SMALL = ["--solver", "adm-classic", "--alpha", 0.01, "--beta", 0.01]
both_solvers = pytest.mark.parametrize("solver", defaults.SOLVERS)


def rule(gains, is_stationary=True, **state):
    """The verdict after iterations that each gained so many dB."""
    errors = list(0.1 * 10 ** (-np.cumsum(gains) / 20))
    row = HistoryRow(len(errors), 0.0, errors[-1], 0.0, 0.0, False)
    limits = Limits(1000, None, None, 0.05, first_gain=12)
    return stop_reason(State(row, errors, is_stationary, **state), limits)


@pytest.mark.parametrize(
    ("gains", "state", "expected"),
    [
        ([0.006] * 9, {}, "converged"),
        ([0.006] * 8, {}, None),
        ([0.007] * 9, {}, None),
        ([0.1, -0.1] * 10, {}, None),
        ([0.006] * 200, {}, None),  # At this rate a run five times as long would gain 5 dB.
        ([0.006] * 150 + [0.0009] * 50, {}, "converged"),
        ([0.0] * 9, {"is_stationary": False}, None),
        ([0.0] * 101, {"is_stationary": False}, "stalled"),
        ([0.1, -0.1] * 51, {}, "stalled"),
        ([-0.3] * 101, {}, "diverged"),
        ([0.59], {"converged_at": 0.1}, "converged"),
        ([0.61], {"converged_at": 0.1}, None),
        ([0.0], {"converged_at": 0.1, "is_stationary": False}, None),
        ([0.61, 0.017], {"converged_at": 0.1}, "converged"),
        ([0.61, 0.018], {"converged_at": 0.1}, None),
    ],
)
def test_the_rule(gains, state, expected):
    assert rule(gains, **state) == expected


@both_solvers
def test_converged_leaves_little_to_gain(solver):
    result = nmfimg.factorize(CAMERA, 24, solver=solver)
    longer = nmfimg.factorize(CAMERA, 24, solver=solver, max_iter=5 * result.iterations, tol=0)
    assert (result.stop_reason, result.failed) == (StopReason.CONVERGED, False)
    assert 0 <= decibels(result.relative_error, longer.relative_error) < 0.25


@both_solvers
def test_exact(solver):
    M = np.outer(SMALL[40], SMALL[:, 40].astype(float))
    result = nmfimg.factorize(M, 1, init="random", solver=solver)
    assert result.stop_reason == StopReason.EXACT
    assert true_error(M, result.W, result.H) < 1e-14


@both_solvers
@pytest.mark.parametrize("slack", [1.3, 1.02, 0.9995])
def test_target_stops_at_once_and_not_for_slow_progress(solver, slack):
    target = nmfimg.factorize(CAMERA, 24, solver=solver).relative_error * slack
    result = nmfimg.factorize(CAMERA, 24, solver=solver, target_error=target)
    assert result.stop_reason == StopReason.TARGET
    assert true_error(CAMERA, result.W, result.H) <= target * 1.00001
    # A target that is met on a coarse level is followed by one step on M.
    spare = solver == "adm" and slack > 1.1
    assert all(row.relative_error > target for row in result.history[: -1 - spare])


def test_an_impossible_target_runs_to_max_iter_and_keeps_the_best():
    result = nmfimg.factorize(SMALL, 4, target_error=1e-3, max_iter=150)
    assert (result.stop_reason, result.iterations) == (StopReason.MAX_ITER, 150)
    assert result.relative_error <= nmfimg.factorize(SMALL, 4).relative_error * 1.0001


@both_solvers
@pytest.mark.parametrize("count", [0, 1, 2, 3, 5, 120])
def test_tol_zero_runs_exactly_max_iter(solver, count):
    result = nmfimg.factorize(CAMERA, 4, solver=solver, max_iter=count, tol=0)
    assert [row.iteration for row in result.history] == list(range(count + 1))
    assert result.stop_reason == StopReason.MAX_ITER
    assert result.relative_error == pytest.approx(true_error(CAMERA, result.W, result.H), rel=1e-3)


def test_tol_zero_runs_on_after_an_exact_fit():
    M = np.outer(*np.random.default_rng(0).random((2, 400)))
    assert nmfimg.factorize(M, 1).stop_reason == StopReason.EXACT
    assert nmfimg.factorize(M, 1, max_iter=20, tol=0).iterations == 20


@pytest.mark.parametrize(("M", "count"), [(SMALL, 1), (CAMERA, 2)], ids=["small", "coarse"])
def test_max_time_ends_the_iteration_that_passes_it(M, count):
    result = nmfimg.factorize(M, 8, max_time=1e-9)
    assert (result.stop_reason, result.iterations) == (StopReason.MAX_TIME, count)
    assert not result.failed


@pytest.mark.parametrize("kind", [bool, np.bool_])
@pytest.mark.parametrize("last", [0, 3])
def test_callback_sees_the_rows_as_they_stay_and_can_stop_the_run(kind, last):
    rows = []
    result = nmfimg.factorize(
        CAMERA, 8, callback=lambda row: rows.append(row) or kind(row.iteration == last)
    )
    assert (result.stop_reason, result.iterations) == (StopReason.CALLBACK, last)
    assert rows == result.history


def test_a_callback_that_returns_a_count_does_not_stop_the_run():
    assert nmfimg.factorize(SMALL, 8, callback=lambda row: 42).stop_reason == StopReason.CONVERGED


@pytest.mark.parametrize("penalty", [1e-30, 1e-2, 1e9, 1e30])
def test_wild_penalties_fail_and_still_give_a_finite_pair(penalty):
    result = nmfimg.factorize(
        CAMERA[::2, ::2], 64, solver="adm-classic", alpha=penalty, beta=penalty
    )
    assert result.stop_reason in (StopReason.STALLED, StopReason.DIVERGED)
    assert result.failed
    assert true_error(CAMERA[::2, ::2], result.W, result.H) == pytest.approx(
        result.relative_error, rel=1e-3
    )


def test_stalled_when_the_factors_cannot_move():
    result = nmfimg.factorize(SMALL, 8, solver="adm-classic", alpha=1e9, beta=1e9)
    assert result.stop_reason == StopReason.STALLED


def test_diverged_when_the_error_grows():
    M = np.random.default_rng(0).lognormal(0, 2, (60, 80))
    result = nmfimg.factorize(M, 30, solver="adm-classic", alpha=1e-30, beta=1e-30)
    assert (result.stop_reason, result.failed) == (StopReason.DIVERGED, True)


@both_solvers
@pytest.mark.parametrize("options", [{}, {"max_iter": 1}, {"tol": 0, "max_iter": 30}])
@pytest.mark.parametrize(
    ("M", "rank"),
    [(CAMERA, 1), (np.full((300, 300), 7), 20), (np.diag(np.arange(1.0, 30)), 4)],
    ids=["rank 1", "constant", "diagonal"],
)
def test_a_start_that_cannot_be_improved_is_no_failure(M, rank, solver, options):
    assert not nmfimg.factorize(M, rank, solver=solver, **options).failed


def test_a_failed_run_keeps_its_log_and_writes_no_picture(camera):
    message = command("factor", camera, *TOO_SMALL, "-o", "r.png", "--plot", code=1).stderr
    assert "stalled" in message or "diverged" in message
    assert "leave out --alpha and --beta" in message
    assert "r.csv" in message
    assert sorted(path.name for path in Path().glob("r.*")) == ["r.csv", "r.json"]
    record = json.loads(Path("r.json").read_text())
    assert (record["status"], record["output"]) == ("error", None)
    assert len(Path("r.csv").read_text().splitlines()) == record["iterations"] + 2

    assert factor(camera, *TOO_SMALL, "-o", "r.png", code=1)["status"] == "error"
    # Following the advice needs no --force.
    assert factor(camera, "--solver", "adm-classic", "-o", "r.png")["stop_reason"] == "converged"


def test_a_failed_run_leaves_an_earlier_picture(camera):
    factor(camera, "-o", "r.png")
    before = Path("r.png").read_bytes()
    factor(camera, *TOO_SMALL, "-o", "r.png", "--force", code=1)
    assert Path("r.png").read_bytes() == before
    assert factor(camera, "-o", "r.png")["status"] == "ok"


def test_a_failed_run_streams_its_log_and_no_picture(camera):
    assert command("factor", camera, *TOO_SMALL, "--log", "-", code=1).stdout.startswith(
        "iteration"
    )
    assert not command("factor", camera, *TOO_SMALL, "-o", "-", code=1).stdout_bytes


@pytest.mark.parametrize(
    "arguments",
    [
        ["factor", SAMPLES / "text.png", "--psnr", 30],
        ["factor", SAMPLES / "text.png", SAMPLES / "camera.png", "-r", 8],
        ["factor", SAMPLES / "coffee.png", "-r", 8, "--color"],
        ["parts", SAMPLES / "blobs.tif", "-r", 4],
        ["compare", SAMPLES / "text.png", "-r", 8, "--init", "nndsvd"],
    ],
    ids=["psnr", "batch", "colour", "parts", "compare"],
)
def test_every_command_fails_with_a_failed_run(arguments):
    frozen = ["--solver", "adm-classic", "--alpha", 1e12, "--beta", 1e12]
    found = records(*arguments, *frozen, "--out-dir", "out", code=1)
    assert {(record["status"], record["stop_reason"]) for record in found} == {("error", "stalled")}
    assert len(list(Path("out").glob("*.csv"))) >= len(found)


@both_solvers
@pytest.mark.parametrize(("rank", "init"), [(1, "nndsvd"), (2, "nnsvd-lrc"), (12, "nnsvd-lrc")])
def test_the_price_of_sparsity_is_no_failure(rank, init, solver):
    assert not nmfimg.factorize(SMALL, rank, init, solver, sparsity=0.5).failed


@pytest.mark.parametrize("count", [np.uint64(0), np.uint8(1), np.int8(127)])
def test_numpy_scalars_are_numbers_like_any_other(count):
    numbers = {"tol": np.float32(0), "sparsity": np.float16(0.1), "seed": np.uint8(3)}
    assert nmfimg.factorize(CAMERA, np.uint8(10), max_iter=count, **numbers).iterations == count

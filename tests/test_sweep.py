"""A small, seeded part of the standing sweep, and inputs that once went wrong."""

import numpy as np
import pytest
import tifffile
from conftest import SAMPLES, factor, pixels, records
from conftest import nmfimg as command
from matrices import CAMERA, decibels, true_error
from PIL import Image

import nmfimg
from benchmarks import sweep
from nmfimg import defaults

both_solvers = pytest.mark.parametrize("solver", defaults.SOLVERS)
every_start = pytest.mark.parametrize("init", defaults.STARTS)
SMALL = CAMERA[::4, ::4]
CASES = [
    *sweep.cases([[(1, 1), (1, 4000), (4000, 1), (2, 3), (5, 4), (3, 4000)]]),
    *sweep.cases([[(48, 64), (70, 40)]], highest_rank=10),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.kind} {case.shape} {case.dtype}")
def test_sweep(case):
    faults, runs = sweep.faults_of(case)
    assert runs
    assert not faults


def test_a_rank_just_short_of_full():
    result = nmfimg.factorize(CAMERA, 500, max_iter=60)
    assert sweep.psnr(CAMERA, result.W, result.H) > 60


def test_half_rank_of_a_photo_nears_its_svd_limit(data):
    with Image.open(data / "large/leaf_jolla_8mp.jpg") as photo:
        M = np.asarray(photo.resize((1600, 1200), Image.LANCZOS).convert("L"))
    target = 255 * 10 ** (-55 / 20) / np.sqrt(np.mean(M.astype(float) ** 2))
    result = nmfimg.factorize(M, 600, target_error=target, max_iter=60)
    assert true_error(M, result.W, result.H) <= target * 1.001


def shaded(M):
    """The same pattern and rank, with no two rows or columns equal."""
    return M * np.outer(*(np.linspace(0.9, 1, side) for side in M.shape))


PIXEL_ART = np.kron(np.random.default_rng(16).integers(0, 256, (32, 32)), np.ones((16, 16)))


@pytest.mark.parametrize("rank", [32, 64])
@pytest.mark.parametrize(
    "M", [PIXEL_ART, PIXEL_ART * np.linspace(1, 2, 512)[:, None]], ids=["rows", "columns"]
)
def test_repeated_rows_or_columns_are_an_exact_fit(M, rank):
    result = nmfimg.factorize(M, rank)
    assert (result.stop_reason, result.iterations) == ("exact", 0)
    assert true_error(M, result.W, result.H) < 1e-15


def test_a_rank_above_that_of_the_matrix():
    """About one seed in twelve meets a plateau, and which one depends on rounding."""
    M = shaded(PIXEL_ART)
    runs = [nmfimg.factorize(M, 64, max_iter=200, seed=seed) for seed in range(3)]
    assert np.median([true_error(M, run.W, run.H) for run in runs]) < 1e-4


@both_solvers
@every_start
@pytest.mark.parametrize("lighting", [np.asarray, shaded])
@pytest.mark.parametrize(
    ("M", "rank"),
    [(np.kron(np.eye(6), np.ones((32, 32))), 6), (np.indices((150, 170)).sum(axis=0) % 2.0, 2)],
    ids=["blocks", "checkerboard"],
)
def test_no_block_goes_missing(M, rank, lighting, init, solver):
    result = nmfimg.factorize(lighting(M), rank, init=init, solver=solver)
    assert true_error(lighting(M), result.W, result.H) < 1e-10


@pytest.mark.parametrize("options", [{}, {"solver": "adm-classic"}, {"sparsity": 0.2}], ids=str)
@pytest.mark.parametrize("empty", ["W", "H", "WH"])
@pytest.mark.parametrize("first_empty", [0, 4])
def test_empty_components_of_a_start_are_used(first_empty, empty, options):
    W, H = nmfimg.nndsvd(SMALL, 12)
    W[:, first_empty:] *= "W" not in empty
    H[first_empty:] *= "H" not in empty
    result = nmfimg.factorize(SMALL, 12, init=(W, H), **options)
    usual = nmfimg.factorize(SMALL, 12, **options)
    assert result.H.any(axis=1).all()
    assert decibels(result.relative_error, usual.relative_error) < 0.3


@both_solvers
@pytest.mark.parametrize(
    ("of_W", "of_H"), [(1e3, 1), (1e-6, 1e-3), (1e9, 1e-9), (1e30, 1e30), (1e-200, 1e-100)]
)
def test_the_scale_of_a_start_does_not_matter(of_W, of_H, solver):
    M = SMALL.astype(np.float32)
    W, H = (factor.astype(float) for factor in nmfimg.nndsvd(M, 12))
    plain, scaled = (
        nmfimg.factorize(M, 12, init=pair, solver=solver, max_iter=8)
        for pair in [(W, H), (W * of_W, H * of_H)]
    )
    np.testing.assert_allclose(scaled.W @ scaled.H, plain.W @ plain.H, atol=0.5)


def test_a_start_that_is_too_bright_costs_little():
    bright, plain = (nmfimg.factorize(CAMERA, 64, init=name) for name in ("nndsvda", "nndsvd"))
    assert bright.iterations < 1.25 * plain.iterations
    assert decibels(bright.relative_error, plain.relative_error) < 0.1


PEDESTALS = {
    "a million": (1e6 + CAMERA / 127.5).astype(np.float32),
    "air pressure": (101325 + CAMERA / 51).astype(np.float32),
    "int32": CAMERA + np.int32(2_000_000_000),
    "float64": 1e10 + CAMERA / 127.5,
}


@pytest.mark.parametrize("init", ["nndsvd", "random", "spa"])
@pytest.mark.parametrize("name", PEDESTALS)
def test_a_pedestal_costs_the_library_nothing(name, init):
    M = PEDESTALS[name]
    result = nmfimg.factorize(M, 64, init=init)
    assert result.stop_reason == "converged"
    assert sweep.psnr(M, result.W, result.H) > 28.9


@pytest.mark.parametrize("outlier", [0, 1e12])
def test_one_odd_pixel_does_not_hide_fine_detail(outlier):
    M = PEDESTALS["air pressure"].copy()
    M[100, 200] = outlier
    result = nmfimg.factorize(M, 64)
    assert np.sqrt(np.mean((M - result.W @ result.H) ** 2)) < 0.55  # In float32 it is 0.75.


@both_solvers
@pytest.mark.parametrize(
    "image",
    [*PEDESTALS.values(), CAMERA + np.uint64(2**62 + 7), CAMERA + np.int64(-(2**62) - 7)],
    ids=[*PEDESTALS, "uint64", "int64"],
)
def test_a_pedestal_costs_the_command_nothing(image, solver):
    tifffile.imwrite("in.tif", image)
    record = factor("in.tif", "-o", "out.tif", "--solver", solver, "--save-factors")
    output = tifffile.imread("out.tif")
    difference = (np.maximum(image, output) - np.minimum(image, output)).astype(float)
    psnr = 10 * np.log10(float(np.ptp(image)) ** 2 / np.mean(difference**2))
    assert record["psnr"] == pytest.approx(psnr, abs=1e-3)
    assert psnr > (28.9 if solver == "adm" else 28.7)
    command("reconstruct", "out.npz", "-o", "again.tif")
    np.testing.assert_array_equal(tifffile.imread("again.tif"), output)


@pytest.mark.parametrize("pedestal", [np.float32(1e7), np.uint64(2**63)])
def test_a_pedestal_in_colour(pedestal):
    coffee = pixels(SAMPLES / "coffee.png")[::2, ::2]
    tifffile.imwrite("plain.tif", coffee.astype(np.float32), photometric="rgb")
    tifffile.imwrite("raised.tif", coffee + pedestal, photometric="rgb")
    plain, raised = (factor(name, "--color")["psnr"] for name in ("plain.tif", "raised.tif"))
    assert raised > plain - 0.1


def test_a_pedestal_in_parts():
    blobs = tifffile.imread(SAMPLES / "blobs.tif")
    for name, pedestal in [("plain", np.float32(0)), ("raised", np.float32(1e7))]:
        tifffile.imwrite(f"{name}.tif", blobs + pedestal, photometric="minisblack")
    (plain,), (raised,) = (
        records("parts", f"{name}.tif", "-r", 4, "--out-dir", name) for name in ("plain", "raised")
    )
    assert raised["psnr"] > plain["psnr"] - 0.3

    tifffile.imwrite("vast.tif", blobs + np.uint64(2**62), photometric="minisblack")
    (vast,) = records("parts", "vast.tif", "-r", 5, "--out-dir", "vast", code=1)
    assert "subtract their minimum" in vast["error"]


@pytest.mark.parametrize("peak", [1e-300, 1e-30, 1e30, 1e308])
def test_any_data_range_only_shifts_the_psnr(camera, peak):
    plain = factor(camera, "-r", 4, "-o", "plain.png")["psnr"]
    shifted = factor(camera, "-r", 4, "--data-range", peak)["psnr"]
    assert shifted == pytest.approx(plain + 20 * (np.log10(peak) - np.log10(255)))
    assert records("compare", camera, "-r", 4, "--init", "spa", "--data-range", peak)


def test_identical_is_said_only_when_it_is_so():
    rng = np.random.default_rng(0)
    tifffile.imwrite("wide.tif", rng.integers(2**61, 2**62, (20, 30), np.uint64))
    tifffile.imwrite("narrow.tif", rng.integers(2**62, 2**62 + 999, (20, 30), np.uint64))
    for name, is_identical in [("wide.tif", False), ("narrow.tif", True)]:
        summary = command("factor", name, "-r", "100%", "-o", f"out-{name}").stdout
        assert np.array_equal(tifffile.imread(name), tifffile.imread(f"out-{name}")) == is_identical
        assert ("identical" in summary) == is_identical


@both_solvers
def test_blocks_seldom_go_missing_under_a_mask(solver):
    M = shaded(np.kron(np.diag(np.geomspace(200, 10, 12)), np.ones((20, 20))))
    masks = np.random.default_rng(0).random((10, *M.shape)) > 0.3
    results = [nmfimg.factorize(M, 12, mask=known, solver=solver) for known in masks]
    assert sum(true_error(M, result.W, result.H) < 1e-4 for result in results) >= 8


@pytest.mark.parametrize("name", PEDESTALS)
def test_a_pedestal_costs_the_classic_solver_nothing(name):
    result = nmfimg.factorize(PEDESTALS[name], 64, solver="adm-classic")
    assert sweep.psnr(PEDESTALS[name], result.W, result.H) > 28.8


def test_an_exchange_does_not_upset_the_classic_solver():
    history = nmfimg.factorize(CAMERA, 64, "spa", "adm-classic", max_iter=20).history
    assert max(row.relative_error for row in history[1:]) < 1.1 * history[0].relative_error


@pytest.mark.parametrize("seed", range(5))
def test_the_error_is_true_after_the_scale_has_drifted(seed):
    M = np.random.default_rng(seed).poisson(0.3, (2, 50)).astype(np.float32)
    result = nmfimg.factorize(M, 2, "random", "adm-classic", sparsity=1)
    assert result.relative_error == pytest.approx(true_error(M, result.W, result.H), rel=1e-3)

"""Choosing the rank, and using parts again: `project`, `apply` and the estimator."""

import csv
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
import tifffile
from conftest import ROOT, SAMPLES, factor, nmfimg, pixels, records
from matrices import CAMERA
from PIL import Image
from scipy.optimize import minimize, nnls
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from benchmarks import matrices, scenes
from nmfimg import NMF, factorize, project


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def save(name, array):
    tifffile.imwrite(name, array, photometric="minisblack")
    return name


@pytest.mark.parametrize(
    ("shape", "rank", "decibels"),
    [
        ((300, 200), 3, 10),
        ((200, 300), 25, 20),
        ((2000, 60), 12, 30),
        ((3000, 6), 3, 30),
        ((90, 80), 5, 200),
    ],
)
def test_auto_finds_a_planted_rank(rng, shape, rank, decibels):
    M = scenes.with_noise(rng, scenes.planted(rng, shape, rank), decibels)
    assert factorize(M, "auto").rank == rank


@pytest.mark.parametrize("kind", ["poisson", "robust", "weights", "mask"])
def test_auto_follows_the_loss(rng, kind):
    clean, sigmas = scenes.planted(rng, (300, 200), 5), rng.choice([0.05, 20], (300, 200))
    M, options = {
        "poisson": (rng.poisson(5 * clean), {"loss": "poisson"}),
        "robust": (
            scenes.with_noise(rng, clean, 30) + 99 * (rng.random(clean.shape) < 0.01),
            {"loss": "robust"},
        ),
        "weights": (clean + rng.normal(0, sigmas), {"weights": sigmas**-2}),
        "mask": (scenes.with_noise(rng, clean, 20), {"mask": sigmas < 1}),
    }[kind]
    assert abs(factorize(M, "auto", **options).rank - 5) <= 1


def test_auto_denoises_a_photo_about_as_well_as_any_rank(rng):
    M = (CAMERA + rng.normal(0, 20, CAMERA.shape)).astype(np.float32)
    ours, *others = (
        np.linalg.norm(CAMERA - np.matmul(*factorize(M, k))) for k in ("auto", 45, 65, 90)
    )
    assert 20 * np.log10(ours / min(others)) < 0.3


def test_auto_stops_where_the_curve_of_faces_levels_off(data):
    assert 50 < factorize(matrices.faces(data)[::4, :300], "auto", max_iter=1).rank < 150


def test_robust_splits_a_compressed_video(rng):
    background, frames = scenes.clip(rng, CAMERA[::4, ::4], 60, drift=1)
    with av.open("clip.mp4", "w") as file:
        stream = file.add_stream("libx264", 25, width=128, height=128)
        for frame in (
            *(av.VideoFrame.from_ndarray(np.dstack([f] * 3), "rgb24") for f in frames),
            None,
        ):
            file.mux(stream.encode(frame))
    nmfimg("parts", "clip.mp4", "-r", 3, "--loss", "robust", "--residual", "--out-dir", "out")
    assert np.std(tifffile.imread("out/residual.tif") - (frames - background)) < 5


def test_parts_chooses_its_rank_and_shows_the_curve():
    text = nmfimg("parts", SAMPLES / "blobs.tif", "--out-dir", "out", "--plot").stdout
    assert "held-out" in text
    scores = np.genfromtxt("out/ranks.csv", delimiter=",", names=True)
    assert np.load("out/factors.npz")["H"].shape[0] == scores["svd_error"].argmin() + 1 in (4, 5)
    assert records("parts", SAMPLES / "blobs.tif", "--out-dir", "out")[0]["status"] == "unchanged"


def test_factor_names_its_extra_files_and_knows_them_again():
    Image.fromarray(CAMERA[::8, ::8]).save("a.png")
    record = factor("a.png", "-r", "auto", "--residual", "--save-factors", "--loss", "poisson")
    saved, stem = np.load("a.png.nmfauto-poisson.npz"), "a.png.nmfauto-poisson"
    product = saved["W"] @ saved["H"]
    assert tifffile.imread(f"{stem}.residual.tif") == pytest.approx(
        pixels("a.png") - product, abs=1e-3
    )
    assert record["objective"] == pytest.approx(
        scenes.divergence(pixels("a.png"), product), rel=1e-3
    )
    assert Path(f"{stem}.csv").read_text().splitlines()[0].endswith(",objective")
    assert Path(f"{stem}.ranks.csv").exists()
    assert "1 to do" in nmfimg("factor", ".", "--dry-run").stdout


@pytest.mark.parametrize("command", ["factor", "parts", "parts with one picture"])
def test_commands_minimise_the_weighted_error(rng, command):
    clean = scenes.planted(rng, (40, 1200), 3).reshape(40, 30, 40)
    clean = clean.reshape(40, -1) if command == "factor" else clean
    sigmas = rng.choice(
        [0.05, 0.5, np.inf],
        clean.shape[-2:] if "one" in command else clean.shape,
        p=[0.6, 0.35, 0.05],
    )
    seen = np.where(sigmas < 1, clean + rng.normal(0, sigmas.clip(0, 1), clean.shape), -1e30)
    options = (
        save("in.tif", seen.astype("f4")),
        "-r",
        3,
        "--weights",
        save("w.tif", sigmas**-2),
        "--residual",
    )
    (record,) = records(command.split()[0], *options, "--out-dir", "out")
    residual = tifffile.imread(next(Path("out").glob("*residual.tif")))
    assert np.array_equal(np.isnan(residual), seen == -1e30)
    assert record["objective"] == pytest.approx(np.nansum((residual / sigmas) ** 2), rel=1e-3)
    assert 0.85 < record["objective"] / np.isfinite(residual).sum() < 1.05
    assert record["offset"] == 0


@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ("--weights negative.tif", 1, "negative"),
        ("--weights infinite.tif", 1, "infinite"),
        ("--weights small.tif", 1, "is 3×2, but the input is"),
        ("--weights none.tif", 1, "no such file"),
        ("--loss poisson", 1, "needs counts"),
        ("--loss poisson --solver adm-classic", 2, "has no --loss"),
        ("--loss robust --weights small.tif", 2, "either"),
    ],
)
@pytest.mark.parametrize("command", ["factor --frame 0", "parts"])
def test_bad_input_is_one_line_before_any_work(rng, command, options, code, message):
    save("in.tif", rng.random((5, 8, 9)) - 0.1)
    for name, weights in (
        ("negative", -np.eye(8, 9)),
        ("infinite", np.full((8, 9), np.inf)),
        ("small", np.ones((2, 3))),
    ):
        save(f"{name}.tif", weights)
    assert (
        message
        in nmfimg(
            *command.split(), "in.tif", *options.split(), "--out-dir", "out", code=code
        ).stderr
    )
    assert not Path("out").exists()


@pytest.mark.parametrize(
    "kind", ["plain", "exact", "alike", "repeated", "wide", "weights", "one weight picture"]
)
def test_projection_matches_nnls_in_every_column(rng, kind):
    W = rng.random((8 if kind == "wide" else 60, 12)) * 10.0 ** rng.uniform(-8, 8, 12)
    if kind == "alike":
        W = 1 + 1e-3 * rng.random(W.shape)
    if kind == "repeated":
        W[:, 1], W[:, 2] = W[:, 0], 0
    M = W / (W.max(axis=0) + 1e-99) @ (rng.random((12, 50)) - 0.3).clip(0)
    M += rng.normal(0, {"exact": 1e-5, "alike": 1e-4}.get(kind, 0.3), M.shape)
    weights = np.ones((len(W), 1))
    if "weight" in kind:
        shape = M.shape if kind == "weights" else weights.shape
        weights = rng.lognormal(0, 2, shape) * (rng.random(shape) < 0.8)
    H, roots = project(M, W, weights=weights), np.broadcast_to(weights**0.5, M.shape)
    assert H.min() >= 0
    for column, h, root in zip(M.T, H.T, roots.T, strict=True):
        least = nnls(W / (W.max(axis=0) + 1e-99) * root[:, None], column * root)[1]
        assert np.linalg.norm((column - W @ h) * root) <= 1.001 * least + 1e-6


def test_poisson_and_robust_projections(rng):
    W, h = rng.random((80, 3)) ** 3, np.array([40.0, 0, 9])
    counts = rng.poisson(W @ h)
    best = minimize(lambda h: scenes.divergence(counts, W @ h), h + 1, bounds=[(0, None)] * 3)
    assert scenes.divergence(counts, W @ project(counts, W, loss="poisson")) < 1.001 * best.fun
    spoilt = W @ h + rng.normal(0, 0.01, 80) + 500 * (np.arange(80) % 9 == 0)
    assert project(spoilt, W, loss="robust") == pytest.approx(h, abs=0.05)


def test_reference_subtraction_leaves_a_faint_disc_as_nnls_does(rng):
    y, x = np.mgrid[-20:20, -20:20]
    radius = np.hypot(x, y)
    halos = (1000 / (1 + radius) * rng.random((4, 40, 40))).reshape(4, -1)
    frames = (rng.random((31, 4)) @ halos + rng.normal(0, 1, (31, 1600))).reshape(31, 40, 40)
    disc, weights = 6.0 * (abs(radius - 14) < 2), 1 / (1 + 100 / (1 + radius))
    Image.fromarray(radius > 4).save("mask.png")
    nmfimg("parts", save("references.tif", frames[1:].astype("f4")), "-r", 4, "--out-dir", "parts")
    target = (frames[0] + disc).astype("f4")
    options = "--weights", save("w.tif", weights), "--mask", "mask.png", "--residual"
    nmfimg("apply", "parts/factors.npz", save("target.tif", target), *options, "--out-dir", "out")

    W, roots = np.load("parts/factors.npz")["W"], np.sqrt(weights * (radius > 4)).ravel()
    h = nnls(W * roots[:, None], target.ravel() * roots)[0]
    residual = tifffile.imread("out/residual.tif").squeeze()
    assert residual[radius > 4] == pytest.approx(
        (target - (W @ h).reshape(40, 40))[radius > 4], abs=0.02
    )
    assert residual[disc > 0].mean() > 4.5
    assert np.array_equal(np.load("out/factors.npz")["W"], W)
    with open("out/weights.csv") as file:
        assert list(map(float, list(csv.reader(file))[1][1:])) == pytest.approx(h, rel=1e-3)
    nmfimg("reconstruct", "out/factors.npz", "-o", "model.tif")


def test_apply_reads_the_first_release_and_names_a_mismatch():
    old = Path(shutil.copytree(ROOT / "tests/fixtures/release-0.1.0", "old"))
    (record,) = records("apply", old / "parts", old / "stack.tif", "--out-dir", "a")
    (trained,) = records("parts", old / "stack.tif", "-r", record["rank"], "--out-dir", "b")
    assert record["relative_error"] == pytest.approx(trained["relative_error"], rel=0.05)
    assert (
        records("apply", old / "parts", old / "stack.tif", "--out-dir", "a")[0]["status"]
        == "unchanged"
    )
    frames = tifffile.imread(old / "stack.tif")
    (other,) = records("apply", old / "parts", save("f.tif", frames / 7), "--out-dir", "c")
    assert "other units" in other["conversions"][0]
    for parts, image, message in [
        ("parts", SAMPLES / "coffee.png", "its images are 600×400, but the parts are"),
        ("photo.png.nmf8.npz", old / "photo.png", "one picture"),
    ]:
        assert message in nmfimg("apply", old / parts, image, "--out-dir", "d", code=1).stderr
    assert (
        "input"
        in nmfimg("apply", "b", old / "stack.tif", "--out-dir", "b", "--force", code=1).stderr
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_the_estimator_follows_scikit_learns_conventions():
    assert {check["status"] for check in check_estimator(NMF(2, max_iter=50))} <= {
        "passed",
        "skipped",
    }


def test_the_estimator_in_a_search_with_nan(rng):
    labels = np.arange(60) % 3
    X = (np.eye(3)[labels] + 0.2 * rng.random((60, 3))) @ rng.random((3, 30))
    X[rng.random(X.shape) < 0.05] = np.nan
    pipeline = make_pipeline(NMF(random_state=0), KNeighborsClassifier(1))
    search = GridSearchCV(pipeline, {"nmf__n_components": [1, 3]}, cv=2).fit(X, labels)
    assert (search.best_params_, search.best_score_) == ({"nmf__n_components": 3}, 1)
    model = NMF(2)
    rebuilt = model.inverse_transform(model.fit_transform(X))
    assert model.reconstruction_err_ == pytest.approx(
        np.sqrt(np.nansum((X - rebuilt) ** 2)), rel=0.02
    )

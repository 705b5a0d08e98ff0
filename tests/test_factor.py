"""What `nmfimg factor` computes: its record and log, colour, and the quality target."""

import csv

import numpy as np
import pytest
import tifffile
from conftest import SAMPLES, factor, nmfimg, pixels
from matrices import CAMERA, stars, true_error
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from nmfimg import defaults, factorize
from nmfimg.commands import factor as factor_command
from nmfimg.imaging import metrics

COFFEE = SAMPLES / "coffee.png"


def read_log(path):
    with open(path) as file:
        return [{key: float(value) for key, value in row.items()} for row in csv.DictReader(file)]


def test_record_and_log_describe_the_result(camera):
    record = factor(camera, "--rank", 20, "--save-factors")
    with np.load("camera.png.nmf20.npz") as saved:
        W, H = saved["W"], saved["H"]
    assert record["relative_error"] == pytest.approx(true_error(CAMERA, W, H), rel=1e-3)
    assert record["psnr"] == pytest.approx(
        peak_signal_noise_ratio(CAMERA, pixels(record["output"])), abs=1e-3
    )
    assert record["storage_ratio"] == 20 * 1024 / 512**2
    assert 0 < record["kkt_residual"] < 0.01
    assert record["seconds"] > record["init_seconds"] + record["solve_seconds"]
    log = read_log("camera.png.nmf20.csv")
    assert ",".join(log[0]) == "iteration,seconds,relative_error,psnr,primal_residual,factor_change"
    assert [row["iteration"] for row in log] == list(range(record["iterations"] + 1))
    assert max(row["psnr"] for row in log) == pytest.approx(
        peak_signal_noise_ratio(CAMERA / 255, W @ H / np.float64(255), data_range=1), abs=0.01
    )


def test_summary(camera):
    text = nmfimg("factor", camera, "--plot").stdout
    for words in (
        "rank 64",
        "PSNR 2",
        "iterations (converged)",
        "storage ratio 0.25",
        ".nmf64.csv",
        ".nmf64.plot.png",
    ):
        assert words in text
    assert pixels("camera.png.nmf64.plot.png").std() > 20


@pytest.mark.parametrize(
    ("option", "rank"), [([], 20), (["-r", "30%"], 12), (["-r", "0.1%"], 1), (["-r", "100%"], 41)]
)
def test_rank_as_a_share(option, rank):
    Image.fromarray(CAMERA[:41, :90]).save("in.png")
    assert factor("in.png", *option)["rank"] == rank


def test_too_large_a_rank(camera):
    assert (
        "rank 513 is more than its shorter side (512)" in factor(camera, "-r", 513, code=1)["error"]
    )


@pytest.mark.parametrize("init", defaults.STARTS)
@pytest.mark.parametrize("solver", defaults.SOLVERS)
def test_the_command_runs_the_library(camera, init, solver):
    record = factor(camera, "-r", 6, "--init", init, "--solver", solver, "--seed", 3)
    assert record["relative_error"] == pytest.approx(
        factorize(CAMERA, 6, init, solver, seed=3).relative_error, rel=1e-6
    )


@pytest.mark.parametrize("options", [[], ["--color"], ["--psnr", 50]])
@pytest.mark.parametrize("value", [0, 77, 255])
def test_flat_images_come_back_as_they_were(value, options):
    Image.new("RGB", (130, 120), (value, value, value // 2)).save("in.png")
    assert factor("in.png", *options)["psnr"] is None


def test_colour_record_and_log_describe_the_whole_picture():
    record = factor(COFFEE, "--color", "--rank", 40, "--save-factors", "-o", "out.png")
    original = pixels(COFFEE)
    with np.load("out.npz") as saved:
        assert [saved[name].shape[1] for name in ("W", "W_1", "W_2")] == [40, 10, 10]
        y, c1, c2 = (
            saved[f"W{end}"] @ saved[f"H{end}"] + saved[f"offset{end}"] for end in ("", "_1", "_2")
        )
    rgb = np.dstack(
        [y + 1.5**0.5 * c1 + 0.5**0.5 * c2, y - 2**0.5 * c2, y - 1.5**0.5 * c1 + 0.5**0.5 * c2]
    )
    assert abs(np.clip(rgb, 0, 255) - pixels("out.png")).max() < 0.51
    assert record["relative_error"] == pytest.approx(
        np.linalg.norm(rgb - original) / np.linalg.norm(original), rel=1e-3
    )
    assert record["psnr"] == pytest.approx(
        peak_signal_noise_ratio(original, pixels("out.png")), abs=1e-3
    )
    assert record["storage_ratio"] == pytest.approx(60 * 1000 / original.size)
    assert read_log("out.csv")[-1]["psnr"] == pytest.approx(
        10 * np.log10(255**2 / np.mean((rgb - original) ** 2)), abs=0.05
    )


def test_colour_beats_separate_channels_at_equal_storage():
    original = pixels(COFFEE)
    channels = [factorize(original[..., index], 32) for index in range(3)]
    separate = (
        np.clip(np.dstack([result.W @ result.H for result in channels]), 0, 255)
        .round()
        .astype(np.uint8)
    )
    assert (
        factor(COFFEE, "--color", "-r", 64, "-o", "out.png")["psnr"]
        > peak_signal_noise_ratio(original, separate) + 1.5
    )


def test_colour_is_exact_at_full_rank():
    assert factor(COFFEE, "--color", "-r", "100%", "-o", "out.png")["psnr"] is None


def test_gray_stays_gray():
    Image.fromarray(CAMERA[:99]).convert("RGB").save("in.png")
    assert pixels(factor("in.png", "--color")["output"]).shape == (99, 512)


@pytest.mark.parametrize(
    ("source", "target", "options"),
    [
        ("camera.png", 18, []),
        ("camera.png", 27, []),
        ("camera.png", 33, []),
        ("text.png", 36, []),
        ("coffee.png", 26, ["--color"]),
        ("coffee.png", 28, ["--solver", "adm-classic"]),
    ],
)
def test_psnr_target_is_met_at_nearly_the_smallest_rank(source, target, options, monkeypatch):
    ranks, fit = [], factor_command.fit
    monkeypatch.setattr(
        factor_command,
        "fit",
        lambda matrices, rank, *rest: ranks.append(rank) or fit(matrices, rank, *rest),
    )
    record = factor(SAMPLES / source, "--psnr", target, "-o", "out.png", *options)
    assert record["psnr"] >= target
    assert len(ranks) <= 3
    too_few = min(record["rank"] - 2, int((record["rank"] - 1) / 1.05))
    assert (
        too_few < 1
        or factor(SAMPLES / source, "-r", too_few, "-o", "less.png", *options)["psnr"] < target
    )


@pytest.mark.parametrize("target", [0.001, 45, 70, 1e9])
@pytest.mark.parametrize(
    "image",
    [CAMERA[::8, ::8], (stars(shape=(60, 70), count=9) * 200).clip(0, 255).astype(np.uint8)],
    ids=["photo", "stars"],
)
def test_any_target_ends_and_is_met(image, target):
    Image.fromarray(image).save("in.png")
    psnr = factor("in.png", "--psnr", target)["psnr"]
    assert psnr is None or psnr >= target


def test_a_target_beyond_the_format_is_an_error():
    Image.fromarray(CAMERA[::8, ::8]).save("in.png")
    assert "even full rank" in factor("in.png", "--psnr", 80, "-o", "out.jpg", code=1)["error"]


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_extreme_float_images(scale):
    tifffile.imwrite("plain.tif", CAMERA[::4, ::4].astype(np.float32))
    tifffile.imwrite("scaled.tif", CAMERA[::4, ::4] * np.float32(scale))
    assert factor("scaled.tif", "-r", 9)["psnr"] == pytest.approx(
        factor("plain.tif", "-r", 9)["psnr"], abs=0.05
    )
    assert read_log("scaled.tif.nmf9.csv")[0]["psnr"] == pytest.approx(
        read_log("plain.tif.nmf9.csv")[0]["psnr"], abs=0.01
    )


@pytest.mark.parametrize(
    "image",
    [CAMERA, CAMERA[:7, :9], pixels(COFFEE), CAMERA + 30_000.0],
    ids=["gray", "tiny", "colour", "pedestal"],
)
def test_ssim_is_scikit_images(image):
    noisy = image + np.random.default_rng(0).normal(0, 9, image.shape)
    expected = structural_similarity(
        image.astype(float), noisy, data_range=255, channel_axis=2 if image.ndim == 3 else None
    )
    assert metrics.ssim(image, noisy, 255) == pytest.approx(expected, abs=1e-5)

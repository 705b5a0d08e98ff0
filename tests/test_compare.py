"""`nmfimg compare`."""

import csv
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import SAMPLES, nmfimg, pixels, records
from matrices import CAMERA
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from nmfimg import defaults, factorize
from nmfimg.report.comparison import Study, Trial
from nmfimg.report.log import LogRow


def read_csv(path):
    with open(path) as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    "options", [[], ["--solver", "adm,adm-classic", "--init", "spa,random"], ["-r", "4,8,100%"]]
)
def test_text_fits_80_columns_without_colour_and_writes_nothing(camera, options):
    text = nmfimg("compare", camera, "-r", 8, *options).stdout
    assert max(map(len, text.splitlines())) <= 80
    assert "\x1b" not in text
    assert "SVD limit" in text
    assert "└──" in text
    assert text.rstrip().endswith(".")
    assert list(Path().iterdir()) == [camera]


def test_each_run_is_scored_on_its_unclipped_product(camera):
    runs = records("compare", camera, "-r", 8, "--seeds", 2)
    expected = [
        (init, seed) for init, is_random in defaults.STARTS.items() for seed in range(1 + is_random)
    ]
    assert [(run["init"], run["seed"]) for run in runs] == expected
    for run in runs:
        result = factorize(CAMERA, 8, run["init"], seed=run["seed"])
        pair = CAMERA.astype(float), (result.W @ result.H).astype(float)
        assert run["psnr"] == pytest.approx(
            peak_signal_noise_ratio(*pair, data_range=255), abs=0.005
        )
        assert run["ssim"] == pytest.approx(structural_similarity(*pair, data_range=255), abs=1e-4)


def test_lists_make_a_grid(camera):
    runs = records(
        "compare",
        camera,
        "-r",
        "4,2%",
        "--solver",
        "adm,adm-classic",
        "--init",
        "nndsvd,spa",
        "--gamma",
        1,
        "--tol",
        0,
        "--max-iter",
        7,
    )
    assert len({(run["rank"], run["solver"], run["init"]) for run in runs}) == len(runs) == 8
    assert {run["iterations"] for run in runs} == {7}


def test_out_dir():
    source = shutil.copy(SAMPLES / "camera.png", "$\\frac{猫|*.png")
    runs = records("compare", source, "-r", 8, "--init", "nndsvd,random", "--out-dir", "out")
    _, random, limit = read_csv("out/table.csv")
    finals = [run["psnr"] for run in runs[1:]]
    assert [float(random["psnr"]), float(random["psnr_sigma"])] == pytest.approx(
        [np.mean(finals), np.std(finals, ddof=1)]
    )
    tail = np.linalg.svd(CAMERA.astype(float), compute_uv=False)[8:]
    assert float(limit["psnr"]) == pytest.approx(
        10 * np.log10(255**2 * CAMERA.size / (tail**2).sum()), abs=0.002
    )
    assert len(read_csv("out/log.csv")) == sum(run["iterations"] + 1 for run in runs)
    assert "\\$\\\\frac{猫\\|\\*.png" in Path("out/table.md").read_text()
    for axis in ("iterations", "seconds"):
        assert pixels(f"out/curves-{axis}.png").std() > 5
        assert ElementTree.parse(f"out/curves-{axis}.svg").getroot().tag.endswith("svg")
    assert pixels("out/sheet.png").std() > 20
    assert "--force" in nmfimg("compare", source, "-r", 9, "--out-dir", "out", code=1).stderr


def test_colour_and_mask():
    Image.fromarray(np.random.default_rng(0).random((400, 600)) < 0.7).save("mask.png")
    options = (SAMPLES / "coffee.png", "-r", 8, "--init", "nndsvd", "--color", "--mask", "mask.png")
    (compared,), (factored,) = (
        records("compare", *options),
        records("factor", *options, "-o", "out.png"),
    )
    assert compared["relative_error"] == factored["relative_error"]
    assert 0.3 < compared["ssim"] < 1


@pytest.mark.parametrize("size", [(1, 1), (5, 3), (40, 30)])
def test_flat_and_tiny_images(size):
    Image.new("L", size, 9).save("in.png")
    assert (
        "nan"
        not in nmfimg("compare", "in.png", "--init", "nndsvd,random", "--out-dir", "out").stdout
    )


def trial(init, seconds, psnr):
    return Trial(
        "adm",
        init,
        0,
        [LogRow(0, 0.001, 1, 10, 0, 0), LogRow(1, seconds, 1, psnr, 0, 0)],
        psnr,
        0.5,
        seconds,
    )


@pytest.mark.parametrize(
    ("rival", "phrases"),
    [
        (
            [(2.0, 29.0), (2.0, 29.0)],
            ["spa won on speed", "2.00× sooner", "spa won on quality, ending 1.00 dB"],
        ),
        ([(0.5, 30.01), (0.5, 30.01)], ["random won on speed", "(0.01 dB) is within the spread"]),
        (
            [(0.6, 29.0), (2.4, 30.4)],
            ["first, with a difference within the spread", "(0.30 dB) is within the spread"],
        ),
    ],
)
def test_verdict_respects_the_spread(rival, phrases):
    verdict = Study(
        8, [trial("spa", 1.0, 30.0), *(trial("random", *run) for run in rival)], None
    ).verdict()
    for phrase in phrases:
        assert phrase in verdict

"""`nmfimg compare`."""

import csv
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from conftest import SAMPLES, nmfimg, pixels, records
from matrices import CAMERA
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from nmfimg import defaults, factorize
from nmfimg.pipeline import timing
from nmfimg.report.chart import chart
from nmfimg.report.comparison import Study, Trial
from nmfimg.report.log import LogRow
from nmfimg.report.verdict import verdicts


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
    assert compared["ssim"] is None


@pytest.mark.parametrize("size", [(1, 1), (5, 3), (40, 30)])
def test_flat_and_tiny_images(size):
    Image.new("L", size, 9).save("in.png")
    assert (
        "nan"
        not in nmfimg("compare", "in.png", "--init", "nndsvd,random", "--out-dir", "out").stdout
    )


def trial(init, laps, iterations=10, psnr=30.0):
    """It reaches its PSNR at its last iteration, after each of `laps` seconds."""
    log = [LogRow(index, 0.001, 1, 10, 0, 0) for index in range(iterations)]
    log.append(LogRow(iterations, min(laps), 1, psnr, 0, 0))
    laps = [[0.001] * iterations + [lap] for lap in laps]
    return Trial("adm", init, 0, log, psnr, 0.5, log[-1].seconds, laps)


def verdict(*trials):
    (text,) = verdicts([Study(8, list(trials), None, 0.1)])
    return text


@pytest.mark.parametrize(
    ("rivals", "phrase"),
    [
        ([([1.2] * 3, 12)], "spa won on speed in all 3 timings, reaching 29.9 dB 1.20× sooner"),
        ([([1.2] * 3, 12)], "in 10 iterations against 12"),
        ([([1.05] * 3, 12)], "No clear winner on speed"),
        ([([1.3] * 3, 10)], "No clear winner on speed"),
        ([([0.5] * 3, 12)], "random won on speed"),
        ([([1.8, 1.8, 1.15], 11)], "No clear winner on speed"),
        ([([2.0] * 3, 20), ([1.0] * 3, 10)], "No clear winner on speed"),
        ([([1.0] * 3, 10, 29.0)], "spa won on quality, ending 1.00 dB above"),
        ([([1.0] * 3, 10, 29.0), ([1.0] * 3, 10, 30.4)], "the best two ended 0.30 dB apart"),
    ],
)
def test_a_lead_must_hold_in_every_timing_and_for_every_seed(rivals, phrase):
    ours = trial("spa", [1.0, 1.0, 1.18])
    assert phrase in verdict(ours, *(trial("random", *rival) for rival in rivals))


def test_one_timing_names_no_winner():
    assert "Too few timings" in verdict(trial("spa", [1.0]), trial("random", [9.0], 20))


def test_noisy_timings_never_name_the_start_that_needs_more_iterations():
    rng, winners = np.random.default_rng(0), Counter()
    for _ in range(300):
        runs = (("spa", 25), ("random", 27))
        text = verdict(*(trial(name, n * rng.uniform(1, 1.6, 3), n) for name, n in runs))
        winners[text.split()[0]] += 1
    assert winners.keys() == {"No", "spa"}


def test_runs_take_turns_and_each_step_gets_its_quickest_time(camera, monkeypatch):
    order, real = [], timing.fit

    def disturbed(matrices, rank, settings):
        order.append(settings.init)
        fitted = real(matrices, rank, settings)
        log = [row._replace(seconds=row.seconds + 99 * (row.iteration > 2)) for row in fitted.log]
        return replace(fitted, log=log, solve_seconds=fitted.solve_seconds + 99)

    monkeypatch.setattr(timing, "fit", disturbed)
    runs = records("compare", camera, "-r", 4, "--init", "spa,nndsvd", "--repeats", 3)
    assert order == ["nndsvd", "spa", "spa", "nndsvd"]
    assert max(run["seconds"] for run in runs) < 99


def test_a_rank_study_is_one_table_whose_numbers_the_figures_repeat(camera):
    text = nmfimg("compare", camera, "-r", "2,4,8", "--kkt", "--out-dir", "out").stdout
    rows = [line.split() for line in text.split("\n\n")[1].splitlines()[2:]]
    energies = np.linalg.svd(CAMERA.astype(float), compute_uv=False) ** 2
    assert [row[0] for row in rows] == ["2", "4", "8"]
    for rank, psnr, limit, _, ratio, *_ in rows:
        best = 10 * np.log10(255**2 * CAMERA.size / energies[int(rank) :].sum())
        assert (limit, ratio) == (f"{best:.2f}", f"{int(rank) * 1024 / 512**2:.3f}")
        assert ratio in Path("out/ranks.svg").read_text()
        assert f"rank {rank}: {psnr} dB" in Path("out/curves-iterations.svg").read_text()
    assert Path("out/table.md").read_text().count("| rank |") == 1
    assert all(float(row["kkt_residual"]) > 0 for row in read_csv("out/log.csv"))


def test_a_chart_gives_each_curve_its_own_panel():
    lines = chart("title", {"up": [(1, 0), (100, 6)], "down": [(1, 6), (100, 0)]}, 80)
    assert lines[1].split() == ["up", "down"]
    top, bottom = (
        [index for index, mark in enumerate(line) if "⠀" < mark <= "⣿"] for line in lines[2:9:6]
    )
    assert 35 < min(top) < max(top) < 52
    assert (min(bottom), max(bottom)) == (9, 78)

"""Seeing the factors: --kkt, --components, `export`, and what a terminal shows."""

import os
import pty
import subprocess
import termios
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import tifffile
from conftest import COMMAND, SAMPLES, factor, nmfimg, pixels
from matrices import CAMERA

from nmfimg import factorize

SMALL = CAMERA[::4, ::4].astype(np.float64)


def naive_kkt(M, W, H, known=True):
    lengths = np.sqrt(np.linalg.norm(H, axis=1) / np.linalg.norm(W, axis=0))
    peak = (M * known).max()
    M, W, H = M * known / peak, W * lengths / peak**0.5, H / lengths[:, None] / peak**0.5
    R = (W @ H - M) * known
    violations, sizes = (np.minimum(W, R @ H.T), np.minimum(H, W.T @ R)), (M @ H.T, W.T @ M)
    return np.hypot(*map(np.linalg.norm, violations)) / np.hypot(*map(np.linalg.norm, sizes))


@pytest.mark.parametrize("solver", ["adm", "adm-classic"])
@pytest.mark.parametrize("M", [SMALL, CAMERA * 1e-30], ids=["small", "with a level"])
def test_the_logged_kkt_residual_is_that_of_each_iterate(M, solver):
    plain = factorize(M, 8, solver=solver, max_iter=12)
    logged = factorize(M, 8, solver=solver, max_iter=12, kkt=True)
    assert np.array_equal(plain.W, logged.W)
    assert {row.kkt_residual for row in plain.history} == {None}
    early = factorize(M, 8, solver=solver, max_iter=12, callback=lambda row: row.iteration == 4)
    for result in early, logged:
        row = min(logged.history, key=lambda row: abs(row.relative_error - result.relative_error))
        assert row.kkt_residual == pytest.approx(naive_kkt(M, *result), rel=1e-6)


def test_kkt_is_added_to_a_stored_result_without_force(camera):
    factor(camera, "-r", 4)
    assert "KKT" in nmfimg("factor", camera, "-r", 4, "--kkt", "--plot").stdout
    log = np.genfromtxt("camera.png.nmf4.csv", delimiter=",", names=True)
    assert log.dtype.names[-1] == "kkt_residual"
    record = factor(camera, "-r", 4)
    assert record["status"] == "unchanged"
    assert log["kkt_residual"][-1] == pytest.approx(record["kkt_residual"], rel=1e-2)


def test_components_are_those_of_the_factor_file(camera):
    factor(camera, "-r", 9, "--save-factors", "-o", "x.png")
    nmfimg("reconstruct", "x.npz", "--components", "0-4,7,2")
    saved, chosen = np.load("x.npz"), [0, 1, 2, 3, 4, 7]
    wanted = (saved["W"][:, chosen] @ saved["H"][chosen]).clip(0, 255)
    assert abs(pixels("x.npz-components0-4_7_2.png") - wanted).max() < 0.501
    assert "no component 9" in nmfimg("reconstruct", "x.npz", "--components", 9, code=1).stderr
    nmfimg("reconstruct", "x.npz", "--components", "4-2", code=2)
    assert "1 to do" in nmfimg("factor", ".", "-r", 1, "--dry-run").stdout


def test_colour_components_add_up_to_the_picture():
    rgb = pixels(SAMPLES / "coffee.png")[::4, ::4] / np.float32(255)
    tifffile.imwrite("in.tif", rgb, photometric="rgb")
    factor("in.tif", "-r", 8, "--color", "--save-factors", "-o", "x.tif")
    for name, components in ("a", "0-2"), ("b", "3-7"):
        nmfimg("reconstruct", "x.npz", "--components", components, "-o", f"{name}.tif")
    a, b, whole = (tifffile.imread(f"{name}.tif") for name in "abx")
    assert abs(a + b - whole).max() < 1e-5
    assert min(a.mean(), b.mean()) > 0.05


def test_components_and_names_of_a_stack():
    Path("in").mkdir()
    for index in range(3):
        tifffile.imwrite(f"in/{index}.ome.tif", SMALL[index * 20 :][:20].astype("f4"))
    nmfimg("parts", "in", "-r", 2, "--out-dir", "out")
    nmfimg("reconstruct", "out/factors.npz", "--components", 1, "--out-dir", "again")
    saved = np.load("out/factors.npz")
    assert sorted(os.listdir("again")) == ["0-0.ome.tif", "1-1.ome.tif", "2-2.ome.tif"]
    wanted = saved["W"][:, 1] * saved["H"][1, 2]
    assert tifffile.imread("again/2-2.ome.tif").ravel() == pytest.approx(wanted)


@pytest.mark.parametrize("shift", [0, -1000.5])
def test_exports_rebuild_the_image(shift):
    tifffile.imwrite("in.tif", (SMALL + shift).astype("f4"))
    factor("in.tif", "-r", 5, "--save-factors", "-o", "x.tif")
    for name in ["y.mat", "y.csv"] * 2:
        nmfimg("export", "x.npz", "-o", name)
    saved, mat = np.load("x.npz"), scipy.io.loadmat("y.mat")
    assert mat["W"] @ mat["H"] + mat["offset"] == pytest.approx(tifffile.imread("x.tif"), abs=1e-3)
    for name in "WH":
        assert np.array_equal(np.loadtxt(f"y.{name}.csv", "f4", delimiter=","), saved[name])
    assert Path("y.offset.csv").exists() == bool(shift)
    Path("y.H.csv").write_text("mine")
    assert "--force" in nmfimg("export", "x.npz", "-o", "y.csv", code=1).stderr
    nmfimg("export", "x.npz", "-o", "y.xlsx", code=2)


def test_a_narrow_terminal_gets_whole_words():
    arguments = ["parts", SAMPLES / "blobs.tif", "-r", "4", "--out-dir", "out", "--force"]
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 40))
    subprocess.run([*COMMAND, *arguments], stdout=theirs, check=True)
    os.close(theirs)
    lines = os.read(ours, 10_000).decode().splitlines()
    assert all(len(line) <= 40 or len(line.split()) == 1 for line in lines)
    assert "zeros in the parts" in " ".join(" ".join(lines).split())

"""Recordings that are read in blocks, here or on a cluster."""

import errno
import os
import signal
import subprocess
import time
import tracemalloc
from pathlib import Path

import av
import dask.array
import h5py
import numpy as np
import pytest
import tifffile
import zarr
from conftest import COMMAND, nmfimg, records
from matrices import true_error
from PIL import Image
from test_batch import until
from test_cluster import dask_cluster

from benchmarks import scenes
from nmfimg import factorize, project
from nmfimg.pipeline import recording

# The stack takes 4.9 MB as floats.
TIGHT = "--memory", "4M"


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    scenes.recording(path := tmp_path_factory.mktemp("frames") / "in.npy", 1200, 32, 3)
    return np.load(path)


@pytest.fixture
def passes(monkeypatch):
    counted, real = [], recording.LocalSource.sweep
    monkeypatch.setattr(recording.LocalSource, "sweep", lambda *a: counted.append(1) or real(*a))
    return counted


def saved(kind, frames):
    gray = {"photometric": "minisblack"}
    if kind == "npy":
        np.save("in.npy", frames)
    elif kind in ("tif", "deflated.tif"):
        tifffile.imwrite(f"in.{kind}", frames, compression="zlib" * ("def" in kind) or None, **gray)
    elif kind == "h5":
        with h5py.File("in.h5", "w") as file:
            file.create_dataset("movie", data=frames, chunks=(70, 32, 32), compression="gzip")
    elif kind == "zarr":
        zarr.save_array("in.zarr", frames)
    elif kind == "mp4":
        with av.open("in.mp4", "w") as file:
            stream = file.add_stream("libx264", 25, width=32, height=32)
            for frame in (
                *(av.VideoFrame.from_ndarray((f // 12).astype("u1"), "gray") for f in frames),
                None,
            ):
                file.mux(stream.encode(frame))
    else:
        Path(f"in.{kind}").mkdir()
        for index, piece in enumerate(np.split(frames, 3 if kind == "split" else 400)):
            tifffile.imwrite(f"in.{kind}/{index}.tif", piece, metadata={"axes": "TYX"}, **gray)
    return f"in.{kind}"


def product_of(folder):
    factors = np.load(f"{folder}/factors.npz")
    return factors["W"] @ factors["H"] + factors["offset"]


@pytest.mark.parametrize(
    "kind", ["npy", "tif", "deflated.tif", "h5", "zarr", "mp4", "split", "many"]
)
def test_every_kind_of_input_fits_as_in_memory_in_few_passes(frames, kind, passes):
    source = saved(kind, frames)
    (whole,) = records("parts", source, "-r", 4, "--out-dir", "whole")
    (blocks,) = records("parts", source, "-r", 4, *TIGHT, "--out-dir", "blocks")
    assert "read in blocks" in blocks["conversions"]
    assert blocks["psnr"] == pytest.approx(whole["psnr"], abs=0.05)
    assert 0 < len(passes) <= 7  # Hashing the input is one more.
    assert true_error(product_of("whole"), np.eye(1024), product_of("blocks")) < 0.01


@pytest.mark.parametrize(
    "options",
    ["--mask mask.png", "--weights w.tif", "--sparsity 0.6", "--resize 30x30", "--rank auto"],
)
@pytest.mark.parametrize("shift", [0, -700, 1e5])
def test_options_mean_the_same_in_blocks(frames, options, shift):
    np.save("in.npy", frames.astype("f4") + shift)
    Image.fromarray(np.arange(1024).reshape(32, 32) > 99).save("mask.png")
    tifffile.imwrite("w.tif", np.random.default_rng(0).lognormal(0, 1, (32, 32)) * np.tri(32, k=24))
    common = (
        "parts",
        "in.npy",
        "-r",
        4,
        *options.split(),
        "--residual",
        "--plot" if not shift and "auto" in options else "-q",
    )
    (whole,), (blocks,) = (
        records(*common, "--out-dir", "a"),
        records(*common, "--memory", "4.5M", "--out-dir", "b"),
    )
    assert "read in blocks" in blocks["conversions"]
    assert (blocks["rank"], blocks["offset"]) == (whole["rank"], whole["offset"])
    assert blocks["psnr"] == pytest.approx(whole["psnr"], abs=0.1)
    residual = tifffile.imread("b/residual.tif").reshape(1200, -1).T
    assert np.array_equal(
        np.isnan(residual), np.isnan(tifffile.imread("a/residual.tif").reshape(1200, -1).T)
    )
    if "resize" not in options:
        assert np.nanmax(abs(residual + product_of("b") - shift - frames.reshape(1200, -1).T)) < 0.1


@pytest.mark.parametrize("options", [[], ["--loss", "poisson"], ["--loss", "robust"]])
def test_apply_takes_one_pass(frames, options, passes):
    np.save("in.npy", frames)
    nmfimg("parts", "in.npy", "-r", 4, "--out-dir", "parts")
    (whole,) = records("apply", "parts", "in.npy", *options, "--out-dir", "a")
    (blocks,) = records(
        "apply", "parts", "in.npy", *options, *TIGHT, "--residual", "--out-dir", "b"
    )
    assert len(passes) == 1
    assert blocks["psnr"] == pytest.approx(whole["psnr"], abs=0.01)
    assert abs(product_of("a") - product_of("b")).mean() < 0.3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--loss robust", "--loss robust does not work"),
        ("--kkt", "--kkt does not work"),
        ("--solver adm-classic", "adm-classic does not work"),
        ("-r 200", "the factors alone need"),
        ("--axis 2", "nor can it be read in blocks"),
        ("--weights in.npy", "--weights in.npy"),
    ],
)
def test_what_does_not_work_in_blocks_says_so_before_a_pass(frames, options, cause, passes):
    np.save("in.npy", frames)
    assert (
        cause
        in nmfimg(
            "parts", "in.npy", "-r", 1, *options.split(), *TIGHT, "--out-dir", "out", code=1
        ).stderr
    )
    assert (passes, os.listdir()) == ([], ["in.npy"])


def test_an_input_that_changes_between_passes_gives_no_result(frames, monkeypatch):
    np.save("in.npy", frames)
    real = recording.LocalSource.sweep

    def sweep_and_touch(*arguments):
        outcome = real(*arguments)
        os.utime("in.npy", ns=(0, time.time_ns()))
        return outcome

    monkeypatch.setattr(recording.LocalSource, "sweep", sweep_and_touch)
    assert (
        "has changed"
        in nmfimg("parts", "in.npy", "-r", 4, *TIGHT, "--out-dir", "out", code=1).stderr
    )
    assert os.listdir() == ["in.npy"]


def test_a_disk_that_fills_leaves_nothing(frames, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    np.save("in.npy", frames)
    monkeypatch.setattr(os, "fsync", fail)
    options = "-r", 4, *TIGHT, "--residual", "--out-dir", "out"
    assert "no space" in nmfimg("parts", "in.npy", *options, code=1).stderr
    assert os.listdir("out") == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_run_killed_while_it_streams_is_cleared_by_the_next(frames, number):
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("import os, time; os.fsync = lambda _: time.sleep(99)")
    arguments = [
        "parts",
        saved("deflated.tif", frames),
        "-r",
        "4",
        *TIGHT,
        "--residual",
        "--out-dir",
        "out",
    ]
    with subprocess.Popen(
        [*COMMAND, *arguments], env=os.environ | {"PYTHONPATH": "site"}
    ) as process:
        until(lambda: any(path.stat().st_size > 4e6 for path in Path().glob("out/.*")))
        process.send_signal(number)
    assert all(name.startswith(".") for name in os.listdir("out"))
    nmfimg(*arguments)
    assert not list(Path().rglob(".*"))


@pytest.mark.parametrize("kind", ["rows", "columns", "h5", "zarr", "dask"])
def test_the_library_takes_arrays_that_are_not_loaded(frames, kind):
    M = np.tile(frames.reshape(1200, -1).T, (2, 2))
    with h5py.File("in.h5", "w") as file:
        np.save("in.npy", np.asarray(M, order="C" if kind == "rows" else "F"))
        lazy = {
            "h5": lambda: file.create_dataset("M", data=M, chunks=(2048, 50)),
            "zarr": lambda: zarr.array(M, chunks=(100, 2400)),
            "dask": lambda: dask.array.from_array(M, (2048, 100)),
        }.get(kind, lambda: np.load("in.npy", mmap_mode="r"))()
        whole = factorize(M, 4)
        tracemalloc.start()
        result = factorize(lazy, 4, memory="8M")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert project(lazy, whole.W, memory="8M") == pytest.approx(
            project(M, whole.W), rel=0.01, abs=20
        )
        with pytest.raises(ValueError, match="in blocks"):
            factorize(lazy, 4, memory="8M", loss="robust")
    assert peak < 0.6 * 4 * M.size
    assert result.relative_error == pytest.approx(true_error(M, *result), rel=1e-3)
    assert result.relative_error == pytest.approx(whole.relative_error, rel=0.005)


@pytest.mark.parametrize("scale", [0, 1e-30, 1, 1e30])
def test_exact_and_extreme_matrices_in_blocks(scale):
    M = scale * scenes.planted(np.random.default_rng(0), (900, 700), 2)
    np.save("in.npy", M)
    result = factorize(np.load("in.npy", mmap_mode="r"), 2, memory="3M")
    assert not result.failed
    assert abs(result.W @ result.H - M).max() <= 1e-3 * scale


def test_a_cluster_gives_the_local_result_even_if_a_worker_is_killed(
    frames, tmp_path_factory, monkeypatch
):
    source, advance, columns = saved("split", frames), recording.Progress.advance, []
    (local,) = records("parts", source, "-r", 4, *TIGHT, "--out-dir", "local")
    with dask_cluster(tmp_path_factory.mktemp("dask"), 2) as cluster:

        def advance_and_kill(progress, count):
            columns.append(count)
            if sum(columns) == 2400:
                cluster.workers[0].kill()
            advance(progress, count)

        monkeypatch.setattr(recording.Progress, "advance", advance_and_kill)
        remote = "--scheduler", cluster.address
        (result,) = records("parts", source, "-r", 4, *remote, "--out-dir", "remote")
        assert cluster.workers[0].poll() is not None
        cut = Path(source, "0.tif").read_bytes()
        Path("cut.tif").write_bytes(cut[: len(cut) * 19 // 20])
        assert "cut short" in nmfimg("parts", "cut.tif", *remote, "--out-dir", "x", code=1).stderr
        (applied,) = records("apply", "remote", source, *remote, "--out-dir", "applied")
    assert result["psnr"] == pytest.approx(local["psnr"], abs=0.01)
    assert applied["psnr"] == pytest.approx(local["psnr"], abs=0.02)

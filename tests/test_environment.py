"""Odd surroundings: closed and redirected streams, other systems, and the user's own settings."""

import errno
import functools
import json
import os
import re
import shlex
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tifffile
from conftest import COMMAND, SAMPLES, factor, nmfimg, pixels, records
from PIL import Image
from test_formats import GRAY, RGB, saved, tiff
from test_overwrite import RESULTS, image, refused, snapshot
from threadpoolctl import threadpool_limits

from nmfimg import factorize, parallel
from nmfimg.cli import cli
from nmfimg.outputs import atomic


@pytest.fixture(autouse=True)
def a(_in_empty_folder):
    return image("a.png")


def shell(line, **variables):
    script = f'nmfimg() {{ {shlex.join(COMMAND)} "$@"; }}; {line}'
    environment = os.environ | variables
    return subprocess.run(
        ["bash", "-c", script], env=environment, capture_output=True, text=True, timeout=120
    )


@pytest.mark.parametrize(
    "line",
    [
        "nmfimg factor - -o a.png --force < a.png",
        "nmfimg factor - -o - --log a.png --force < a.png",
        "cat a.png | nmfimg factor - -o a.png --force",
        "nmfimg factor <(cat a.png) -o a.png --force",
        "nmfimg factor a.png -o - >> a.png",
        "nmfimg reconstruct - -o factors.png --force < factors.png",
    ],
)
def test_a_redirected_input_is_never_overwritten(a, line):
    factor(a, "--save-factors")
    Path("a.png.nmf64.npz").rename("factors.png")
    before = snapshot()
    result = shell(line)
    assert (result.returncode, snapshot()) == (1, before)
    assert "is an input" in result.stderr


@pytest.mark.parametrize("closing", ["2>&-", "<&- >&- 2>&-", "2>/dev/full"])
def test_a_batch_needs_no_standard_stream(closing):
    image("b.png")
    Path("bad.png").touch()
    assert shell(f"nmfimg factor . --out-dir out {closing}").returncode == 1
    assert len(os.listdir("out")) == 6
    assert shell(f"nmfimg factor a.png b.png {closing}").returncode == 0


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("nmfimg factor - -o x.png <&-", 1, "standard input is closed"),
        ("nmfimg reconstruct - -o x.png <&-", 1, "standard input is closed"),
        ("nmfimg factor a.png -o - >&-", 2, "standard output, which is closed"),
    ],
)
def test_a_closed_stream_that_is_needed_is_named(line, code, message):
    result = shell(line)
    assert (result.returncode, set(snapshot())) == (code, {"a.png"})
    assert message in result.stderr


def test_the_null_device_takes_a_log_or_an_image(a):
    assert factor(a, "-o", os.devnull)["psnr"] > 0
    assert set(snapshot()) == {"a.png"}
    assert [factor(a, "--log", os.devnull)["status"] for _ in range(2)] == ["ok", "unchanged"]
    assert set(snapshot()) == {"a.png", *RESULTS} - {"a.png.nmf64.csv"}


@pytest.mark.parametrize(
    "log", ["/dev/stdout >> seen", "/dev/stderr 2>> seen", ">(cat >> seen); wait $!"]
)
def test_a_log_goes_to_any_stream(log):
    Path("seen").write_text("earlier\n")
    assert shell(f"nmfimg factor a.png --log {log}").returncode == 0
    assert re.fullmatch(r"earlier\niteration,.*\n(\d.*\n)+", Path("seen").read_text())


@pytest.mark.parametrize(
    "arguments",
    [
        *("a.png -r 13", "a.png --frame 1", "a.png --channel 1", "a.png --mask deep.png"),
        *("deep.png -o x.jpg", "cut.png", "mine.csv", "a.png --max-pixels 9", "infinite.tif"),
        *("a.png -o /dev/null --log mine.csv", "a.png --out-dir loop", "a.png --log loop/x"),
        *("a.png --out-dir dangling", "a.png -o /dev/fd/999"),
    ],
)
def test_a_dry_run_foresees_each_refusal(a, arguments):
    Image.new("I;16", (5, 5)).save("deep.png")
    Path("cut.png").write_bytes(a.read_bytes()[:99])
    Path("mine.csv").write_text("mine")
    tifffile.imwrite("infinite.tif", np.full((3, 3), np.inf))
    Path("loop").symlink_to("loop")
    Path("dangling").symlink_to("nowhere")
    assert "bug" not in refused(*arguments.split())


def test_a_dry_run_names_the_file_that_a_run_writes():
    arguments = ("factor", "-", "--out-dir", "out", "--json")
    for extra in (["--dry-run"], []):
        record = json.loads(nmfimg(*arguments, *extra, stdin=tiff(GRAY)).stdout)
        assert record["output"] == "out/stdin.nmf64.tif"


def test_figures_ignore_the_users_matplotlib_settings(a):
    factor(a, "--plot", "-o", "plain.png")
    settings = "text.usetex: True\nimage.origin: lower\nfont.family: none\nsavefig.bbox: tight\nx\n"
    Path("matplotlibrc").write_text(settings)
    result = shell("nmfimg factor a.png --plot -o odd.png", MPLBACKEND="inline, not installed")
    assert (result.returncode, result.stderr) == (0, "")
    np.testing.assert_array_equal(pixels("odd.plot.png"), pixels("plain.plot.png"))


WITHOUT_POSIX = """
import os, signal, sys
# These have their own code for Windows, chosen by the platform's name.
import psutil, subprocess
import loky.backend.resource_tracker as theirs, multiprocessing.resource_tracker as standard
theirs._HAVE_SIGMASK = standard._HAVE_SIGMASK = False
sys.modules["fcntl"] = None
for name in "SIGALRM", "setitimer", "ITIMER_REAL", "pthread_sigmask":
    delattr(signal, name)
del os.O_NOFOLLOW
"""


def test_no_command_needs_fcntl_or_posix_signals():
    image("b.png", 1)
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(WITHOUT_POSIX)
    result = shell(
        "set -e; nmfimg factor a.png b.png --save-factors --out-dir out; "
        "nmfimg reconstruct out/a.png.nmf64.npz; nmfimg parts a.png b.png -r 1 --out-dir out; "
        "nmfimg compare a.png --init spa",
        PYTHONPATH="site",
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert len(os.listdir("out")) == 2 * 4 + 1 + 6


@pytest.mark.parametrize("number", [None, errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_writers_take_turns_with_or_without_locks(a, number, monkeypatch, recwarn):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    def count_up(_):
        with atomic.locked(Path("count")):
            count = int(Path("count").read_text())
            time.sleep(0.001)
            Path("count").write_text(str(count + 1))

    if number:
        monkeypatch.setattr("fcntl.flock", fail)
    factor(a)
    assert (set(snapshot()), list(recwarn)) == ({"a.png", *RESULTS}, [])
    Path("count").write_text("0")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count_up, range(20)))
    assert Path("count").read_text() == "20"


LARGE = np.tile(pixels(SAMPLES / "camera.png"), (3, 2)) + np.arange(1024, dtype="f4") / 9


def test_pixels_do_not_depend_on_threads_or_workers():
    tifffile.imwrite("a.tif", LARGE)
    tifffile.imwrite("b.tif", LARGE)
    options = ("-r", 100, "--max-iter", 8)
    found = records("factor", "a.tif", "b.tif", *options, "--out-dir", "batch")
    for threads in (1, 2, 3):
        with threadpool_limits(threads):
            found.append(factor("a.tif", *options, "--out-dir", threads))
    assert len({Path(record["output"]).read_bytes() for record in found}) == 1
    expected = factorize(LARGE, 100, max_iter=8).relative_error
    assert found[0]["relative_error"] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("quota", "allowed", "expected"), [(1, 4, 1), (2, 4, 2), (8, 1, 1)])
def test_threads_follow_the_cpu_quota_and_the_users_limit(quota, allowed, expected, monkeypatch):
    def thread_of(_):
        time.sleep(0.01)
        return threading.get_ident()

    monkeypatch.setattr("loky.cpu_count", lambda: quota)
    monkeypatch.setattr(parallel, "_pool", functools.cache(parallel._pool.__wrapped__))
    with threadpool_limits(allowed), parallel.own_threads():
        assert len(set(parallel.in_bands(thread_of, 10**4, 10**10))) == expected


@pytest.mark.parametrize("seed", range(10))
def test_banded_products_are_products(seed):
    rng = np.random.default_rng(seed)
    m, n, k = rng.integers(1, [5000, 300, 200])
    A, B, C = rng.random((n, m)).T, rng.random((n, k)), rng.random((m, k))
    with threadpool_limits(2), parallel.own_threads():
        np.testing.assert_allclose(parallel.product(A, B), A @ B)
        np.testing.assert_allclose(parallel.inner_products(A, C), A.T @ C)


def test_every_option_that_a_message_advises_exists(a):
    Path("in").mkdir()
    for name in "pq":
        Path(f"in/{name}.png").write_bytes(saved("PNG", RGB))
    Path("taken").mkdir()
    image("taken/log.csv.png").rename("taken/log.csv")
    for command, *arguments in [
        ["parts", "in", "--out-dir", "out"],
        ["parts", "taken/log.csv", "a.png", "--out-dir", "taken"],
        ["compare", "taken/log.csv", "--out-dir", "taken"],
        ["compare", "in/p.png", "--init", "spa"],
    ]:
        output = nmfimg(command, *arguments, code=None).output
        known = {name for option in cli.commands[command].params for name in option.opts}
        assert set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", output)) <= known


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["parts", SAMPLES / "blobs.tif", "--frame", 999, "--out-dir", "x"], 1, "no frame 999"),
        (["parts", SAMPLES / "blobs.tif", "--frame", 1, "--out-dir", "x"], 1, "leave out --frame"),
        (["factor", "a.png", "--color", "--channel", 0], 2, "either --color or --channel"),
        (["compare", "a.png", "--init", "spa", "--seeds", 2], 2, "--seeds needs a random start"),
        (["compare", "a.png", "--force"], 2, "--force needs --out-dir"),
    ],
)
def test_no_option_is_ignored(arguments, code, message):
    assert message in nmfimg(*arguments, code=code).stderr
    assert set(snapshot()) == {"a.png"}

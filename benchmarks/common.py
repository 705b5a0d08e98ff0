"""Timing, scoring and printing."""

import json
import os
import platform
import statistics
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import threadpoolctl
from PIL import Image
from sklearn.decomposition import NMF

from nmfimg.report.tables import markdown_table

ROOT = Path(__file__).parent.parent
NMFIMG = Path(sys.executable).with_name("nmfimg")
PEER = [sys.executable, ROOT / "benchmarks/peer.py"]
BASELINE = os.environ.get("NMFIMG_BASELINE") and Path(os.environ["NMFIMG_BASELINE"]).resolve()
"""Another checkout of nmfimg, to race against."""
# BLAS's threads spin for a while after their last job, and would slow the other side.
SPIN_SECONDS = 0.15


def machine():
    blas = threadpoolctl.ThreadpoolController().select(user_api="blas").info()[0]
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "scikit-learn", "pillow"))
    kernels = "{internal_api} ({architecture} kernels, {num_threads} threads)".format_map(
        {"architecture": "own"} | blas
    )
    return f"{platform.machine()}, Python {platform.python_version()}, {packages}, {kernels}"


def gray(path):
    return np.asarray(Image.open(path).convert("L"), np.float32) / 255


def kodak(data):
    return sorted((data / "kodak").glob("*.png"))


def twelve_megapixels(data):
    return next((data / "large").glob("*12mp*"))


def relative_error(M, W, H):
    rows = range(0, len(M), 256)
    squares = sum(np.square(M[r : r + 256] - W[r : r + 256] @ H, dtype=float).sum() for r in rows)
    return float(np.sqrt(squares / (np.square(M, dtype=float).sum() or 1)))


def decibels(error, other):
    return 20 * np.log10(error / other)


def psnr(original, copy, peak=1):
    return 10 * np.log10(peak**2 / np.mean(np.square(original - copy.astype(float))))


def timed(function, repeats=3):
    """The median seconds, and the last result."""
    time.sleep(SPIN_SECONDS)
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - began)
    return statistics.median(seconds), result


def side_by_side(*functions, repeats=5):
    """The median seconds of each function, taking turns so that they share the machine's moods."""
    rounds = [[timed(function, 1)[0] for function in functions] for _ in range(repeats)]
    return np.median(rounds, axis=0)


def scikit_learn_error(M, rank):
    model = NMF(rank, random_state=0)
    return relative_error(M, model.fit_transform(M), model.components_)


def with_threads(count):
    """The environment of a process that may use this many."""
    names = "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"
    return os.environ | dict.fromkeys(names, str(count))


def call(*arguments, **options):
    return subprocess.run(list(map(str, arguments)), check=True, capture_output=True, **options)


def record_of(*arguments):
    return json.loads(call(NMFIMG, *arguments, "--json", "--force").stdout)


def seconds_and_peak_bytes(*command):
    """Of a whole process. It is started from a small one, as a child inherits its parent's peak."""
    script = (
        "import resource, subprocess, sys, time; began = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    seconds, peak = map(float, call(sys.executable, "-c", script, *command).stdout.split())
    return seconds, peak * (1 if sys.platform == "darwin" else 1024)


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def table(header, rows):
    print(markdown_table(header, [list(map(str, row)) for row in rows]), flush=True)

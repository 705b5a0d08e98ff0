"""Folders: throughput beside a joblib pool, scaling, reruns and the parent's memory."""

import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
from PIL import Image

from benchmarks import common
from benchmarks.common import NMFIMG, PEER, call, timed


def seconds_and_parent_bytes(*command):
    began, peak = time.perf_counter(), 0
    with subprocess.Popen(list(map(str, command))) as process:
        parent = psutil.Process(process.pid)
        while process.poll() is None:
            peak = max(peak, parent.memory_info().rss)
            time.sleep(0.02)
    return time.perf_counter() - began, peak


def throughput(data, folder):
    photos = common.kodak(data)
    (folder / "photos").mkdir()
    sources = [
        shutil.copy(photos[index % len(photos)], folder / f"photos/{index}.png")
        for index in range(120)
    ]
    options = ["--rank", 64, "--force", "-q", "--out-dir", folder / "out"]
    ours = [NMFIMG, "factor", folder / "photos", *options]
    names = "\0".join(map(str, sources)).encode()
    piped, _ = timed(
        lambda: call("xargs", "-0", "-n1", "-P2", NMFIMG, "factor", *options, input=names), 1
    )
    two, one, peer = common.side_by_side(
        lambda: call(*ours, "-j", 2),
        lambda: call(*ours, "-j", 1, env=common.with_threads(1)),
        lambda: call(*PEER, folder / "out", *sources),
        repeats=3,
    )
    times = {
        "nmfimg, two workers": two,
        "nmfimg, one single-threaded worker": one,
        "nmfimg under `xargs -n1 -P2`": piped,
        "scikit-learn in a joblib pool": peer,
    }
    rows = [
        [label, f"{len(sources) / seconds:.1f}", f"{seconds / two:.2f}×"]
        for label, seconds in times.items()
    ]
    common.table(
        [f"{len(sources)} photos of 768×512", "images a second", "time, against two workers"], rows
    )


def many_files(data, folder):
    Image.open(common.kodak(data)[0]).resize((96, 64)).save(folder / "small.png")
    rows = []
    for count in (1000, 10_000):
        (source := folder / str(count)).mkdir()
        for index in range(count):
            shutil.copy(folder / "small.png", source / f"{index}.png")
        command = [NMFIMG, "factor", source, "-q", "--out-dir", folder / f"out{count}"]
        (first, peak), (again, _) = (seconds_and_parent_bytes(*command) for _ in range(2))
        rows.append(
            [
                f"{count:,}",
                f"{first:.1f} s",
                f"{again:.2f} s",
                f"{again / first:.1%}",
                f"{peak / 1e6:.0f} MB",
            ]
        )
    common.table(["files of 96×64", "first run", "rerun", "share", "parent's peak memory"], rows)


def run(data, out):
    with tempfile.TemporaryDirectory() as folder:
        throughput(data, Path(folder))
        many_files(data, Path(folder))

"""Many images: finding them, workers, interruption and resuming."""

import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from conftest import COMMAND, factor, nmfimg, pixels, records
from PIL import Image

from nmfimg.batch import local, loop
from nmfimg.commands.factor_job import FactorJob
from nmfimg.memory import available_memory
from nmfimg.pipeline.settings import Settings

ENDLESS = ("--tol", "0", "--max-iter", "10000000")


def images(*names):
    for seed, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (12, 16), np.uint8)).save(name)


def numbered(count):
    images(*(f"in/{index:03}.png" for index in range(count)))


def planned(*arguments, code=0):
    return [record["input"] for record in records("factor", "--dry-run", *arguments, code=code)]


def statuses(*arguments, code=0):
    return Counter(record["status"] for record in records("factor", *arguments, code=code))


def until(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return value


@contextmanager
def started(*arguments):
    """The command in a process group of its own. Its pipes close only when no child is left."""
    with subprocess.Popen(
        [*COMMAND, "factor", "--json", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def workers_of(process):
    children = psutil.Process(process.pid).children()
    with suppress(psutil.NoSuchProcess):  # A short-lived helper; the caller asks again.
        return [child for child in children if "--process-name" in child.cmdline()]


def test_folders_are_mirrored_and_the_rest_is_counted():
    images("in/b.PNG", "in/a.png", "in/a.jpg", "in/sub/c.tif", "in/._a.jpg", "in/.cache/d.png")
    Path("in/notes.txt").touch()
    Path("in/sub/up").symlink_to("..")
    assert planned("in") == ["in/a.jpg", "in/a.png", "in/b.PNG", "in/sub/c.tif"]
    summary = nmfimg("factor", "in", "--out-dir", "in/out").stdout
    assert "4 done" in summary
    assert "passed over 4 (2 hidden, 1 link loops, 1 not images)" in summary
    assert {str(path.relative_to("in/out")) for path in Path("in/out").rglob("*.json")} == {
        f"{name}.nmf64.json" for name in ("a.jpg", "a.png", "b.PNG", "sub/c.tif")
    }
    assert statuses("in", "--out-dir", "in/out") == {"unchanged": 4}


def test_own_results_are_passed_over_but_look_alikes_are_not():
    images("a.png", "scan.nmf2.png")
    factor("a.png")
    factor("a.png", "-o", "kept.png")
    factor("a.png", "-o", "replaced.png")
    images("replaced.png")
    expected = ["a.png", "replaced.png", "scan.nmf2.png"]
    assert planned(".") == planned(*sorted(Path().glob("*.png"))) == expected
    assert planned("kept.png") == ["kept.png"]
    assert planned("a.png", "no.png.nmf64.png", code=1) == ["a.png", "no.png.nmf64.png"]


def test_mistakes_that_concern_every_image_are_one_error():
    Path("in").mkdir()
    assert nmfimg("factor", "in", code=1).stderr == "nmfimg: in: no images in this folder\n"
    numbered(3)
    assert nmfimg("factor", "in", "--mask", "no.png", code=1).stderr.count("\n") == 1


def test_two_inputs_never_share_an_output():
    images("p/x.png", "q/x.png")
    found = records("factor", "p", "q", "p/x.png", "--out-dir", "out", "--force", code=1)
    assert sorted((record["input"], record["status"]) for record in found) == [
        ("p/x.png", "ok"),
        ("q/x.png", "error"),
    ]


def test_bad_files_cost_only_themselves():
    numbered(3)
    Path("in/001.png").write_bytes(Path("in/001.png").read_bytes()[:60])
    Path("in/gone.png").symlink_to("nowhere")
    Path("in/000.png").rename("in/" + "x" * 250 + ".png")
    Path("loop").symlink_to("loop")
    result = nmfimg("factor", "loop/a.png", "in", code=1)
    assert "1 done, 4 failed" in result.stdout
    assert len(result.stderr.splitlines()) == 4


def test_results_do_not_depend_on_workers_or_order():
    numbered(6)
    nmfimg("factor", "in", "--out-dir", "1", "--init", "random", "-j", 1)
    backwards = sorted(Path("in").iterdir(), reverse=True)
    nmfimg("factor", *backwards, "--out-dir", "3", "--init", "random", "-j", 3)
    for source in backwards:
        one, three = (pixels(f"{jobs}/{source.name}.nmf64-random.png") for jobs in (1, 3))
        assert np.abs(one.astype(int) - three).max() <= 1


def test_rerun_and_help_load_no_numpy():
    numbered(2)
    nmfimg("factor", "in")
    for argument in ("in", "in/000.png", "--help"):
        command = [sys.executable, "-X", "importtime", *COMMAND[1:], "factor", argument]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        assert "click" in imports
        assert "numpy" not in imports


def test_records_stream_even_if_the_pool_is_never_full():
    class Instant:
        def try_submit(self, job):
            future = Future()
            future.set_result(job.settings.record(job.source, "ok"))
            return future

        def close(self):
            pass

    work = (FactorJob(Path(f"{index}.png"), Settings()) for index in range(10))
    assert next(loop.run(work, Instant())).input == "0.png"
    assert len(list(work)) == 9


def test_killed_worker_costs_one_file():
    numbered(3)
    os.mkfifo("pipe.png")
    with started("pipe.png", "in", "-j", "1") as process, open("pipe.png", "wb"):
        workers_of(process)[0].kill()
        output, errors = process.communicate(timeout=60)
    found = [json.loads(line)["status"] for line in output.splitlines()]
    assert (process.returncode, found) == (1, ["error", "ok", "ok", "ok"])
    assert errors.startswith(b"nmfimg: pipe.png: its worker was killed")


@pytest.mark.parametrize(
    ("number", "delay", "message"),
    [
        (signal.SIGINT, 0.02, b"nmfimg: interrupted\n"),
        (signal.SIGINT, 1, b"nmfimg: interrupted\n"),
        (signal.SIGTERM, 1, b""),
    ],
    ids=["while workers start", "while they compute", "terminated"],
)
def test_signal_to_the_group_leaves_no_orphan_or_traceback(number, delay, message):
    numbered(4)
    with started("in", "--out-dir", "out", "-j", "2", *ENDLESS) as process:
        until(lambda: workers_of(process))
        time.sleep(delay)
        os.killpg(process.pid, number)
        assert process.communicate(timeout=30) == (b"", message)
    assert process.returncode == 128 + number
    assert not list(Path().glob("out/*"))


def test_workers_ignore_ctrl_c_from_their_first_moment():
    numbered(2)
    with started("in", "-q", "-j", "1") as process:
        until(lambda: workers_of(process))[0].send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1] == b""
    assert process.returncode == 0


def test_ctrl_c_inside_a_finalizer_is_not_lost():
    script = """
import signal, time, weakref
from nmfimg.cli import cli, main

@cli.command()
def wait():
    weakref.finalize(set(), signal.raise_signal, signal.SIGINT)
    for _ in range(300):
        time.sleep(0.1)

main()
"""
    result = subprocess.run([sys.executable, "-c", script, "wait"], capture_output=True)
    assert (result.returncode, result.stderr) == (130, b"nmfimg: interrupted\n")


def test_kill_9_then_resume():
    numbered(40)
    os.mkfifo("pipe.png")  # Keeps the run from ending before it is killed.
    with started("in", "pipe.png", "--out-dir", "out", "-j", "2") as process:
        done = {json.loads(process.stdout.readline())["input"] for _ in range(5)}
        process.kill()
        process.communicate(timeout=30)
    found = records("factor", "in", "--out-dir", "out")
    assert done <= {record["input"] for record in found if record["status"] == "unchanged"}
    assert len(os.listdir("out")) == 3 * 40
    images("other.png", "in/000.png")
    assert statuses("in", "--out-dir", "out") == {"unchanged": 39, "ok": 1}


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "1000", "memory.max": "2000"}),
        ("0::/outside/the/container", {"memory.max": "1000"}),
        ("5:cpu,cpuacct:/a\n4:memory:/a", {"memory/a/memory.limit_in_bytes": "1000"}),
    ],
)
def test_tightest_cgroup_limit_counts(membership, limits):
    for name, text in {"membership": membership, **limits}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text + "\n")
    assert available_memory(Path(), Path("membership")) == 1000


@pytest.mark.parametrize(
    ("cpus", "memory", "jobs", "at_once"),
    [(3, 1e10, None, 3), (8, 4.5e8, None, 2), (8, 1e6, None, 1), (2, 1e6, 5, 5)],
)
def test_jobs_at_once_follow_cpus_and_memory(monkeypatch, cpus, memory, jobs, at_once):
    Image.new("1", (2000, 2000)).save("big.png")
    monkeypatch.setattr("loky.cpu_count", lambda: cpus)
    monkeypatch.setattr("nmfimg.memory.available_memory", lambda: memory)
    monkeypatch.setattr(local.LocalPool, "_new_executor", lambda self: object())
    monkeypatch.setattr(local, "_submit", lambda executor, job: Future())
    pool, job = local.LocalPool(jobs, 100), FactorJob(Path("big.png"), Settings())
    assert sum(pool.try_submit(job) is not None for _ in range(10)) == at_once


def test_bash_completion():
    words = {"COMP_WORDS": "nmfimg factor --sch", "COMP_CWORD": "2"}
    environment = os.environ | words | {"_NMFIMG_COMPLETE": "bash_complete"}
    assert subprocess.check_output(COMMAND, env=environment) == b"plain,--scheduler\n"

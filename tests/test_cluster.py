"""`--scheduler`, against real Dask processes on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import factor, pixels
from test_batch import numbered, started, until

distributed = pytest.importorskip("distributed")

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@contextmanager
def dask_cluster(folder, worker_count):
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
            process = subprocess.Popen(
                [*command, "--scheduler-file", "scheduler.json"],
                cwd=folder,
                env=os.environ | {"DASK_TEMPORARY_DIRECTORY": str(folder)},
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port", "0")
        workers = [start("worker", "--nthreads", "1", "--no-nanny") for _ in range(worker_count)]
        file = folder / "scheduler.json"
        until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        with distributed.Client(address) as client:
            client.wait_for_workers(worker_count, timeout=60)
        yield SimpleNamespace(address=address, scheduler=scheduler, workers=workers)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """For tests that leave it as they found it."""
    with dask_cluster(tmp_path_factory.mktemp("dask"), 1) as cluster:
        yield cluster


def only_error(address, *arguments):
    with started(*arguments, "--scheduler", address) as process:
        output, errors = process.communicate(timeout=60)
    assert (process.returncode, output) == (1, b"")
    (line,) = errors.decode().splitlines()
    return line


def test_worker_killed_in_the_middle_of_a_job(tmp_path):
    numbered(12)
    slow = ("--tol", "0", "--max-iter", "1000")
    with (
        dask_cluster(tmp_path, 2) as cluster,
        started("in", "--out-dir", "out", *slow, "--scheduler", cluster.address) as process,
    ):
        first = process.stdout.readline()
        cluster.workers[0].kill()
        output, errors = process.communicate(timeout=60)
    assert process.returncode == 0, errors
    found = [json.loads(line) for line in (first + output).splitlines()]
    assert sorted(Path(record["input"]).name for record in found) == sorted(os.listdir("in"))
    assert len(os.listdir("out")) == 3 * 12
    local = pixels(factor("in/011.png", *slow)["output"])
    assert np.abs(pixels("out/011.png.nmf64.png").astype(int) - local).max() <= 1
    assert factor("in/011.png", "--out-dir", "out", *slow)["status"] == "unchanged"


def test_no_job_waits_on_a_worker_that_another_may_kill(cluster):
    numbered(3)
    os.mkfifo("pipe.png")
    with (
        distributed.Client(cluster.address) as client,
        started("pipe.png", "in", "--scheduler", cluster.address) as process,
    ):
        with open("pipe.png", "wb") as pipe:
            assert sum(map(len, client.processing().values())) == 1
            pipe.write(Path("in/000.png").read_bytes())
        assert process.communicate(timeout=60)[0].count(b'"status": "ok"') == 4


def test_ctrl_c(cluster):
    numbered(200)
    with started("in", "--scheduler", cluster.address) as process:
        process.stdout.readline()
        os.killpg(process.pid, signal.SIGINT)
        assert process.communicate(timeout=60)[1] == b"nmfimg: interrupted\n"
    assert process.returncode == 130


def test_scheduler_dies(tmp_path):
    numbered(200)
    with (
        dask_cluster(tmp_path, 1) as cluster,
        started("in", "--scheduler", cluster.address) as process,
    ):
        process.stdout.readline()
        cluster.scheduler.kill()
        errors = process.communicate(timeout=60)[1]
    assert errors == b"nmfimg: lost the Dask scheduler; run again to resume\n"
    assert process.returncode == 1


def test_unreachable_scheduler():
    numbered(1)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}"
        assert "no Dask scheduler answers" in only_error(f"tcp://{place}", "in")
        assert "not an address" in only_error(f"http://{place}", "in")


def test_worker_lacks_nmfimg(cluster):
    numbered(1)
    with distributed.Client(cluster.address) as client:
        client.run(exec, "import sys, nmfimg; sys.hidden = nmfimg; sys.modules['nmfimg'] = None")
        try:
            assert "lacks nmfimg" in only_error(cluster.address, "in")
        finally:
            client.run(exec, "import sys; sys.modules['nmfimg'] = sys.hidden")


@pytest.mark.skipif(not os.path.isdir("/proc/self/cwd"), reason="needs /proc")
@pytest.mark.parametrize("arguments", ["/proc/self/cwd", "in --out-dir /proc/self/cwd/out"])
def test_worker_sees_another_folder_under_the_same_name(cluster, arguments):
    numbered(1)
    assert "cannot see /proc/self/cwd/" in only_error(cluster.address, *arguments.split())

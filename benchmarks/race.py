"""Defaults against defaults. The sides take turns, as often each, on one thread and on all."""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import loky

from benchmarks import common

RACER = [sys.executable, Path(__file__).with_name("racer.py")]


class Side(NamedTuple):
    command: list
    source: Path = common.ROOT
    """Where `nmfimg` is imported from."""


class Finish(NamedTuple):
    seconds: float
    """The median, at the better thread count."""
    threads: int
    error: float


OURS = Side([*RACER, "nmfimg"])
SCIKIT_LEARN = Side([*RACER, "scikit-learn"])
RCPPML = Side(["Rscript", Path(__file__).with_name("racer.R")])


@contextmanager
def racing(sides, rounds):
    """Gives a function of a matrix and a rank, which returns each side's finish by name."""
    with ExitStack() as stack:
        file = Path(stack.enter_context(tempfile.TemporaryDirectory()), "matrix")
        racers = {
            (name, threads): stack.enter_context(_started(side, threads))
            for name, side in sides.items()
            for threads in {1, loky.cpu_count()}
        }

        def race(M, rank):
            order = "C" if M.flags.c_contiguous else "F"
            file.write_bytes(M.astype("float32").tobytes(order))
            request = "\t".join(map(str, (file, *M.shape, order, rank)))
            laps = {key: [] for key in racers}
            for _ in range(rounds):
                for (name, threads), racer in racers.items():
                    print(request, file=racer.stdin, flush=True)
                    laps[name, threads].append(list(map(float, racer.stdout.readline().split())))
                    time.sleep(common.SPIN_SECONDS * (threads > 1))
            finishes = {name: [] for name in sides}
            for (name, threads), results in laps.items():
                seconds, errors = zip(*results, strict=True)
                finishes[name].append(Finish(statistics.median(seconds), threads, errors[0]))
            return {name: min(both) for name, both in finishes.items()}

        yield race


def _started(side, threads):
    return subprocess.Popen(
        side.command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=common.with_threads(threads) | {"PYTHONPATH": str(side.source)},
    )

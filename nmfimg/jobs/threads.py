"""How many threads BLAS may use.

BLAS threads spin while they wait for each other. When several runs share the cores, as under
`xargs -P`, that makes each many times slower; and on a small problem they gain next to nothing.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy  # noqa: F401  # threadpoolctl sees only the libraries that are loaded.
from threadpoolctl import ThreadpoolController

# Pixels × rank: about 768×512 at rank 128.
_WORTH_THREADS = 5e7


@contextmanager
def at_most(threads: int) -> Iterator[None]:
    """A lower count that the user or the pool has set stands."""
    before = [library.num_threads for library in _libraries()]
    limit_blas_threads(threads)
    try:
        yield
    finally:
        for library, count in zip(_libraries(), before, strict=True):
            library.set_num_threads(count)


def limit_blas_threads(most: int) -> None:
    for library in _libraries():
        library.set_num_threads(min(most, library.num_threads))


def worth_using(pixels: int, rank: int, load_file: Path = Path("/proc/loadavg")) -> int:
    """One thread for a small problem, else one for each idle core. A user's own choice stands."""
    cores = os.cpu_count() or 1
    if "OPENBLAS_NUM_THREADS" in os.environ or "OMP_NUM_THREADS" in os.environ:
        return cores
    if pixels * max(rank, 16) < _WORTH_THREADS:
        return 1
    if not load_file.exists():
        return cores
    others = cores
    for _ in range(3):  # A passing task must not count.
        running = int(load_file.read_text().split()[3].partition("/")[0])
        others = min(others, running - 1)
        if others <= 0:
            return cores
        time.sleep(0.003)
    return max(1, cores - others)


@cache
def _libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)

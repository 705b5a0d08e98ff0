"""A pool of local processes. Each has its own executor, so one that is killed costs one job."""

import os
import signal
import threading
import time
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

from nmfimg import memory, streams
from nmfimg.commands.factor_job import FactorJob
from nmfimg.outputs.record import Record

_IDLE_WORKER_BYTES = 100e6
# Peak use, with room for deep samples and a mask.
_BYTES_PER_PIXEL = {False: 16, True: 40}
# Otherwise glibc hands each temporary back to the system, and a small photo takes 5% longer.
_KEEP_FREED_MEMORY = {
    "MALLOC_TRIM_THRESHOLD_": str(1 << 25),
    "MALLOC_MMAP_THRESHOLD_": str(1 << 23),
}


@dataclass
class _Worker:
    executor: Any
    future: Future[Record] | None = None
    memory: float = 0.0

    def is_busy(self) -> bool:
        return self.future is not None and not self.future.done()


class LocalPool:
    def __init__(self, jobs: int | None, total: int) -> None:
        """`jobs` workers, or as many as the CPUs and the memory allow; none starts until needed."""
        self._jobs, self._total = jobs, total
        self._workers: list[_Worker] = []
        self._size = self._threads = 0
        self._memory = 0.0

    def try_submit(self, job: FactorJob) -> Future[Record] | None:
        if not self._size:
            self._take_stock()
        busy = [worker for worker in self._workers if worker.is_busy()]
        if len(busy) == self._size:
            return None
        needed = 0.0 if self._jobs else memory_needed(job)
        if busy and needed + sum(worker.memory for worker in busy) > self._memory:
            return None
        worker = next((worker for worker in self._workers if worker not in busy), None)
        if worker is None:
            self._workers.append(worker := _Worker(self._new_executor()))
        try:
            worker.future = _submit(worker.executor, job)
        except BrokenExecutor:
            worker.executor = self._new_executor()
            worker.future = _submit(worker.executor, job)
        worker.memory = needed
        return worker.future

    def check(self) -> None:
        """A dead worker fails its own job and is replaced, so the pool cannot be lost."""

    def close(self) -> None:
        for worker in self._workers:
            worker.executor.shutdown(kill_workers=True)

    def _take_stock(self) -> None:
        import loky

        cpus = loky.cpu_count()  # Honours affinity and cgroup quotas.
        self._memory = memory.budget(None)
        most = self._jobs or min(cpus, int(self._memory / _IDLE_WORKER_BYTES))
        self._size = max(1, min(self._total, most))
        self._threads = max(1, cpus // self._size)

    def _new_executor(self) -> Any:
        import loky

        # OpenBLAS's own variable, if the user has set it, comes before this one.
        threads = {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", str(self._threads))}
        return loky.ProcessPoolExecutor(
            1, env=threads | _KEEP_FREED_MEMORY, initializer=_start_worker, initargs=(os.getpid(),)
        )


def memory_needed(job: FactorJob) -> float:
    """A generous guess from the header. A file without one fails at once and needs nothing."""
    from nmfimg.imaging.read import ImageFile, opened
    from nmfimg.pipeline.scene import request_of

    pixels = 0
    with suppress(Exception):  # The worker meets it again, and reports it.
        if not streams.is_stream(job.source):
            with opened(job.source, job.settings.max_pixels) as source:
                pixels = ImageFile(source, request_of(job.settings)).pixels_at_once
    return _IDLE_WORKER_BYTES + pixels * _BYTES_PER_PIXEL[job.settings.color]


def _submit(executor: Any, job: FactorJob) -> Future[Record]:
    """Ctrl-C is the parent's to handle, and waits until a new worker is known to its executor."""
    held: list[int] = []
    with ExitStack() as undo:
        handler = signal.signal(signal.SIGINT, lambda number, _: held.append(number))
        undo.callback(signal.signal, signal.SIGINT, handler)
        if hasattr(signal, "pthread_sigmask"):
            from multiprocessing import resource_tracker

            resource_tracker.ensure_running()  # Its first start unblocks the signal.
            # The worker inherits the mask, which shields it until `_start_worker` runs.
            before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            undo.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        future: Future[Record] = executor.submit(FactorJob.run, job)
    if held:
        signal.raise_signal(signal.SIGINT)
    return future


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _exit_with(parent: int) -> None:
    import psutil

    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(parent)
        while process.status() != psutil.STATUS_ZOMBIE and process.is_running():
            time.sleep(0.1)
    os._exit(1)

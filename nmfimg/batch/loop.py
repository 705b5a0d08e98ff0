"""Many inputs of `factor`: skip what is done, keep a pool busy, and let no file harm another."""

import os
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from nmfimg.batch.discover import Inputs, discover
from nmfimg.commands.factor_job import FactorJob
from nmfimg.errors import InputError
from nmfimg.outputs.record import Record

_KILLED = (
    "its worker was killed, perhaps for lack of memory; run again, "
    "with fewer --jobs or Dask workers"
)


class Pool(Protocol):
    def try_submit(self, job: FactorJob) -> Future[Record] | None:
        """Start a job if there is room for it now. An idle pool always has room."""

    def check(self) -> None:
        """Raise if the pool can no longer finish its jobs."""

    def close(self) -> None:
        """Stop at once, whatever is running."""


def jobs_for(inputs: Inputs, template: FactorJob) -> Iterator[FactorJob | Record]:
    """A job for each image, or an error record where there can be none."""
    owners: dict[str, str] = {}
    for path, subfolder, error, _ in discover(inputs, Counter()):
        out_dir = template.out_dir and template.out_dir / subfolder
        job = replace(template, source=path, out_dir=out_dir)
        # Only different arguments can lead to one file, or to one output.
        if not error and len(inputs.arguments) + len(inputs.listed) > 1:
            source, output = _real_name(path), _real_name(job.path(""))
            if owners.get(output) == source:
                continue
            if (owner := owners.setdefault(output, source)) != source:
                error = InputError(
                    f"its result would replace that of {owner}; choose another --out-dir"
                )
        yield job.failure(error) if error else job


def run(
    work: Iterable[FactorJob | Record], pool: Pool, *, in_order: bool = False
) -> Generator[Record, None, None]:
    """Each record as it is ready, or in the order of `work`."""
    running: dict[Future[Record], tuple[int, FactorJob]] = {}
    early: dict[int, Record] = {}
    due = 0
    try:
        for number, record in _numbered_records(work, pool, running):
            early[number if in_order else due] = record
            while due in early:
                yield early.pop(due)
                due += 1
    finally:
        pool.close()
        for _, job in running.values():
            job.clear_strays()


def _numbered_records(
    work: Iterable[FactorJob | Record],
    pool: Pool,
    running: dict[Future[Record], tuple[int, FactorJob]],
) -> Iterator[tuple[int, Record]]:
    """Only the jobs that are running are held in memory."""

    def finished(timeout: float) -> Iterator[tuple[int, Record]]:
        done = wait(running, timeout, return_when=FIRST_COMPLETED).done if running else ()
        if timeout and not done:
            pool.check()
        for future in done:
            number, job = running.pop(future)
            yield number, _outcome(job, future, pool)

    for number, item in enumerate(work):
        if isinstance(item, Record):
            yield number, item
        elif record := _known_already(item):
            yield number, record
        else:
            while (future := pool.try_submit(item)) is None:
                yield from finished(timeout=1)
            running[future] = number, item
        yield from finished(timeout=0)
    while running:
        yield from finished(timeout=1)


def _known_already(job: FactorJob) -> Record | None:
    try:
        return job.unchanged_without_decoding()
    except Exception as error:
        return job.failure(error)


def _outcome(job: FactorJob, future: Future[Record], pool: Pool) -> Record:
    try:
        return future.result()
    except Exception as error:
        job.clear_strays()
        pool.check()  # If the pool itself is lost, the file is not to blame.
        was_killed = isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker"
        return job.failure(InputError(_KILLED) if was_killed else error)


def _real_name(path: Path) -> str:
    return os.path.normcase(os.path.join(os.path.realpath(path.parent), path.name))

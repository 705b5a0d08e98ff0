"""Many inputs of `factor`: skip what is done, keep a pool busy, and let no file harm another."""

import os
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from nmfimg.errors import InputError
from nmfimg.jobs.discover import discover
from nmfimg.jobs.plan import Job
from nmfimg.jobs.store import Record


class Pool(Protocol):
    def try_submit(self, job: Job) -> Future[Record] | None:
        """Start a job if there is room for it now. An idle pool always has room."""

    def check(self) -> None:
        """Raise if the pool can no longer finish its jobs."""

    def close(self) -> None:
        """Stop at once, whatever is running."""


def plan(arguments: Sequence[Path], template: Job) -> Iterator[Job | Record]:
    """A job for each image, or an error record where there can be none."""
    # Only different arguments can lead to one file, or to one output.
    owners: dict[str, str] | None = {} if len(arguments) > 1 else None
    for found in discover(arguments, Counter()):
        job = replace(
            template,
            source=found.path,
            out_dir=template.out_dir and template.out_dir / found.subfolder,
        )
        if found.error:
            yield job.failure(found.error)
            continue
        if owners is not None:
            source, output = (
                os.path.join(os.path.realpath(path.parent), path.name)
                for path in (job.source, job.path(""))
            )
            if output in owners:
                if owners[output] != source:
                    yield job.failure(
                        InputError(
                            f"its result would replace that of {owners[output]}; "
                            "choose another --out-dir"
                        )
                    )
                continue
            owners[output] = source
        yield job


def dry_run(work: Iterable[Job | Record]) -> Generator[Record, None, None]:
    for item in work:
        if not isinstance(item, Job):
            yield item
        elif record := _or_failure(item, item.dry_run):
            yield record


def run(work: Iterable[Job | Record], pool: Pool) -> Generator[Record, None, None]:
    """Each record as it is ready. Only the jobs that are running are held in memory."""
    running: dict[Future[Record], Job] = {}
    try:
        for item in work:
            if not isinstance(item, Job):
                yield item
            elif record := _or_failure(item, item.unchanged_without_decoding):
                yield record
            else:
                while (future := pool.try_submit(item)) is None:
                    yield from _finished(running, pool)
                running[future] = item
            yield from _finished(running, pool, timeout=0)
        while running:
            yield from _finished(running, pool)
    finally:
        pool.close()
        for job in running.values():
            job.clear_strays()


def work_on(job: Job) -> Record:
    """What a worker runs."""
    from nmfimg.jobs import factor

    try:
        return factor.run(job)[0]
    except Exception as error:
        return job.failure(error)


def _or_failure(job: Job, look: Callable[[], Record | None]) -> Record | None:
    try:
        return look()
    except Exception as error:
        return job.failure(error)


def _finished(
    running: dict[Future[Record], Job], pool: Pool, timeout: float = 1.0
) -> Iterator[Record]:
    done = wait(running, timeout, return_when=FIRST_COMPLETED).done if running else ()
    if timeout and not done:
        pool.check()
    for future in done:
        job = running.pop(future)
        try:
            record = future.result()
        except Exception as error:
            job.clear_strays()
            pool.check()  # If the pool itself is lost, the file is not to blame.
            was_killed = isinstance(error, BrokenExecutor) or type(error).__name__ == "KilledWorker"
            record = job.failure(
                InputError(
                    "its worker was killed, perhaps for lack of memory; run again, "
                    "with fewer --jobs or Dask workers"
                )
                if was_killed
                else error
            )
        yield record

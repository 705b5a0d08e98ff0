"""A Dask distributed cluster that shares this machine's file system, and a pool on it."""

import logging
import os
import pkgutil
import time
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from nmfimg import __version__
from nmfimg.batch.discover import Inputs, discover
from nmfimg.commands.factor_job import FactorJob
from nmfimg.errors import InputError, blaming
from nmfimg.outputs.record import Record

_CONNECT_SECONDS = 5
# Long enough for a busy scheduler to answer, or for a nanny to bring a worker back.
_PATIENCE_SECONDS = 30
_NOISY_LOGGERS = ("distributed", "tornado", "asyncio")
_LOST = "lost the Dask scheduler; run again to resume"


class Connection:
    def __init__(self, address: str, shared_paths: Iterable[Path]) -> None:
        """Connect, and make sure that every worker can run nmfimg and see the files."""
        if not find_spec("distributed"):
            raise InputError("needs the extra 'cluster': pip install distributed")
        import distributed

        # Dask and Tornado log a traceback for each call that a closed connection cuts short.
        # Other loggers stay on: tifffile's tells of damage.
        for name in (*_NOISY_LOGGERS, *logging.root.manager.loggerDict):
            if name.partition(".")[0] in _NOISY_LOGGERS:
                logger = logging.getLogger(name)
                logger.handlers, logger.propagate = [logging.NullHandler()], False
        try:
            distributed.comm.get_address_host_port(address)
        except ValueError:
            raise InputError("not an address such as tcp://HOST:8786") from None
        try:
            with warnings.catch_warnings(action="ignore"):
                self._client: Any = distributed.Client(
                    address, timeout=_CONNECT_SECONDS, set_as_default=False
                )
        except (OSError, ValueError):
            raise InputError(
                "no Dask scheduler answers there; start one with `dask scheduler`"
            ) from None
        try:
            self._inspect(shared_paths)
        except BaseException:
            self.close()
            raise
        self._slots = 1
        self._last_count = self._last_seen = 0.0
        self.check()

    def check(self) -> None:
        if self._client.status != "running":
            raise InputError(_LOST)
        try:
            counts = self._client.sync(
                self._client.scheduler.ncores, callback_timeout=_PATIENCE_SECONDS
            )
        except Exception:
            raise InputError(_LOST) from None
        threads = sum(counts.values())
        self._last_count = time.monotonic()
        if threads:
            # No queue: Dask blames a worker's death on the jobs that wait there too.
            self._slots, self._last_seen = threads, self._last_count
        elif self._last_count - self._last_seen > _PATIENCE_SECONDS:
            raise InputError("the Dask cluster has lost all its workers; run again to resume")

    def close(self) -> None:
        with suppress(OSError):  # The scheduler may be past answering.
            self._client.close(timeout=1)

    def _inspect(self, shared_paths: Iterable[Path]) -> None:
        try:
            self._client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            raise InputError(
                "the scheduler has no workers; start some with `dask worker`"
            ) from None
        # The probes come from the standard library, because nmfimg may be what is missing.
        probe = (pkgutil.resolve_name, "nmfimg:__version__")
        versions = self._client.run(*probe, on_error="return")
        try:
            versions["the scheduler"] = self._client.run_on_scheduler(*probe)
        except ImportError as error:
            versions["the scheduler"] = error
        for machine, version in versions.items():
            if version != __version__:
                raise InputError(f"{machine} lacks nmfimg {__version__}; install it there")
        for path in shared_paths:
            for machine, exists in self._client.run(os.access, str(path), os.F_OK).items():
                if not exists:
                    raise InputError(
                        f"{machine} cannot see {path}; the cluster must share this file system"
                    )


class ClusterPool(Connection):
    def __init__(self, address: str, inputs: Inputs, template: FactorJob) -> None:
        super().__init__(address, _shared_paths(inputs, template))
        self._executor = self._client.get_executor(pure=False)
        self._futures: list[Future[Record]] = []

    def try_submit(self, job: FactorJob) -> Future[Record] | None:
        if time.monotonic() - self._last_count > 1:
            self.check()  # Workers come and go.
        self._futures = [future for future in self._futures if not future.done()]
        if len(self._futures) >= self._slots:
            return None
        try:
            self._futures.append(self._executor.submit(FactorJob.run, job))
        except Exception:
            self.check()
            raise
        return self._futures[-1]


def with_absolute_paths(job: FactorJob) -> FactorJob:
    """A cluster's workers have working folders of their own."""
    output, out_dir, log = (path and path.absolute() for path in (job.output, job.out_dir, job.log))
    files: dict[str, Any] = {name: path.absolute() for name, path in job.settings.files().items()}
    settings = replace(job.settings, **files)
    return replace(job, output=output, out_dir=out_dir, log=log, settings=settings)


def _shared_paths(inputs: Inputs, job: FactorJob) -> Iterator[Path]:
    """What workers must see. Images, because an empty mount point would pass for their folder."""
    named = [*inputs.arguments, *filter(os.path.isfile, inputs.listed)]
    for argument in {*named[:1], *named[-1:]}:
        images = (found.path for found in discover(Inputs([argument]), Counter()))
        yield from islice(filter(os.path.exists, images), 1)
    yield from job.settings.inputs()
    for folder in (job.out_dir, job.output and job.output.parent, job.log and job.log.parent):
        if folder and not job.dry_run:
            # Left to the workers, it could be made on a disk of their own.
            with blaming(f"cannot write in {folder}"):
                folder.mkdir(parents=True, exist_ok=True)
            yield folder

"""A recording on a Dask cluster. Workers read their own shards and keep them; only factors travel.

A shard is the result of a task, so Dask reads it again elsewhere if its worker is lost.
"""

import math
from dataclasses import replace
from itertools import pairwise
from operator import getitem
from typing import Any

import numpy as np

from nmfimg.arrays import Array
from nmfimg.batch.cluster import Connection
from nmfimg.core import sweeps
from nmfimg.errors import InputError
from nmfimg.imaging.samples import working_type
from nmfimg.parallel import own_threads
from nmfimg.pipeline.recording import Progress, Reader

_LARGEST_SHARD = 1e9
_BUFFER_BYTES = 300e6
_TOTALS_AT_ONCE = 8


class Cluster(Connection):
    def source(self, reader: Reader, progress: Progress) -> sweeps.Source:
        members = [member._replace(path=member.path.absolute()) for member in reader.members]
        return _Shards(self, self._client, self._slots, replace(reader, members=members), progress)


class _Shards:
    def __init__(
        self, cluster: Connection, client: Any, threads: int, reader: Reader, progress: Progress
    ) -> None:
        self._cluster, self._client, self._progress = cluster, client, progress
        self.shape = reader.members[-1].columns.stop, int(np.count_nonzero(reader.seen))
        self.dtype = working_type(reader.dtype)
        size = math.prod(self.shape) * reader.dtype.itemsize
        count = min(threads * math.ceil(size / _LARGEST_SHARD / threads), self.shape[0])
        edges = np.linspace(0, self.shape[0], count + 1).astype(int).tolist()
        self._ranges = [range(*ends) for ends in pairwise(edges)]
        # Each task has its own copy of the reader, or Dask would run them all beside the one copy.
        self._shards = [client.submit(_read, reader, some, pure=False) for some in self._ranges]

    def sweep(self, task: sweeps.Task, total_shape: tuple[int, ...]) -> tuple[Array, Array]:
        submit = self._client.submit
        shared = submit(_unpacked, _Packed(task), pure=False)
        results = [
            submit(_sweep, shard, some.start, self.dtype, shared, total_shape, pure=False)
            for shard, some in zip(self._shards, self._ranges, strict=True)
        ]
        rows, totals = ([submit(getitem, result, part) for result in results] for part in (0, 1))
        del results
        while len(totals) > 1:
            groups = (
                totals[first : first + _TOTALS_AT_ONCE]
                for first in range(0, len(totals), _TOTALS_AT_ONCE)
            )
            totals = [submit(sum, group) for group in groups]
        gathered = []
        for future in rows:
            gathered.append(self._result(future))
            self._progress.advance(len(gathered[-1]))
        return np.concatenate(gathered), np.require(self._result(totals[0]), requirements="W")

    def _result(self, future: Any) -> Any:
        while True:
            try:
                return future.result(timeout=1)
            except TimeoutError:
                self._cluster.check()
            except Exception as error:
                self._cluster.check()
                if type(error).__name__ == "KilledWorker":
                    raise InputError(
                        "its workers were killed, perhaps for lack of memory"
                    ) from error
                raise


class _Packed:
    """Dask would take a bare function among the arguments apart."""

    def __init__(self, task: sweeps.Task) -> None:
        self.task = task


def _unpacked(packed: _Packed) -> _Packed:
    return packed


def _read(reader: Reader, wanted: range) -> list[Array]:
    return [np.array(piece) for piece in reader.pieces(wanted)]


@own_threads()
def _sweep(
    pieces: list[Array], first: int, dtype: np.dtype, packed: _Packed, total_shape: tuple[int, ...]
) -> tuple[Array, Array]:
    length = pieces[0].shape[1]
    lines = min(sweeps.lines_at_once(length, _BUFFER_BYTES, dtype), sum(map(len, pieces)))
    return sweeps.sweep(pieces, first, np.empty((lines, length), dtype), packed.task, total_shape)

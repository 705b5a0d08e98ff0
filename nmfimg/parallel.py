"""Work on several cores, with a result that does not depend on how many.

BLAS's own threads change the rounding, and they spin while they wait for each other, which makes
runs under `xargs -P` several times slower. So the commands hold BLAS to one thread, and cut large
work into bands of rows. The bands follow from the shapes alone, and an idle thread sleeps. Outside
`own_threads`, as in the library, nothing is cut and the threads are BLAS's.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

import numpy as np

from nmfimg.arrays import Array

Outcome = TypeVar("Outcome")

# A band must pay for waking a thread, and for BLAS packing the other operand again.
_FEWEST_MULTIPLICATIONS = 1 << 23
_FEWEST_ROWS = 256
_MOST_BANDS = 16
# Starting the pool takes as long as a small picture's whole fit.
_WORTH_A_POOL = 1 << 26

_most_threads: ContextVar[int | None] = ContextVar("most_threads", default=None)


@contextmanager
def own_threads() -> Iterator[None]:
    """Take over as many threads as BLAS has, which OPENBLAS_NUM_THREADS and its like set."""
    with _blas().limit(limits=1) as limits:
        token = _most_threads.set(limits.get_original_num_threads().get("blas") or 1)
        try:
            yield
        finally:
            _most_threads.reset(token)


def in_bands(work: Callable[[slice], Outcome], rows: int, multiplications: int) -> list[Outcome]:
    """`work` on each band of `rows` rows, which take `multiplications` in all."""
    if not has_bands(rows, multiplications):
        return [work(slice(None))]
    most = _most_threads.get() or 1
    count = min(multiplications // _FEWEST_MULTIPLICATIONS, rows // _FEWEST_ROWS, _MOST_BANDS)
    count = 2 ** (count.bit_length() - 1)  # A power of two shares out evenly on most machines.
    bands = [slice(band * rows // count, (band + 1) * rows // count) for band in range(count)]
    if most == 1 or (multiplications < _WORTH_A_POOL and not _pool.cache_info().currsize):
        return list(map(work, bands))
    # The context carries NumPy's error state.
    futures = [_pool(most).submit(copy_context().run, work, band) for band in bands]
    return [future.result() for future in futures]


def beside(work: Callable[[], Outcome]) -> Callable[[], Outcome]:
    """Begin `work`, which has no bands, if threads are running. Call the result for its outcome."""
    most = _most_threads.get() or 1
    if most == 1 or not _pool.cache_info().currsize:
        return work
    return _pool(most).submit(work).result


def product(A: Array, B: Array) -> Array:
    """A @ B."""
    if not has_bands(len(A), multiplications := A.size * B.shape[1]):
        return np.asarray(A.dot(B))
    out = np.empty((len(A), B.shape[1]), np.result_type(A, B))
    in_bands(lambda rows: np.matmul(A[rows], B, out=out[rows]), len(A), multiplications)
    return out


def inner_products(A: Array, B: Array) -> Array:
    """Aᵀ @ B, for tall A and B."""
    if not has_bands(len(A), multiplications := A.size * B.shape[1]):
        return np.asarray(A.T.dot(B))
    first, *rest = in_bands(lambda rows: A[rows].T @ B[rows], len(A), multiplications)
    return np.asarray(sum(rest, first))


def has_bands(rows: int, multiplications: int) -> bool:
    is_large = multiplications >= 2 * _FEWEST_MULTIPLICATIONS and rows >= 2 * _FEWEST_ROWS
    return is_large and _most_threads.get() is not None


@cache
def _pool(most: int) -> ThreadPoolExecutor:
    import loky

    return ThreadPoolExecutor(min(most, loky.cpu_count()))  # It knows affinity and CPU quotas.


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")

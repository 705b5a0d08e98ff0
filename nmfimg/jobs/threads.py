"""How many threads BLAS may use."""

import numpy  # noqa: F401  # threadpoolctl sees only the libraries that are loaded.
from threadpoolctl import ThreadpoolController


def limit_blas_threads(most: int) -> None:
    """Lower the count for this process; a lower one that the user has set stands."""
    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        library.set_num_threads(min(most, library.num_threads))

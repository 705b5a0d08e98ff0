"""Fast nonnegative matrix factorization, M ≈ WH, for images and other dense matrices.

W, H = nmfimg.factorize(nmfimg.read("photo.jpg"), 64)
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nmfimg.core.api import factorize, kkt_residual, nndsvd
    from nmfimg.core.result import HistoryRow, Result, StopReason
    from nmfimg.pipeline.read import read

__version__ = "0.2.0.dev0"
__all__ = ["HistoryRow", "Result", "StopReason", "factorize", "kkt_residual", "nndsvd", "read"]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `nmfimg --help` does not wait for NumPy.
    if name in __all__:
        for module in ("core.api", "core.result", "pipeline.read"):
            if name in (names := vars(import_module(f"nmfimg.{module}"))):
                return names[name]
    raise AttributeError(f"module 'nmfimg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

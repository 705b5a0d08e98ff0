"""Fast nonnegative matrix factorization, M ≈ WH, for images and other dense matrices.

W, H = nmfimg.factorize(nmfimg.read("photo.jpg"), 64)
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nmfimg.core.api import factorize, kkt_residual, nndsvd, project
    from nmfimg.core.result import HistoryRow, RankScore, Result, StopReason
    from nmfimg.core.unmixing import unmix
    from nmfimg.estimator import NMF as NMF
    from nmfimg.pipeline.read import read

__version__ = "0.2.0"
# NMF needs an extra, so `import *` leaves it out.
__all__ = [
    "HistoryRow",
    "RankScore",
    "Result",
    "StopReason",
    "factorize",
    "kkt_residual",
    "nndsvd",
    "project",
    "read",
    "unmix",
]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `nmfimg --help` does not wait for NumPy.
    if name == "NMF":
        return import_module("nmfimg.estimator").NMF
    if name in __all__:
        for module in ("core.api", "core.result", "core.unmixing", "pipeline.read"):
            if name in (names := vars(import_module(f"nmfimg.{module}"))):
                return names[name]
    raise AttributeError(f"module 'nmfimg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *["NMF"] * bool(find_spec("sklearn")), "__version__"]

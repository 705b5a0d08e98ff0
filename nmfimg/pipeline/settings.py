"""The options that decide a result, and the names that follow from them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, fields
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

from nmfimg import defaults
from nmfimg.errors import blaming
from nmfimg.outputs.ownership import input_sha256
from nmfimg.outputs.record import Record

Rank = int | str | None
"""A number of components, a share of the shorter side such as "50%", "auto", or None."""
Watcher = Callable[[str], None]
"""Told, in a few words, how far a job has got."""

_SOLVER_OPTIONS = (
    "init",
    "solver",
    "seed",
    "max_iter",
    "tol",
    "max_time",
    "sparsity",
    "kkt",
    "loss",
)
_FILES = ("mask", "holes", "weights", "parts")
_CLASSIC_OPTIONS = ("alpha", "beta", "gamma")


@dataclass(frozen=True)
class Settings:
    """A new field's default must be what nmfimg did before it had that option."""

    rank: Rank = None
    psnr: float | None = None
    init: str = defaults.INIT
    solver: str = defaults.SOLVER
    seed: int = 0
    max_iter: int = defaults.MAX_ITER
    tol: float = defaults.TOL
    max_time: float | None = None
    alpha: float | None = None
    beta: float | None = None
    gamma: float | None = None
    sparsity: float = 0.0
    loss: str = defaults.LOSS
    weights: Path | None = None
    parts: Path | None = None
    """Those that `apply` keeps fixed."""
    spectral: bool = False
    """The columns are a cube's bands, as in `unmix`."""
    density: bool = False
    kkt: bool = False
    color: bool = False
    frame: int | None = None
    channel: int | None = None
    data_range: float | None = None
    dataset: str | None = None
    nodata: tuple[float, ...] = ()
    axis: str | None = None
    shape: tuple[int, int] | None = None
    holes: Path | None = None
    resize: tuple[int, int] | None = None
    mask: Path | None = None
    max_pixels: int = defaults.MAX_PIXELS

    def rank_for(self, largest_rank: int) -> int:
        """For "auto", the default stands in."""
        if isinstance(self.rank, int):
            return self.rank
        if self.rank is None or self.rank == "auto":
            return max(1, min(defaults.RANK, largest_rank // 2))
        return max(1, int(Decimal(self.rank.removesuffix("%")) * largest_rank / 100))

    def inputs(self, *sources: Path) -> list[Path]:
        """Every file that a run reads, and so must never overwrite."""
        return [*sources, *self.files().values()]

    def files(self) -> dict[str, Path]:
        """The options that name a file."""
        return {name: path for name in _FILES if (path := getattr(self, name))}

    @cached_property
    def digests(self) -> dict[str, str]:
        """The SHA-256 of each of `files`."""
        digests = {}
        for name, path in self.files().items():
            with blaming(f"{_option(name)} {path}"):
                digests[name] = input_sha256(path)
        return digests

    def solver_options(self) -> dict[str, Any]:
        """The keyword arguments of `factorize`."""
        names = _SOLVER_OPTIONS + (_CLASSIC_OPTIONS if self.solver == "adm-classic" else ())
        return {name: getattr(self, name) for name in names}

    def recorded(self, largest_rank: int) -> dict[str, Any]:
        """Equal dictionaries mean equal results, given the same input."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        del values["max_pixels"]
        if self.rank is None and self.psnr is None:
            values["rank"] = self.rank_for(largest_rank)
        for name in "resize", "shape":
            values[name] = values[name] and "{}x{}".format(*values[name])
        for name in _FILES:
            values[f"{name}_sha256"] = values.pop(name) and self.digests[name]
        return values | {"nodata": list(map(repr, self.nodata))}  # JSON has no NaN.

    def changed_options(self, record: Record, lists: dict[str, Any] | None = None) -> list[str]:
        """The options that differ from a record's. One that it lacks had its default.

        `lists` are those of `compare`, which stand in for single settings.
        """
        largest_rank = record.largest_rank or min(record.width or 1, record.height or 1)
        stored = Settings().recorded(largest_rank) | (record.settings or {})
        wanted = self.recorded(largest_rank) | (lists or {})
        return [
            _option(key.removesuffix("_sha256"))
            for key in wanted | stored
            if wanted.get(key) != stored.get(key) and key != "kkt"  # It only adds to the log.
        ]

    def record(self, source: Path | None, status: str = "planned") -> Record:
        """What is known of a run before it begins."""
        name = str(source) if source else None
        return Record(status, name, init=self.init, solver=self.solver, seed=self.seed)

    def tag(self) -> str:
        """What `factor` adds to an input's name, such as "nmf64-random"."""
        size = (
            f"{self.psnr:.10g}dB"
            if self.psnr
            else str(self.rank or defaults.RANK).replace("%", "pct")
        )
        words = [
            f"nmf{size}",
            self.dataset is not None
            and "dataset" + re.sub("[^a-z0-9]", "", self.dataset.lower())[-30:],
            self.frame is not None and f"frame{self.frame}",
            self.channel is not None and f"channel{self.channel}",
            self.color and "color",
            self.loss != defaults.LOSS and self.loss,
            self.solver != defaults.SOLVER and self.solver,
            self.init != defaults.INIT and self.init,
            self.seed != 0 and f"seed{self.seed}",
        ]
        return "-".join(word for word in words if isinstance(word, str))


def _option(name: str) -> str:
    return "PARTS" if name == "parts" else f"--{name.replace('_', '-')}"

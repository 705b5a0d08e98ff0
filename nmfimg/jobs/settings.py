"""The options that decide a result, and the names that follow from them."""

from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from nmfimg import defaults
from nmfimg.errors import InputError

Rank = int | str | None
"""A number of components, a share of the shorter side such as "50%", or None for the default."""

_SOLVER_OPTIONS = (
    "init",
    "solver",
    "seed",
    "max_iter",
    "tol",
    "max_time",
    "alpha",
    "beta",
    "gamma",
    "sparsity",
)


@dataclass(frozen=True)
class Settings:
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
    color: bool = False
    frame: int | None = None
    channel: int | None = None
    data_range: float | None = None
    mask: Path | None = None
    max_pixels: int = defaults.MAX_PIXELS

    def rank_for(self, shorter_side: int) -> int:
        if isinstance(self.rank, int):
            return self.rank
        if self.rank is None:
            return max(1, min(defaults.RANK, shorter_side // 2))
        return max(1, int(Decimal(self.rank.removesuffix("%")) * shorter_side / 100))

    def checked_rank(self, shorter_side: int, side_name: str = "its shorter side") -> int:
        rank = self.rank_for(shorter_side)
        if rank > shorter_side:
            raise InputError(
                f"rank {rank} is more than {side_name} ({shorter_side}); lower --rank, "
                "or give a share such as 50%"
            )
        return rank

    def inputs(self, *sources: Path) -> list[Path]:
        """Every file that a run reads, and so must never overwrite."""
        return [*sources, self.mask] if self.mask else list(sources)

    def solver_options(self) -> dict[str, Any]:
        """The keyword arguments of `factorize`."""
        options = {name: getattr(self, name) for name in _SOLVER_OPTIONS}
        if self.solver != "adm-classic":
            options.update(alpha=None, beta=None, gamma=None)
        return options

    def recorded(self, shorter_side: int, mask_sha256: str | None) -> dict[str, Any]:
        """Equal dictionaries mean equal results, given the same input."""
        values = dict(vars(self), mask_sha256=mask_sha256)
        del values["mask"], values["max_pixels"]
        if self.rank is None and self.psnr is None:
            values["rank"] = self.rank_for(shorter_side)
        return values

    def tag(self) -> str:
        """What `factor` adds to an input's name, such as "nmf64-random"."""
        size = (
            f"{self.psnr:.10g}dB"
            if self.psnr
            else str(self.rank or defaults.RANK).replace("%", "pct")
        )
        words = [
            f"nmf{size}",
            self.frame is not None and f"frame{self.frame}",
            self.channel is not None and f"channel{self.channel}",
            self.color and "color",
            self.solver != defaults.SOLVER and self.solver,
            self.init != defaults.INIT and self.init,
            self.seed != 0 and f"seed{self.seed}",
        ]
        return "-".join(word for word in words if isinstance(word, str))

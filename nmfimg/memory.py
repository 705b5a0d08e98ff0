"""How much memory a run may use."""

import re
from contextlib import suppress
from pathlib import Path

_UNITS = {"": 1, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_USABLE_SHARE = 0.8
# Any machine has this much, so a small run need not load psutil to ask.
_ALWAYS_FREE = 300e6


def in_bytes(size: str | float) -> float:
    """From a number of bytes, or text such as "800M" or "4G"."""
    match = re.fullmatch(
        r"(\d+\.?\d*(?:e\+?\d+)?) ?([KMGT]?)(?:I?B)?", str(size).upper().replace("E+", "e+")
    )
    if not match or not float(match[1]):
        raise ValueError(f"{size!r} is not a size such as 800M or 4G")
    return float(match[1]) * _UNITS[match[2]]


def as_text(size: float) -> str:
    return f"{size / 1e9:,.4g}G" if size >= 999.5e6 else f"{size / 1e6:.3g}M"


def budget(given: float | None, wanted: float = float("inf")) -> float:
    """What was given, or else most of what is free."""
    return given or (_ALWAYS_FREE if wanted <= _ALWAYS_FREE else _USABLE_SHARE * available_memory())


def available_memory(
    cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> float:
    """What the machine has free, or the tightest limit of this process's cgroups if less."""
    import psutil

    amounts = [float(psutil.virtual_memory().available)]
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controller, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            limit = (
                cgroups
                / controller
                / folder
                / ("memory.limit_in_bytes" if controller else "memory.max")
            )
            with suppress(OSError, ValueError):  # No such file, or "max".
                amounts.append(float(limit.read_text()))
    return min(amounts)

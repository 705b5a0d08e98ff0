"""matplotlib without the user's settings, which could fail a figure or turn it upside down."""

import logging
import os
from functools import cache
from typing import Any

from nmfimg.errors import InputError

# It remarks on a faulty matplotlibrc, and on building its font cache.
logging.getLogger("matplotlib").addHandler(logging.NullHandler())

# Importing it fails on a backend that is not installed, such as Jupyter's. Ours need none.
_backend = os.environ.pop("MPLBACKEND", None)
try:
    import matplotlib
    from matplotlib import font_manager
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.patches import Rectangle
    from matplotlib.ticker import MaxNLocator
except UnicodeDecodeError:
    raise InputError("matplotlib cannot start, as a matplotlibrc file is not UTF-8") from None
finally:
    if _backend is not None:
        os.environ["MPLBACKEND"] = _backend

__all__ = ["Axes", "Figure", "MaxNLocator", "Rectangle", "glyphs", "new_figure"]


def new_figure(width: float, height: float) -> Figure:
    # Not `rcdefaults`, which reads the user's style files.
    plain: Any = {
        key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"
    }
    matplotlib.rcParams.update(plain | {"axes.formatter.useoffset": False})
    return Figure((width, height), layout="constrained")


@cache
def glyphs() -> frozenset[int]:
    """The characters that a figure's font has."""
    return frozenset(font_manager.get_font(font_manager.findfont("DejaVu Sans")).get_charmap())

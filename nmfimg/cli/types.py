"""Click parameter types."""

import math
import os
import re
from pathlib import Path
from typing import Any

import click

from nmfimg import defaults, memory, streams


class Number(click.FloatRange):
    """Click's own range lets NaN through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


class _Rank(click.ParamType[Any]):
    name = "rank"

    def __init__(self, *, may_be_auto: bool) -> None:
        self._may_be_auto = may_be_auto

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> int | str:
        text = str(value).strip()
        if text == "auto" and self._may_be_auto:
            return text
        if re.fullmatch("[0-9]{1,12}", text) and int(text) > 0:
            return int(text)
        if re.fullmatch(r"[0-9]*\.?[0-9]+%", text) and 1e-8 <= float(text[:-1]) <= 100:
            return f"{float(text[:-1]):.8f}".rstrip("0").rstrip(".") + "%"
        self.fail(
            f"{value!r} is neither a whole number from 1, nor a share up to 100%.", param, ctx
        )


class _Size(click.ParamType[Any]):
    name = "size"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[int, int]:
        if match := re.fullmatch("([1-9][0-9]{0,8})[xX×]([1-9][0-9]{0,8})", value):
            return int(match[1]), int(match[2])
        self.fail(f"{value!r} is not a width and a height, such as 64x48.", param, ctx)


class _SampleValue(click.ParamType[Any]):
    name = "number"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        number = float(click.FLOAT.convert(value, param, ctx))
        # A float could not tell the last digits of a 64-bit integer.
        return (
            int(value) if 2**53 < abs(number) <= 2**64 and value.lstrip("-").isdecimal() else number
        )


class _Axes(click.ParamType[Any]):
    name = "axes"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if re.fullmatch("(([TCZISYX]|-?[0-9]{1,2})(,|$))+(?<!,)", text := value.upper()):
            return str(text)
        self.fail(f"{value!r} is not T, C, Z or a number, nor a list such as T,Z.", param, ctx)


class _Components(click.ParamType[Any]):
    name = "components"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> range:
        if match := re.fullmatch("([0-9]{1,9})(?:-([0-9]{1,9}))?", value):
            first, last = int(match[1]), int(match[2] or match[1])
            if first <= last:
                return range(first, last + 1)
        self.fail(f"{value!r} is not a number from 0, nor a rising range such as 0-4.", param, ctx)


class _Format(click.Choice[str]):
    """As a suffix, with or without its dot."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return "." + super().convert(value.lower().removeprefix("."), param, ctx)


class _Bytes(click.ParamType[Any]):
    name = "size"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        try:
            size = memory.in_bytes(value)
        except ValueError as error:
            self.fail(f"{error}.", param, ctx)
        if size < 1e6:
            self.fail(f"{value!r} is under 1M; give a unit, as in 800M or 4G.", param, ctx)
        return size


class ListOf(click.ParamType[Any]):
    name = "list"

    def __init__(self, item: click.ParamType[Any]) -> None:
        self._item = item

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> list[Any]:
        return list(
            dict.fromkeys(self._item.convert(part.strip(), param, ctx) for part in value.split(","))
        )


class _AnyPath(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        # An unset shell variable must not come to mean the whole current folder.
        if value == "":
            self.fail("the path is empty.", param, ctx)
        # `Path` would shorten ./- to -, which means standard input.
        is_file_named_dash = value != "-" and Path(value) == streams.STANDARD
        return Path(value).absolute() if is_file_named_dash else Path(value)


class _Output(_AnyPath):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        is_standard = value in ("/dev/stdout", "/dev/fd/1")
        return streams.STANDARD if is_standard else super().convert(value, param, ctx)


class _OutputImage(_Output):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        path = super().convert(value, param, ctx)
        # `Path` would drop the slash that ends a folder's name.
        suffix = os.path.splitext(value)[1].lower()
        if suffix not in defaults.OUTPUT_FORMATS and (suffix or not streams.is_stream(path)):
            self.fail(
                f"{value!r} must end in one of {' '.join(defaults.OUTPUT_FORMATS)}; "
                "for a folder, use --out-dir.",
                param,
                ctx,
            )
        return path


RANK = _Rank(may_be_auto=False)
RANK_OR_AUTO = _Rank(may_be_auto=True)
COMPONENTS = ListOf(_Components())
FORMAT = _Format([suffix[1:] for suffix in defaults.OUTPUT_FORMATS])
SAMPLE_VALUE = _SampleValue()
AXES = _Axes()
SIZE = _Size()
BYTES = _Bytes()
PATH = _AnyPath()
OUTPUT = _Output()
OUTPUT_IMAGE = _OutputImage()
POSITIVE = Number(0, min_open=True)
INIT = click.Choice(list(defaults.STARTS))
SOLVER = click.Choice(defaults.SOLVERS)

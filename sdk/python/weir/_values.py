"""Each column type's Python type, and its way to and from the form in which it travels."""

import math
import re
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, Literal

_BEYOND_MICROSECONDS = re.compile(r"\.\d{6}0*[1-9]")


@dataclass(frozen=True)
class Kind:
    form: Literal["ints", "uints", "floats", "strings"]
    accepts: tuple[type, ...]
    read: Callable[[Any], Any] | None = None
    write: Callable[[Any], Any] | None = None


def _or_text(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    """A value that Python's type cannot hold, such as `0000-00-00`, stays text."""

    def read(text: str) -> Any:
        try:
            return text if _BEYOND_MICROSECONDS.search(text) else parse(text)
        except ValueError:
            return text

    return read


def _read_span(text: str) -> timedelta:
    hours, rest = text.lstrip("-").split(":", 1)
    clock = time.fromisoformat(f"00:{rest}")
    span = timedelta(0, int(hours) * 3600 + clock.minute * 60 + clock.second, clock.microsecond)
    return -span if text.startswith("-") else span


def _write_span(span: timedelta | time | str) -> str:
    if not isinstance(span, timedelta):
        return str(span)
    hours, rest = divmod(abs(span), timedelta(hours=1))
    return f"{'-' if span.days < 0 else ''}{hours}:{(datetime.min + rest):%M:%S.%f}"


def _round_to_single(value: float) -> float:
    """The host refuses one that is too large."""
    rounded = array("f", [value])[0]
    return float(value) if math.isinf(rounded) else rounded


def _within(low: int, high: int) -> Callable[[int], int]:
    def write(value: int) -> int:
        if not low <= value < high:
            raise OverflowError
        return value

    return write


_INTEGER = Kind("ints", (int,), write=_within(-(2**63), 2**63))
_DECIMAL = Kind("strings", (Decimal, int, str), lambda text: Decimal(text or 0), str)
_DATETIME = Kind("strings", (date, str), _or_text(datetime.fromisoformat), str)
_TEXT = Kind("strings", (str,))
_KINDS = {
    "bool": Kind("ints", (int,), bool, _within(0, 2)),
    "int16": _INTEGER,
    "int32": _INTEGER,
    "int64": _INTEGER,
    "uint64": Kind("uints", (int,), write=_within(0, 2**64)),
    "float32": Kind("floats", (float, int), write=_round_to_single),
    "float64": Kind("floats", (float, int), write=float),
    "decimal": _DECIMAL,
    "number": _DECIMAL,
    # componentize-py leaks each byte list that it hands to the host, and no string.
    "bytes": Kind("strings", (bytes, bytearray, memoryview), write=lambda value: value.hex()),
    "date": Kind("strings", (date, str), _or_text(date.fromisoformat), str),
    "time": Kind("strings", (timedelta, time, str), _or_text(_read_span), _write_span),
    "datetime": _DATETIME,
    "timestamp": _DATETIME,
}


def kind_of(column_type: str) -> Kind:
    return _KINDS.get(column_type.partition("(")[0], _TEXT)

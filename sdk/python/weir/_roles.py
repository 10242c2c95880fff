"""The decorators that make a module a plugin, and what loaders and alerters are given."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

from ._changes import Changes, Message
from ._row import Record, Row
from ._table import Table

Config = dict[str, Any]
"""The manifest's `config`."""


class Position(NamedTuple):
    """Names a change the same way each time that it comes."""

    partition: str
    transaction: int
    row: int
    output: int


@dataclass(frozen=True, slots=True)
class Change:
    operation: Literal["insert", "update", "delete", "snapshot", "truncate"]
    before: Record | None
    """It may have only the key."""
    after: Record | None
    position: Position | None
    """A snapshot's rows and replayed dead letters have none."""


@dataclass(frozen=True)
class Batch:
    """Changes from one source table to one target table, in source order."""

    source: str
    """As `database.table`. Positions count within it."""
    table: Table
    scope: dict[str, str]
    """The values that mark the source's rows in a merged table. A truncate removes only those."""
    changes: list[Change]


@dataclass(frozen=True)
class Alert:
    pipeline: str
    kind: str
    """Names the condition. An alert and its resolution share it."""
    severity: Literal["resolved", "warning", "critical"]
    message: str
    raised: datetime
    labels: dict[str, str]


class Filter(Protocol):
    def apply(self, row: Row, /) -> bool: ...


class Converter(Protocol):
    def convert(self, message: Message, changes: Changes, /) -> None: ...


class Loader(Protocol):
    def prepare(self, batch: Batch, /) -> bytes: ...

    def load(self, table: Table, prepared: bytes, /) -> None: ...


class Alerter(Protocol):
    def notify(self, alert: Alert, /) -> None: ...


_F = TypeVar("_F", bound=Callable[[Row], bool] | Callable[[Config, Table], Filter])
_C = TypeVar("_C", bound=Callable[[Config], Converter])
_L = TypeVar("_L", bound=Callable[[Config], Loader])
_A = TypeVar("_A", bound=Callable[[Config], Alerter])

marked: list[tuple[str, Any]] = []


def filter(plugin: _F) -> _F:
    """Marks a function of a row, or a class with `__init__(config, table)` and `apply(row)`."""
    marked.append(("filter", plugin))
    return plugin


def converter(plugin: _C) -> _C:
    """Marks a class with `__init__(config)` and `convert(message, changes)`."""
    marked.append(("converter", plugin))
    return plugin


def loader(plugin: _L) -> _L:
    """Marks a class with `__init__(config)`, `prepare(batch)` and `load(table, bytes)`.

    One that holds what it is given also has `flush()`.
    """
    marked.append(("loader", plugin))
    return plugin


def alerter(plugin: _A) -> _A:
    """Marks a class with `__init__(config)` and `notify(alert)`."""
    marked.append(("alerter", plugin))
    return plugin

"""What a converter is given, and where it puts the changes that it finds."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from ._cells import ABSENT, Emitted
from ._errors import NoSuchColumn, Reject
from ._table import Schema


@dataclass(frozen=True)
class Message:
    """A record of a topic, or a line of a file."""

    origin: str
    """The topic or file."""
    key: bytes | None
    value: bytes | None
    """None for a tombstone."""
    headers: list[tuple[str, bytes]]

    @property
    def text(self) -> str:
        """The value, which must be UTF-8. A tombstone's is empty."""
        return (self.value or b"").decode()


class Found(NamedTuple):
    message: int
    table: int
    before: int | None
    after: int | None
    committed: datetime | None


def _all_absent(table: Schema) -> Mapping[str, Any]:
    return {it.name: ABSENT for it in table.columns}


class Changes:
    def __init__(self) -> None:
        self.committed: datetime | None = None
        """When the source committed the message's changes that follow."""
        self._message = 0
        self._tables: dict[object, tuple[int, Emitted]] = {}
        self._found: list[Found] = []

    def insert(self, table: Schema, row: Mapping[str, Any]) -> None:
        """Adds a row, in place of any with its key. The columns left out are NULL."""
        self._add(table, [], [row])

    def update(self, table: Schema, before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
        """`before` needs no more than the key. Columns left out of `after` keep their values."""
        old = [_all_absent(table), before]
        self._add(table, old, [*old, after])

    def delete(self, table: Schema, row: Mapping[str, Any]) -> None:
        """`row` needs no more than the key."""
        self._add(table, [_all_absent(table), row], [])

    def truncate(self, table: Schema) -> None:
        self._add(table, [], [])

    def _add(self, table: Schema, *images: list[Mapping[str, Any]]) -> None:
        # A converter may make its schema anew for each message, or change it.
        identity = (table.database, table.name, *table.columns, *table.key)
        if identity not in self._tables:
            self._tables[identity] = (len(self._tables), Emitted(deepcopy(table)))
        index, rows = self._tables[identity]
        try:
            old, new = (rows.add(self._message, *it) if it else None for it in images)
        except NoSuchColumn as error:
            raise Reject(str(error)) from None
        self._found.append(Found(self._message, index, old, new, self.committed))

"""The table that goes into a plugin, and those that come out."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from ._errors import Fatal, NoSuchColumn

_TYPE = re.compile(
    r"bool|int(16|32|64)|uint64|float(32|64)|number|text|bytes|json|date"
    r"|decimal\(\d{1,4},\d{1,4}\)|(time|datetime|timestamp)(\(\d\))?"
)


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    """As in a manifest: `int64`, `text`, `decimal(10,2)`, `timestamp(6)` and so on."""
    nullable: bool = True
    volatile: bool = False
    """Not a function of the row, and so never used to recognise one."""


def _new_column(name: str, column_type: str, volatile: bool = False) -> Column:
    spelled = str(column_type).lower().replace(" ", "")
    if not _TYPE.fullmatch(spelled):
        raise Fatal(
            f"column `{name}` cannot be {column_type!r}: the types are bool, int16, int32, int64, "
            "uint64, float32, float64, decimal(P,S), number, text, bytes, json, date, time(N), "
            "datetime(N) and timestamp(N)"
        )
    return Column(name, spelled, volatile=volatile)


def place(columns: list[Column], name: str) -> int | None:
    """Of the one spelled exactly so, or else the only one that differs just in letter case."""
    exact = [index for index, it in enumerate(columns) if it.name == name]
    found = exact or [index for index, it in enumerate(columns) if it.name.lower() == name.lower()]
    return found[0] if len(found) == 1 else None


def find(columns: list[Column], name: str) -> int:
    index = place(columns, name)
    if index is None:
        names = ", ".join(it.name for it in columns)
        raise NoSuchColumn(f"column `{name}` is not in the table, which has {names}")
    return index


class Schema:
    """A table's name, columns and key. `columns` gives each name its type."""

    def __init__(
        self, name: str, columns: Mapping[str, str], key: Iterable[str] = (), database: str = ""
    ) -> None:
        self.database = database
        self.name = name
        self.columns = [_new_column(*column) for column in columns.items()]
        self.key = [key] if isinstance(key, str) else list(key)

    def column(self, name: str) -> Column:
        """In any letter case where that is unambiguous. If there is none, the plugin fails."""
        return self.columns[find(self.columns, name)]


class Output(Schema):
    """A table that comes out of a filter. Its `name` and `key` may be assigned."""

    def __init__(self, name: str, table: Schema) -> None:
        super().__init__(name, {}, database=table.database)
        self._input = table
        self._sources: list[int | None] = []

    def add(self, name: str, type: str, *, volatile: bool = False) -> None:
        """Adds a column that is NULL unless it is set."""
        self.columns.append(_new_column(name, type, volatile))
        self._sources.append(None)

    def copy(self, name: str, to: str | None = None) -> None:
        """Adds a column that starts with the values of one of the input's."""
        source = find(self._input.columns, name)
        column = self._input.columns[source]
        self.columns.append(replace(column, name=to or column.name))
        self._sources.append(source)

    def remove(self, name: str) -> None:
        index = find(self.columns, name)
        del self.columns[index], self._sources[index]


class Table(Schema):
    """The table whose rows a filter or a loader gets."""

    def __init__(self, database: str, name: str, columns: list[Column], key: list[str]) -> None:
        super().__init__(name, {}, key, database)
        self.columns = columns
        self.output = Output(name, self)
        """The table that kept rows go to. It starts as a copy of this one."""
        self.output.columns, self.output._sources = list(columns), list(range(len(columns)))
        self.output.key = list(key)
        self._outputs = [self.output]

    def add_output(self, name: str) -> Output:
        """Adds a table to emit rows to. It starts with no columns and no key."""
        self._outputs.append(Output(name, self))
        return self._outputs[-1]

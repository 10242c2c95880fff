"""Rows travel as columns. Each is fetched when it is first read, and only written cells return."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Protocol

from ._errors import Reject
from ._table import Column, Output, Schema, find, place
from ._values import kind_of

ABSENT = object()


class Source(Protocol):
    size: int

    def values(self, column: int) -> list[Any]: ...

    def absent(self, column: int) -> list[int]:
        """Once this is asked, the host leaves those rows to the guest."""


class Written:
    """The cells written in one column of an output, by row, as they will travel."""

    def __init__(self, column: Column) -> None:
        self.column = column
        self.kind = kind_of(column.type)
        self.cells: dict[int, Any] = {}

    def put(self, row: int, value: Any) -> None:
        kind = self.kind
        try:
            if isinstance(value, kind.accepts):
                self.cells[row] = kind.write(value) if kind.write else value
            elif value is None or value is ABSENT:
                self.cells[row] = value
            else:
                raise TypeError
        except (TypeError, OverflowError):
            name, column_type = self.column.name, self.column.type
            raise Reject(f"column `{name}` is {column_type}, and cannot hold {value!r}") from None


class Emitted(dict[str, Written]):
    """One output's rows: where each came from, and the cells written, by any name for a column."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.inputs: list[int] = []
        self.columns: dict[int, Written] = {}

    def __missing__(self, name: str) -> Written:
        index = find(self.schema.columns, name)
        self[name] = self.columns.setdefault(index, Written(self.schema.columns[index]))
        return self[name]

    def add(self, source: int, *layers: Mapping[str, Any]) -> int:
        """Writes each layer over those before it."""
        row = len(self.inputs)
        self.inputs.append(source)
        for values in layers:
            for name, value in values.items():
                self[name].put(row, value)
        return row


class Cells:
    """What one name stands for in a batch. `index` is None for a column that a filter added."""

    def __init__(self, source: Source, index: int | None) -> None:
        self._source = source
        self._index = index
        self.absent: frozenset[int] | tuple[()] = ()
        self.is_heeded = False
        self.row = -1
        """The row in which `latest` was assigned."""
        self.latest: Any = None

    @cached_property
    def values(self) -> list[Any]:
        if self._index is None:
            return [None] * self._source.size
        return self._source.values(self._index)

    def heed(self) -> None:
        self.is_heeded = True
        if self._index is not None:
            self.absent = frozenset(self._source.absent(self._index))


class Columns(dict[str, Cells]):
    """A batch's cells, by any name for a column."""

    def __init__(self, table: Schema, source: Source, output: Output | None = None) -> None:
        self.table = table
        self._source = source
        self._output = output
        self._known: dict[str, Cells] = {}

    def __missing__(self, name: str) -> Cells:
        index = place(self.table.columns, name)
        if index is None and self._output:
            own = find(self._output.columns, name)
            column, index = self._output.columns[own], self._output._sources[own]
        else:
            column = self.table.column(name)
        self[name] = self._known.setdefault(column.name, Cells(self._source, index))
        return self[name]

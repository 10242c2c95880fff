"""A row-at-a-time view of a batch."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ._cells import Columns, Emitted
from ._errors import AbsentColumn, Fatal, NoSuchColumn
from ._table import Output


class Record(Mapping[str, Any]):
    """A row image, as a mapping of the columns that it has. NULL is None."""

    __slots__ = ("_columns", "_index")

    def __init__(self, columns: Columns, index: int) -> None:
        self._columns = columns
        self._index = index

    def __getitem__(self, name: str) -> Any:
        cells, index = self._columns[name], self._index
        if cells.row == index:
            return cells.latest
        if index in cells.absent:
            raise AbsentColumn(f"the change lacks column `{name}`")
        return cells.values[index]

    def get(self, name: str, default: Any = None) -> Any:
        """The default is only for a column that is not in the table, as one left out has a value."""
        try:
            return self[name]
        except NoSuchColumn:
            return default

    def __contains__(self, name: object) -> bool:
        """False if the table has no such column, or a partial image left it out."""
        try:
            cells = self._columns[str(name)]
        except NoSuchColumn:
            return False
        if not cells.is_heeded:
            cells.heed()
        return cells.row == self._index or self._index not in cells.absent

    def __iter__(self) -> Iterator[str]:
        return (it.name for it in self._columns.table.columns if it.name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return repr(dict(self))


class Row(Record):
    """The row that a filter is looking at. It is of no use after the call."""

    __slots__ = ("_emitted", "_kept")

    def __init__(self, columns: Columns, emitted: dict[Output, Emitted]) -> None:
        super().__init__(columns, 0)
        self._emitted = emitted
        self._kept = next(iter(emitted.values()))

    def __setitem__(self, name: str, value: Any) -> None:
        self._kept[name].put(self._index, value)
        cells = self._columns[name]
        cells.row, cells.latest = self._index, value

    def update(self, name: str, change: Callable[[Any], Any]) -> None:
        """Replaces a value with what `change` makes of it, unless it is NULL or left out."""
        cells, index = self._columns[name], self._index
        if cells.row == index:
            value = cells.latest
        else:
            if not cells.is_heeded:
                cells.heed()
            value = None if index in cells.absent else cells.values[index]
        if value is not None:
            cells.row, cells.latest = index, change(value)
            self._kept[name].put(index, cells.latest)

    def emit(self, output: Output, values: Mapping[str, Any] | None = None) -> None:
        """Adds a row to a table from `Table.add_output`, whether or not this one is kept."""
        emitted = self._emitted.get(output, self._kept)
        if emitted is self._kept:
            raise Fatal("rows can be emitted only to an added output")
        emitted.add(self._index, values or {})

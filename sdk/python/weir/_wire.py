"""Tables and columns, to and from the interface's types."""

from itertools import pairwise
from typing import Any

from wit_world.imports import rows, types

from ._cells import ABSENT, Emitted
from ._table import Column, Schema, Table, find
from ._values import kind_of

_CASES: dict[str, Any] = {
    "bool": types.ColumnType_Boolean,
    "int16": types.ColumnType_Int16,
    "int32": types.ColumnType_Int32,
    "int64": types.ColumnType_Int64,
    "uint64": types.ColumnType_Uint64,
    "float32": types.ColumnType_Real,
    "float64": types.ColumnType_Double,
    "text": types.ColumnType_Text,
    "bytes": types.ColumnType_Bytes,
    "json": types.ColumnType_Json,
    "date": types.ColumnType_Date,
    "time": types.ColumnType_Time,
    "datetime": types.ColumnType_Datetime,
    "timestamp": types.ColumnType_Timestamp,
}
_NAMES = {case: name for name, case in _CASES.items()}
_FORMS: dict[str, Any] = {
    "ints": types.Values_Ints,
    "uints": types.Values_Uints,
    "floats": types.Values_Floats,
    "strings": types.Values_Strings,
}


def _lift_type(kind: types.ColumnType) -> str:
    match kind:
        case types.ColumnType_Decimal(digits):
            return f"decimal({digits.precision},{digits.scale})"
        case types.ColumnType_Other(name):
            return name
        case _ if hasattr(kind, "value"):
            return f"{_NAMES[type(kind)]}({kind.value})"
    return _NAMES[type(kind)]


def _lower_type(column_type: str) -> Any:
    name, _, digits = column_type.rstrip(")").partition("(")
    if name == "decimal":
        return types.ColumnType_Decimal(types.DecimalDigits(*map(int, digits.split(","))))
    if name in ("time", "datetime", "timestamp"):
        return _CASES[name](int(digits or 6))
    return _CASES[name]() if name in _CASES else types.ColumnType_Other(column_type)


def lift_table(table: types.Table) -> Table:
    columns = [
        Column(it.name, _lift_type(it.kind), it.nullable, it.volatile) for it in table.columns
    ]
    return Table(table.database, table.name, columns, [columns[it].name for it in table.key])


def lower_table(table: Schema) -> types.Table:
    columns = [
        types.Column(str(it.name), _lower_type(it.type), it.nullable, bool(it.volatile))
        for it in table.columns
    ]
    key = [table.key] if isinstance(table.key, str) else table.key
    places = [find(table.columns, name) for name in key]
    return types.Table(str(table.database), str(table.name), columns, places)


class Lent:
    """The rows that the host holds for one call."""

    def __init__(self, table: Table, batch: rows.Batch) -> None:
        self._table = table
        self._batch = batch
        self.size = batch.size()

    def values(self, column: int) -> list[Any]:
        fetched: list[Any] | types.PackedValues = self._batch.column_as_strings(column).value
        read = kind_of(self._table.columns[column].type).read
        values: list[Any]
        if isinstance(fetched, types.PackedValues):
            values = [fetched.data[start:end] for start, end in pairwise(fetched.offsets)]
        else:
            values = list(map(read, fetched)) if read else fetched
        for row in self._batch.gaps(column, types.Gap.NULL):
            values[row] = None
        return values

    def absent(self, column: int) -> list[int]:
        return self._batch.gaps(column, types.Gap.ABSENT)


def hand_over(out: rows.Output, table: int, emitted: Emitted, by_input: bool = False) -> None:
    """`by_input` says that cells are under their input's index, and some are of dropped rows."""
    out.emit(table, emitted.inputs)
    for column, written in emitted.columns.items():
        cells = written.cells
        if by_input:
            cells = {row: cells[it] for row, it in enumerate(emitted.inputs) if it in cells}
        for gap, mark in ((types.Gap.NULL, None), (types.Gap.ABSENT, ABSENT)):
            if gaps := [row for row, value in cells.items() if value is mark]:
                out.set_gaps(table, column, gaps, gap)
                cells = {row: value for row, value in cells.items() if value is not mark}
        out.set(table, column, list(cells), _FORMS[written.kind.form](list(cells.values())))

"""The `loader` interface."""

import json
from typing import Any

from wit_world import exports
from wit_world.exports import loader
from wit_world.imports import rows, types

from ._call import find, guard
from ._cells import Columns
from ._errors import Fatal, Reject
from ._roles import Batch, Change, Position
from ._row import Record
from ._wire import Lent, lift_table

_plugin = find("loader")
_OPERATIONS: dict[types.Operation, Any] = {it: it.name.lower() for it in types.Operation}


def _lift(changes: loader.Changes, images: rows.Batch) -> Batch:
    table = lift_table(changes.table)
    lent = Lent(table, images)
    columns = Columns(table, lent)
    # The host does not step in for a loader that reads an absent cell. A truncate has no columns.
    for column in table.columns if lent.size else ():
        columns[column.name].heed()
    lifted = [
        Change(
            _OPERATIONS[change.operation],
            None if change.before is None else Record(columns, change.before),
            None if change.after is None else Record(columns, change.after),
            None if at is None else Position(at.partition, at.transaction, at.row, at.output),
        )
        for change, at in zip(changes.changes, changes.positions, strict=True)
    ]
    return Batch(changes.source, table, dict(changes.scope), lifted)


class Loader(exports.Loader):
    def init(self, config: str) -> None:
        global _plugin
        _plugin = guard(lambda: _plugin(json.loads(config)))

    def prepare(self, changes: loader.Changes, images: rows.Batch) -> bytes:
        def work() -> bytes:
            prepared = _plugin.prepare(_lift(changes, images))
            if not isinstance(prepared, bytes | bytearray):
                raise Fatal(f"`prepare` returned {type(prepared).__name__}, and must return bytes")
            return bytes(prepared)

        return guard(work, Reject)

    def load(self, table: types.Table, prepared: bytes) -> None:
        guard(lambda: _plugin.load(lift_table(table), prepared))

    def flush(self) -> None:
        if hasattr(_plugin, "flush"):
            guard(_plugin.flush)

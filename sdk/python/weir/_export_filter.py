"""The `filter` interface."""

import json
from collections.abc import Callable

from wit_world import exports
from wit_world.exports.filter import OutputTable
from wit_world.imports import rows, types

from ._call import find, guard
from ._cells import Columns, Emitted
from ._errors import Fatal, Reject
from ._roles import Config
from ._row import Row
from ._table import Table
from ._wire import Lent, hand_over, lift_table, lower_table

_plugin = find("filter")
_config: Config = {}
_declared: dict[int, tuple[Table, Callable[[Row], bool]]] = {}


class Filter(exports.Filter):
    def init(self, config: str) -> None:
        _config.update(json.loads(config))

    def declare(self, id: int, input: types.Table) -> list[OutputTable]:
        def work() -> list[OutputTable]:
            table = lift_table(input)
            apply = _plugin(_config, table).apply if isinstance(_plugin, type) else _plugin
            _declared[id] = (table, apply)
            return [OutputTable(lower_table(it), it._sources) for it in table._outputs]

        return guard(work)

    def apply(self, id: int, input: rows.Batch, out: rows.Output) -> None:
        table, apply = _declared[id]
        lent = Lent(table, input)
        emitted = {output: Emitted(output) for output in table._outputs}
        row = Row(Columns(table, lent, table.output), emitted)

        def work() -> None:
            keep = emitted[table.output].inputs.append
            for index in range(lent.size):
                row._index = index
                if verdict := apply(row):
                    keep(index)
                elif verdict is None:
                    raise Fatal("the filter returned None: return True to keep a row, or False")

        def where() -> str:
            key = (f"{it} = {row._columns[it].values[row._index]}" for it in table.key)
            return f"in the row with {', '.join(key)}: " if table.key else "in a row: "

        guard(work, Reject, where)
        for index, rows_out in enumerate(emitted.values()):
            hand_over(out, index, rows_out, by_input=index == 0)

"""The `converter` interface."""

import json
from datetime import UTC, datetime, timedelta

from wit_world import exports
from wit_world.exports import converter
from wit_world.imports import rows, types

from ._call import find, guard
from ._changes import Changes, Found, Message
from ._errors import Reject
from ._wire import hand_over, lower_table

_plugin = find("converter")
_EPOCH = datetime.fromtimestamp(0, UTC)
_OPERATIONS = {
    (False, False): types.Operation.TRUNCATE,
    (False, True): types.Operation.INSERT,
    (True, False): types.Operation.DELETE,
    (True, True): types.Operation.UPDATE,
}
"""By whether there is an old image and a new one."""


def _lower(found: Found) -> converter.ConvertedChange:
    message, table, before, after, committed = found
    change = types.Change(_OPERATIONS[before is not None, after is not None], before, after)
    since = None if committed is None else committed.astimezone(UTC) - _EPOCH
    micros = None if since is None else since // timedelta(microseconds=1)
    return converter.ConvertedChange(message, table, change, micros)


class Converter(exports.Converter):
    def init(self, config: str) -> None:
        # The bindings make a new object for each call.
        global _plugin
        _plugin = guard(lambda: _plugin(json.loads(config)))

    def convert(self, messages: list[converter.Message], out: rows.Output) -> converter.Converted:
        def work() -> converter.Converted:
            changes = Changes()
            for index, it in enumerate(messages):
                changes._message, changes.committed = index, None
                _plugin.convert(Message(it.origin, it.key, it.value, it.headers), changes)
            for index, emitted in changes._tables.values():
                hand_over(out, index, emitted)
            tables = [lower_table(emitted.schema) for _, emitted in changes._tables.values()]
            return converter.Converted(tables, list(map(_lower, changes._found)))

        return guard(work, Reject)

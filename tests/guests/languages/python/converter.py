from datetime import UTC, datetime

import weir


@weir.converter
class Verbs:
    def __init__(self, config):
        columns = {"id": "int64", "name": "text", "raw": "bytes"}
        self.table = weir.Schema(config["table"], columns, key=["id"])

    def convert(self, message, changes):
        changes.committed = datetime.fromtimestamp(1_700_000_000.25, UTC)
        match message.text.split():
            case ["insert", key, name]:
                changes.insert(self.table, {"id": int(key), "name": name, "raw": message.value})
            case ["name", key, name]:
                changes.update(self.table, {"id": int(key)}, {"name": name})
            case ["delete", key]:
                changes.delete(self.table, {"id": int(key)})
            case ["truncate"]:
                changes.truncate(self.table)
            case _:
                raise weir.Reject(f"unknown verb in {message.origin}")

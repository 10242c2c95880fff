import weir
import weir.http


@weir.loader
class Lines:
    def __init__(self, config):
        self.config = config
        self.held = b""

    def prepare(self, batch):
        lines = []
        for change in batch.changes:
            words = [batch.source, change.operation]
            if row := change.after or change.before:
                words.append(row["id"])
            if change.after:
                words.append(change.after["note"] or "NULL")
            if at := change.position:
                words.append(f"@{at.transaction}.{at.row}.{at.output}")
            lines.append(" ".join(map(str, words)) + "\n")
        return "".join(lines).encode()

    def load(self, table, prepared):
        self.held += prepared

    def flush(self):
        lines, self.held = self.held, b""
        if "path" in self.config:
            with open(self.config["path"], "ab") as file:
                file.write(lines)
        else:
            weir.http.send("POST", self.config["url"], {"x-from": "python"}, lines).check()

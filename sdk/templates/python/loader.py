import weir


@weir.loader
class Log:
    """Writes each change to weir's log."""

    def __init__(self, config: weir.Config) -> None:
        pass

    def prepare(self, batch: weir.Batch) -> bytes:
        """Encodes changes. It runs in parallel, and must write nothing."""
        lines = (f"{it.operation} {it.after or it.before or ''}" for it in batch.changes)
        return "\n".join(lines).encode()

    def load(self, table: weir.Table, prepared: bytes) -> None:
        """Sends them, in order: with `weir.http.send`, or to a file in a granted folder."""
        for line in prepared.decode().splitlines():
            print(f"{table.name}: {line}")

    def flush(self) -> None:
        """Returns once all that was loaded is durable."""

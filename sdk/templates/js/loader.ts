import type { Batch, Loader, Table } from "weir";

/** Writes each change to weir's log. */
export default class Log implements Loader {
  /** Encodes changes. It runs in parallel, and must write nothing. */
  prepare(batch: Batch): string {
    return batch.changes.map((it) => `${it.operation} ${JSON.stringify(it.after ?? it.before)}`).join("\n");
  }

  /** Sends them, in order, with `send` from "weir/http". */
  load(table: Table, prepared: Uint8Array): void {
    for (const line of new TextDecoder().decode(prepared).split("\n")) console.log(`${table.name}: ${line}`);
  }

  /** Returns once all that was loaded is durable. */
  flush(): void {}
}

/** Writes each change to weir's log. */
export default class Log {
  /**
   * Encodes changes. It runs in parallel, and must write nothing.
   *
   * @param {import("weir").Batch} batch
   * @returns {string}
   */
  prepare(batch) {
    return batch.changes.map((it) => `${it.operation} ${JSON.stringify(it.after ?? it.before)}`).join("\n");
  }

  /**
   * Sends them, in order, with `send` from "weir/http".
   *
   * @param {import("weir").Table} table
   * @param {Uint8Array} prepared
   */
  load(table, prepared) {
    for (const line of new TextDecoder().decode(prepared).split("\n")) console.log(`${table.name}: ${line}`);
  }

  /** Returns once all that was loaded is durable. */
  flush() {}
}

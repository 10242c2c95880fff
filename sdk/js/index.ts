/**
 * Write plugins for weir in JavaScript or TypeScript.
 *
 * A plugin is its module's default export. A filter is a function of one row: weir runs both
 * images of an update through it, and works out what to insert, update and delete.
 */

import type { Changes, Message } from "./changes.ts";
import type { Image, Row } from "./row.ts";
import type { Table } from "./table.ts";

export type { Changes, Message } from "./changes.ts";
export { Fatal, Reject, Retry } from "./errors.ts";
export type { Image, Row } from "./row.ts";
export { type Column, type ColumnType, type Output, Schema, type Table } from "./table.ts";
export type { Cells, Value } from "./values.ts";
export { log } from "weir:plugin/logging@1.0.0";

/** A class whose constructor takes the manifest's `config` and a {@link Table}. */
export interface Filter {
  /** Returns whether to keep the row. */
  apply(row: Row): boolean;
}

/** A class whose constructor takes the manifest's `config`. So are loaders and alerters. */
export interface Converter {
  convert(message: Message, changes: Changes): void;
}

/** Writes changes at least once: after a crash, whatever followed the last `flush` comes again. */
export interface Loader {
  /** Encodes changes for `load`. Calls run in parallel, on any instance, and must write nothing. */
  prepare(batch: Batch): Uint8Array | string;
  /** Sends what `prepare` made. A table's calls come in source order. */
  load(table: Table, prepared: Uint8Array): void;
  /** Returns once all that was loaded is durable. */
  flush?(): void;
}

export interface Alerter {
  notify(alert: Alert): void;
}

/** Changes from one source table to one target table, in source order. */
export interface Batch {
  /** As `database.table`. Positions count within it. */
  source: string;
  table: Table;
  /** The values that mark the source's rows in a merged table. A truncate removes only those. */
  scope: { [column: string]: string };
  changes: Change[];
}

export interface Change {
  operation: "insert" | "update" | "delete" | "snapshot" | "truncate";
  /** It may have only the key. */
  before?: Image;
  after?: Image;
  /** A snapshot's rows and replayed dead letters have none. */
  position?: Position;
}

/** Names a change the same way each time that it comes. */
export interface Position {
  partition: string;
  transaction: bigint;
  row: bigint;
  output: number;
}

export interface Alert {
  pipeline: string;
  /** Names the condition. An alert and its resolution share it. */
  kind: string;
  severity: "resolved" | "warning" | "critical";
  message: string;
  raised: Date;
  labels: { [name: string]: string };
}

/** Rows travel as columns. Each is fetched when it is first read, and only written cells return. */

import type * as rows from "weir:plugin/rows@1.0.0";

import { Reject } from "./errors.ts";
import { type Column, find, type Output, place, type Schema, type Table } from "./table.ts";
import { type Cells, type Kind, kindOf, type Reader, type Value } from "./values.ts";

/** The cells written in one column of an output, by row. */
export class Written {
  readonly column: Column;
  readonly kind: Kind;
  readonly rows: number[] = [];
  readonly values: unknown[] = [];
  readonly nulls: number[] = [];
  readonly absent: number[] = [];

  constructor(column: Column) {
    this.column = column;
    this.kind = kindOf(column.type);
  }

  /** Rows must rise. */
  put(row: number, value: unknown): void {
    if (value === null) {
      this.nulls.push(row);
      return;
    }
    const checked = this.kind.check(value);
    if (checked === undefined) {
      const shown = typeof value === "string" ? JSON.stringify(value) : String(value);
      throw new Reject(`column \`${this.column.name}\` is ${this.column.type}, and cannot hold ${shown}`);
    }
    this.rows.push(row);
    this.values.push(checked);
  }

  forget(lastRow: number): void {
    if (this.nulls.at(-1) === lastRow) this.nulls.pop();
    if (this.rows.at(-1) !== lastRow) return;
    this.rows.pop();
    this.values.pop();
  }
}

/** One output's rows: where each came from, and the cells written. */
export class Emitted {
  readonly schema: Schema;
  readonly inputs: number[] = [];
  readonly #columns = new Map<number, Written>();
  readonly #names = new Map<string, Written>();

  constructor(schema: Schema) {
    this.schema = schema;
  }

  column(name: string): Written {
    let written = this.#names.get(name);
    if (!written) {
      const index = find(this.schema.columns, name);
      written = this.#columns.get(index) ?? new Written(this.schema.columns[index]);
      this.#columns.set(index, written);
      this.#names.set(name, written);
    }
    return written;
  }

  add(input: number, cells: Cells): number {
    const row = this.inputs.push(input) - 1;
    for (const name of Object.keys(cells)) if (cells[name] !== undefined) this.column(name).put(row, cells[name]);
    return row;
  }

  handOver(out: rows.Output, table: number): void {
    out.emit(table, new Uint32Array(this.inputs));
    for (const [column, { kind, rows, values, nulls, absent }] of this.#columns) {
      out.set(table, column, new Uint32Array(rows), kind.pack(values as never[]));
      if (nulls.length > 0) out.setGaps(table, column, new Uint32Array(nulls), "null");
      if (absent.length > 0) out.setGaps(table, column, new Uint32Array(absent), "absent");
    }
  }
}

/** What one name stands for in a batch. */
export class Slot {
  readonly #columns: Columns;
  /** -1 for a column that a filter added. */
  readonly #index: number;
  /** Fetches the column, and then takes its place. */
  read: Reader = (row) => (this.read = this.#fetch())(row);
  /** `null` if no row lacks the column, and `undefined` until the host has been asked. */
  absent: Set<number> | null | undefined;
  written: Written | undefined;
  /** The row in which `latest` was set. */
  row = -1;
  latest: Value = null;

  constructor(columns: Columns, index: number) {
    this.#columns = columns;
    this.#index = index;
  }

  /** The host then leaves the rows that lack the column to the guest. */
  heed(): void {
    const absent = this.#index < 0 ? [] : this.#columns.batch.gaps(this.#index, "absent");
    this.absent = absent.length > 0 ? new Set(absent) : null;
  }

  #fetch(): Reader {
    if (this.#index < 0) return () => null;
    const { batch, table } = this.#columns;
    const read = kindOf(table.columns[this.#index].type).reader(batch.column(this.#index));
    const nulls = new Set(batch.gaps(this.#index, "null"));
    return nulls.size > 0 ? (row) => (nulls.has(row) ? null : read(row)) : read;
  }
}

export class Columns {
  readonly table: Schema;
  readonly batch: rows.Batch;
  readonly #output: Output;
  /** By any name that has been used for a column. A property is found faster than a map's key. */
  readonly known: { [name: string]: Slot | undefined } = Object.create(null);

  constructor(table: Table, batch: rows.Batch) {
    this.table = table;
    this.batch = batch;
    this.#output = table.output;
  }

  includes(name: string): boolean {
    return name in this.known || [this.table, this.#output].some((it) => place(it.columns, name) >= 0);
  }

  find(name: string): Slot {
    const own = place(this.table.columns, name);
    const column = (own < 0 ? this.#output : this.table).column(name);
    const index = own < 0 ? (this.#output.sources[find(this.#output.columns, name)] ?? -1) : own;
    return (this.known[name] = this.known[column.name] ??= new Slot(this, index));
  }
}

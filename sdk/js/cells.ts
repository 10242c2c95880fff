/** Rows travel as columns. Each is fetched when it is first read, and only written cells return. */

import type * as rows from "weir:plugin/rows@1.0.0";

import { Reject } from "./errors.ts";
import { type Column, find, type Output, place, type Schema, type Table } from "./table.ts";
import { type Cells, encoder, type Kind, kindOf, type Value } from "./values.ts";

/** The cells written in one column of an output, by row. */
export class Written {
  readonly column: Column;
  readonly kind: Kind;
  rows: number[] = [];
  values: unknown[] = [];
  readonly nulls: number[] = [];
  readonly absent: number[] = [];

  constructor(column: Column) {
    this.column = column;
    this.kind = kindOf(column.type);
  }

  /** For a value that the kind's `check` did not take. */
  nullOrRefuse(value: unknown): null {
    if (value === null) return null;
    const shown = typeof value === "string" ? JSON.stringify(value) : String(value);
    throw new Reject(`column \`${this.column.name}\` is ${this.column.type}, and cannot hold ${shown}`);
  }

  /** Rows must rise. */
  put(row: number, value: unknown): void {
    const checked = this.kind.check(value) ?? this.nullOrRefuse(value);
    (checked === null ? this.nulls : this.rows).push(row);
    if (checked !== null) this.values.push(checked);
  }

  /** Takes the edits, which are checked and by input row, of the rows that were kept. */
  gather(edits: unknown[], kept: number[]): void {
    // Commonly every row is kept and given a value, which the engine finds out far faster than a loop.
    const isFull = edits.length === kept.length && kept.at(-1) === kept.length - 1;
    if (isFull && !edits.includes(undefined) && !edits.includes(null)) {
      [this.rows, this.values] = [kept, edits];
      return;
    }
    const { rows, values } = this;
    for (let row = 0, size = kept.length, count = 0; row < size; row++) {
      const edit = edits[kept[row]];
      if (edit === null) {
        this.nulls.push(row);
      } else if (edit !== undefined) {
        rows[count] = row;
        values[count++] = edit;
      }
    }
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
      const packed = kind.pack(values as never[]);
      if (typeof packed === "string") out.setJoined(table, column, new Uint32Array(rows), encoder.encode(packed));
      else out.set(table, column, new Uint32Array(rows), packed);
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
  #isFetched = false;
  /** By input row, with the edits. `undefined` is a cell that is absent, or not yet fetched. */
  cells: (Value | undefined)[] = [];
  /** By input row, as the column's kind checked them. */
  readonly edits: unknown[] = [];
  written: Written | undefined;
  /** `null` if no row lacks the column, and `undefined` until the host has been asked. */
  absent: Set<number> | null | undefined;

  constructor(columns: Columns, index: number) {
    this.#columns = columns;
    this.#index = index;
  }

  /** The host then leaves the rows that lack the column to the guest. */
  heed(): void {
    const absent = this.#index < 0 ? [] : this.#columns.batch.gaps(this.#index, "absent");
    this.absent = absent.length > 0 ? new Set(absent) : null;
    this.#hideAbsent();
  }

  /** Fetches the column only if the row has no edit. `undefined` is absent. */
  read(row: number): Value | undefined {
    if (!this.#isFetched && this.cells[row] === undefined) {
      this.#isFetched = true;
      this.cells = Object.assign(this.fetch(), this.cells);
      this.#hideAbsent();
    }
    return this.cells[row];
  }

  /** The column as it came. */
  fetch(): Value[] {
    const { batch, table } = this.#columns;
    if (this.#index < 0) return Array.from({ length: batch.size() }, () => null);
    const values = kindOf(table.columns[this.#index].type).read(batch, this.#index);
    for (const row of batch.gaps(this.#index, "null")) values[row] = null;
    return values;
  }

  #hideAbsent(): void {
    if (!this.#isFetched) return;
    for (const row of this.absent ?? []) if (this.edits[row] === undefined) this.cells[row] = undefined;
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

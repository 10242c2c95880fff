/** A row-at-a-time view of a batch. */

import type { Columns, Emitted } from "./cells.ts";
import { Fatal, Reject } from "./errors.ts";
import type { Output } from "./table.ts";
import type { Cells, Value } from "./values.ts";

/** A row image, to be read. */
export class Image {
  protected readonly columns: Columns;
  protected readonly known: Columns["known"];
  protected index: number;

  constructor(columns: Columns, index: number) {
    this.columns = columns;
    this.known = columns.known;
    this.index = index;
  }

  /** NULL is `null`. */
  get<T extends Value = Value>(name: string): T | null {
    const slot = this.known[name] ?? this.columns.find(name);
    const value = slot.cells[this.index] ?? slot.read(this.index);
    if (value === undefined) throw new Reject(`the change lacks column \`${name}\``);
    return value as T | null;
  }

  /** False if the table has no such column, or a partial image left it out. */
  has(name: string): boolean {
    if (!this.columns.includes(name)) return false;
    const slot = this.known[name] ?? this.columns.find(name);
    if (slot.absent === undefined) slot.heed();
    return slot.cells[this.index] !== undefined || !slot.absent?.has(this.index);
  }

  /** The columns that it has. */
  toObject(): { [column: string]: Value } {
    const present = this.columns.table.columns.filter((it) => this.has(it.name));
    return Object.fromEntries(present.map((it) => [it.name, this.get(it.name)]));
  }

  /** What JSON has no exact form for is a string: a bigint, NaN, and bytes in Base64. */
  toJSON(): { [column: string]: Value } {
    const cells = this.toObject();
    for (const [name, value] of Object.entries(cells)) {
      if (typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value))) cells[name] = `${value}`;
      if (value instanceof Uint8Array) cells[name] = btoa(Array.from(value, (it) => String.fromCharCode(it)).join(""));
    }
    return cells;
  }
}

/** The row that a filter is looking at. It is of no use after the call. */
export class Row extends Image {
  private readonly emitted: Emitted[];
  private readonly kept: Emitted;

  constructor(columns: Columns, emitted: Emitted[]) {
    super(columns, 0);
    this.emitted = emitted;
    this.kept = emitted[0];
  }

  set(name: string, value: Value): void {
    const slot = this.known[name] ?? this.columns.find(name);
    const written = (slot.written ??= this.kept.column(name));
    slot.edits[this.index] = written.kind.check(value) ?? written.nullOrRefuse(value);
    slot.cells[this.index] = value;
  }

  /** Replaces a value with what `change` makes of it, unless it is NULL or left out. */
  update<T extends Value = string>(name: string, change: (value: T) => Value): void {
    const slot = this.known[name] ?? this.columns.find(name);
    const { index } = this;
    if (slot.absent === undefined) slot.heed();
    const old = slot.cells[index] ?? slot.read(index);
    if (old === null || old === undefined) return;
    // As `set` does, without the cost of calling it.
    const value = change(old as T);
    const written = (slot.written ??= this.kept.column(name));
    slot.edits[index] = written.kind.check(value) ?? written.nullOrRefuse(value);
    slot.cells[index] = value;
  }

  /** Adds a row to a table from `Table.addOutput`, whether or not this one is kept. */
  emit(output: Output, cells: Cells = {}): void {
    const emitted = this.emitted.find((it) => it.schema === output);
    if (!emitted || emitted === this.kept) throw new Fatal("rows can be emitted only to an added output");
    emitted.add(this.index, cells);
  }

  /** Puts the first `size` rows through a filter. */
  static run(row: Row, size: number, apply: (row: Row) => unknown): void {
    const { inputs } = row.kept;
    for (let index = 0, kept = 0; index < size; index++) {
      row.index = index;
      const verdict = apply(row);
      if (verdict === true) {
        inputs[kept++] = index;
      } else if (verdict !== false) {
        throw new Fatal(`the filter returned ${String(verdict)}: return true to keep a row, or false`);
      }
    }
    for (const slot of new Set(Object.values(row.known))) slot?.written?.gather(slot.edits, inputs);
  }

  /** Names the row that it has come to. */
  static describe({ columns, index }: Row): string {
    const cell = (name: string): string => {
      const value = columns.find(name).fetch()[index];
      return `${name} = ${value instanceof Date ? value.toISOString() : value}`;
    };
    const { key } = columns.table;
    return key.length > 0 ? `in the row with ${key.map(cell).join(", ")}: ` : "in a row: ";
  }
}

/** A row-at-a-time view of a batch. */

import type { Columns, Emitted, Slot } from "./cells.ts";
import { Fatal, Reject } from "./errors.ts";
import type { Output } from "./table.ts";
import type { Cells, Value } from "./values.ts";

/** A row image, to be read. */
export class Image {
  protected readonly columns: Columns;
  protected index: number;

  constructor(columns: Columns, index: number) {
    this.columns = columns;
    this.index = index;
  }

  /** NULL is `null`. */
  get<T extends Value = Value>(name: string): T | null {
    const slot = this.columns.known[name] ?? this.columns.find(name);
    if (slot.row === this.index) return slot.latest as T;
    if (slot.absent?.has(this.index)) throw new Reject(`the change lacks column \`${name}\``);
    return slot.read(this.index) as T;
  }

  /** False if the table has no such column, or a partial image left it out. */
  has(name: string): boolean {
    if (!this.columns.includes(name)) return false;
    const slot = this.columns.known[name] ?? this.columns.find(name);
    if (slot.absent === undefined) slot.heed();
    return slot.row === this.index || !slot.absent?.has(this.index);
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
  private readonly touched: Slot[] = [];

  constructor(columns: Columns, emitted: Emitted[]) {
    super(columns, 0);
    this.emitted = emitted;
    this.kept = emitted[0];
  }

  set(name: string, value: Value): void {
    this.write(name, this.columns.known[name] ?? this.columns.find(name), value);
  }

  /** Replaces a value with what `change` makes of it, unless it is NULL or left out. */
  update<T extends Value = string>(name: string, change: (value: T) => Value): void {
    const slot = this.columns.known[name] ?? this.columns.find(name);
    if (slot.absent === undefined) slot.heed();
    const value = slot.row === this.index ? slot.latest : slot.absent?.has(this.index) ? null : slot.read(this.index);
    if (value !== null) this.write(name, slot, change(value as T));
  }

  /** Adds a row to a table from `Table.addOutput`, whether or not this one is kept. */
  emit(output: Output, cells: Cells = {}): void {
    const emitted = this.emitted.find((it) => it.schema === output);
    if (!emitted || emitted === this.kept) throw new Fatal("rows can be emitted only to an added output");
    emitted.add(this.index, cells);
  }

  private write(name: string, slot: Slot, value: Value): void {
    const row = this.kept.inputs.length;
    if (!slot.written) {
      slot.written = this.kept.column(name);
      this.touched.push(slot);
    }
    if (slot.row === this.index) slot.written.forget(row);
    slot.written.put(row, value);
    slot.row = this.index;
    slot.latest = value;
  }

  /** Puts the first `size` rows through a filter. */
  static run(row: Row, size: number, apply: (row: Row) => unknown): void {
    const { kept, touched } = row;
    for (let index = 0; index < size; index++) {
      row.index = index;
      const verdict = apply(row);
      if (verdict === true) {
        kept.inputs.push(index);
      } else if (verdict !== false) {
        throw new Fatal(`the filter returned ${String(verdict)}: return true to keep a row, or false`);
      } else {
        for (let nth = 0; nth < touched.length; nth++) {
          if (touched[nth].row === index) touched[nth].written?.forget(kept.inputs.length);
        }
      }
    }
  }

  /** Names the row that it has come to. */
  static describe({ columns, index }: Row): string {
    const cell = (name: string): string => {
      const value = columns.find(name).read(index);
      return `${name} = ${value instanceof Date ? value.toISOString() : value}`;
    };
    const { key } = columns.table;
    return key.length > 0 ? `in the row with ${key.map(cell).join(", ")}: ` : "in a row: ";
  }
}

/** The table that goes into a plugin, and those that come out. */

import type * as wit from "weir:plugin/types@1.0.0";

import { Fatal } from "./errors.ts";

export type ColumnType =
  | "bool"
  | "int16"
  | "int32"
  | "int64"
  | "uint64"
  | "float32"
  | "float64"
  | `decimal(${number},${number})`
  | "number"
  | "text"
  | "bytes"
  | "json"
  | "date"
  | `${"time" | "datetime" | "timestamp"}${"" | `(${number})`}`;

export interface Column {
  readonly name: string;
  readonly type: ColumnType;
  readonly nullable: boolean;
  /** Not a function of the row, and so never used to recognise one. */
  readonly volatile: boolean;
}

const TYPE =
  /^(bool|int(16|32|64)|uint64|float(32|64)|number|text|bytes|json|date|decimal\(\d{1,4}, ?\d{1,4}\)|(time|datetime|timestamp)(\(\d\))?)$/;
/** Those that the interface names otherwise. */
const TAGS = new Map([
  ["bool", "boolean"],
  ["float32", "real"],
  ["float64", "double"],
]);

function newColumn(name: string, type: ColumnType, volatile = false): Column {
  if (!TYPE.test(type)) {
    throw new Fatal(
      `column \`${name}\` cannot be \`${type}\`: the types are bool, int16, int32, int64, uint64, float32, ` +
        "float64, decimal(P,S), number, text, bytes, json, date, time(N), datetime(N) and timestamp(N)",
    );
  }
  return { name, type, nullable: true, volatile };
}

/** Of the one spelled exactly so, or else the only one that differs just in letter case. Else -1. */
export function place(columns: Column[], name: string): number {
  const exact = columns.findIndex((it) => it.name === name);
  if (exact >= 0) return exact;
  const alike = columns.filter((it) => it.name.toLowerCase() === name.toLowerCase());
  return alike.length === 1 ? columns.indexOf(alike[0]) : -1;
}

export function find(columns: Column[], name: string): number {
  const index = place(columns, name);
  if (index >= 0) return index;
  throw new Fatal(`column \`${name}\` is not in the table, which has ${columns.map((it) => it.name).join(", ")}`);
}

/** A table's name, columns and key. */
export class Schema {
  database: string;
  name: string;
  columns: Column[];
  key: string[];

  constructor(name: string, columns: { [name: string]: ColumnType }, options: { key?: string[]; database?: string } = {}) {
    this.database = options.database ?? "";
    this.name = name;
    this.columns = Object.entries(columns).map((it) => newColumn(...it));
    this.key = options.key ?? [];
  }

  /** In any letter case where that is unambiguous. If there is none, the plugin fails. */
  column(name: string): Column {
    return this.columns[find(this.columns, name)];
  }
}

/** A table that comes out of a filter. Its `name` and `key` may be assigned. */
export class Output extends Schema {
  readonly #input: Schema;
  /** For each column, the input's that it starts as. */
  sources: (number | undefined)[] = [];

  constructor(name: string, input: Schema) {
    super(name, {}, { database: input.database });
    this.#input = input;
  }

  /** Adds a column that is NULL unless it is set. */
  add(name: string, type: ColumnType, options: { volatile?: boolean } = {}): void {
    this.columns.push(newColumn(name, type, options.volatile));
    this.sources.push(undefined);
  }

  /** Adds a column that starts with the values of one of the input's. */
  copy(name: string, to?: string): void {
    const source = find(this.#input.columns, name);
    const column = this.#input.columns[source];
    this.columns.push({ ...column, name: to ?? column.name });
    this.sources.push(source);
  }

  remove(name: string): void {
    const index = find(this.columns, name);
    this.columns.splice(index, 1);
    this.sources.splice(index, 1);
  }
}

/** The table whose rows a filter or a loader gets. */
export class Table extends Schema {
  /** The table that kept rows go to. It starts as a copy of this one. */
  readonly output: Output;
  readonly outputs: Output[];

  constructor({ database, name, columns, key }: wit.Table) {
    super(name, {}, { database, key: Array.from(key, (it) => columns[it].name) });
    this.columns = columns.map(({ kind, ...rest }) => ({ ...rest, type: liftType(kind) }));
    this.output = new Output(name, this);
    Object.assign(this.output, { columns: [...this.columns], sources: [...columns.keys()], key: [...this.key] });
    this.outputs = [this.output];
  }

  /** Adds a table to emit rows to. It starts with no columns and no key. */
  addOutput(name: string): Output {
    const output = new Output(name, this);
    this.outputs.push(output);
    return output;
  }
}

function liftType({ tag, val }: wit.ColumnType): ColumnType {
  if (typeof val === "object") return `decimal(${val.precision},${val.scale})`;
  const name = [...TAGS].find((it) => it[1] === tag)?.[0] ?? tag;
  return (typeof val === "number" ? `${name}(${val})` : (val ?? name)) as ColumnType;
}

function lowerType(type: string): wit.ColumnType {
  const [name, first = "6", second] = type.split(/[(,)]/);
  if (name === "decimal") return { tag: name, val: { precision: Number(first), scale: Number(second) } };
  if (name.includes("time")) return { tag: name, val: Number(first) };
  return name === "number" || !TYPE.test(type) ? { tag: "other", val: type } : { tag: TAGS.get(name) ?? name };
}

export function lowerTable({ database, name, columns, key }: Schema): wit.Table {
  return {
    database,
    name,
    columns: columns.map(({ type, ...rest }) => ({ ...rest, kind: lowerType(type) })),
    key: Uint32Array.from([key].flat(), (it) => find(columns, it)),
  };
}

/** Each column type's JavaScript type, and its way to and from the form in which it travels. */

import type { Batch } from "weir:plugin/rows@1.0.0";
import type { Values } from "weir:plugin/types@1.0.0";

/**
 * An integer is a number, or a bigint if no number holds it exactly. A decimal, a time of day and
 * JSON are strings. So is a date that does not exist, such as `0000-00-00`.
 */
export type Value = null | boolean | number | bigint | string | Date | Uint8Array;

export interface Cells {
  [column: string]: Value | undefined;
}

export interface Kind {
  /** A whole column at once: the engine has no JIT, and a call for each cell costs more than the cell. */
  read(batch: Batch, column: number): Value[];
  /** Returns `undefined` if the type cannot hold the value. */
  check(value: unknown): unknown;
  /** Takes what `check` returned. A string is for `setJoined`. */
  pack(values: never[]): Values | string;
}

export const decoder: TextDecoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
export const encoder: TextEncoder = new TextEncoder();

/** The bindings' arrays are of another realm, so `instanceof` does not know them. */
export function own(bytes: Uint8Array): Uint8Array {
  return new Uint8Array(bytes);
}

/** A date that remembers its digits beyond the millisecond, until it is changed. */
class Exact extends Date {
  readonly #text: string;

  constructor(text: string) {
    super(`${text.slice(0, 23)}Z`);
    this.#text = text;
  }

  override toISOString(): string {
    const own = super.toISOString();
    return this.#text.startsWith(own.slice(0, 23)) ? `${this.#text}Z` : own;
  }
}

/** A value with no zone is read as UTC. */
function toDate(text: string): Date | string {
  const civil = text.endsWith("Z") ? text.slice(0, -1) : text;
  const date = civil.length > 23 ? new Exact(civil) : new Date(civil.length > 10 ? `${civil}Z` : civil);
  return date.getUTCDate() === Number(text.slice(8, 10)) ? date : text;
}

function integers(batch: Batch, column: number): Value[] {
  const { tag, val } = batch.column(column);
  const wide = val as BigInt64Array | BigUint64Array;
  const halves = new Int32Array(wide.buffer, wide.byteOffset, wide.length * 2);
  const lowest = tag === "ints" ? -(2 ** 21) : 0;
  const values: Value[] = [];
  for (let row = 0, size = wide.length; row < size; row++) {
    const low = halves[row * 2];
    const high = halves[row * 2 + 1];
    if (high === 0 && low >= 0) {
      values[row] = low;
    } else {
      const value = high * 2 ** 32 + (low >>> 0);
      values[row] = high >= lowest && Number.isSafeInteger(value) ? value : wide[row];
    }
  }
  return values;
}

function spans(batch: Batch, column: number): Uint8Array[] {
  const { offsets, data } = (batch.column(column) as Values & { tag: "packed" }).val;
  const all = own(data);
  return Array.from(offsets.subarray(1), (end, row) => all.slice(offsets[row], end));
}

function texts(batch: Batch, column: number): string[] {
  return batch.columnJoined(column)?.split("\0").slice(1) ?? spans(batch, column).map((it) => decoder.decode(it));
}

function packBytes(values: Uint8Array[]): Values {
  const offsets = new Uint32Array(values.length + 1);
  values.forEach((value, row) => (offsets[row + 1] = offsets[row] + value.length));
  const data = new Uint8Array(offsets[values.length]);
  values.forEach((value, row) => data.set(value, offsets[row]));
  return { tag: "packed", val: { offsets, data } };
}

function packTexts(values: string[]): Values | string {
  const canJoin = values.length > 0 && !values.join("").includes("\0");
  return canJoin ? `\0${values.join("\0")}` : packBytes(values.map((it) => encoder.encode(it)));
}

function integer(fit: (bits: number, value: bigint) => bigint): Kind["check"] {
  return (value) => {
    const wide = Number.isSafeInteger(value) ? BigInt(value as number) : value;
    return typeof wide === "bigint" && fit(64, wide) === wide ? wide : undefined;
  };
}

/** The host refuses one that is too large. */
function roundToSingle(value: number): number {
  return Number.isFinite(Math.fround(value)) ? Math.fround(value) : value;
}

const text: Kind = {
  read: texts,
  check: (value) => (typeof value === "string" && value.isWellFormed() ? value : undefined),
  pack: packTexts,
};
const int: Kind = {
  read: integers,
  check: integer(BigInt.asIntN),
  pack: (values) => ({ tag: "ints", val: new BigInt64Array(values) }),
};
const float: Kind = {
  read: (batch, column) => Array.from(batch.column(column).val as Float64Array),
  check: (value) => (typeof value === "number" ? value : undefined),
  pack: (values) => ({ tag: "floats", val: new Float64Array(values) }),
};
const decimal: Kind = {
  ...text,
  check: (value) => {
    // A larger number may have lost digits already.
    const isExact = typeof value === "number" ? Math.abs(value) <= Number.MAX_SAFE_INTEGER : typeof value === "bigint";
    return isExact ? `${value}` : text.check(value);
  },
};
const date: Kind = {
  read: (batch, column) => texts(batch, column).map(toDate),
  check: (value) => (value instanceof Date ? (value.toJSON() ?? undefined) : text.check(value)),
  pack: packTexts,
};

const kinds: { [name: string]: Kind | undefined } = {
  bool: {
    ...int,
    read: (batch, column) => integers(batch, column).map(Boolean),
    check: (value) => (typeof value === "boolean" ? BigInt(value) : undefined),
  },
  int16: int,
  int32: int,
  int64: int,
  uint64: { ...int, check: integer(BigInt.asUintN), pack: (values) => ({ tag: "uints", val: new BigUint64Array(values) }) },
  float32: { ...float, check: (value) => (typeof value === "number" ? roundToSingle(value) : undefined) },
  float64: float,
  decimal,
  number: decimal,
  bytes: { read: spans, check: (value) => (value instanceof Uint8Array ? value.slice() : undefined), pack: packBytes },
  date,
  datetime: date,
  timestamp: date,
};

export function kindOf(type: string): Kind {
  return kinds[type.split("(")[0]] ?? text;
}

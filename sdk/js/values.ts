/** Each column type's JavaScript type, and its way to and from the form in which it travels. */

import type { Values } from "weir:plugin/types@1.0.0";

/**
 * An integer is a number, or a bigint if no number holds it exactly. A decimal, a time of day and
 * JSON are strings. So is a date that does not exist, such as `0000-00-00`.
 */
export type Value = null | boolean | number | bigint | string | Date | Uint8Array;

export interface Cells {
  [column: string]: Value | undefined;
}

/** Reads a fetched column's value in one row. */
export type Reader = (row: number) => Value;

export interface Kind {
  reader(values: Values): Reader;
  /** Returns `undefined` if the type cannot hold the value. */
  check(value: unknown): unknown;
  /** Takes what `check` returned. */
  pack(values: never[]): Values;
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

function integers({ tag, val }: Values): Reader {
  const wide = val as BigInt64Array | BigUint64Array;
  const halves = new Int32Array(wide.buffer, wide.byteOffset, wide.length * 2);
  const lowest = tag === "ints" ? -(2 ** 21) : 0;
  return (row) => {
    const high = halves[row * 2 + 1];
    const value = high * 2 ** 32 + (halves[row * 2] >>> 0);
    return high >= lowest && Number.isSafeInteger(value) ? value : wide[row];
  };
}

function spans(values: Values): (row: number) => Uint8Array {
  const { offsets, data } = (values as Values & { tag: "packed" }).val;
  const all = own(data);
  return (row) => all.slice(offsets[row], offsets[row + 1]);
}

/** One call into the engine costs as much as slicing many strings, so ASCII is decoded at once. */
function texts(values: Values): (row: number) => string {
  const { offsets, data } = (values as Values & { tag: "packed" }).val;
  const all = decoder.decode(data);
  return all.length === data.length
    ? (row) => all.substring(offsets[row], offsets[row + 1])
    : (row) => decoder.decode(data.subarray(offsets[row], offsets[row + 1]));
}

function ends(values: { length: number }[]): Uint32Array {
  const offsets = new Uint32Array(values.length + 1);
  for (let row = 0; row < values.length; row++) offsets[row + 1] = offsets[row] + values[row].length;
  return offsets;
}

function packBytes(values: Uint8Array[]): Values {
  const offsets = ends(values);
  const data = new Uint8Array(offsets[values.length]);
  values.forEach((value, row) => data.set(value, offsets[row]));
  return { tag: "packed", val: { offsets, data } };
}

function packTexts(values: string[]): Values {
  const all = values.join("");
  const data = encoder.encode(all);
  return data.length === all.length
    ? { tag: "packed", val: { offsets: ends(values), data } }
    : packBytes(values.map((it) => encoder.encode(it)));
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
  reader: texts,
  check: (value) => (typeof value === "string" && value.isWellFormed() ? value : undefined),
  pack: packTexts,
};
const int: Kind = {
  reader: integers,
  check: integer(BigInt.asIntN),
  pack: (values) => ({ tag: "ints", val: new BigInt64Array(values) }),
};
const float: Kind = {
  reader: (values) => (row) => (values.val as Float64Array)[row],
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
  reader(values) {
    const read = texts(values);
    return (row) => toDate(read(row));
  },
  check: (value) => (value instanceof Date ? (value.toJSON() ?? undefined) : text.check(value)),
  pack: packTexts,
};

const kinds: { [name: string]: Kind | undefined } = {
  bool: {
    ...int,
    reader: (values) => (row) => (values.val as BigInt64Array)[row] !== 0n,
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
  bytes: { reader: spans, check: (value) => (value instanceof Uint8Array ? value.slice() : undefined), pack: packBytes },
  date,
  datetime: date,
  timestamp: date,
};

export function kindOf(type: string): Kind {
  return kinds[type.split("(")[0]] ?? text;
}

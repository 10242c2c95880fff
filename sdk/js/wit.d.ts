/** The imports of `weir:plugin@1.0.0`, as ComponentizeJS binds them. */

declare module "weir:plugin/types@1.0.0" {
  export interface Error {
    tag: "retry" | "reject" | "fatal";
    val: string;
  }
  export interface ColumnType {
    tag: string;
    val?: number | string | { precision: number; scale: number };
  }
  export interface Table {
    database: string;
    name: string;
    columns: { name: string; kind: ColumnType; nullable: boolean; volatile: boolean }[];
    key: Uint32Array;
  }
  export type Values =
    | { tag: "ints"; val: BigInt64Array }
    | { tag: "uints"; val: BigUint64Array }
    | { tag: "floats"; val: Float64Array }
    | { tag: "packed"; val: { offsets: Uint32Array; data: Uint8Array } };
  export type Gap = "null" | "absent";
  export interface Change {
    operation: "insert" | "update" | "delete" | "snapshot" | "truncate";
    before?: number;
    after?: number;
  }
}

declare module "weir:plugin/rows@1.0.0" {
  import type { Gap, Values } from "weir:plugin/types@1.0.0";

  export interface Batch {
    size(): number;
    column(index: number): Values;
    columnJoined(index: number): string | undefined;
    gaps(index: number, kind: Gap): Uint32Array;
  }
  export interface Output {
    emit(table: number, inputs: Uint32Array): void;
    set(table: number, column: number, rows: Uint32Array, values: Values): void;
    setJoined(table: number, column: number, rows: Uint32Array, texts: Uint8Array): void;
    setGaps(table: number, column: number, rows: Uint32Array, kind: Gap): void;
  }
}

declare module "weir:plugin/logging@1.0.0" {
  /** Writes to weir's log, under the plugin's name. So does `console.log`. */
  export function log(level: "debug" | "info" | "warn" | "error", message: string): void;
}

declare module "weir:plugin/http@1.0.0" {
  interface Content {
    headers: [string, string][];
    body: Uint8Array;
  }
  export function send(request: Content & { method: string; url: string }): Content & { status: number };
}

/** Each role's interface, given the user's default export. */

import type * as rows from "weir:plugin/rows@1.0.0";
import type * as wit from "weir:plugin/types@1.0.0";

import { guard, settled } from "./call.ts";
import { Columns, Emitted } from "./cells.ts";
import { Changes, type RawMessage } from "./changes.ts";
import { Fatal } from "./errors.ts";
import type { Alert, Alerter, Converter, Filter, Loader, Position } from "./index.ts";
import { Image, Row } from "./row.ts";
import { lowerTable, Table } from "./table.ts";
import { encoder, own } from "./values.ts";

type Class<T> = new (config: unknown, table?: Table) => T;
type Apply = Filter["apply"];

interface RawChanges {
  source: string;
  table: wit.Table;
  scope: [string, string][];
  changes: wit.Change[];
  positions: (Position | undefined)[];
}

type RawAlert = Omit<Alert, "raised" | "labels"> & { raised: bigint; labels: [string, string][] };

export function filter(Plugin: Class<Filter> | Apply): object {
  let config: unknown;
  const declared = new Map<number, [Table, Apply]>();
  const bind = (table: Table): Apply => {
    if (!Plugin.prototype?.apply) return Plugin as Apply;
    const plugin = new (Plugin as Class<Filter>)(config, table);
    return plugin.apply.bind(plugin);
  };
  return {
    init: (json: string) => void (config = JSON.parse(json)),
    declare: (id: number, input: wit.Table) =>
      guard(() => {
        const table = new Table(input);
        declared.set(id, [table, bind(table)]);
        return table.outputs.map((it) => ({ table: lowerTable(it), sources: it.sources }));
      }),
    apply(id: number, input: rows.Batch, out: rows.Output): void {
      const [table, apply] = declared.get(id) as [Table, Apply];
      const emitted = table.outputs.map((it) => new Emitted(it));
      const row = new Row(new Columns(table, input), emitted);
      guard(() => Row.run(row, input.size(), apply), "reject", () => Row.describe(row));
      emitted.forEach((it, index) => it.handOver(out, index));
    },
  };
}

export function converter(Plugin: Class<Converter>): object {
  let plugin: Converter;
  return {
    init: (json: string) => guard(() => void (plugin = new Plugin(JSON.parse(json)))),
    convert: (messages: RawMessage[], out: rows.Output) =>
      guard(() => Changes.of(messages, out, (message, changes) => settled(plugin.convert(message, changes))), "reject"),
  };
}

export function loader(Plugin: Class<Loader>): object {
  let plugin: Loader;
  const prepare = (raw: RawChanges, images: rows.Batch): Uint8Array => {
    const table = new Table(raw.table);
    const columns = new Columns(table, images);
    // The host does not step in for a loader that reads an absent cell. A truncate has no columns.
    if (images.size() > 0) table.columns.forEach((it) => columns.find(it.name).heed());
    const image = (index?: number): Image | undefined => (index === undefined ? index : new Image(columns, index));
    const changes = raw.changes.map(({ operation, before, after }, index) => {
      return { operation, before: image(before), after: image(after), position: raw.positions[index] };
    });
    const prepared = plugin.prepare({ source: raw.source, table, scope: Object.fromEntries(raw.scope), changes });
    if (prepared instanceof Uint8Array) return prepared;
    if (typeof prepared === "string") return encoder.encode(prepared);
    throw new Fatal(`\`prepare\` returned ${String(prepared)}, and must return a string or a Uint8Array`);
  };
  return {
    init: (json: string) => guard(() => void (plugin = new Plugin(JSON.parse(json)))),
    prepare: (raw: RawChanges, images: rows.Batch) => guard(() => prepare(raw, images), "reject"),
    load: (table: wit.Table, prepared: Uint8Array) => void guard(() => plugin.load(new Table(table), own(prepared))),
    flush: () => void guard(() => plugin.flush?.()),
  };
}

export function alerter(Plugin: Class<Alerter>): object {
  let plugin: Alerter;
  return {
    init: (json: string) => guard(() => void (plugin = new Plugin(JSON.parse(json)))),
    notify({ raised, labels, ...rest }: RawAlert): void {
      guard(() => plugin.notify({ ...rest, raised: new Date(Number(raised / 1000n)), labels: Object.fromEntries(labels) }));
    },
  };
}

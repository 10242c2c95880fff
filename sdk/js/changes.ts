/** What a converter is given, and where it puts the changes that it finds. */

import type * as rows from "weir:plugin/rows@1.0.0";
import type * as wit from "weir:plugin/types@1.0.0";

import { Emitted } from "./cells.ts";
import { Reject } from "./errors.ts";
import { lowerTable, type Schema } from "./table.ts";
import { type Cells, decoder, own } from "./values.ts";

export interface RawMessage {
  /** The topic or file. */
  origin: string;
  key?: Uint8Array;
  /** A tombstone has none. */
  value?: Uint8Array;
  headers: [string, Uint8Array][];
}

/** A record of a topic, or a line of a file. */
export interface Message extends RawMessage {
  /** The value, which must be UTF-8. A tombstone's is empty. */
  text(): string;
}

export interface Converted {
  tables: wit.Table[];
  changes: { message: number; table: number; change: wit.Change; committed?: bigint }[];
}

export class Changes {
  /** When the source committed the message's changes that follow. */
  committed?: Date;
  #message = 0;
  readonly #tables: Emitted[] = [];
  /** By what a schema says, since a converter may make one anew for each message, or change it. */
  readonly #places = new Map<string, number>();
  readonly #found: Converted["changes"] = [];

  /** Adds a row, in place of any with its key. The columns left out are NULL. */
  insert(table: Schema, row: Cells): void {
    this.#add("insert", table, undefined, row);
  }

  /** `before` needs no more than the key. The columns left out of `after` keep their values. */
  update(table: Schema, before: Cells, after: Cells): void {
    this.#add("update", table, before, { ...before, ...after });
  }

  /** `row` needs no more than the key. */
  delete(table: Schema, row: Cells): void {
    this.#add("delete", table, row);
  }

  truncate(table: Schema): void {
    this.#add("truncate", table);
  }

  #add(operation: wit.Change["operation"], schema: Schema, old?: Cells, fresh?: Cells): void {
    const table = this.#place(schema);
    const image = (cells: Cells): number => {
      const stranger = Object.keys(cells).find((name) => !schema.columns.some((it) => it.name === name));
      if (stranger !== undefined) throw new Reject(`column \`${stranger}\` is not in ${schema.name}`);
      const row = this.#tables[table].add(this.#message, cells);
      for (const { name } of old ? schema.columns : []) {
        if (cells[name] === undefined) this.#tables[table].column(name).absent.push(row);
      }
      return row;
    };
    const change = { operation, before: old && image(old), after: fresh && image(fresh) };
    const committed = this.committed && BigInt(this.committed.getTime()) * 1000n;
    this.#found.push({ message: this.#message, table, change, committed });
  }

  #place(schema: Schema): number {
    const said = JSON.stringify(schema);
    const table = this.#places.get(said) ?? this.#tables.push(new Emitted(JSON.parse(said))) - 1;
    this.#places.set(said, table);
    return table;
  }

  static of(messages: RawMessage[], out: rows.Output, convert: (message: Message, changes: Changes) => void): Converted {
    const changes = new Changes();
    messages.forEach((message, index) => {
      changes.#message = index;
      changes.committed = undefined;
      const [key, value] = [message.key, message.value].map((it) => it && own(it));
      const headers = message.headers.map(([name, it]): [string, Uint8Array] => [name, own(it)]);
      convert({ origin: message.origin, key, value, headers, text: () => decoder.decode(value) }, changes);
    });
    changes.#tables.forEach((emitted, index) => emitted.handOver(out, index));
    return { tables: changes.#tables.map((it) => lowerTable(it.schema)), changes: changes.#found };
  }
}
